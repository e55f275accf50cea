//! Whatever intake accepts reads back equal, and no input rule applies to what was stored.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{ChangeRequest, Entry, to_json};

/// Reads back the resource, and each stack's entry for it, from deeper than any format stores them.
#[track_caller]
fn assert_reads_back(resource: &Resource) {
    let request = ChangeRequest::from(resource);
    let entries = request.placements.keys().map(|stack| request.entry(stack, &request.version));
    let written = (resource.clone(), Vec::from_iter(entries));
    let text = "[".repeat(16) + &to_json(&written) + &"]".repeat(16);
    let wrapped: Value = serde_json::from_str(&text).unwrap();
    let read: (Resource, Vec<Entry>) =
        serde_json::from_value(wrapped.pointer(&"/0".repeat(16)).unwrap().clone()).unwrap();
    assert!(read == written, "{:.2000}", to_json(resource));
}

fn resource(kind: &str, spec: Value) -> Value {
    json!({"kind": kind, "name": "a", "account": "prod", "spec": spec})
}

fn record(kind: &str, value: &str) -> Value {
    zone(json!([{"name": "a", "type": kind, "values": [value]}]))
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(0), |inner, _| json!([inner]))
}

#[test]
fn a_json_file_that_grows_past_the_limit_as_text_reads_back_and_can_be_sent_again() {
    let locals: Value = (0..79_000).map(|n| (format!("a{n:05}"), "")).collect();
    let module = resource("module", json!({"files": {"main.tf.json": {"locals": locals}}}));
    assert!((940_000..1 << 20).contains(&to_json(&module).len()));
    let module = parse(module);
    assert!(to_json(&module).len() > 1 << 20);
    assert_reads_back(&module);
    assert!(parse(json!(module)) == module);
}

#[test]
fn a_value_whose_stored_form_would_break_an_input_rule_reads_back() {
    let with_drift =
        |drift| json!({"kind": "iam_group", "name": "g", "account": "prod", "drift": drift});
    let cluster = json!({
        "cloud": "aws", "image": "i", "subnets": ["s"], "nodes": {"count": 1}, "user_data": "a\r\r\nb\r",
    });
    let mut address = record("CNAME", "@");
    address["name"] = json!("192.0.2.1");
    for data in [
        with_drift(json!({"report": "45d", "repair": "1d2h3m4s5ms", "spread": "366d"})),
        resource("module", json!({"source": format!("git@example.org:{}", "a".repeat(1984))})),
        record("HTTPS", &format!("1 . dohpath={}", "é".repeat(1900))),
        resource("cluster", cluster),
        address,
    ] {
        assert_reads_back(&parse(data));
    }
}

#[test]
fn what_serde_json_could_not_read_back_is_refused_at_intake() {
    let module = |value| resource("module", json!({"source": "/m", "variables": {"v": value}}));
    assert_reads_back(&parse(module(nested(24))));
    assert_refused(module(nested(25)), "/spec/variables/v", "nested more than");

    let unchecked = json!({"cloud": {"variable": "v"}, "tags": nested(120)});
    assert_refused(with_variable("cluster", "c", unchecked), "/spec", "nested more than");

    let reserved = module(json!({"a": 1, "$serde_json::private::RawValue": "{"}));
    assert_refused(json!([reserved]), "/0", "a key cannot start with");
}

/// Each stands for a resource that was stored under a laxer rule.
#[test]
fn a_stored_resource_that_breaks_an_input_rule_reads_whole() {
    let many = |count: usize| Vec::from_iter((0..count).map(|n| format!("a{n:04}")));
    let map = |count| many(count).into_iter().map(|key| (key, "x")).collect::<Value>();
    let module = |field: &str, value| resource("module", json!({"source": "/m", field: value}));
    let set = |kind, value| json!({"name": "a.example.org.", "type": kind, "values": [value]});
    let user = |spec| json!({"kind": "iam_user", "name": "u", "spec": spec});
    let access = |field: &str, value| user(json!({"access": [{"account": "prod", field: value}]}));
    let policy = json!({"name": "p", "document": {"Statement": {"Effect": "Maybe"}}});
    let hosts = json!({"hosts": ["a", "b"]});
    let mut long_lived = set("A", "192.0.2.1");
    long_lived["ttl"] = json!(1_u64 << 40);
    for stored in [
        module("variables", map(1001)),
        module("variables", json!({"v": nested(60), "9": 1})),
        module("environment", json!({"LD_PRELOAD": "x"})),
        module("files", json!({"a.tf": "x".repeat(2 << 20)})),
        module("moves", json!([{"from": "a.b", "to": "a.b"}])),
        zone(json!([set("TXT", &"x".repeat(40_000))])),
        zone(json!([set("A", "192.0.2.1"), set("CNAME", "localhost")])),
        zone(json!([long_lived])),
        access("groups", json!(many(11))),
        access("groups", json!(["G", "g"])),
        access("policies", json!([policy])),
        user(json!({"access": [], "tags": map(51)})),
        user(json!({"access": [], "tags": {"aws:a": "\n"}})),
        user(json!({"access": [], "pgp_key": "A".repeat(100_000)})),
        resource("cluster", json!({"cloud": "metal", "nodes": hosts, "etcd": hosts})),
        json!({"kind": "iam_group", "name": "g", "account": "prod", "spec": {
            "managed_policies": many(11), "policies": {"variable": "v"},
        }, "variables_from": {"v": {"vault": "secret/a"}}}),
    ] {
        let excerpt = format!("{:.200}", to_json(&stored));
        assert!(parse_resources(&stored, ValidationContext::default()).is_err(), "{excerpt}");
        let read: Resource = serde_json::from_value(stored.clone()).expect(&excerpt);
        assert!(json!(read) == stored, "{excerpt}");
    }
}

