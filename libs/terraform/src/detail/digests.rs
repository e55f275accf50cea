//! The digests by which one plan is compared with a later one for the same stack.
//!
//! Some attributes change by themselves, as a database's `latest_restorable_time` does every five
//! minutes. If those counted, no approval would still match by the time that it is given.

use std::collections::BTreeSet;

use serde_json::Value;
use tfleet_schemas::{Address, Digest};

use super::{PlanDetail, Values, type_and_name};

/// Read-only, but they say which object it is.
const IDENTITY: [&str; 2] = ["id", "arn"];

impl PlanDetail {
    /// `find` gives the attributes of a resource type that no configuration can set.
    pub(crate) fn note_read_only(&mut self, find: impl Fn(&str) -> Option<BTreeSet<String>>) {
        let kinds = BTreeSet::from_iter(self.values.keys().map(|it| type_and_name(it).0));
        let found = kinds.into_iter().filter_map(|kind| Some((kind.to_owned(), find(kind)?)));
        self.read_only = found.collect();
    }

    /// Differs between two plans unless they do the same to the same object.
    pub fn digest(&self, address: &Address) -> Digest {
        let all = self.values.get(address).filter(|_| !self.read_only.is_empty());
        let Some(all) = all else { return self.exact_digest(address) };
        let is_set = |values: &Values, name: &str| {
            !values.after[name].is_null() && values.after[name] != values.before[name]
        };
        let all = all.iter().map(|it| self.without(address, it, |name| !is_set(it, name)));
        digest_of(Some(&Vec::from_iter(all)))
    }

    /// The same with every attribute, which is what a plan of format 1 has stored.
    pub fn exact_digest(&self, address: &Address) -> Digest {
        digest_of(self.values.get(address).map(Vec::as_slice))
    }

    /// Differs between two plans unless they have found the same objects in the cloud. Only read-only
    /// times are left out, since another object may have been planned from any other attribute.
    pub fn digest_of_objects(&self) -> Digest {
        let is_time =
            |it: &Value| it.as_str().is_some_and(|it| it.parse::<jiff::Timestamp>().is_ok());
        let found = self.values.iter().flat_map(|(address, all)| {
            all.iter().filter(|it| !it.before.is_null()).map(move |it| {
                (address, self.without(address, it, |name| is_time(&it.before[name])).before)
            })
        });
        Digest::of(&Vec::from_iter(found))
    }

    /// Leaves out those of the read-only attributes that are `unwanted`.
    fn without(
        &self,
        address: &Address,
        values: &Values,
        unwanted: impl Fn(&str) -> bool,
    ) -> Values {
        let mut rest = values.clone();
        let read_only = self.read_only.get(type_and_name(address).0).into_iter().flatten();
        for name in read_only.filter(|it| !IDENTITY.contains(&it.as_str()) && unwanted(it)) {
            let Values { before, after, before_sensitive, after_sensitive, .. } = &mut rest;
            for side in [before, after, before_sensitive, after_sensitive] {
                side.as_object_mut().map(|attributes| attributes.remove(name));
            }
        }
        rest
    }
}

fn digest_of(values: Option<&[Values]>) -> Digest {
    match values {
        Some([only]) => Digest::of(only),
        several => Digest::of(&several),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The digests of a plan that makes a database larger, and finds it with these attributes.
    fn digests(found: Value) -> [Digest; 2] {
        let mut before = json!({"id": "1", "size": 1, "restorable": "2027-01-01T00:00:00Z", "ip": "a", "port": 1});
        found.as_object().unwrap().iter().for_each(|(name, it)| before[name] = it.clone());
        let mut after = before.clone();
        after["size"] = 2.into();
        let change = json!({"actions": ["update"], "before": before, "after": after});
        let plan = json!({"resource_changes": [{"address": "db.it", "change": change}]});
        let mut detail = PlanDetail::parse(plan.to_string().into()).unwrap();
        detail.note_read_only(|_| Some(["id", "restorable", "ip"].map(String::from).into()));
        [detail.digest(&Address::new("db", "it")), detail.digest_of_objects()]
    }

    #[test]
    fn what_changes_by_itself_leaves_an_approval_in_force_and_what_a_person_changes_does_not() {
        let shown = digests(json!({}));
        for (found, are_same) in [
            (json!({"restorable": "2027-01-01T00:05:00Z"}), [true, true]),
            (json!({"ip": "b"}), [true, false]),
            (json!({"id": "2"}), [false, false]),
            (json!({"port": 2}), [false, false]),
        ] {
            let now = digests(found.clone());
            assert_eq!([now[0] == shown[0], now[1] == shown[1]], are_same, "{found}");
        }
    }
}
