use serde_json::json;

use super::*;
use crate::Accounts;

mod selectors;
mod storage;

fn accounts() -> Accounts {
    let account = |id| json!({"id": id, "region": "eu-west-2"});
    serde_json::from_value(json!({"prod": account("111111111111"), "dev": account("222222222222")}))
        .unwrap()
}

fn intake(accounts: &Accounts) -> ValidationContext<'_> {
    ValidationContext { accounts: Some(accounts), now: "2027-01-01".parse().ok() }
}

fn parse(data: Value) -> Resource {
    parse_resources(&data, intake(&accounts())).unwrap().remove(0)
}

fn problems(data: Value) -> Vec<String> {
    let problems = parse_resources(&data, intake(&accounts())).unwrap_err();
    problems.iter().map(Problem::to_string).collect()
}

#[track_caller]
fn assert_refused(data: Value, path: &str, cause: &str) {
    let problems = problems(data);
    let expected = |found: &str| found.starts_with(&format!("{path}: ")) && found.contains(cause);
    assert!(matches!(&problems[..], [only] if expected(only)), "{problems:#?}");
}

fn zone(records: Value) -> Value {
    json!({"kind": "route53_zone", "name": "example.org", "account": "prod", "spec": {"records": records}})
}

fn user(access: Value) -> Value {
    json!({"kind": "iam_user", "name": "Deploy-Bot", "revision": 3, "spec": {"access": access}})
}

fn user_with_statement(statement: Value) -> Value {
    let policy =
        json!({"name": "p", "document": {"Version": "2012-10-17", "Statement": statement}});
    user(json!([{"account": "prod", "policies": [policy]}]))
}

#[test]
fn the_stored_form_and_its_digest_are_pinned() {
    let zone = parse(json!({
        "kind": "route53_zone", "name": "Example.ORG.", "account": "prod", "revision": 7,
        "spec": {"adopt": false, "domain": "example.org", "records": [
            {"name": "www", "type": "a", "ttl": 300, "values": ["192.0.2.2", "192.0.2.1"]},
            {"name": "@", "type": "MX", "ttl": 60, "values": ["10 MX.example.org."]},
            {"name": "@", "type": "A", "alias": {"name": "www", "evaluate_target_health": false}},
        ]},
    }));
    let group = parse(json!({"kind": "iam_group", "name": "Readers", "account": "prod", "spec": {
        "managed_policies": ["job-function/Billing", "arn:aws:iam::aws:policy/AlexaAccess"],
    }}));
    let user =
        parse(user_with_statement(json!({"Resource": "*", "Effect": "Deny", "Action": "*"})));
    let stored =
        [zone, group, user].map(|one| format!("{} {}", one.digest(), crate::to_json(&one)));
    insta::assert_snapshot!(stored.join("\n"));
}

#[test]
fn a_name_that_repeats_its_zone_survives_storage() {
    let name = "example.org.example.org.";
    let resource = parse(zone(json!([{"name": name, "type": "TXT", "values": ["x"]}])));
    assert_eq!(serde_json::from_value::<Resource>(json!(resource)).unwrap(), resource);
}

#[test]
fn a_stored_resource_may_name_an_unknown_account_but_not_an_unknown_field() {
    let stored = |access| serde_json::from_value::<Resource>(user(json!([access])));
    assert!(stored(json!({"account": "closed"})).is_ok());
    assert!(stored(json!({"account": "prod", "newer": true})).is_err());
}

#[test]
fn the_revision_is_not_part_of_the_digest() {
    let mut later = user(json!([]));
    later["revision"] = json!((1_u64 << 53) - 1);
    assert_eq!(parse(later.clone()).digest(), parse(user(json!([]))).digest());
    later["revision"] = json!(1_u64 << 53);
    assert_refused(later, "/revision", "whole number");
}

