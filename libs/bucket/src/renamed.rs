//! Reads a manifest under the names that accounts have now.

use serde_json::json;
use tfleet_schemas::{AccountName, Accounts, Renames};

use crate::stack::Names;
use crate::{Manifest, StackFiles};

impl StackFiles {
    /// `own` is the name of the stack's account among `accounts`.
    pub fn named(mut self, own: &AccountName, accounts: &Accounts) -> Self {
        let former = accounts.iter().flat_map(|(name, account)| {
            account.former_names.iter().map(|former| (former.clone(), name.clone()))
        });
        let names = Names { own: own.clone(), former: Renames(former.collect()) };
        self.names = Some(names.into());
        self
    }
}

impl Names {
    /// A manifest is filed under its account's id. So whatever account its resources are in is that
    /// one, under an earlier name. `text` is what the manifest was read from.
    pub(crate) fn apply(&self, manifest: Manifest, text: &[u8]) -> Result<Manifest, String> {
        let written = manifest.resources.iter().filter_map(|(key, entry)| {
            key.account().or_else(|| Some(entry.resource.as_ref()?.first_account()?.as_str()))
        });
        let stale = written.filter(|name| *name != self.own.as_str());
        let stale = stale.filter_map(|name| Some((name.parse().ok()?, self.own.clone())));
        let mut renames = self.former.clone();
        renames.0.extend(stale);
        if renames.0.is_empty() || !renames.may_concern(&String::from_utf8_lossy(text)) {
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
            let names = Names { own: own.parse().unwrap(), former: Renames::default() };
            names.apply(serde_json::from_str(text).unwrap(), text.as_bytes()).unwrap()
        };
        let (before, after) = (read("prod", text), read("live", text));
        let written = serde_json::to_string(&after).unwrap();
        assert!(written.contains("/live/") && !written.contains("/prod/"), "{written}");
        assert!(!written.contains(r#""account":"prod""#), "{written}");
        assert_eq!(read("prod", &written), before);
    }
}
