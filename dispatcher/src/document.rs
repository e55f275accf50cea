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
    if let Value::Object(controls) = serde_json::json!(newest.version.controls) {
        document.as_object_mut()?.extend(controls);
    }
    Some(document)
}

/// Masks a module's or a cluster's environment, and each variable that is not known to be `plain`.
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