#[test]
fn a_change_in_one_account_leaves_the_other_placements_alone() {
    let before = parse(user(json!([{"account": "prod"}, {"account": "dev"}]))).placements();
    let after = user(json!([{"account": "dev"}, {"account": "prod", "groups": ["readers"]}]));
    let after = parse(after).placements();
    assert_eq!(
        before.iter().map(|(s, _)| s.to_string()).collect::<Vec<_>>(),
        ["dev/iam", "prod/iam"]
    );
    assert_eq!(before[0], after[0]);
    assert_ne!(before[1], after[1]);
    assert_eq!(before[0].1.revision(), None);
}

#[test]
fn a_user_is_removed_everywhere_by_an_empty_list_and_never_by_omission() {
    assert!(parse(user(json!([]))).placements().is_empty());
    assert_refused(user(Value::Null), "/spec/access", "missing");
}

#[test]
fn every_problem_is_reported_at_once() {
    let problems = problems(json!([
        {"kind": "route53_zone", "name": "example.org", "account": "prd", "spec": {"records": [
            {"name": "a.example.net.", "type": "A", "ttl": -1, "values": ["192.0.2.1", "192.0.2"]},
            {"name": "@", "type": "CNAME", "values": ["a.example.net."]},
            {"name": "b", "type": "A", "ttl": 60, "alias": {"name": "lb.example.net."}},
            {"name": "c", "type": "TXT", "value": "x"},
            {"name": "d", "type": "NAPTR", "values": ["x"], "weight": 1},
            {"name": "e", "type": "CNAME", "values": ["a.example.net", "a.example.net."]},
            {"name": "E.example.org", "type": "TXT", "values": ["x"]},
            {"name": "e", "type": "TXT", "values": []},
        ]}},
        {"kind": "iam_user", "name": "a b", "account": "prod", "spec": {
            "tags": {"aws:x": "1", "a/b": 1.5, "Team": "a", "team": "b"},
            "access": [{"account": "dev", "expires": "2027-03-01"}, {"account": "dev", "groups": "g"}],
        }},
        {"kind": "iam_groups", "name": "g"},
        {"kind": "module", "name": "app", "account": "prod"},
        "text",
    ]));
    insta::assert_snapshot!(problems.join("\n"));
}

#[test]
fn an_event_needs_a_resource() {
    assert_eq!(problems(json!([])), ["the list has no resources"]);
}

#[test]
fn names_that_differ_only_in_case_are_duplicates() {
    let group = |name, account| json!({"kind": "iam_group", "name": name, "account": account});
    let groups = json!([group("ops", "prod"), group("ops", "dev"), group("OPS", "prod")]);
    assert_refused(groups, "/2", "also at /0");
}

#[test]
fn aliases_may_form_a_chain_but_not_a_loop() {
    let alias = |name, to| json!({"name": name, "type": "A", "alias": {"name": to}});
    parse(zone(json!([alias("a", "b"), alias("b", "c"), alias("d", "b")])));
    let looped = zone(json!([alias("a", "b"), alias("b", "c"), alias("c", "b")]));
    assert_refused(looped, "/spec/records/1", "leads back to itself");
}

#[test]
fn a_record_set_must_fit_in_one_change_batch() {
    let values: Vec<_> = (0..5).map(|digit| digit.to_string().repeat(3500)).collect();
    let zone = zone(json!([{"name": "a", "type": "TXT", "values": values}]));
    assert_refused(zone, "/spec/records/0/values", "16000");
}

