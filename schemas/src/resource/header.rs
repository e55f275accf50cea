//! The fields that resources of every kind, and deletions, have in common.

use super::Kind;
use super::reader::{Fields, Node};
use crate::AccountName;

/// The largest integer that JavaScript, and Lua in Redis, hold exactly.
pub(super) const MAX_REVISION: u64 = (1 << 53) - 1;

/// Each part is `None` if it is absent or at fault, so that the spec can be checked regardless.
pub(super) struct Header<'a> {
    pub(super) kind: Option<Kind>,
    pub(super) name: Option<Node<'a>>,
    pub(super) account: Option<AccountName>,
    pub(super) revision: Option<u64>,
}

impl<'a> Header<'a> {
    pub(super) fn read(fields: &Fields<'a>) -> Self {
        let kind = fields.required("kind").and_then(|kind| kind.parse::<Kind>());
        let name = fields.required("name");
        let account = match kind {
            Some(kind) if kind.has_account() => {
                fields.required("account").and_then(|a| a.account())
            }
            Some(kind) => fields.optional("account").and_then(|account| {
                account
                    .refuse(format!("an {kind} has no account of its own: spec.access lists them"))
            }),
            None => None,
        };
        let revision = fields.optional("revision").and_then(|number| number.integer(MAX_REVISION));
        Self { kind, name, account, revision }
    }
}
