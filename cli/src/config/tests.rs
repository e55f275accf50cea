use super::*;

const PROD: &str = "[accounts.my-prod]\nid = \"111111111111\"\nregion = \"eu-west-2\"\n";

fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    tfleet_config::parse(Path::new("etc/tfleet.toml"), text, variables)
        .and_then(Config::from_tables)
        .map_err(|error| error.0)
}

#[test]
fn a_variable_takes_the_type_of_its_setting() {
    let variables = [
        ("TFLEET_WORKER_CONCURRENCY", "7"),
        ("TFLEET_TERRAFORM_PROVIDER_GATE", "False"),
        ("TFLEET_REDIS_SENTINELS", "redis://a, redis://b"),
        ("TFLEET_ACCOUNTS_MY_PROD_ID", "012345678901"),
        ("TFLEET_ACCOUNTS_MY_PROD_MAX_CONCURRENT_RUNS", "9"),
        ("TFLEET_REDIS_PORT_6379_TCP", "set by Kubernetes"),
    ];
    let config = parse(PROD, &variables).unwrap();
    let prod = &config.accounts[&"my-prod".parse().unwrap()];
    assert_eq!((config.worker.concurrency.get(), config.terraform.provider_gate), (7, false));
    assert_eq!(config.redis.sentinels[1].expose(), "redis://b");
    assert_eq!((prod.id.as_str(), prod.max_concurrent_runs.get()), ("012345678901", 9));
}

#[test]
fn invalid_access_and_webhook_settings_are_refused() {
    let grant = |rest: &str| format!("[[access.grants]]\nrole = \"Viewer\"\n{rest}");
    let oidc = |issuer: &str| {
        format!(
            "[access.oidc]\nissuer = {issuer:?}\nclient_id = \"a\"\nclient_secret = \"0123456789abcdef\""
        )
    };
    for (text, expected) in [
        ("[access.proxy]\nfrom = [\"10.0.0.1\"]".into(), "missing field `secret`"),
        (grant("to = [\"ann\"]"), "is not token:NAME"),
        (grant("to = []\naccount = [\"dev\"]"), "did you mean `accounts`?"),
        (grant("to = []\ndomains = [\"a.org\"]"), "only a publisher"),
        ("[access.tokens.ci]\nsha256 = \"tfleet_secret\"".into(), "64 hexadecimal digits"),
        (oidc("http://id.example.org"), "must be an https://"),
        (oidc("https://id.example.org"), "needs http.public_url"),
        ("[http]\npublic_url = \"https://example.org/tfleet\"".into(), "with no path"),
        ("[webhooks.a]\nurl = \"https://example.org\"".into(), "secret is missing"),
    ] {
        let error = parse(&text, &[]).unwrap_err();
        assert!(error.contains(expected) && !error.contains("tfleet_secret"), "{error}");
    }
}
