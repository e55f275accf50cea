//! Reads the objects that are to be planned from Route 53, as terraform's refresh would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use tfleet_render::{Identity, RecordSet};
use tfleet_schemas::{Address, DnsName};
use tfleet_terraform::State;

use crate::error::Failure;
use crate::families::direct::PlanRequest;
use crate::families::family::StackView;
use crate::families::route53::checks::Check;
use crate::families::route53::conflicts::{HEALTH_CHECK, RECORD, ZONE};
use crate::families::route53::sets::{Listed, LiveSet};
use crate::families::route53::zone::ListedZone;
use crate::families::route53::zones::HostedZone;

// The versions of the provider's schemas, as a state has them.
pub(super) const ZONE_SCHEMA: u64 = 0;
pub(super) const CHECK_SCHEMA: u64 = 0;
pub(super) const RECORD_SCHEMA: u64 = 2;

/// Each object of the plan, with `None` if it does not exist.
#[derive(Default)]
pub(super) struct Current {
    /// Absent from the plan if only undeclared record sets or health checks are in it.
    pub(super) zone: BTreeMap<Address, Option<HostedZone>>,
    pub(super) zone_id: Option<String>,
    pub(super) checks: BTreeMap<Address, Option<Check>>,
    /// Beside a check, the replacements for it that an unfinished run has made.
    pub(super) spares: BTreeMap<Address, Vec<Check>>,
    pub(super) sets: BTreeMap<Address, Option<LiveSet>>,
    /// The objects that the plan imports.
    pub(super) imports: BTreeMap<Address, String>,
    /// Has the undeclared record sets.
    pub(super) listed: Arc<Listed>,
}

#[derive(Deserialize)]
struct StoredSet {
    zone_id: String,
    name: String,
    r#type: String,
    set_identifier: Option<String>,
}

/// `None` if any of the objects is one for terraform: of another type, not as tfleet would have
/// stored it, or with settings that tfleet does not know.
pub(super) async fn current(
    StackView { cx, state, manifest, .. }: StackView<'_>,
    PlanRequest { configuration, targets, imports, .. }: &PlanRequest<'_>,
    listed: Option<&ListedZone>,
    found: Option<&HostedZone>,
) -> Result<Option<Current>, Failure> {
    let objects = configuration.objects();
    let all =
        BTreeSet::from_iter(objects.keys().chain(targets.iter().filter(|it| state.contains(it))));
    let imports = imports.iter().filter(|(it, _)| objects.contains_key(it) && !state.contains(it));
    let imports = BTreeMap::from_iter(imports.map(|(address, id)| (address.clone(), id.clone())));
    let id_of =
        |address: &Address| state.id_of(address).or(imports.get(address).map(String::as_str));
    let of_type = |kind| all.iter().copied().filter(move |it| it.resource_type() == kind);
    let (route53, partition) = (cx.aws.route53().await?, cx.account().region.partition());

    let zones = BTreeSet::from_iter(
        state.addresses().filter(|it| it.resource_type() == ZONE).chain(of_type(ZONE)),
    );
    let is_known = |it: &&Address| [HEALTH_CHECK, RECORD, ZONE].contains(&it.resource_type());
    let (Some(&address), 1, true) = (zones.first(), zones.len(), all.iter().all(is_known)) else {
        return Ok(None);
    };
    let Some(stored) = stored_or_new::<HostedZone>(state, address, ZONE_SCHEMA) else {
        return Ok(None);
    };
    let domain = match objects.get(address).map(|it| &it.identity) {
        Some(Identity::Zone { domain, .. }) if !state.contains(address) => Some(domain.clone()),
        Some(Identity::Zone { domain, .. }) => stored.name.parse().ok().filter(|it| it == domain),
        _ => stored.name.parse().ok(),
    };
    let Some(domain) = domain else { return Ok(None) };
    let name_of =
        |it: &'_ Address| match (state.contains(it), objects.get(it).map(|it| &it.identity)) {
            (false, Some(Identity::Record(declared))) => Some(declared.name.clone()),
            _ => stored_name(state, it, id_of(address), &domain),
        };
    let Some(names) = of_type(RECORD).map(name_of).collect::<Option<BTreeSet<_>>>() else {
        return Ok(None);
    };

    let mut current = Current::default();
    let mut more = Listed::default();
    if let Some(id) = id_of(address) {
        current.listed =
            listed.filter(|it| it.id == id).map(|it| it.listed.clone()).unwrap_or_default();
        let is_listed =
            |name: &DnsName| listed.is_some_and(|it| it.id == id && it.listed.covers(name));
        let names = names.into_iter().filter(|it| !is_listed(it)).collect();
        more = Listed::of(&route53, (id, &domain), names, state.addresses().count()).await?;
    }
    // The listing has shown that the zone exists, and all else about a public one is ignored.
    let zone = match id_of(address) {
        None => None,
        Some(_) if more.is_zone_gone || current.listed.is_zone_gone => None,
        Some(_)
            if state.contains(address) && !targets.contains(address) && stored.vpc.is_empty() =>
        {
            Some(stored)
        }
        Some(id) if !state.contains(address) && found.is_some_and(|it| it.id == id) => {
            found.cloned()
        }
        Some(id) => HostedZone::read(&route53, partition, id, &stored).await?,
    };
    current.zone_id = zone.as_ref().map(|it| it.id.clone());
    current.zone.extend(all.contains(address).then(|| (address.clone(), zone)));

    for address in of_type(HEALTH_CHECK) {
        let Some(stored) = stored_or_new::<Check>(state, address, CHECK_SCHEMA) else {
            return Ok(None);
        };
        let mut check = match id_of(address) {
            Some(id) => Check::read(&route53, partition, id, &stored).await?,
            None => None,
        };
        let is_pending = manifest.objects.get(address).is_some_and(|it| it.applied.is_none());
        if is_pending && state.contains(address) {
            let spares = check.as_ref().unwrap_or(&stored).spares(&route53, partition).await?;
            // A run has died after it deleted the check that one of these was to replace.
            check = check.or_else(|| spares.last().cloned());
            current.spares.insert(address.clone(), spares);
        }
        current.checks.insert(address.clone(), check);
    }
    for address in of_type(RECORD) {
        let live = more.sets.remove(address).or_else(|| current.listed.sets.get(address).cloned());
        if live.as_ref().is_some_and(|it| !it.set.unsupported.is_empty()) {
            return Ok(None);
        }
        current.sets.insert(address.clone(), live.filter(|_| id_of(address).is_some()));
    }
    Ok(Some(Current { imports, ..current }))
}

fn stored_or_new<T: Default + for<'de> Deserialize<'de>>(
    state: &State,
    address: &Address,
    schema: u64,
) -> Option<T> {
    if state.contains(address) { state.attributes(address, schema) } else { Some(T::default()) }
}

/// The name of the record set that the state has at an address, if that is where it belongs.
fn stored_name(
    state: &State,
    address: &Address,
    zone_id: Option<&str>,
    domain: &DnsName,
) -> Option<DnsName> {
    let StoredSet { zone_id: own, name, r#type, set_identifier } =
        state.attributes(address, RECORD_SCHEMA)?;
    let set_identifier = set_identifier.filter(|it| !it.is_empty());
    let set = RecordSet { name, r#type, set_identifier, ..RecordSet::default() };
    let is_in_place =
        zone_id.is_none_or(|it| it == own) && set.address(domain).as_ref() == Some(address);
    set.name.parse().ok().filter(|_| is_in_place)
}
