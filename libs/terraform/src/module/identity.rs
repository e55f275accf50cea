//! Finds the role that made a plan among the plan's values.
//!
//! Code that reads who it runs as, say for a key's policy, means whoever applies it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use tfleet_schemas::Address;

use crate::shallow::shallow;
use crate::{Error, OUTPUT, PlanDetail, Session};

/// How the id of a role's session starts in the values of `aws_caller_identity`.
const SESSION_ID: &str = "\"user_id\":\"AROA";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    resource_changes: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Values>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: Address,
    change: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    #[serde(deserialize_with = "shallow")]
    before: Value,
    #[serde(deserialize_with = "shallow")]
    after: Value,
    #[serde(deserialize_with = "shallow")]
    after_unknown: Value,
}

impl Session<'_> {
    /// Whether the module's code reads who it runs as. A plan need not show where that goes: it may be
    /// part of a value that is known only after the apply, or of a provisioner's command.
    pub fn reads_own_role(&self) -> Result<bool, Error> {
        Ok(reads_role(&tokio::task::block_in_place(|| self.own_package().code())?))
    }
}

/// Any use of `aws_caller_identity` counts, except one of only the account's id.
fn reads_role(code: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    code.split("data.aws_caller_identity.").skip(1).any(|reference| {
        let rest = reference.trim_start_matches(is_word);
        let after_index = rest.strip_prefix('[').and_then(|it| Some(it.split_once(']')?.1));
        let rest = after_index.unwrap_or(rest);
        let rest = rest.trim_start_matches(|c: char| c == '.' || c == '*' || c.is_ascii_digit());
        !matches!(rest.split(|c: char| !is_word(c)).next(), Some("account_id" | "id"))
    })
}

impl PlanDetail {
    /// The objects and outputs that would newly store the role `planner`, each with whether it has the
    /// role `applier` there now and would not change otherwise. Both are ARNs.
    pub fn storing_role(&self, planner: &str, applier: &str) -> BTreeMap<Address, bool> {
        let text = str::from_utf8(self.document()).unwrap_or_default();
        let reads_identity = text.contains("\"aws_caller_identity\"");
        let forms = |arn: &str| {
            let name = arn.rsplit('/').next().unwrap_or_default();
            let derived = [format!("{arn}\""), format!("{arn}\\\""), format!("\"{name}\"")];
            let derived = derived.into_iter().filter(|_| reads_identity);
            Vec::from_iter([format!(":assumed-role/{name}/")].into_iter().chain(derived))
        };
        let (own, wanted) = (forms(planner), forms(applier));
        let ids = text.split(SESSION_ID).skip(1).filter_map(|it| it.split([':', '"']).next());
        let signs = BTreeSet::from_iter(ids.map(|it| format!("AROA{it}")).chain(own.clone()));
        if !signs.iter().any(|it| text.contains(it)) {
            return BTreeMap::new();
        }

        let is_stored = |Values { before, after, .. }: &Values| {
            let [before, after] = [before, after].map(Value::to_string);
            signs.iter().any(|it| after.matches(it).count() > before.matches(it).count())
        };
        let is_same = |before: &Value, after: &Value| {
            let as_applier =
                |text: String, (own, wanted): (&String, &String)| text.replace(own, wanted);
            before == after
                || serde_json::from_str::<Value>(
                    &own.iter().zip(&wanted).fold(after.to_string(), as_applier),
                )
                .is_ok_and(|it| it == *before)
        };
        let is_all = |Values { before, after, after_unknown }: &Values| match after.as_object() {
            Some(all) if before.is_object() => all
                .iter()
                .all(|(name, it)| after_unknown[name] == true || is_same(&before[name], it)),
            _ => is_same(before, after),
        };
        let plan: Document = serde_json::from_str(text).unwrap_or_default();
        let outputs =
            plan.output_changes.into_iter().map(|(name, it)| (Address::new(OUTPUT, &name), it));
        let all =
            plan.resource_changes.into_iter().map(|it| (it.address, it.change)).chain(outputs);
        all.filter(|(_, it)| is_stored(it)).map(|(address, it)| (address, is_all(&it))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const APPLIER: &str = "arn:aws:iam::111111111111:role/tfleet";
    const PLANNER: &str = "arn:aws:iam::111111111111:role/tfleet-read";

    /// What is found in a plan that has one update, and has read `data`.
    fn found(data: &str, before: Value, after: Value) -> Option<bool> {
        let change = json!({"actions": ["update"], "before": before, "after": after});
        let read = json!({"type": data, "values": {"user_id": "AROAPLANNER:run"}});
        let plan = json!({"resource_changes": [{"address": "t.it", "change": change}], "prior_state": read});
        let plan = PlanDetail::parse(plan.to_string().into_bytes()).unwrap();
        plan.storing_role(PLANNER, APPLIER).into_values().next()
    }

    #[test]
    fn the_planning_role_is_found_as_a_session_an_arn_a_name_or_an_id() {
        let policy = json!({"Principal": PLANNER}).to_string();
        let session = "arn:aws:sts::111111111111:assumed-role/tfleet-read/run";
        for value in [session, PLANNER, &policy, "tfleet-read", "AROAPLANNER:*"] {
            assert_eq!(
                found("aws_caller_identity", json!({}), json!({"a": value})),
                Some(false),
                "{value}"
            );
        }
    }

    #[test]
    fn a_role_that_is_named_on_purpose_or_stored_already_is_not() {
        let stored = json!({"a": PLANNER});
        assert_eq!(found("aws_region", json!({}), stored.clone()), None);
        assert_eq!(found("aws_caller_identity", stored, json!({"a": PLANNER, "b": 1})), None);
    }

    #[test]
    fn a_change_from_one_role_to_the_other_is_told_from_one_that_does_more() {
        let with = |b| {
            found(
                "aws_caller_identity",
                json!({"a": [APPLIER], "b": 1}),
                json!({"a": [PLANNER], "b": b}),
            )
        };
        assert_eq!((with(1), with(2)), (Some(true), Some(false)));
    }

    #[test]
    fn code_reads_its_role_unless_it_takes_only_the_account_s_id() {
        let reads = |rest: &str| reads_role(&format!("a = f(data.aws_caller_identity.me{rest})"));
        for rest in [".arn", "[0].user_id", ".*.arn", "", "[0]", r#"["arn"]"#] {
            assert!(reads(rest), "{rest}");
        }
        for rest in [".account_id", "[0].id", "[*].account_id", ".*.account_id", ".0.id"] {
            assert!(!reads(rest), "{rest}");
        }
        assert!(!reads_role(r#"data "aws_caller_identity" "me" {}"#));
    }
}
