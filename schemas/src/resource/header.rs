//! The fields that resources of every kind, and deletions, have in common.

use schemars::Schema;
use serde_json::json;

use super::Controls;
use super::reader::{Fields, Node};
use crate::{AccountName, Kind};

/// The largest integer that JavaScript, and Lua in Redis, hold exactly.
pub(super) const MAX_REVISION: u64 = (1 << 53) - 1;

/// Each field is `None` if it is absent or invalid, so that the spec can still be checked.
#[derive(Clone)]
pub(super) struct Header<'a> {
    pub(super) kind: Option<Kind>,
    pub(super) name: Option<Node<'a>>,
    pub(super) account: Option<AccountName>,
    pub(super) revision: Option<u64>,
    pub(super) controls: Controls,
}

impl<'a> Header<'a> {
    /// `selected` is one of the accounts that the document selects by label.
    pub(super) fn read(fields: &Fields<'a>, selected: Option<AccountName>) -> Self {
        let kind = fields.required("kind").and_then(|kind| kind.parse::<Kind>());
        let name = fields.required("name");
        let account = match kind {
            Some(kind) if kind.has_account() => {
                selected.or_else(|| fields.required("account")?.account())
            }
            Some(kind) => {
                fields.optional("account").or(fields.optional("accounts")).and_then(|account| {
                    account.refuse(format!(
                        "an {kind} has no account of its own: list its accounts in spec.access"
                    ))
                })
            }
            None => None,
        };
        let revision = fields.optional("revision").and_then(|number| number.integer(MAX_REVISION));
        Self { kind, name, account, revision, controls: Controls::read(fields, kind) }
    }
}

/// Adds `accounts` to a schema, as the alternative to `account`. No type has that field, since a
/// selection is resolved as it is read.
pub(super) fn selectable(schema: &mut Schema) {
    if let Some(required) = schema.get_mut("required").and_then(|it| it.as_array_mut()) {
        required.retain(|field| field != "account");
    }
    if let Some(properties) = schema.get_mut("properties") {
        properties["accounts"] = json!({
            "description": "In place of `account`: every configured account that has these labels.",
            "type": "object",
            "additionalProperties": {"type": "string"},
        });
    }
    schema.insert("oneOf".into(), json!([{"required": ["account"]}, {"required": ["accounts"]}]));
}
