//! Decides which resources and objects a run must leave alone, before anything is planned.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::Configuration;
use tfleet_schemas::{
    Account, Address, Desired, Kind, Reason, Resource, ResourceKey, Status, Verdict,
};
use tfleet_terraform::State;

/// Why nothing of this resource may be made or changed, if there is a reason. `resource` is `None`
/// for one that is to be deleted.
pub(super) fn refusal(
    key: &ResourceKey,
    resource: Option<&Resource>,
    account: &Account,
    zone: Option<&tfleet_schemas::Zone>,
) -> Option<Verdict> {
    let kind = key.kind();
    let (status, reason, message) = match (resource, zone) {
        _ if account.disabled_kinds.contains(&kind) => (
            Status::Blocked,
            Reason::KindDisabled,
            format!("the kind {kind} is disabled in account {}", account.id),
        ),
        (Some(_), _) if kind == Kind::IamUser && account.sso => (
            Status::Blocked,
            Reason::SsoOnly,
            "this account uses SSO, and takes no IAM users".to_owned(),
        ),
        (Some(Resource::Route53Record(owned)), None) => {
            return Some(waiting_for(&format!("the route53_zone {}", owned.spec.zone)));
        }
        (Some(Resource::Route53Record(owned)), Some(zone)) if owned.domain() != zone.domain() => {
            let message = format!(
                "the zone {} has the domain {}: give that as spec.domain",
                zone.name,
                zone.domain()
            );
            (Status::Failed, Reason::NotFound, message)
        }
        _ => return None,
    };
    Some(Verdict::new(status, reason, message))
}

pub(super) fn zone_of(desired: &Desired) -> Option<&tfleet_schemas::Zone> {
    desired.values().find_map(|entry| match entry.resource.as_ref()? {
        Resource::Route53Zone(zone) => Some(zone),
        _ => None,
    })
}

pub(super) fn waiting_for(what: &str) -> Verdict {
    Verdict::new(
        Status::Waiting,
        Reason::MissingDependency,
        format!("it needs {what}, which does not exist yet"),
    )
}

/// The further objects that cannot be planned without `frozen`, each with the one that it needs.
pub(super) fn dependants<'a>(
    configuration: &'a Configuration,
    state: &State,
    frozen: &BTreeSet<Address>,
) -> BTreeMap<&'a Address, &'a Address> {
    let mut stuck = BTreeMap::new();
    loop {
        let is_stuck = |address: &Address| frozen.contains(address) || stuck.contains_key(address);
        let free = configuration.objects().iter().filter(|(address, _)| !is_stuck(address));
        let more: Vec<_> = free
            .filter_map(|(address, object)| {
                // What only has to exist first is no obstacle if it does exist.
                let absent = object.dependencies().filter(|needed| !state.contains(needed));
                Some((address, object.inputs().chain(absent).find(|needed| is_stuck(needed))?))
            })
            .collect();
        if more.is_empty() {
            return stuck;
        }
        stuck.extend(more);
    }
}
