#![cfg(test)]

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tfleet_render::{Configuration, Identity, Target, render, stand_in_network};
use tfleet_schemas::{Account, Address, Lookups, Resource, ValidationContext, parse_resources};

fn target(region: &str) -> Target {
    let account = Account::new(&"111111111111".parse().unwrap(), &region.parse().unwrap());
    Target { account, spokes: BTreeMap::new(), max_retries: 5 }
}

fn placed(data: &Value) -> Vec<Resource> {
    let resources = parse_resources(data, ValidationContext::default()).unwrap();
    resources.iter().flat_map(Resource::placements).map(|(_, part)| part).collect()
}

fn render_in(region: &str, data: &Value) -> Configuration {
    render(&target(region), &Lookups::default(), &placed(data))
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
        {"name": "api", "type": "A", "values": ["192.0.2.2"], "set_identifier": "Blue 1", "weight": 0,
         "health_check": {"type": "https", "fqdn": "api.example.org"}},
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
            "pgp_key": "a2V5",
            "access": [{
                "account": "prod",
                "console": true,
                "access_keys": ["2027a"],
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
            "aws_iam_access_key.deploy_botX40example_org_HAS_2027a",
            "aws_iam_group.readers",
            "aws_iam_group_policy.readers_HAS_own-keys",
            "aws_iam_group_policy_attachment.readers_HAS_viewonlyaccess",
            "aws_iam_user.deploy_botX40example_org",
            "aws_iam_user_group_membership.deploy_botX40example_org_IN_made-elsewhere",
            "aws_iam_user_group_membership.deploy_botX40example_org_IN_readers",
            "aws_iam_user_login_profile.deploy_botX40example_org",
            "aws_iam_user_policy.deploy_botX40example_org_HAS_own-keys",
            "aws_iam_user_policy_attachment.deploy_botX40example_org_HAS_111111111111X2Fdeploy",
            "aws_route53_health_check.api_A_SET_X42lueX201",
            "aws_route53_record.APEX_A",
            "aws_route53_record.APEX_MX",
            "aws_route53_record.N0X2F25X5C043x_NS",
            "aws_route53_record.STAR_cdn_A",
            "aws_route53_record.api_A_SET_X42lueX201",
            "aws_route53_record.k1___domainkey_TXT",
            "aws_route53_record.www_A",
            "aws_route53_zone.example_org",
        ]
    );
}

#[test]
fn an_empty_stack_still_configures_the_provider_that_must_empty_it() {
    let json = render(&target("eu-west-2"), &Lookups::default(), &[]).to_json(&BTreeMap::new());
    assert_eq!(json.as_object().unwrap().len(), 2);
    assert_eq!(json["provider"]["aws"]["allowed_account_ids"], json!(["111111111111"]));
}

#[test]
fn an_excerpt_has_what_it_depends_on_and_nothing_else() {
    let only = ["aws_route53_record.APEX_A", "aws_route53_record.deleted_A"].map(address).into();
    let imports = [(address("aws_route53_record.APEX_MX"), "id".to_owned())].into();
    let json = rendered(&awkward_zone()).subset(&only, |_| false).to_json(&imports);
    let records: Vec<_> =
        json["resource"]["aws_route53_record"].as_object().unwrap().keys().collect();
    assert_eq!(records, ["APEX_A", "www_A"]);
    assert!(json["resource"]["aws_route53_zone"]["example_org"].is_object());
    assert!(json.get("import").is_none());
}

#[test]
fn an_excerpt_never_refers_to_what_it_avoids() {
    let (zone, target) = (rendered(&awkward_zone()), address("aws_route53_record.www_A"));
    let alias = zone.subset(&[address("aws_route53_record.APEX_A")].into(), |it| *it == target);
    assert!(!alias.to_json(&BTreeMap::new()).to_string().contains("www_A"));
    assert!(zone.subset(&[].into(), |_| true).outputs().is_empty());
}

#[test]
fn a_value_is_rendered_with_its_dot_and_sent_as_the_zone_has_it_or_as_typed() {
    let values = ["10 a.example.net", "20 b.example.net", "30 c.example.net."];
    let mut zone = rendered(&zone(json!([{"name": "@", "type": "MX", "values": values}])));
    let sent = |zone: &Configuration| {
        zone.to_json(&BTreeMap::new())["resource"]["aws_route53_record"]["APEX_MX"]["records"]
            .take()
    };
    assert_eq!(sent(&zone), json!(["10 a.example.net.", "20 b.example.net.", "30 c.example.net."]));
    zone.keep_spelling(|_| vec!["20 B.example.net.".to_owned(), "30 c.example.net".to_owned()]);
    assert_eq!(sent(&zone), json!(["10 a.example.net", "20 B.example.net.", "30 c.example.net"]));
}

#[test]
fn an_attachment_across_accounts_renders_as_pinned() {
    let resources = placed(
        &json!({"kind": "tgw_attachment", "name": "payments", "account": "network", "spec": {
            "transit_gateway": {"id": "tgw-0a0a0a0a"},
            "vpc": {"account": "prod", "cidr": "10.1.0.0/16"},
            "routes": ["10.0.0.0/8"],
            "association": "tgw-rtb-0b0b0b0b",
            "propagations": ["tgw-rtb-0c0c0c0c"],
            "ingress": [{"group": "api", "port": 443}],
            "private_zones": ["Z1"],
        }}),
    );
    let [Resource::TgwAttachment(attachment)] = &resources[..] else { panic!("{resources:?}") };
    let (mut target, spoke) = (target("us-gov-west-1"), "222222222222".parse().unwrap());
    let network = stand_in_network(attachment, &target.account, spoke);
    target.spokes.insert(network.vpc_account.clone(), "prod".parse().unwrap());
    let lookups = Lookups { network: Some(network), ..Lookups::default() };
    insta::assert_json_snapshot!(render(&target, &lookups, &resources).to_json(&BTreeMap::new()));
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
    assert_eq!(dependencies("readers"), ["aws_iam_user", "aws_iam_group"]);
    assert_eq!(dependencies("made-elsewhere"), ["aws_iam_user"]);
}

#[test]
fn an_aws_policy_is_looked_for_in_the_partition_of_the_region() {
    let team = render_in("us-gov-west-1", &team());
    let attachment = address("aws_iam_group_policy_attachment.readers_HAS_viewonlyaccess");
    let policy_arn = "arn:aws-us-gov:iam::aws:policy/job-function/ViewOnlyAccess".to_owned();
    let expected =
        Identity::Attachment { of: tfleet_render::EntityKind::Group.named("Readers"), policy_arn };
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
        let stored = json!(parse_resources(&mixed, ValidationContext::default()).unwrap());
        prop_assert_eq!(&stored, &json!(parse_resources(&plain, ValidationContext::default()).unwrap()));
        prop_assert_eq!(rendered(&stored), rendered(&plain));
        prop_assert_eq!(rendered(&mixed).objects().len(), objects);
    }
}
