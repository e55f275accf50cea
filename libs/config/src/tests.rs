use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use tempfile::NamedTempFile;
use tfleet_schemas::{Account, Accounts, Drift, Freeze, Labels, Secret};

use super::*;

/// A sample of the real tables, with a key of each type.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tables {
    broker: Server,
    redis: Server,
    webhooks: BTreeMap<String, Server>,
    terraform: Terraform,
    worker: Worker,
    rollout: BTreeMap<String, Vec<Labels>>,
    drift: Drift,
    freezes: Vec<Freeze>,
    account_defaults: Option<Account>,
    accounts: Accounts,
    #[serde(skip)]
    metadata: Metadata,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Server {
    url: Option<Secret>,
    fallback_urls: Vec<Secret>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Terraform {
    binary: PathBuf,
    provider_mirror: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Worker {
    concurrency: Option<NonZeroU32>,
    #[serde(with = "humantime_serde")]
    lease: Duration,
}

fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Tables, String> {
    let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    let (mut tables, metadata): (Tables, _) =
        super::parse(Path::new("etc/tfleet.toml"), text, variables).map_err(|error| error.0)?;
    let waves = tables.rollout.remove("waves").unwrap_or_default();
    check_accounts(&tables.accounts, &tables.freezes, &waves)?;
    inherit(&mut tables.accounts, &tables.drift, &tables.freezes);
    Ok(Tables { metadata, ..tables })
}

const PROD: &str = "[accounts.my-prod]\nid = \"111111111111\"\nregion = \"eu-west-2\"\n";

#[test]
fn an_unknown_key_is_located_and_the_nearest_is_suggested() {
    assert_eq!(
        parse("[worker]\n\nconcurency = 2\n", &[]).unwrap_err(),
        "etc/tfleet.toml:3: unknown key `worker.concurency`: did you mean `concurrency`?"
    );
    assert_eq!(
        parse("", &[("TFLEET_BROKER_ULR", "x")]).unwrap_err(),
        "TFLEET_BROKER_ULR: unknown key `broker.ulr`: did you mean `url`?"
    );
}

#[test]
fn a_wrong_value_is_located_and_not_quoted() {
    let cases = [
        (
            "[broker]\nfallback_urls = \"amqp://u:s3cret@h\"",
            "2: broker.fallback_urls must be a list",
        ),
        (
            "[worker]\nlease = 15",
            "2: worker.lease must be a duration in quotes, such as \"15s\" or \"2h\"",
        ),
        ("[worker]\nconcurrency = 0", "2: worker.concurrency must be a whole number above zero"),
        ("[accounts.a]\nid = 111111111111", "2: accounts.a.id must be text in quotes"),
        ("\n[accounts.a]\nid = \"111111111111\"", "2: accounts.a: missing field `region`"),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text, &[]).unwrap_err(), format!("etc/tfleet.toml:{expected}"));
    }
    let syntax = parse("[broker]\nurl = amqp://u:s3cret@h", &[]).unwrap_err();
    assert!(syntax.starts_with("etc/tfleet.toml:2: ") && !syntax.contains("s3cret"), "{syntax}");
}

const DEFAULTS: &str = r#"[account_defaults]
region = "eu-west-2"
assume_role = "arn:aws:iam::{id}:role/{name}"
labels = {env = "dev", team = "core"}
default_tags = {account = "{name}"}
"#;

#[test]
fn an_account_s_own_key_wins_over_the_defaults_and_labels_merge() {
    let own = "id = \"222222222222\"\nregion = \"us-east-1\"\nlabels = {env = \"prod\"}\ndefault_tags = {}";
    let text = format!("{DEFAULTS}[accounts.a]\nid = \"111111111111\"\n[accounts.b]\n{own}");
    let regions = [("TFLEET_ACCOUNT_DEFAULTS_REGIONS", "eu-west-1, us-west-2")];
    let accounts = parse(&text, &regions).unwrap().accounts;
    let shown = accounts.values().map(|it| {
        let Account { region, assume_role, labels, default_tags, .. } = it;
        format!(
            "{region} {} {} {labels} {default_tags:?}",
            it.regions().len(),
            assume_role.as_ref().unwrap()
        )
    });
    assert_eq!(
        Vec::from_iter(shown),
        [
            r#"eu-west-2 2 arn:aws:iam::111111111111:role/a env=dev, team=core {"account": "a"}"#,
            "us-east-1 2 arn:aws:iam::222222222222:role/b env=prod, team=core {}",
        ]
    );
}

