#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tfleet_render::{Configuration, Identity, Target, render};
use tfleet_schemas::{Address, Resource, parse_resources};

fn render_in(region: &str, data: &Value) -> Configuration {
    let (account_id, region) = ("111111111111".parse().unwrap(), region.parse().unwrap());
    let resources = parse_resources(data, None).unwrap();
    let placed: Vec<_> = resources.iter().flat_map(Resource::placements).collect();
    render(&Target { account_id, region, max_retries: 5 }, placed.iter().map(|(_, one)| one))
}

fn rendered(data: &Value) -> Configuration {
    render_in("eu-west-2", data)
}

fn address(text: &str) -> Address {
    text.to_owned().into()
}

fn zone(records: Value) -> Value {
    json!({"kind": "route53_zone", "name": "example.org", "account": "prod", "spec": {"records": records}})
}

fn awkward_zone() -> Value {
    zone(json!([
        {"name": "@", "type": "NS", "values": ["ns.example.net."]},
        {"name": "@", "type": "A", "alias": {"name": "www"}},
        {"name": "@", "type": "MX", "values": ["0 ."]},
        {"name": "www", "type": "A", "ttl": 60, "values": ["192.0.2.1"]},
        {"name": "*.cdn", "type": "A", "alias": {"name": "d1.example.net", "zone_id": "Z2FDTNDATAQYW2"}},
        {"name": "k1._domainkey", "type": "TXT", "values": ["${a} %{b} \"c\" \\ é", ""]},
        {"name": "0/25#x", "type": "NS", "values": ["ns.example.net."]},
    ]))
}

fn team() -> Value {
    let statement = json!({"Effect": "Allow", "Action": "iam:*", "Resource": "arn:aws:iam::*:user/${aws:username}"});
    let policies = json!([{"name": "own-keys", "document": {"Version": "2012-10-17", "Statement": [statement]}}]);
    json!([
        {"kind": "iam_group", "name": "Readers", "account": "prod",
         "spec": {"managed_policies": ["job-function/ViewOnlyAccess"], "policies": policies}},
        {"kind": "iam_user", "name": "deploy.bot@example.org", "spec": {
            "tags": {"team": "${platform}"},
            "access": [{
                "account": "prod",
                "groups": ["readers", "made-elsewhere"],
                "managed_policies": ["arn:aws:iam::111111111111:policy/ci/Deploy"],
                "policies": policies,
            }],
        }},
    ])
}

#[test]
fn a_zone_renders_as_pinned() {
    let imports = [(address("aws_route53_zone.example_org"), "Z${1}".to_owned())].into();
    insta::assert_json_snapshot!(rendered(&awkward_zone()).to_json(&imports));
}

#[test]
fn a_team_renders_as_pinned() {
    insta::assert_json_snapshot!(rendered(&team()).to_json(&BTreeMap::new()));
}

/// Not a snapshot, so that it cannot be accepted by habit: a changed address deletes an object.
#[test]
fn addresses_never_change() {
    let both = [rendered(&team()), rendered(&awkward_zone())];
    let addresses: Vec<_> =
        both.iter().flat_map(|c| c.objects().keys()).map(Address::as_str).collect();
    assert_eq!(
        addresses,
        [
            "aws_iam_group.readers",
            "aws_iam_group_policy.readers_HAS_own-keys",
            "aws_iam_group_policy_attachment.readers_HAS_viewonlyaccess",
            "aws_iam_user.deploy_botX40example_org",
            "aws_iam_user_group_membership.deploy_botX40example_org_IN_made-elsewhere",
            "aws_iam_user_group_membership.deploy_botX40example_org_IN_readers",
            "aws_iam_user_policy.deploy_botX40example_org_HAS_own-keys",
            "aws_iam_user_policy_attachment.deploy_botX40example_org_HAS_111111111111X2Fdeploy",
            "aws_route53_record.APEX_A",
            "aws_route53_record.APEX_MX",
            "aws_route53_record.N0X2F25X5C043x_NS",
            "aws_route53_record.STAR_cdn_A",
            "aws_route53_record.k1___domainkey_TXT",
            "aws_route53_record.www_A",
            "aws_route53_zone.example_org",
        ]
    );
}

#[test]
fn an_empty_stack_still_configures_the_provider_that_must_empty_it() {
    let (account_id, region) = ("111111111111".parse().unwrap(), "eu-west-2".parse().unwrap());
    let json = render(&Target { account_id, region, max_retries: 5 }, []).to_json(&BTreeMap::new());
    assert_eq!(json.as_object().unwrap().len(), 2);
    assert_eq!(json["provider"]["aws"]["allowed_account_ids"], json!(["111111111111"]));
}

