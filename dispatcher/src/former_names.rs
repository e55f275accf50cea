//! A version keeps its digest when an account is renamed, although its resource has the new name.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tfleet_schemas::{Accounts, Controls, Digest, Renames, Resource, to_json};

/// The ways back to earlier names: for each account alone, and for all of them at once.
#[derive(Debug)]
pub(crate) struct FormerNames(Vec<Renames>);

impl FormerNames {
    pub(crate) fn of(accounts: &Accounts) -> Self {
        let (mut ways, mut together) = (Vec::new(), BTreeMap::<usize, Renames>::new());
        for (name, account) in accounts.iter() {
            for (index, former) in account.former_names.iter().enumerate() {
                ways.push(Renames([(name.clone(), former.clone())].into()));
                together.entry(index).or_default().0.insert(name.clone(), former.clone());
            }
        }
        ways.extend(together.into_values().filter(|it| it.0.len() > 1));
        Self(ways)
    }

    /// The digests that the resource had under those names.
    pub(crate) fn digests(&self, resource: &Resource) -> Vec<Digest> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let (text, bare) = (to_json(resource), resource.clone().with_controls(Controls::default()));
        let digest = |way: &Renames| {
            Some(renamed(&bare, way)?.with_controls(renamed(resource.controls(), way)?).digest())
        };
        self.0.iter().filter(|it| it.may_concern(&text)).filter_map(digest).collect()
    }
}

fn renamed<T: Serialize + DeserializeOwned>(value: &T, way: &Renames) -> Option<T> {
    let mut value = serde_json::to_value(value).ok()?;
    way.apply(&mut value);
    serde_json::from_value(value).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_schemas::Account;

    use super::*;

    #[test]
    fn a_resource_is_known_by_its_digest_from_before_a_rename() {
        let group = |account: &str| {
            let group = json!({"kind": "iam_group", "name": "ops", "account": account, "protect": true, "spec": {}});
            serde_json::from_value::<Resource>(group).unwrap()
        };
        let mut live =
            Account::new(&"111111111111".parse().unwrap(), &"eu-west-2".parse().unwrap());
        live.former_names.insert("prod".parse().unwrap());
        let former = FormerNames::of(&Accounts::from_iter([("live".parse().unwrap(), live)]));
        assert_eq!(former.digests(&group("live")), [group("prod").digest()]);
        assert!(former.digests(&group("staging")).is_empty());
    }
}
