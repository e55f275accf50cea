//! Looking resources and their objects up.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AccountName, Address, InvalidText, Kind, ResourceId, ResourceKey};

const MAX_TEXT_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchQuery {
    /// A name, a value or an id, or a part of one, in any letter case.
    pub q: String,
    /// Search only this account.
    pub account: Option<AccountName>,
    #[serde(default = "SearchQuery::default_limit")]
    #[schemars(range(max = SearchQuery::MAX_LIMIT))]
    pub limit: usize,
}

impl SearchQuery {
    pub const MAX_LIMIT: u64 = 1000;

    pub fn default_limit() -> usize {
        100
    }

    pub fn check_text(text: &str) -> Result<String, InvalidText> {
        match text.trim() {
            "" => Err(InvalidText("there is no text to search for".to_owned())),
            long if long.len() > MAX_TEXT_BYTES => {
                Err(InvalidText(format!("a search has at most {MAX_TEXT_BYTES} bytes")))
            }
            text => Ok(text.to_owned()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceQuery {
    pub kind: Kind,
    pub name: String,
    /// It is needed only if several accounts have a resource of that name.
    pub account: Option<AccountName>,
}

impl ResourceQuery {
    pub fn id(&self) -> ResourceId {
        let account = self.account.clone().filter(|_| self.kind.has_account());
        ResourceId { kind: self.kind, account, name: self.name.clone() }
    }
}

/// An object in a stack's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownObject {
    pub address: Address,
    pub resource: ResourceKey,
    /// What people know it by. None of it is secret.
    pub ids: BTreeSet<String>,
}
