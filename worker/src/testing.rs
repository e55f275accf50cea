//! Short ways to build what a run's decisions are asked about.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfleet_bucket::{Manifest, Tracked};
use tfleet_render::{Configuration, Target, render};
use tfleet_schemas::{
    Account, Action, Address, Change, ChangeRequest, Desired, Lookups, Moment, Resource,
    ResourceKey,
};

use crate::guard::{Approvals, Facts, Grouping};

/// An account with some keys of its table in the configuration, and with any `freezes`.
pub(crate) fn account(keys: Value) -> Account {
    let mut table = json!({"id": "111111111111", "region": "eu-west-2"});
    keys.as_object().into_iter().flatten().for_each(|(key, value)| table[key] = value.clone());
    let freezes = table.as_object_mut().unwrap().remove("freezes").unwrap_or(json!([]));
    let mut account: Account = serde_json::from_value(table).unwrap();
    account.freezes = serde_json::from_value(freezes).unwrap();
    account
}

pub(crate) fn target() -> Target {
    Target { account: account(json!({})), spokes: BTreeMap::new(), max_retries: 1 }
}

pub(crate) fn moment(text: &str) -> Moment {
    text.parse().unwrap()
}

pub(crate) fn key(text: &str) -> ResourceKey {
    text.parse().unwrap()
}

pub(crate) fn change(action: Action, address: &str) -> Change {
    Change { address: address.to_owned().into(), action }
}

pub(crate) fn names<'a>(addresses: impl IntoIterator<Item = &'a Address>) -> Vec<String> {
    addresses.into_iter().map(|address| address.local_name().to_owned()).collect()
}

pub(crate) fn user(name: &str, mut access: Value) -> Resource {
    access["account"] = "prod".into();
    serde_json::from_value(json!({"kind": "iam_user", "name": name, "spec": {"access": [access]}}))
        .unwrap()
}

pub(crate) fn zone(records: Value) -> Resource {
    let zone = json!({"kind": "route53_zone", "name": "example.org", "account": "prod", "spec": {"records": records}});
    serde_json::from_value(zone).unwrap()
}

pub(crate) fn owned_record(name: &str, mut spec: Value) -> Resource {
    spec["zone"] = "example.org".into();
    serde_json::from_value(
        json!({"kind": "route53_record", "name": name, "account": "prod", "spec": spec}),
    )
    .unwrap()
}

/// As a ledger would have stored them at the time `stamp`.
pub(crate) fn desired(resources: &[Resource], stamp: u64) -> Desired {
    let entry = |resource: &Resource| {
        let mut request = ChangeRequest::from(resource);
        request.version.stamp = stamp;
        (request.id.key(), request.entry(&resource.placements()[0].0, &request.version))
    };
    resources.iter().map(entry).collect()
}

pub(crate) fn rendered(resources: &[Resource]) -> Configuration {
    render(&target(), &Lookups::default(), resources)
}

/// The manifest of a stack in which all of these are applied.
pub(crate) fn applied(resources: &[Resource]) -> Manifest {
    let configuration = rendered(resources);
    let objects = configuration.objects().iter().map(|(address, object)| {
        (
            address.clone(),
            Tracked {
                resource: object.owner.clone(),
                applied: Some(object.digest()),
                ours: true,
                pending_credential: None,
            },
        )
    });
    Manifest { resources: desired(resources, 1), objects: objects.collect(), ..Manifest::default() }
}

/// The facts of a fleet's run on 1 January 2027, in a stack with 20 record sets.
pub(crate) fn facts<'a>(
    account: &'a Account,
    approvals: &'a Approvals,
    manifest: &'a Manifest,
) -> Facts<'a> {
    Facts {
        account,
        approvals,
        manifest,
        active_version: None,
        now: moment("2027-01-01"),
        max_repairs: 3,
        was_cut_short: false,
        is_state_missing: false,
        is_upgrade: false,
        has_old_files: false,
        has_new_doubt: false,
        counted_objects: 20,
        grouping: Grouping::Change,
        dry_run: None,
    }
}
