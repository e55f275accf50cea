//! Decides which of the things that EC2 has listed a resource means.

use std::collections::BTreeMap;

use tfleet_schemas::{GatewaySelector, Reason, VpcSelector};

use super::ec2::{Gateway, Subnet, Vpc};
use crate::error::Failure;

const LISTED: usize = 20;

/// The one that `routed` names comes first, and the others follow by id.
pub(super) fn gateways(
    selector: &GatewaySelector,
    mut owned: Vec<Gateway>,
    routed: Option<&str>,
    place: &str,
) -> Result<Vec<Gateway>, Failure> {
    // One that is being modified has not gone away.
    owned.retain(|gateway| ["available", "modifying"].contains(&gateway.state.as_str()));
    owned.sort_by_key(|it| (routed != Some(&it.transit_gateway_id), it.transit_gateway_id.clone()));
    let (matching, others): (Vec<_>, Vec<_>) =
        owned.into_iter().partition(|gateway| match selector {
            GatewaySelector::Id(id) => gateway.transit_gateway_id == id.as_str(),
            GatewaySelector::Tags(tags) => {
                tags.iter().all(|(key, value)| gateway.tag_set.get(key) == Some(value))
            }
        });
    if !matching.is_empty() {
        return Ok(matching);
    }
    let wanted = match selector {
        GatewaySelector::Id(id) => format!("transit gateway {id}"),
        GatewaySelector::Tags(tags) => format!("transit gateway with the tags {tags:?}"),
    };
    let describe = |gateway: &Gateway| {
        let tags: BTreeMap<_, _> =
            gateway.tag_set.item.iter().map(|tag| (&tag.key, &tag.value)).collect();
        format!("{} {tags:?}", gateway.transit_gateway_id)
    };
    Err(not_found(place, &wanted, others.iter().map(describe)))
}

pub(super) fn vpc(selector: &VpcSelector, all: Vec<Vpc>, place: &str) -> Result<Vpc, Failure> {
    let wanted = match selector {
        VpcSelector::Id(id) => id.as_str(),
        VpcSelector::Cidr(cidr) => cidr.as_str(),
    };
    let (mut matching, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|vpc| vpc.vpc_id == wanted || vpc.cidr_block.as_str() == wanted);
    let describe = |vpc: &Vpc| format!("{} ({})", vpc.vpc_id, vpc.cidr_block);
    if matching.len() > 1 {
        let message = format!(
            "{place} has several VPCs of {wanted}: give the id of one of {}",
            list(matching.iter().map(describe))
        );
        return Err(Failure::permanent(Reason::Ambiguous, message));
    }
    matching
        .pop()
        .ok_or_else(|| not_found(place, &format!("VPC {wanted}"), others.iter().map(describe)))
}

/// One in each availability zone: the one that is in use, or else the lowest id.
pub(super) fn subnets(all: &[Subnet], in_use: &[String]) -> Vec<String> {
    let mut chosen = BTreeMap::new();
    for Subnet { subnet_id, availability_zone, .. } in all {
        let rank = (!in_use.contains(subnet_id), subnet_id);
        let best = chosen.entry(availability_zone).or_insert(rank);
        *best = rank.min(*best);
    }
    let mut ids: Vec<_> = chosen.into_values().map(|(_, id)| id.clone()).collect();
    ids.sort();
    ids
}

/// `given`, if all of them are among `all`, or `all` if none is given.
pub(super) fn among(
    given: &[impl ToString],
    mut all: Vec<String>,
    what: &str,
    place: &str,
) -> Result<Vec<String>, Failure> {
    let given: Vec<_> = given.iter().map(ToString::to_string).collect();
    all.sort();
    match given.iter().find(|id| !all.contains(id)) {
        Some(absent) => Err(not_found(place, &format!("{what} {absent}"), all.into_iter())),
        None => Ok(if given.is_empty() { all } else { given }),
    }
}

pub(super) fn not_found(
    place: &str,
    wanted: &str,
    there: impl ExactSizeIterator<Item = String>,
) -> Failure {
    Failure::permanent(Reason::NotFound, format!("{place} has no {wanted}; it has {}", list(there)))
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let (count, listed) = (items.len(), items.take(LISTED).collect::<Vec<_>>().join(", "));
    match count {
        0 => "none".to_owned(),
        1..=LISTED => listed,
        _ => format!("{listed} and {} more", count - LISTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_subnet_stays_chosen_whatever_the_order_and_whatever_is_added() {
        let subnet = |(id, zone): (&str, &str)| Subnet {
            subnet_id: id.into(),
            availability_zone: zone.into(),
            ipv6_native: false,
        };
        let mut all = [("s3", "a"), ("s2", "a"), ("s4", "b")].map(subnet).to_vec();
        let first = subnets(&all, &[]);
        assert_eq!(first, ["s2", "s4"]);
        all.reverse();
        all.push(subnet(("s1", "a")));
        assert_eq!(subnets(&all, &first), first);
    }
}