#[test]
fn a_policy_that_iam_would_refuse_is_refused_at_intake() {
    let policies = "/spec/access/0/policies";
    for (field, value, path, cause) in [
        ("Effect", json!("allow"), "/Effect", "did you mean \"Allow\""),
        ("Action", json!(["s3:*", "GetObject"]), "/Action/1", "s3:GetObject"),
        ("NotAction", json!("*"), "", "exactly one of"),
        ("Resource", json!("bucket"), "/Resource", "an ARN"),
        ("Resource", json!("arn:aws:s3:::€"), "/Resource", "does not allow"),
        ("Principal", json!("*"), "/Principal", "unknown field"),
        ("Condition", json!({"Bool": {"k": [[true]]}}), "/Condition/Bool/k/0", "expected text"),
        ("Condition", json!({"Bool": true}), "/Condition/Bool", "a mapping"),
    ] {
        let mut statement = json!({"Effect": "Allow", "Action": "*", "Resource": "*"});
        statement[field] = value;
        let path = format!("{policies}/0/document/Statement{path}");
        assert_refused(user_with_statement(statement), &path, cause);
    }
    let large = json!({"Effect": "Allow", "Action": vec!["s3:GetObject"; 140], "Resource": "*"});
    assert_refused(user_with_statement(large), policies, "2048");
}

#[test]
fn quotes_around_a_condition_s_value_change_nothing() {
    let with = |value: Value| {
        let condition = json!({"Bool": {"aws:SecureTransport": value}});
        parse(user_with_statement(
            json!({"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": condition}),
        ))
    };
    assert_eq!(with(json!(false)), with(json!("false")));
}

#[test]
fn a_managed_policy_must_be_aws_s_or_the_account_s_own() {
    let attach = |account| {
        user(
            json!([{"account": account, "managed_policies": ["arn:aws:iam::111111111111:policy/p"]}]),
        )
    };
    parse(attach("prod"));
    assert_refused(attach("dev"), "/spec/access/0/managed_policies/0", "belongs to account");
}

#[test]
fn a_rejection_stays_small_whatever_was_sent() {
    let record = json!({"name": "é".repeat(400), "type": "A", "values": ["x"]});
    let problems = problems(zone(json!(vec![record; 600])));
    assert_eq!(problems.len(), 1001);
    assert!(problems.iter().all(|problem| problem.len() < 700));
}

#[test]
fn a_deletion_names_its_resource_in_any_spelling() {
    let data =
        json!({"kind": "route53_zone", "name": "EXAMPLE.org.", "account": "prod", "revision": 2});
    let deletion = parse_deletion(&data, intake(&accounts())).unwrap();
    assert_eq!(deletion.id, parse(zone(json!([]))).id());
    assert_eq!(deletion.id.key().as_str(), "route53_zone/prod/example.org");
    assert_eq!(parse_deletion(&json!(deletion), ValidationContext::default()).unwrap(), deletion);
}

#[test]
fn a_deletion_has_an_account_only_if_its_kind_does() {
    let path =
        |data| parse_deletion(&data, ValidationContext::default()).unwrap_err().remove(0).path;
    assert_eq!(path(json!({"kind": "iam_group", "name": "g"})), "/account");
    assert_eq!(path(json!({"kind": "iam_user", "name": "u", "account": "prod"})), "/account");
}

#[test]
fn every_optional_field_survives_storage() {
    let routed = |fields: Value| {
        let mut set =
            json!({"name": "www", "type": "A", "values": ["192.0.2.1"], "set_identifier": "a"});
        set.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        zone(json!([set]))
    };
    for data in [
        routed(
            json!({"weight": 0, "health_check": {"type": "tcp", "ip_address": "192.0.2.1", "port": 22}}),
        ),
        routed(json!({"region": "eu-west-2", "health_check_id": "id"})),
        routed(json!({"geolocation": {"country": "us", "subdivision": "ca"}})),
        routed(json!({"failover": "primary"})),
        routed(json!({"multivalue": true})),
        json!({"kind": "route53_record", "name": "Dev", "account": "prod", "spec": {
            "zone": "inner.example.org", "domain": "example.org", "adopt": true,
            "name": "dev", "type": "NS", "name_servers_of": {"account": "dev"},
        }}),
        json!({"kind": "iam_retired_key", "name": "AKIAIOSFODNN7EXAMPLE", "account": "prod", "spec": {"delete_at": "2027-01-08"}}),
        json!({"kind": "tgw_attachment", "name": "a", "account": "prod", "spec": {
            "transit_gateway": {"tags": {}}, "vpc": {"account": "dev", "cidr": "10.0.0.0/16"}, "routes": ["::/0"],
            "ingress": [{"group": "api", "port": 53, "protocol": "UDP"}], "private_zones": "all",
        }}),
    ] {
        let resource = parse(data);
        assert_eq!(serde_json::from_value::<Resource>(json!(resource)).unwrap(), resource);
    }
}