#[test]
fn a_part_has_what_it_depends_on_and_nothing_else() {
    let only = ["aws_route53_record.APEX_A", "aws_route53_record.deleted_A"].map(address).into();
    let imports = [(address("aws_route53_record.APEX_MX"), "id".to_owned())].into();
    let json = rendered(&awkward_zone()).to_json_of(&only, &imports);
    let records: Vec<_> =
        json["resource"]["aws_route53_record"].as_object().unwrap().keys().collect();
    assert_eq!(records, ["APEX_A", "www_A"]);
    assert!(json["resource"]["aws_route53_zone"]["example_org"].is_object());
    assert!(json.get("import").is_none());
}

#[test]
fn a_part_without_the_zone_has_no_output_that_refers_to_it() {
    let json = rendered(&awkward_zone()).to_json_of(&BTreeSet::new(), &BTreeMap::new());
    assert!(json.get("output").is_none());
}

#[test]
fn a_membership_depends_on_its_group_only_if_the_stack_declares_it() {
    let team = rendered(&team());
    let dependencies = |group| {
        let name = format!("aws_iam_user_group_membership.deploy_botX40example_org_IN_{group}");
        team.objects()[&address(&name)]
            .dependencies()
            .map(Address::resource_type)
            .collect::<Vec<_>>()
    };
    assert_eq!(dependencies("readers"), ["aws_iam_group", "aws_iam_user"]);
    assert_eq!(dependencies("made-elsewhere"), ["aws_iam_user"]);
}

#[test]
fn an_aws_policy_is_looked_for_in_the_partition_of_the_region() {
    let team = render_in("us-gov-west-1", &team());
    let attachment = address("aws_iam_group_policy_attachment.readers_HAS_viewonlyaccess");
    let policy_arn = "arn:aws-us-gov:iam::aws:policy/job-function/ViewOnlyAccess".to_owned();
    let expected = Identity::GroupAttachment { group: "Readers".to_owned(), policy_arn };
    assert_eq!(team.objects()[&attachment].identity, expected);
}

#[test]
fn a_policy_with_no_statements_is_no_policy() {
    let spec = json!({"policies": [{"name": "p", "document": {"Statement": []}}]});
    let group = json!({"kind": "iam_group", "name": "g", "account": "prod", "spec": spec});
    assert_eq!(rendered(&group).objects().len(), 1);
}

#[test]
fn adoption_covers_the_records_and_changes_no_body() {
    let mut adopted = awkward_zone();
    adopted["spec"]["adopt"] = true.into();
    let (plain, adopted) = (rendered(&awkward_zone()), rendered(&adopted));
    for (plain, adopted) in plain.objects().values().zip(adopted.objects().values()) {
        assert_eq!((plain.adopt, adopted.adopt), (false, true));
        assert_eq!(plain.digest(), adopted.digest());
    }
}

/// Distinct names with a spelling for each, once in order and once shuffled.
fn spelled_names() -> impl Strategy<Value = [Vec<(String, usize)>; 2]> {
    let name = r"(\*\.)?[a-c0-1_#-]{1,3}(\.[a-c_]{1,2})?";
    prop::collection::btree_map(name, 0..4_usize, 1..12).prop_flat_map(|names| {
        let plain: Vec<_> = names.keys().map(|name| (name.clone(), 0)).collect();
        Just(Vec::from_iter(names)).prop_shuffle().prop_map(move |mixed| [plain.clone(), mixed])
    })
}

fn spelled_record((name, spelling): (String, usize)) -> Value {
    let (name, values) = match spelling {
        0 => (name, ["2001:db8::a", "2001:db8::b"]),
        1 => (name.to_uppercase(), ["2001:DB8::B", "2001:DB8::A"]),
        2 => (format!("{name}.Example.org"), ["2001:0db8:0:0:0:0:0:000b", "2001:db8::a"]),
        _ => {
            let escaped = name.replace('*', r"\052").replace('#', r"\043");
            (format!("{escaped}.example.org."), ["2001:db8::0.0.0.10", "2001:db8::b"])
        }
    };
    json!({"name": name, "type": "AAAA", "values": values})
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(53), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn spelling_and_order_change_nothing(names in spelled_names()) {
        let objects = names[0].len() + 1;
        let [plain, mixed] = names.map(|names| zone(names.into_iter().map(spelled_record).collect()));
        let stored = json!(parse_resources(&mixed, None).unwrap());
        prop_assert_eq!(&stored, &json!(parse_resources(&plain, None).unwrap()));
        prop_assert_eq!(rendered(&stored), rendered(&plain));
        prop_assert_eq!(rendered(&mixed).objects().len(), objects);
    }
}
