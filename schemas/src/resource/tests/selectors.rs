//! Documents that stand for a copy in several accounts or regions.

use serde_json::{Value, json};

use crate::{Accounts, Request, Resource, ValidationContext, parse_deletion, parse_resources};

fn accounts() -> Accounts {
    let account = |digit: u8, labels: Value| {
        let regions = ["eu-west-2", "us-east-1"];
        json!({"id": format!("11111111111{digit}"), "region": "eu-west-2", "regions": regions, "labels": labels})
    };
    let all = json!({
        "dev": account(1, json!({"env": "dev", "ou": "/Work/Dev"})),
        "old": account(2, json!({"env": "prod", "ou": "/Work", "legacy": "true"})),
        "prod": account(3, json!({"env": "prod", "ou": "/Workshop"})),
    });
    serde_json::from_value(all).unwrap()
}

fn read(fields: Value) -> Result<Vec<Resource>, String> {
    let mut document = json!({"kind": "module", "name": "base", "spec": {"source": "/srv/base"}});
    document.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let context = ValidationContext { accounts: Some(&accounts()), now: None };
    parse_resources(&document, context).map_err(|problems| problems[0].to_string())
}

fn stacks(fields: Value) -> Vec<String> {
    read(fields).unwrap().iter().map(|it| it.id().stack().unwrap().to_string()).collect()
}

#[test]
fn a_list_is_or_a_unit_covers_those_beneath_it_and_exceptions_are_left_out() {
    assert_eq!(
        stacks(json!({"accounts": {"ou": "/Work"}})),
        ["dev/module/base", "old/module/base"]
    );
    let selector =
        json!({"accounts": {"env": ["dev", "prod"]}, "except_accounts": {"legacy": true}});
    assert_eq!(stacks(selector), ["dev/module/base", "prod/module/base"]);
}

#[test]
fn each_copy_has_its_own_stack_and_values_and_is_stored_without_a_selector() {
    let targets = ["id", "name", "region", "labels.env"]
        .map(|it| (it.replace('.', "_"), json!({"target": it})));
    let fields = json!({"accounts": {"env": "dev"}, "regions": "all", "variables_from": Value::from_iter(targets)});
    assert_eq!(stacks(fields.clone()), ["dev/module/base/eu-west-2", "dev/module/base/us-east-1"]);

    let stored = json!(read(fields).unwrap()[1]);
    let expected =
        json!({"id": "111111111111", "name": "dev", "region": "us-east-1", "labels_env": "dev"});
    assert_eq!(stored["spec"]["variables"], expected);
    let key = serde_json::from_value::<Resource>(stored).unwrap().id().key();
    assert_eq!(
        (key.as_str(), key.in_any_region().as_str()),
        ("module/dev/base/us-east-1", "module/dev/base")
    );
}

#[test]
fn any_other_kind_takes_a_target_as_a_variable() {
    let spec = json!({"records": [{"name": "@", "type": "TXT", "values": [{"variable": "id"}]}], "variables_from": {"id": {"target": "id"}}});
    let zone = read(
        json!({"kind": "route53_zone", "name": "example.org", "account": "old", "spec": spec}),
    );
    assert!(json!(zone.unwrap()).to_string().contains("111111111112"));
}

#[test]
fn an_event_has_the_document_and_not_its_copies() {
    let copies = read(json!({"accounts": {}, "regions": ["eu-west-1", "us-east-1"]})).unwrap();
    assert_eq!(copies.len(), 6);
    let event = json!(Request::Put(copies));
    assert_eq!(
        (event["data"].as_array().unwrap().len(), &event["data"][0]["accounts"]),
        (1, &json!({}))
    );
}

#[test]
fn what_cannot_be_meant_is_refused_with_its_place() {
    let target = |it: &str| json!({"accounts": {}, "variables_from": {"a": {"target": it}}});
    for (fields, expected) in [
        (json!({"accounts": {"env": []}}), "/accounts/env: the list has no values"),
        (json!({"accounts": {}, "except_accounts": {}}), "would leave out every account"),
        (json!({"account": "dev", "except_accounts": {"a": "b"}}), "needs accounts beside it"),
        (json!({"account": "dev", "regions": "every"}), "/regions"),
        (json!({"account": "dev", "regions": ["eu-west-2", "eu-west-2"]}), "listed twice"),
        (
            json!({"kind": "iam_group", "account": "dev", "regions": "all", "spec": {}}),
            "only a module has regions",
        ),
        (
            json!({"account": "dev", "depends_on": [{"module": "a", "region": "same"}]}),
            "only a module with `regions`",
        ),
        (target("labels.legacy"), "/variables_from/a/target: the account dev has no label legacy"),
        (target("ID "), "unknown target"),
    ] {
        let refusal = read(fields).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_deletion_takes_a_selector_and_regions_and_is_sent_as_it_was_written() {
    let data = json!({"kind": "module", "name": "base", "accounts": {"env": ["prod"]}, "regions": ["us-east-1"]});
    let deletion =
        parse_deletion(&data, ValidationContext { accounts: Some(&accounts()), now: None })
            .unwrap();
    let keys = Vec::from_iter(deletion.copies().iter().map(|it| it.key().to_string()));
    assert_eq!(keys, ["module/old/base/us-east-1", "module/prod/base/us-east-1"]);
    assert_eq!(json!(deletion), data);
}
