//! A document that stands for a copy in each of several accounts or regions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Resource, Selector, target};
use crate::{AccountName, Kind};

/// The document as its sender wrote it. It is sent in place of its copies, and kept for the accounts
/// that come to match it later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Original(pub Value);

impl Original {
    /// `None` for a document that is the same whatever accounts there are.
    pub(super) fn of(document: &Value) -> Option<Self> {
        let selects = selecting(document).next().is_some();
        (selects || target::is_used_in(document)).then(|| Self(document.clone()))
    }

    pub fn selects(&self) -> bool {
        selecting(&self.0).next().is_some()
    }

    /// Its selector or, for a user, that of each entry of `access` that has one.
    pub fn selectors(&self) -> Vec<Selector> {
        selecting(&self.0).filter_map(Selector::of).collect()
    }

    pub fn revision(&self) -> Option<u64> {
        self.0["revision"].as_u64()
    }

    /// The accounts that a user's `access` names.
    pub fn named_accounts(&self) -> impl Iterator<Item = AccountName> {
        access(&self.0).filter_map(|entry| entry["account"].as_str()?.parse().ok())
    }

    /// Whether a copy depends on more of its account than that it matches.
    pub fn depends_on_target(&self) -> bool {
        target::is_used_in(&self.0)
    }

    /// Whether it takes a value from Vault, Consul or another resource.
    pub fn takes_inputs(&self) -> bool {
        target::origins(&self.0).any(|origin| origin["target"].is_null())
    }

    /// The document for one account, which matches the selector at `index` of [`Self::selectors`].
    pub fn for_account(&self, index: usize, account: &AccountName) -> Option<Value> {
        let mut named = selecting(&self.0).nth(index)?.clone();
        named.as_object_mut()?.retain(|field, _| !Selector::FIELDS.contains(&field.as_str()));
        named["account"] = json!(account);
        if !is_user(&self.0) {
            return Some(named);
        }
        let mut user = self.0.clone();
        user["spec"]["access"] = json!([named]);
        Some(user)
    }
}

impl Resource {
    /// Whether it comes from a document with a selector.
    pub fn selects(&self) -> bool {
        self.controls().original.as_ref().is_some_and(|it| it.selects())
    }

    /// The first copy of each document, in the order in which an event has the documents.
    pub fn documents(resources: &[Self]) -> impl Iterator<Item = &Self> {
        let original = |it: &Self| it.controls().original.as_ref().map(std::sync::Arc::as_ptr);
        let mut seen = std::collections::BTreeSet::new();
        resources.iter().filter(move |it| original(it).is_none_or(|it| seen.insert(it.addr())))
    }

    /// Writes a put's `data`.
    pub(crate) fn serialize_documents<S: serde::Serializer>(
        resources: &[Self],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Document<'a> {
            Original(&'a Original),
            Only(&'a Resource),
        }
        let documents = Self::documents(resources);
        serializer.collect_seq(documents.map(|it| {
            it.controls().original.as_deref().map_or(Document::Only(it), Document::Original)
        }))
    }
}

fn is_user(document: &Value) -> bool {
    document["kind"] == Kind::IamUser.as_str()
}

fn access(document: &Value) -> impl Iterator<Item = &Value> {
    document["spec"]["access"].as_array().filter(|_| is_user(document)).into_iter().flatten()
}

fn selecting(document: &Value) -> impl Iterator<Item = &Value> {
    [document].into_iter().chain(access(document)).filter(|it| !it["accounts"].is_null())
}