#[test]
fn a_mistake_in_the_defaults_is_reported_there_whether_or_not_an_account_takes_it() {
    for (line, expected) in [
        ("id = \"111111111111\"", "account_defaults cannot have an id"),
        ("deleton = \"allow\"", "unknown key `account_defaults.deleton`: did you mean `deletion`?"),
        ("plan_role = \"arn:aws:iam::{ID}:role/x\"", "account_defaults.plan_role: "),
        ("regions = [\"london\"]", "account_defaults.regions[0]: "),
    ] {
        for accounts in ["", PROD] {
            let error = parse(&format!("{DEFAULTS}{line}\n{accounts}"), &[]).unwrap_err();
            assert!(error.starts_with(&format!("etc/tfleet.toml:6: {expected}")), "{error}");
        }
    }
}

#[test]
fn two_names_for_one_account_are_refused() {
    let twice = format!("{PROD}{}", PROD.replace("my-prod", "other"));
    assert!(parse(&twice, &[]).unwrap_err().contains("both have the id 111111111111"));
}

#[test]
fn paths_start_at_the_file_and_a_bare_binary_does_not() {
    let terraform = parse("[terraform]\nbinary = \"tofu\"\nprovider_mirror = \"mirror\"", &[])
        .unwrap()
        .terraform;
    assert_eq!(
        (terraform.binary, terraform.provider_mirror),
        ("tofu".into(), Some("etc/mirror".into()))
    );
}

#[test]
fn an_account_inherits_the_drift_schedules_and_its_freezes() {
    let freezes = "[[freezes]]\nname = \"year end\"\nfrom = 2026-12-20\nuntil = 2027-01-04\n";
    let text = format!("{PROD}{freezes}[drift]\nreport = \"6h\"\nrepair = \"1d\"");
    let config = parse(&text, &[("TFLEET_ACCOUNTS_MY_PROD_DRIFT_REPAIR", "never")]).unwrap();
    let prod = &config.accounts[&"my-prod".parse().unwrap()];
    assert_eq!(
        (&prod.drift.report, &prod.drift.repair),
        (&"6h".parse().ok(), &"never".parse().ok())
    );
    assert_eq!(prod.frozen("2027-01-01".parse().unwrap()).unwrap().name, "year end");
}

