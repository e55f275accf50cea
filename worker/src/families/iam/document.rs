//! Reading IAM's policies: whether two say the same, and whom one trusts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tfleet_schemas::AccountId;

/// Whether the two differ at most in the order of their lists and in how they write a value.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    normal(one) == normal(other)
}

/// Whether the trust policy `new` lets anyone from outside the fleet do what `old` did not.
pub(super) fn widens_trust(old: &Value, new: &Value, fleet: &BTreeSet<&AccountId>) -> bool {
    let denials =
        |policy| BTreeSet::from_iter(statements(policy, "Deny").map(|it| normal(it).to_string()));
    let (before, after) = (outside_grants(old, fleet), outside_grants(new, fleet));
    !(after.is_empty() || (after.is_subset(&before) && denials(old).is_subset(&denials(new))))
}

/// Each principal from outside, with what it may do and under which conditions.
fn outside_grants(policy: &Value, fleet: &BTreeSet<&AccountId>) -> BTreeSet<String> {
    let mut grants = BTreeSet::new();
    for statement in statements(policy, "Allow") {
        let principals = match &statement["Principal"] {
            Value::Object(by_type) => {
                let all = by_type.iter().flat_map(|(kind, it)| each(it).map(move |it| (kind, it)));
                let outside = all.filter(|(kind, it)| !is_inside(kind, it, statement, fleet));
                outside.map(|(kind, it)| json!({kind: it})).collect()
            }
            anyone => vec![json!({"AWS": anyone, "but": statement["NotPrincipal"]})],
        };
        let terms = json!({"do": statement["Action"], "not": statement["NotAction"], "if": statement["Condition"]});
        grants.extend(
            principals.iter().map(|it| normal(&json!({"who": it, "terms": terms})).to_string()),
        );
    }
    grants
}

fn is_inside(
    kind: &str,
    principal: &Value,
    statement: &Value,
    fleet: &BTreeSet<&AccountId>,
) -> bool {
    let text = principal.as_str().map_or_else(|| principal.to_string(), str::to_owned);
    let account = text.split(':').nth(4).unwrap_or(&text).parse();
    let is_own = account.is_ok_and(|id: AccountId| fleet.contains(&id));
    match kind {
        "Service" => true,
        // A provider such as GitHub's gives tokens to anyone, so the subject has to be limited.
        "Federated" if text.contains(":oidc-provider/") => is_own && limits_subject(statement),
        _ => is_own,
    }
}

/// Whether a condition names the subjects, with no wildcard or variable ahead of an owner's name.
fn limits_subject(statement: &Value) -> bool {
    let is_narrow = |subject: &Value| {
        let text = subject.as_str().unwrap_or("*");
        text.split_once(['*', '?', '$']).is_none_or(|(fixed, _)| fixed.contains('/'))
    };
    ["StringEquals", "StringLike", "ForAnyValue:StringEquals", "ForAnyValue:StringLike"]
        .into_iter()
        .flat_map(|operator| statement["Condition"][operator].as_object().into_iter().flatten())
        .any(|(key, subjects)| {
            key.to_ascii_lowercase().ends_with(":sub") && each(subjects).all(is_narrow)
        })
}

fn statements<'a>(policy: &'a Value, effect: &'a str) -> impl Iterator<Item = &'a Value> {
    each(&policy["Statement"]).filter(move |it| it["Effect"] == effect)
}

/// IAM takes one item in place of a list.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn normal(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 => normal(&items[0]),
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(normal));
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            let field = |(key, it): (&String, &Value)| match key.as_str() {
                "AWS" => (key.clone(), normal(&each(it).map(as_account).collect())),
                _ => (key.clone(), normal(it)),
            };
            let mut object = Value::from_iter(fields.iter().map(field));
            object.sort_all_objects();
            object
        }
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::String(_) | Value::Null => value.clone(),
    }
}

/// IAM rewrites a principal that is an account's id as the ARN of that account's root.
fn as_account(principal: &Value) -> Value {
    let root = principal.as_str().and_then(|it| it.strip_suffix(":root"));
    root.and_then(|it| it.rsplit(':').next()).map_or_else(|| principal.clone(), Value::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GITHUB: &str =
        "arn:aws:iam::111111111111:oidc-provider/token.actions.githubusercontent.com";

    fn allow(principal: Value, condition: Value) -> Value {
        json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal, "Condition": condition})
    }

    fn widens(old: &[&Value], new: &[&Value]) -> bool {
        let own = "111111111111".parse().unwrap();
        widens_trust(&json!({"Statement": old}), &json!({"Statement": new}), &[&own].into())
    }

    #[test]
    fn only_the_fleet_s_accounts_and_aws_s_services_are_inside() {
        let subject =
            |text| json!({"StringLike": {"token.actions.githubusercontent.com:sub": text}});
        for (principal, condition, is_outside) in [
            (json!({"Service": "ec2.amazonaws.com"}), json!(null), false),
            (
                json!({"AWS": ["111111111111", "arn:aws:iam::111111111111:role/a"]}),
                json!(null),
                false,
            ),
            (json!({"Federated": GITHUB}), subject("repo:acme/*"), false),
            (json!("*"), json!(null), true),
            (json!({"AWS": "*"}), json!({"StringEquals": {"aws:PrincipalOrgID": "o-1"}}), true),
            (json!({"AWS": ["111111111111", "222222222222"]}), json!(null), true),
            (json!({"AWS": "arn:aws:iam::222222222222:role/111111111111"}), json!(null), true),
            (json!({"AWS": "AROAEXAMPLEEXAMPLE"}), json!(null), true),
            (json!({"Federated": "accounts.google.com"}), json!(null), true),
            (json!({"Federated": GITHUB}), json!(null), true),
            (json!({"Federated": GITHUB}), subject("repo:*"), true),
            (
                json!({"Federated": GITHUB}),
                subject("${token.actions.githubusercontent.com:sub}"),
                true,
            ),
        ] {
            let statement = allow(principal, condition);
            assert_eq!(widens(&[], &[&statement]), is_outside, "{statement}");
        }
        let all_but =
            json!({"Effect": "Allow", "Action": "*", "NotPrincipal": {"AWS": "111111111111"}});
        assert!(widens(&[], &[&all_but]));
    }

    #[test]
    fn outside_trust_may_stay_or_narrow_but_not_lose_a_condition_or_a_denial() {
        let secret = json!({"StringEquals": {"sts:ExternalId": "x"}});
        let vendor = allow(json!({"AWS": "arn:aws:iam::222222222222:root"}), secret.clone());
        let respelt = allow(json!({"AWS": ["111111111111", "222222222222"]}), secret);
        let open = allow(json!({"AWS": "222222222222"}), json!(null));
        let denial = json!({"Effect": "Deny", "Action": "*", "Principal": "*"});

        assert!(!widens(&[&vendor], &[&respelt, &denial]));
        assert!(!widens(&[&vendor, &denial], &[]));
        assert!(widens(&[&vendor], &[&open]));
        assert!(widens(&[&vendor, &denial], &[&vendor]));
    }

    #[test]
    fn order_and_spelling_make_no_difference_and_a_value_does() {
        let policy = |actions, flag| json!({"Statement": [{"Action": actions, "Condition": {"Bool": {"k": flag}}}]});
        let one = policy(json!(["a:b", "a:c"]), json!(true));
        assert!(is_same(&one, &policy(json!(["a:c", "a:b"]), json!(["true"]))));
        assert!(!is_same(&one, &policy(json!(["a:b", "a:c"]), json!(false))));
    }
}