#[test]
fn sets_of_one_name_and_type_share_one_routing_policy() {
    let set = |identifier, policy: &str, value: Value| json!({"name": "www", "type": "A", "values": ["192.0.2.1"], "set_identifier": identifier, policy: value});
    parse(zone(json!([set("a", "weight", json!(1)), set("b", "weight", json!(1))])));
    for (other, cause) in [
        (set("b", "weight", json!(1)), "mixes routing policies"),
        (set("b", "failover", json!("PRIMARY")), "the same failover setting"),
        (set("a", "failover", json!("SECONDARY")), "twice"),
    ] {
        assert_refused(
            zone(json!([set("a", "failover", json!("primary")), other])),
            "/spec/records/1",
            cause,
        );
    }
}

#[test]
fn a_final_dot_is_not_part_of_the_digest() {
    let digest =
        |target| parse(zone(json!([{"name": "a", "type": "CNAME", "values": [target]}]))).digest();
    assert_eq!(digest("example.net"), digest("example.net."));
}

#[test]
fn attachments_conflict_over_a_route_only_in_a_table_that_both_use() {
    let attachment = |name: &str, tables: &[&str]| {
        parse(json!({"kind": "tgw_attachment", "name": name, "account": "prod", "spec": {
            "transit_gateway": {"id": format!("tgw-0000000{name}")}, "vpc": {"id": "vpc-00000000"},
            "routes": ["10.0.0.0/8"], "route_tables": tables,
        }}))
    };
    let all = [
        attachment("a", &["rtb-00000001"]),
        attachment("b", &["rtb-00000002"]),
        attachment("c", &[]),
    ];
    let mut index = ConflictIndex::default();
    let conflict = "tgw_attachment c in prod and tgw_attachment a in prod both claim the route from vpc-00000000 to 10.0.0.0/8";
    assert_eq!(
        all.each_ref().map(|one| index.admit(one)),
        [Ok(()), Ok(()), Err(conflict.to_owned())]
    );
}

#[test]
fn a_small_event_that_would_fan_out_into_a_huge_one_is_refused() {
    let access: Vec<_> =
        (0..10_000).map(|number| json!({"account": format!("a{number}")})).collect();
    let mut wide = user(access.into());
    assert!(parse_resources(&wide, ValidationContext::default()).is_ok());
    wide["spec"]["tags"] = (0..20).map(|number| (number.to_string(), "x".repeat(250))).collect();
    assert!(
        parse_resources(&wide, ValidationContext::default()).unwrap_err()[0]
            .message
            .contains("send fewer")
    );
}

fn labelled() -> Accounts {
    let mut accounts = accounts();
    for (name, account) in &mut accounts {
        account.labels.0 = [("env".into(), name.to_string()), ("org".into(), "1".into())].into();
    }
    accounts
}

#[test]
fn a_selection_reads_as_if_each_account_were_written_out_and_a_named_account_wins() {
    let read = |data: Value| {
        let copies = parse_resources(&data, intake(&labelled())).unwrap();
        Vec::from_iter(copies.iter().map(Resource::digest))
    };
    let group = |field: &str, value| json!({"kind": "iam_group", "name": "g", field: value});
    assert_eq!(
        read(group("accounts", json!({"org": 1}))),
        read(json!([group("account", json!("dev")), group("account", json!("prod"))]))
    );
    let user = |first| json!({"kind": "iam_user", "name": "u", "spec": {"access": [first, {"account": "prod"}]}});
    assert_eq!(
        read(user(json!({"accounts": {}, "groups": ["g"]}))),
        read(user(json!({"account": "dev", "groups": ["g"]})))
    );
}