#[test]
fn a_schedule_or_a_selection_that_cannot_work_is_refused_with_its_line() {
    let freeze = "[[freezes]]\nname = \"n\"\nuntil = \"0 8 * * MON\"\n";
    let cases = [
        (
            "[drift]\nreport = \"61 * * * *\"".to_owned(),
            ":5: drift.report: \"61 * * * *\" is not a cron",
        ),
        (format!("{freeze}from = \"0 16 * *\""), ":4: freezes[0]: \"0 16 * *\" is not a cron"),
        (format!("{freeze}from = \"0 16 * * 5\"\naccounts = [\"prod\"]"), "unknown account `prod`"),
        (
            "[rollout]\nwaves = [{ring = \"canray\"}]".to_owned(),
            "no account has the labels ring=canray",
        ),
    ];
    for (text, expected) in cases {
        let error = parse(&format!("{PROD}{text}"), &[]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_keyword_may_be_in_any_letter_case_and_a_label_keeps_its_own() {
    let text = format!("{PROD}deletion = \"Deny\"\nlabels = {{kind = \"Lab\"}}");
    let prod = parse(&text, &[]).unwrap().accounts.into_values().next().unwrap();
    assert_eq!(prod.deletion, tfleet_schemas::DeletionPolicy::Deny);
    assert_eq!(prod.labels.to_string(), "kind=Lab");
}

#[test]
fn a_secret_file_is_trimmed_and_the_environment_overrides_either_key() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}redis://from-file\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    let (by_file, by_value) = (format!("[redis]\nurl_file = {path:?}\n"), "[redis]\nurl = \"x\"\n");
    let url = |text: &str, variables: &[_]| {
        parse(text, variables).map(|it| it.redis.url.unwrap().expose().to_owned())
    };
    assert_eq!(url(&by_file, &[]).unwrap(), "redis://from-file");
    assert_eq!(url(&by_file, &[("TFLEET_REDIS_URL", "redis://set")]).unwrap(), "redis://set");
    assert_eq!(url(by_value, &[("TFLEET_REDIS_URL_FILE", path)]).unwrap(), "redis://from-file");
    assert_eq!(
        url(&(by_file + "url = \"x\""), &[]).unwrap_err(),
        "redis.url_file and redis.url are both set"
    );
}

#[test]
fn a_missing_secret_fails_only_the_table_that_needs_it() {
    let config =
        parse("[webhooks.my-chat]\n", &[("TFLEET_WEBHOOKS_MY_CHAT_URL_FILE", "absent")]).unwrap();
    assert!(config.metadata.require(&["broker"]).is_ok());
    let error = config.metadata.require(&["webhooks"]).unwrap_err().0;
    assert!(error.starts_with("cannot read webhooks.my-chat.url_file etc/absent"), "{error}");
}

#[test]
fn a_variable_is_read_as_the_type_of_its_key() {
    let variables = [
        ("TFLEET_WORKER_CONCURRENCY", "7"),
        ("TFLEET_WORKER_LEASE", "2s"),
        ("TFLEET_BROKER_URL", "7"),
        ("TFLEET_BROKER_FALLBACK_URLS", "amqp://a, amqp://b"),
    ];
    let Tables { worker, broker, .. } = parse("", &variables).unwrap();
    assert_eq!((worker.concurrency, worker.lease), (NonZeroU32::new(7), Duration::from_secs(2)));
    assert_eq!((broker.url.unwrap().expose(), broker.fallback_urls[1].expose()), ("7", "amqp://b"));
}

#[test]
fn only_a_table_that_is_read_at_the_start_needs_a_restart() {
    let first = parse("[worker]\nlease = \"1s\"", &[]).unwrap().metadata;
    let second = parse(&format!("{PROD}[worker]\nlease = \"2s\""), &[]).unwrap().metadata;
    assert_eq!(Vec::from_iter(second.needs_restart_after(&first)), ["worker"]);
}

/// Loads a file with this content. An error has `FILE` for the file's path.
fn load_bytes(content: impl AsRef<[u8]>) -> Result<toml::Table, String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let loaded = load(Some(file.path())).map(|(tables, _)| tables);
    loaded.map_err(|error| error.0.replace(file.path().to_str().unwrap(), "FILE"))
}

#[test]
fn utf16_is_read_only_with_a_byte_order_mark() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(load_bytes(utf16(&format!("\u{feff}{PROD}"))).unwrap(), load_bytes(PROD).unwrap());
    assert!(load_bytes(utf16(PROD)).unwrap_err().ends_with("UTF-16 with a byte order mark"));
}

#[test]
fn invalid_text_is_refused_with_its_line_unless_it_is_in_a_comment() {
    let commented = load_bytes(b"# caf\xe9\na = [ # \xe9\n'x'] # \xe9").unwrap();
    assert_eq!(commented, load_bytes("a = ['x']").unwrap());
    for content in [&b"\na = '# \xe9'"[..], b"[t]\n'\xe9' = 1", b"a = [\n{b = '\xe9'}]"] {
        let error = load_bytes(content).unwrap_err();
        assert!(error.starts_with("FILE:2: the line has bytes that are not valid"), "{error}");
    }
}

#[test]
fn a_secret_file_with_invalid_text_is_not_used() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, b"redis://:caf\xe9@host").unwrap();
    let tables = parse("", &[("TFLEET_REDIS_URL_FILE", file.path().to_str().unwrap())]).unwrap();
    assert!(tables.metadata.require(&["redis"]).unwrap_err().0.ends_with("not valid UTF-8"));
}
