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
        if fields.optional("accounts").is_none() {
            fields
                .optional("except_accounts")
                .and_then(|it| it.refuse::<()>("except_accounts needs accounts beside it"));
        }
        if kind.is_some_and(|kind| kind != Kind::Module) {
            let region = fields.optional("region").or(fields.optional("regions"));
            region.and_then(|it| it.refuse::<()>("only a module has regions"));
        }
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
        let labels = json!({"type": "object", "additionalProperties": {
            "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
        }});
        for (field, description) in [
            (
                "accounts",
                "In place of `account`: every account that has these labels. A list of values means any of them.",
            ),
            ("except_accounts", "Leaves out the accounts that have these labels."),
        ] {
            properties[field] = labels.clone();
            properties[field]["description"] = description.into();
        }
    }
    schema.insert("oneOf".into(), json!([{"required": ["account"]}, {"required": ["accounts"]}]));
}

/// Adds `regions` to a schema. Each copy has its own `region` in place of that.
pub(super) fn regional(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        properties["regions"] = json!({
            "description": "In place of `region`: a copy for each of these regions, or of the account's.",
            "anyOf": [{"const": "all"}, {"type": "array", "items": {"type": "string"}}],
        });
    }
}
