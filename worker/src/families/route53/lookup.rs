//! Looks up a private zone's VPCs, and the name servers of the zones that records delegate to.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, HealthCheck, Lookups, Resource, ResourceKey, Zone, ZoneRef};
use tfleet_terraform::State;

use super::checks::Check;
use super::conflicts::{HEALTH_CHECK, ZONE};
use super::zones::find_zone;
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors};

/// A private zone lists all its VPCs in one argument, so it has to list those that others have
/// associated too.
pub(super) async fn vpcs(
    cx: &RunContext<'_>,
    zone: &Zone,
    state: &State,
    lookups: &mut Lookups,
) -> Result<(), Failure> {
    let declared: Vec<_> = zone.spec.vpcs.iter().map(|vpc| vpc.id.clone()).collect();
    if declared.is_empty() {
        return Ok(());
    }
    let route53 = cx.aws.route53().await?;
    let known = state.addresses().find(|address| address.resource_type() == ZONE);
    let id = match known.and_then(|address| state.id_of(address)) {
        Some(id) => Some(id.to_owned()),
        None => find_zone(&route53, zone.domain(), &declared, None).await?,
    };
    let mut live = match id {
        Some(id) => route53.detail(&id).await?.vpcs,
        None => Vec::new(),
    };
    lookups.own_vpcs.retain(|id| live.iter().any(|vpc| vpc.id == *id));
    lookups.own_vpcs.extend(declared);
    live.retain(|vpc| !lookups.own_vpcs.contains(&vpc.id));
    live.sort_by_key(|vpc| vpc.id.clone());
    lookups.other_vpcs = live;
    Ok(())
}

/// The stack's own health checks that a record set names by id, as an export does.
pub(super) fn named_health_checks(
    resources: &[(&ResourceKey, &Resource)],
    state: &State,
) -> BTreeMap<String, (Address, HealthCheck)> {
    let sets = resources.iter().flat_map(|(_, it)| it.records());
    let named = BTreeSet::from_iter(sets.filter_map(|it| it.health_check_id.as_deref()));
    let checks =
        state.addresses().filter(|it| it.resource_type() == HEALTH_CHECK).filter_map(|address| {
            let check = state
                .attributes::<Check>(address, 0)
                .filter(|it| named.contains(it.id.as_str()))?;
            Some((check.id.clone(), (address.clone(), check.declaration()?)))
        });
    checks.collect()
}

/// If a zone is not found, its last name servers stay, and so does the record that has them.
pub(super) async fn name_servers(
    cx: &RunContext<'_>,
    resources: &[(&ResourceKey, &Resource)],
    is_thorough: bool,
    lookups: &mut Lookups,
) -> Result<ResourceErrors, Failure> {
    let mut delegating = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, resource) in resources {
        let is_wanted =
            |zone: &ZoneRef| is_thorough || !lookups.name_servers.contains_key(&zone.topic());
        for zone in resource.delegation_sources().filter(is_wanted) {
            delegating.entry(zone).or_default().insert(*key);
        }
    }
    let mut errors = ResourceErrors::default();
    for (zone, owners) in delegating {
        match find_name_servers(cx, &zone).await {
            Ok(found) => lookups.name_servers.extend(found.map(|servers| (zone.topic(), servers))),
            // Another account's outage stops the run only if no event is waiting for it.
            Err(failure) if failure.transient && cx.request.events.is_empty() => {
                return Err(failure);
            }
            Err(failure) => {
                let failure =
                    Failure { message: format!("cannot read {zone}: {failure}"), ..failure };
                owners.into_iter().for_each(|key| errors.add(key, failure.verdict()));
            }
        }
    }
    Ok(errors)
}

async fn find_name_servers(
    cx: &RunContext<'_>,
    zone: &ZoneRef,
) -> Result<Option<Vec<String>>, Failure> {
    let route53 = cx.aws_of(&zone.account)?.route53().await?;
    let Some(id) = find_zone(&route53, &zone.domain, &[], None).await? else { return Ok(None) };
    let servers = route53.detail(&id).await?.name_servers;
    let mut servers: Vec<_> =
        servers.iter().map(|it| format!("{}.", it.trim_end_matches('.'))).collect();
    servers.sort();
    Ok(Some(servers).filter(|servers| !servers.is_empty()))
}
