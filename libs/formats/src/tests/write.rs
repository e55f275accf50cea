use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tfleet_schemas::Resource;

use super::*;

fn to_yaml(resource: &Resource) -> String {
    to_yaml_stream([&Document { resource: resource.clone(), comments: Vec::new() }])
}

fn zone(spec: Value) -> Resource {
    let zone =
        json!({"kind": "route53_zone", "name": "example.org", "account": "prod", "spec": spec});
    serde_json::from_value(zone).unwrap()
}

#[test]
fn a_zone_is_written_as_the_manual_writes_one() {
    let yaml = r#"kind: route53_zone
name: example.org
account: prod
spec:
  adopt: true
  records:
    - {name: "@", type: A, alias: {name: www}}
    - {name: "@", type: CAA, values: ['0 issue "ca.example.net"']}
    - {name: "010", type: TXT, ttl: 60, values: ["1e3", "no", v=spf1 -all]}
    - name: www
      type: A
      values: [192.0.2.1, 192.0.2.2]
      set_identifier: blue
      health_check_id: abb57c41-879a-42d0-acdd-ed6472f08eb9
      weight: 0
    - {name: a.www, type: MX, values: [10 mx.example.net.]}
"#;
    let read = read_file("a.yaml", yaml).unwrap();
    assert_eq!(to_yaml(&zone(read[0]["spec"].clone())), yaml);
}

fn awkward_text() -> impl Strategy<Value = String> {
    prop_oneof![
        r"no|No|010|1e3|0x1F|1\.10|~|null|true|<<|-|---|2012-10-17|",
        r#"[a1 ._\-=:#,'"\\\[\]{}&*!|>%@`?\n\t\r\x00\x7f\u{85}\u{a0}\u{2028}\u{feff}é😀]{0,8}"#,
        "[a1 .-]{1,6}",
        ".{0,120}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(53),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_reads_back_the_same(
        name in r"@|no|010|1e3|null|\*|a#b|bücher|0/25|example\.org\.example\.org\.",
        values in prop::collection::btree_set(awkward_text(), 1..5),
        id in "no|007|-1|true|a: b| x ",
    ) {
        let values = Vec::from_iter(values.iter().map(|it| [it]));
        let set = json!({"name": name, "type": "TXT", "values": values, "set_identifier": id, "weight": 1});
        let zone = zone(json!({"records": [set, {"name": "to", "type": "TXT", "alias": {"name": name}}]}));
        prop_assert_eq!(read_file("a.yaml", to_yaml(&zone)), Ok(json!([zone])));
    }
}

#[test]
fn no_file_is_written_if_one_exists_and_force_is_not_given() {
    let group = json!({"kind": "iam_group", "name": "readers", "account": "prod"});
    let documents = [zone(json!({})), serde_json::from_value(group).unwrap()]
        .map(|resource| Document { resource, comments: Vec::new() });
    let folder = folder(&[("iam_group.readers.yaml", "old")]);
    let refused = write_files(&documents, folder.path(), false);
    assert!(matches!(refused, Err(WriteError::Exists(paths)) if paths.len() == 1));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    assert_eq!(write_files(&documents, folder.path(), true).unwrap(), 2);
    assert_eq!(names(read_folder(&folder, &options()).unwrap()), ["example.org", "readers"]);
}
