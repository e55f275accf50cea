//! Reads a manifest under the names that accounts have now.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tfleet_schemas::{AccountId, AccountName, Accounts, Renames};

use crate::stack::{AccountNames, Names};
use crate::{Manifest, StackFiles};

/// The part of a stored manifest that says which other accounts it means.
#[derive(Default, Deserialize)]
struct Meant {
    #[serde(default)]
    account_ids: BTreeMap<AccountName, AccountId>,
}

impl AccountNames {
    pub fn of(accounts: &Accounts) -> Arc<Self> {
        let former = accounts.iter().flat_map(|(name, account)| {
            account.former_names.iter().map(|former| (former.clone(), name.clone()))
        });
        let ids = accounts.iter().map(|(name, it)| (name.clone(), it.id.clone())).collect();
        Arc::new(Self { ids, former: Renames(former.collect()) })
    }

    /// An account that the fleet no longer has goes by its id.
    fn name_of(&self, id: &AccountId) -> Option<AccountName> {
        let found = self.ids.iter().find(|(_, own)| *own == id);
        found.map(|(name, _)| name.clone()).or_else(|| id.as_str().parse().ok())
    }
}

impl StackFiles {
    /// `own` is the name of the stack's account among `all`.
    pub fn named(mut self, own: &AccountName, all: &Arc<AccountNames>) -> Self {
        self.names = Some(Names { own: own.clone(), all: all.clone() }.into());
        self
    }
}

impl Names {
    /// The other accounts that a manifest's JSON names. They are stored with it, since a name may pass
    /// to another account. Users' text may add one, which does no harm.
    pub(crate) fn ids_in(&self, text: &str) -> BTreeMap<AccountName, AccountId> {
        let after =
            |start, end| text.split(start).skip(1).filter_map(move |it| it.split(end).next());
        let listed = after(r#""other_accounts":["#, ']').flat_map(|it| it.split('"'));
        let names =
            after(r#""account":""#, '"').chain(listed).filter(|it| *it != self.own.as_str());
        let known =
            names.filter_map(|name| self.all.ids.get_key_value(&name.parse::<AccountName>().ok()?));
        known.map(|(name, id)| (name.clone(), id.clone())).collect()
    }

    /// A manifest is filed under its account's id. So whatever account its resources are in is that
    /// one, under an earlier name. `text` is what the manifest was read from.
    pub(crate) fn apply(&self, manifest: Manifest, text: &[u8]) -> Result<Manifest, String> {
        let written = manifest.resources.iter().filter_map(|(key, entry)| {
            key.account().or_else(|| Some(entry.resource.as_ref()?.first_account()?.as_str()))
        });
        let stale = written.filter(|name| *name != self.own.as_str());
        let stale = stale.filter_map(|name| Some((name.parse().ok()?, self.own.clone())));
        let (mut renames, text) = (self.all.former.clone(), String::from_utf8_lossy(text));
        if text.contains(r#""account_ids""#) {
            let Meant { account_ids } =
                serde_json::from_str(&text).map_err(|error| error.to_string())?;
            for (name, id) in account_ids {
                if self.all.ids.get(&name).is_some_and(|now| *now != id) {
                    renames.0.extend(self.all.name_of(&id).map(|new| (name, new)));
                }
            }
        }
        renames.0.extend(stale);
        if renames.0.is_empty() || !renames.may_concern(&text) {
            return Ok(manifest);
        }
        let mut value = json!(manifest);
        renames.apply(&mut value);
        serde_json::from_value(value).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_read_under_its_account_s_present_name() {
        let text = include_str!("../fixtures/manifest-1.json");
        let read = |own: &str, text: &str| {
            let names = Names { own: own.parse().unwrap(), all: Arc::default() };
            names.apply(serde_json::from_str(text).unwrap(), text.as_bytes()).unwrap()
        };
        let (before, after) = (read("prod", text), read("live", text));
        let written = serde_json::to_string(&after).unwrap();
        assert!(written.contains("/live/") && !written.contains("/prod/"), "{written}");
        assert!(!written.contains(r#""account":"prod""#), "{written}");
        assert_eq!(read("prod", &written), before);
    }
}