/// A valid resource of each kind, with most optional fields.
fn samples() -> Vec<Value> {
    let statement = json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"Bool": {"k": "v"}}});
    let policy =
        json!({"name": "p", "expires": "2030-01-01", "document": {"Statement": statement}});
    let set = |kind, value| json!({"name": kind, "type": kind, "ttl": 60, "values": [value]});
    let mut samples = vec![
        zone(json!([
            set("TXT", "x"), set("CNAME", "example.net"), set("CAA", "0 issue x"), set("HTTPS", "1 . alpn=h2"),
            {"name": "b", "type": "A", "alias": {"name": "a"}, "set_identifier": "i", "weight": 1,
             "health_check": {"type": "http", "fqdn": "example.net", "resource_path": "/"}},
        ])),
        resource(
            "route53_record",
            json!({"zone": "example.org", "name": "a", "type": "TXT", "values": ["x"]}),
        ),
        resource("iam_group", json!({"managed_policies": ["A"], "policies": [policy]})),
        resource("iam_policy", json!({"document": {"Statement": statement}})),
        resource(
            "iam_role",
            json!({
                "trust": {"Statement": {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}},
                "managed_policies": [{"iam_policy": "p", "expires": "2030-01-01"}, {"iam_policy": "q"}],
                "permissions_boundary": {"iam_policy": "p"}, "max_session": "2h", "undeclared": "keep", "description": "d",
            }),
        ),
        user(
            json!([{"account": "prod", "groups": [{"name": "g", "expires": "2030-01-01"}]}, {"account": "dev"}]),
        ),
        json!({"kind": "iam_retired_key", "name": "AKIAIOSFODNN7EXAMPLE", "account": "prod", "spec": {"delete_at": "2030-01-01"}}),
        resource(
            "tgw_attachment",
            json!({
                "transit_gateway": {"tags": {"a": "b"}}, "vpc": {"account": "dev", "cidr": "10.0.0.0/16"},
                "routes": ["::/0"], "ingress": [{"group": "g", "port": 53}], "tags": {"a": "b"},
            }),
        ),
        resource(
            "module",
            json!({
                "source": "acme/vpc/aws", "version": "1", "files": {"a.tf": "x", "b.json": {"a": 1}}, "variables": {"v": 1},
                "environment": {"A": "b"}, "outputs": {"o": {"from": "p", "type": "map"}}, "variable_files": ["a"],
                "moves": [{"from": "a.b", "to": "a.c"}], "depends_on": ["m"],
                "environment_from": {"B": {"consul": "a/b", "key": "k", "sensitive": false}},
            }),
        ),
        resource(
            "cluster",
            json!({
                "cloud": "aws", "image": "i", "subnets": ["s"], "nodes": {"count": 1, "volumes": [1]}, "user_data": "x",
                "firewall": [{"from": ["::/0"], "ports": [22]}], "ssh": {"port": 22, "wait": "1m"},
            }),
        ),
        resource("cluster", json!({"cloud": "metal", "nodes": {"hosts": ["a[ip=1]"]}})),
        with_variable(
            "route53_zone",
            "example.org",
            json!({"records": [
                set("MX", "10 MX.example.net"), {"name": "v", "type": "TXT", "values": [{"variable": "v"}, "x"]},
            ]}),
        ),
        with_variable(
            "iam_user",
            "u",
            json!({"access": [{"account": "prod", "groups": [{"variable": "v"}]}, {"account": "dev"}]}),
        ),
    ];
    for sample in &mut samples {
        sample["revision"] = json!(2);
        sample["drift"] = json!({"report": "6h", "time_zone": "UTC"});
    }
    samples
}

/// The JSON Pointer of every scalar in `value`.
fn scalars(value: &Value, path: String) -> Vec<String> {
    let child = |key: &str, value| scalars(value, reader::pointer(&path, key));
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(it, n): (_, u32)| child(&n.to_string(), it)).collect()
        }
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| child(key, it)).collect(),
        _ => vec![path],
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        4 => r#"[aB0 ./@*\\"\r\n\u{feff}é-]{0,6}"#.prop_map(Value::from),
        2 => "[1-9][0-9]{0,2}(d|h|m|s|w)".prop_map(Value::from),
        1 => r"é{1000,2000}|@|192\.0\.2\.1|prod|\./a|0 @|2030/1/2".prop_map(Value::from),
        1 => (0..70_000).prop_map(Value::from),
        1 => (0..126_usize).prop_map(nested),
        1 => Just(json!({"variable": "v"})),
        1 => Just(Value::Null),
    ]
}

#[test]
fn a_resource_of_each_kind_reads_back() {
    let resources = Vec::from_iter(samples().into_iter().map(parse));
    resources.iter().for_each(assert_reads_back);
    assert!(Kind::ALL.iter().all(|kind| resources.iter().any(|it| it.id().kind == *kind)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(53),
        failure_persistence: None,
        max_global_rejects: 100_000,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn whatever_intake_accepts_reads_back_equal(
        mut data in prop::sample::select(samples()),
        field in any::<Index>(),
        value in any_value(),
    ) {
        let path = field.get(&scalars(&data, String::new())).clone();
        *data.pointer_mut(&path).unwrap() = value;
        let accepted = parse_resources(&data, ValidationContext::default());
        prop_assume!(accepted.is_ok());
        accepted.unwrap().iter().for_each(assert_reads_back);
    }
}
