//! Resources as people are shown them: whole, with secrets masked, and only what they may see.

use serde_json::Value;
use tfleet_ledger::RawEntry;
use tfleet_schemas::{AccountName, Kind, Redactor, StackRef};

use crate::access::Principal;

/// The resource whose parts these entries are. `None` if they are all tombstones.
pub(crate) fn assemble<'a>(entries: impl IntoIterator<Item = &'a RawEntry>) -> Option<Value> {
    let live = Vec::from_iter(entries.into_iter().filter(|it| it.resource.is_some()));
    let newest = live.iter().max_by_key(|it| it.version.stamp)?;
    let mut document = newest.resource.clone()?;
    if let Some(access) = document.pointer_mut("/spec/access") {
        let parts = live.iter().filter_map(|it| it.resource.as_ref()?["spec"]["access"].as_array());
        *access = parts.flatten().cloned().collect();
    }
    // A user's part has its key only where there is a secret to encrypt.
    let keys = live
        .iter()
        .filter_map(|it| Some((it.version.stamp, it.resource.as_ref()?["spec"].get("pgp_key")?)));
    if let Some((_, key)) = keys.max_by_key(|(stamp, _)| *stamp) {
        document["spec"]["pgp_key"] = key.clone();
    }
    if let Value::Object(controls) = serde_json::json!(newest.version.controls) {
        document.as_object_mut()?.extend(controls);
    }
    Some(to_send_again(document))
}

/// Leaves out what was meant for one event: a revision, and an operation on a module's state.
pub(crate) fn to_send_again(mut document: Value) -> Value {
    document.as_object_mut().map(|it| it.remove("revision"));
    document["spec"].as_object_mut().map(|it| it.remove("operation"));
    document
}

/// Masks a module's or a cluster's environment, its files of variables, and each variable that is
/// not known to be `plain`.
pub(crate) fn masked(mut document: Value, plain: &[String]) -> Value {
    for (field, shown) in [
        ("/spec/environment", &[][..]),
        ("/spec/variables", plain),
        ("/spec/variable_templates", plain),
    ] {
        let values =
            document.pointer_mut(field).and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(name, _)| !shown.contains(name)) {
            *value = Redactor::MASK.into();
        }
    }
    let named = document["spec"]["variable_files"].as_array().cloned().unwrap_or_default();
    let has_variables = |name: &str| {
        let is_named = |it: &Value| {
            it.as_str().is_some_and(|it| name.ends_with(it.trim_start_matches(['.', '/'])))
        };
        name.ends_with(".tfvars") || name.ends_with(".tfvars.json") || named.iter().any(is_named)
    };
    for field in ["/spec/files", "/spec/upload/files"] {
        let files =
            document.pointer_mut(field).and_then(Value::as_object_mut).into_iter().flatten();
        for (_, text) in files.filter(|(name, _)| has_variables(name)) {
            *text = Redactor::MASK.into();
        }
    }
    document
}

/// The document without a user's access to accounts that `who` may not see. `None` if `who` may see
/// nothing of it.
pub(crate) fn visible(mut document: Value, who: &Principal) -> Option<Value> {
    let kind: Kind = document["kind"].as_str()?.parse().ok()?;
    let sees = |holder: &Value| {
        let account = holder["account"].as_str().and_then(|it| it.parse().ok());
        account.is_some_and(|account| sees_kind(who, account, kind))
    };
    if kind.has_account() {
        return sees(&document).then_some(document);
    }
    let access = document.pointer_mut("/spec/access")?.as_array_mut()?;
    access.retain(sees);
    (!access.is_empty()).then_some(document)
}

/// A grant shows all of an account's stacks of one family, or none.
pub(crate) fn sees_kind(who: &Principal, account: AccountName, kind: Kind) -> bool {
    kind.family().parse().is_ok_and(|stack| who.sees(&StackRef { account, stack }))
}

/// The record sets of a zone or a record.
pub(crate) fn records(document: &Value) -> &[Value] {
    match &document["spec"] {
        spec if document["kind"] == Kind::Route53Record.as_str() => std::slice::from_ref(spec),
        spec => spec["records"].as_array().map_or(&[], Vec::as_slice),
    }
}

/// As in `www.example.org A`.
pub(crate) fn record_label(record: &Value) -> String {
    let text = |field: &str| record[field].as_str().unwrap_or_default();
    format!("{} {}", text("name").trim_end_matches('.'), text("type"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_of_variables_are_masked_and_code_is_not() {
        let files = json!({"main.tf": "code", "a.auto.tfvars": "s3cret", "env/prod": "s3cret"});
        let spec =
            json!({"files": files, "upload": {"files": files}, "variable_files": ["./env/prod"]});
        let shown = masked(json!({"spec": spec}), &[]).to_string();
        assert_eq!((shown.matches("code").count(), shown.contains("s3cret")), (2, false));
    }
}
