//! What two resources cannot both have.

use std::collections::BTreeMap;

use super::{GatewaySelector, Kind, Record, Resource, ResourceId, VpcSelector};
use crate::RouteTableId;

/// What some resources lay claim to, by a description of each thing.
#[derive(Debug, Default)]
pub struct Claims<'a>(BTreeMap<String, Vec<(&'a Resource, Share<'a>)>>);

/// How much of a thing is claimed.
#[derive(Debug, Clone, Copy)]
enum Share<'a> {
    Whole,
    /// One record set of a name.
    Set(&'a Record),
    /// A destination in some of a VPC's route tables.
    Tables(&'a [RouteTableId]),
}

impl<'a> Claims<'a> {
    /// Adds a resource's claims. If one is another's already, it adds none, and names both.
    pub fn admit(&mut self, resource: &'a Resource) -> Result<(), String> {
        for (thing, share) in resource.claims() {
            for (holder, held) in self.0.get(&thing).into_iter().flatten() {
                if let Some(detail) = share.overlap(*held) {
                    let (new, old) = (resource.id(), holder.id());
                    return Err(format!("{new} and {old} both claim {thing}{detail}"));
                }
            }
        }
        self.extend([resource]);
        Ok(())
    }

    /// Refuses the deletion of a zone in which others still own records.
    pub fn release(&self, zone: &ResourceId) -> Result<(), String> {
        let Some(home) = zone.stack().filter(|_| zone.kind == Kind::Route53Zone) else {
            return Ok(());
        };
        let tenant = self.0.values().flatten().find(
            |(holder, _)| matches!(holder.outline(), Resource::Route53Record(owned) if owned.stack() == home),
        );
        tenant.map_or(Ok(()), |(tenant, _)| {
            Err(format!("{zone} still holds {}: delete that first", tenant.id()))
        })
    }
}

impl<'a> Extend<&'a Resource> for Claims<'a> {
    fn extend<I: IntoIterator<Item = &'a Resource>>(&mut self, resources: I) {
        for resource in resources {
            for (thing, share) in resource.claims() {
                self.0.entry(thing).or_default().push((resource, share));
            }
        }
    }
}

impl Share<'_> {
    fn overlap(self, other: Self) -> Option<String> {
        match (self, other) {
            (Self::Set(one), Self::Set(other)) => one.conflict(other).map(|why| format!(": {why}")),
            (Self::Tables(one), Self::Tables(other)) => {
                one.iter().find(|table| other.contains(table)).map(|table| format!(", in {table}"))
            }
            _ => Some(String::new()),
        }
    }
}

impl Resource {
    /// What it has in common with every resource of another stack that it could clash with.
    pub fn conflict_key(&self) -> Option<String> {
        match self {
            Self::TgwAttachment(attachment) => match &attachment.spec.vpc.selector {
                VpcSelector::Id(vpc) => Some(vpc.to_string()),
                VpcSelector::Cidr(_) => None,
            },
            _ => self.delegation_target().map(|zone| zone.to_string()),
        }
    }

    fn claims(&self) -> Vec<(String, Share<'_>)> {
        let zone = match self.outline() {
            Self::Route53Zone(zone) => format!("{} of {}", zone.name, zone.account),
            Self::Route53Record(owned) => format!("{} of {}", owned.spec.zone, owned.account),
            _ => return self.network_claims(),
        };
        let sets = self.records().iter();
        sets.map(|set| (format!("{} in the zone {zone}", set.name), Share::Set(set)))
            .chain(self.delegation_target().map(|zone| (zone.to_string(), Share::Whole)))
            .collect()
    }

    /// Only what is given by id. The rest is checked against AWS, once it has been looked up.
    fn network_claims(&self) -> Vec<(String, Share<'_>)> {
        let (Self::TgwAttachment(attachment), Some(vpc)) = (self, self.conflict_key()) else {
            return Vec::new();
        };
        let spec = &attachment.spec;
        let tables = if spec.route_tables.is_empty() {
            Share::Whole
        } else {
            Share::Tables(&spec.route_tables)
        };
        let routes = spec.routes.iter().map(|to| (format!("the route from {vpc} to {to}"), tables));
        let link = match &spec.transit_gateway {
            GatewaySelector::Id(id) => {
                Some((format!("the attachment of {vpc} to {id}"), Share::Whole))
            }
            GatewaySelector::Tags(_) => None,
        };
        link.into_iter().chain(routes).collect()
    }
}