#[test]
fn a_selection_that_finds_nothing_or_something_twice_is_refused_and_each_problem_is_reported_once()
{
    let problems = |access| {
        let user = json!({"kind": "iam_user", "name": "u", "spec": {"access": access}});
        let problems = parse_resources(&user, intake(&labelled())).unwrap_err();
        problems.iter().map(Problem::to_string).collect::<Vec<_>>()
    };
    assert_eq!(
        problems(json!([{"accounts": {"env": "prd"}}])),
        ["/spec/access/0/accounts: no account has the labels env=prd"]
    );
    assert_eq!(
        problems(json!([{"accounts": {"org": "1"}, "console": 2}, {"accounts": {"env": "dev"}}])),
        [
            "/spec/access/0/console: expected true or false, found 2",
            "/spec/access/1/accounts: an earlier entry selects dev too"
        ]
    );
}

#[test]
fn an_account_that_is_set_aside_is_selected_only_if_no_other_matches() {
    let mut accounts = labelled();
    for (_, account) in accounts.iter_mut().filter(|(name, _)| name.as_str() == "dev") {
        account.set_aside = Some(crate::SetAside::Suspended);
    }
    let selected = |labels: Value| {
        let group = json!({"kind": "iam_group", "name": "g", "accounts": labels, "spec": {}});
        let copies = parse_resources(&group, intake(&accounts)).unwrap();
        Vec::from_iter(copies.iter().map(|it| it.id().key().to_string()))
    };
    assert_eq!(selected(json!({"org": "1"})), ["iam_group/prod/g"]);
    assert_eq!(selected(json!({"env": "dev"})), ["iam_group/dev/g"]);
}

#[test]
fn controls_are_stored_with_the_version_and_checked_at_intake() {
    let user = |controls: Value, access| {
        let mut user = json!({"kind": "iam_user", "name": "u", "spec": {"access": [access]}});
        user.as_object_mut().unwrap().extend(controls.as_object().unwrap().clone());
        user
    };
    let prod = || json!({"account": "prod"});
    let controls = json!({"protect": true, "approval": "changes", "drift": {"report": "6h"}});
    let resource = parse(user(controls.clone(), prod()));
    assert_eq!(json!(crate::ChangeRequest::from(&resource).version.controls), controls);
    assert_eq!(parse(json!(resource)), resource);

    assert_refused(user(json!({"drift": {"repair": "* * *"}}), prod()), "/drift/repair", "cron");
    let expiring = json!({"account": "prod", "expires": "2030-01-01"});
    assert_refused(user(controls, expiring), "/spec/access/0/expires", "protected");
}

/// A resource of `prod` whose variable `v` is another's output.
fn with_variable(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["variables_from"] = json!({"v": {"module": "m", "output": "o"}});
    let account = (kind != "iam_user").then_some("prod");
    json!({"kind": kind, "name": name, "account": account, "spec": spec})
}

