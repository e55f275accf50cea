use super::*;

const PROVIDERS: &str = "providers:
  base: {class: octodns.provider.yaml.YamlProvider, directory: base, default_ttl: 60, split_extension: .}
  local: {class: octodns.provider.yaml.YamlProvider, directory: local, populate_should_replace: true}
  aws: {class: octodns_route53.Route53Provider, secret_access_key: env/SECRET}
  inside: {class: octodns_route53.Route53Provider, private: true}
  second: {class: octodns_route53.Route53Provider, role_arn: 'arn:aws:iam::222222222222:role/dns'}
  keyed: {class: octodns_route53.Route53Provider, access_key_id: env/DEV_KEY}
  other: {class: octodns_cloudflare.CloudflareProvider}
";

fn read_config(rest: &str) -> Result<Value, String> {
    let folder = folder(&[
        ("config.yaml", &*format!("{PROVIDERS}{rest}")),
        ("base/a.example.yaml", "x: {type: TXT, value: base}"),
        ("base/a.example./y.yaml", "y: {type: TXT, value: split}"),
        ("base/a.example./z.yaml", "z: {type: TXT, value: z, octodns: {excluded: [aws]}}"),
        ("base/b.example.yaml", "x: {type: TXT, value: b}"),
        ("base/c.test.yaml", "{}"),
        ("local/a.example.yaml", "x: {type: TXT, value: local}"),
    ]);
    let options = Options { octodns_config: Some(folder.path().join("config.yaml")), ..options() };
    let input = read(&[], &options, ValidationContext::default());
    input.map(|it| json!(it.resources)).map_err(|it| it.to_string())
}

#[test]
fn sources_split_folders_and_aliases_are_read_as_octodns_reads_them() {
    let zones = read_config(
        "zones:
  '*': {sources: [base], targets: [aws]}
  a.example.: {sources: [base, local], targets: [aws, other]}
  copy.example.: {alias: a.example.}",
    );
    let zones = zones.unwrap();
    assert_eq!(names(zones.clone()), ["a.example", "b.example", "c.test", "copy.example"]);
    for (zone, name) in [(&zones[0], "a"), (&zones[3], "copy")] {
        let expected = json!([
            {"name": format!("x.{name}.example."), "type": "TXT", "ttl": 3600, "values": ["local"]},
            {"name": format!("y.{name}.example."), "type": "TXT", "ttl": 60, "values": ["split"]},
        ]);
        assert_eq!(zone["spec"]["records"], expected);
    }
}

#[test]
fn a_pattern_selects_zones_and_those_of_other_targets_are_left_out() {
    for pattern in ["glob: '*.example.'", r"regex: '^[ab]\.'"] {
        let zones = format!(
            "zones:\n  '*1': {{{pattern}, sources: [base], targets: [aws]}}\n  '*2': {{sources: [base], targets: [other]}}"
        );
        assert_eq!(names(read_config(&zones).unwrap()), ["a.example", "b.example"]);
    }
}

#[test]
fn what_cannot_be_followed_is_named() {
    for (zone, cause) in [
        ("{sources: [other], targets: [aws]}", "provider other: it is octodns_cloudflare"),
        ("{sources: [base], targets: [aws], processors: [no-acme]}", "the processor no-acme"),
        ("{sources: [base], targets: [inside]}", "provider inside has private zones"),
        ("{sources: [local], targets: [aws]}", "no file for b.example"),
        ("{sources: [base, base], targets: [aws]}", "duplicate record set"),
        (
            "{sources: [base], targets: [aws]}\n  c.test.: {sources: [base], targets: [second]}",
            "b.example goes to aws and c.test to second",
        ),
        (
            "{sources: [base], targets: [aws]}\n  c.test.: {sources: [base], targets: [keyed]}",
            "b.example goes to aws and c.test to keyed",
        ),
        (
            "{sources: [base], targets: [aws, second]}
  a.example.: {sources: [base], targets: [aws]}
  c.test.: {sources: [base], targets: [second]}",
            "a.example goes to aws and c.test to second",
        ),
        ("{alias: b.example.}", "not an alias itself"),
        (
            "{sources: [base], targets: [aws]}\nmanager: {auto_arpa: true}",
            "the manager's auto_arpa",
        ),
    ] {
        let error = read_config(&format!("zones:\n  b.example.: {zone}")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