#[test]
fn a_variable_can_stand_for_a_value_of_any_kind_and_is_stored_as_a_variable() {
    let record = |it| json!({"name": "a", "type": "A", "values": ["192.0.2.1", it]});
    let statement = |it| json!({"Effect": "Allow", "Action": "s3:*", "Resource": it});
    let policy = |it| json!({"name": "p", "document": {"Version": "2012-10-17", "Statement": [statement(it)]}});
    let gateway = json!({"id": "tgw-0123456789abcdef0"});
    let alias = |it| json!({"name": "lb.example.net", "zone_id": it});
    type Around<'a> = &'a dyn Fn(Value) -> Value;
    let cases: [(&str, &str, Around, &str); 6] = [
        ("route53_zone", "example.org", &|it| json!({"records": [record(it)]}), "192.0.2.2"),
        (
            "route53_record",
            "r",
            &|it| json!({"zone": "example.org", "name": "a", "type": "A", "alias": alias(it)}),
            "Z1",
        ),
        ("iam_group", "g", &|it| json!({"policies": [policy(it)]}), "arn:aws:s3:::logs"),
        (
            "iam_user",
            "u",
            &|it| json!({"access": [{"account": "dev", "groups": [it]}, {"account": "prod"}]}),
            "g",
        ),
        (
            "tgw_attachment",
            "t",
            &|it| json!({"transit_gateway": gateway, "vpc": {"id": it}}),
            "vpc-01234567",
        ),
        (
            "cluster",
            "c",
            &|it| json!({"cloud": "aws", "image": "i", "nodes": {"count": 1}, "subnets": [it]}),
            "s",
        ),
    ];
    for (kind, name, spec, value) in cases {
        let template = parse(with_variable(kind, name, spec(json!({"variable": "v"}))));
        let mut plain = with_variable(kind, name, spec(json!(value)));
        plain["spec"].as_object_mut().unwrap().remove("variables_from");

        let filled = template.placements().into_iter().map(|(stack, part)| {
            let Resource::Template(stored) = serde_json::from_value(json!(part)).unwrap() else {
                panic!("{kind}")
            };
            (stack, stored.fill(&[("v".to_owned(), json!(value))].into()).unwrap())
        });
        assert_eq!(Vec::from_iter(filled), parse(plain).placements(), "{kind}");
    }
}

#[test]
fn everything_but_the_values_of_variables_is_checked_at_intake() {
    let record = |zone: Value, ttl: Value, value: Value| {
        let spec = json!({"zone": zone, "name": "a", "type": "TXT", "ttl": ttl, "values": [{"variable": "v"}, value]});
        with_variable("route53_record", "r", spec)
    };
    let (zone, variable) = (json!("example.org"), json!({"variable": "v"}));
    assert_refused(record(zone.clone(), json!("soon"), json!("x")), "/spec/ttl", "a whole number");
    assert_refused(
        record(zone.clone(), json!(1), json!({"variable": "w"})),
        "/spec/values/1",
        "unknown variable",
    );
    assert_refused(
        record(variable.clone(), json!(1), json!("x")),
        "/spec/zone",
        "cannot be a variable",
    );
    assert_refused(with_variable("iam_group", "g", json!({})), "/spec", "nothing uses v");

    let mut secret = record(zone, variable, json!("x"));
    secret["spec"]["variables_from"]["v"] = json!({"vault": "secret/a"});
    assert!(
        problems(secret).iter().any(|it| it.starts_with("/spec/ttl: the variable v is secret"))
    );
}

#[test]
fn a_tag_named_variable_is_a_tag_where_no_variable_is_declared() {
    let spec = json!({"tags": {"variable": "v"}, "access": [{"account": "prod"}]});
    assert!(matches!(
        parse(json!({"kind": "iam_user", "name": "u", "spec": spec})),
        Resource::IamUser(_)
    ));
}

#[test]
fn a_secret_cannot_reach_a_variable_unmarked_through_the_environment() {
    let taken = json!({"TF_VAR_key": {"vault": "secret/a"}});
    let spec = json!({"source": "/modules/a", "environment_from": taken});
    let module = json!({"kind": "module", "name": "m", "account": "prod", "spec": spec});
    assert_refused(module, "/spec/environment_from/TF_VAR_key", "put key in variables_from");
}

#[test]
fn a_host_that_would_corrupt_the_inventory_and_an_even_etcd_are_refused() {
    let host = "/spec/nodes/hosts/0";
    for (nodes, etcd, path, cause) in [
        ("a[x={{ lookup('pipe', 'id') }}]", &["a"][..], host, "Ansible would evaluate"),
        ("a\n[etcd]", &["a"], host, "is not a host"),
        ("a", &["a", "b"], "/spec/etcd", "odd number"),
    ] {
        let spec = json!({"cloud": "metal", "nodes": {"hosts": [nodes]}, "etcd": {"hosts": etcd}});
        let cluster = json!({"kind": "cluster", "name": "edge", "account": "prod", "spec": spec});
        assert_refused(cluster, path, cause);
    }
}
