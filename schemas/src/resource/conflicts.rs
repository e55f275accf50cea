//! Conflicts between resources that declare the same record set, zone, route or attachment.

use std::collections::BTreeMap;

use super::{GatewaySelector, Record, Resource, VpcSelector};
use crate::{Kind, ResourceId, RouteTableId};

/// The objects that some resources declare, keyed by a description of each object.
#[derive(Debug, Default)]
pub struct ConflictIndex<'a>(BTreeMap<String, Vec<(&'a Resource, Part<'a>)>>);

/// Which part of an object a resource declares.
#[derive(Debug, Clone, Copy)]
enum Part<'a> {
    Whole,
    /// One record set of a name.
    Set(&'a Record),
    /// A destination in some of a VPC's route tables.
    Tables(&'a [RouteTableId]),
}

impl<'a> ConflictIndex<'a> {
    /// Adds a resource. If it conflicts with an earlier one, adds nothing, and returns an error
    /// that names both.
    pub fn admit(&mut self, resource: &'a Resource) -> Result<(), String> {
        for (object, part) in resource.index() {
            for (owner, owned_part) in self.0.get(&object).into_iter().flatten() {
                if let (Part::Set(one), Part::Set(other)) = (part, owned_part)
                    && one.identity() == other.identity()
                {
                    let (new, old, kind) = (resource.id(), owner.id(), one.record_type);
                    let advice = match old.kind {
                        Kind::Route53Zone => "send both in one event, the zone without it",
                        _ => {
                            "delete the owner with --forget, then send the other with `adopt: true`"
                        }
                    };
                    return Err(format!(
                        "{new} and {old} both claim {object}, type {kind}. To hand it over, {advice}"
                    ));
                }
                if let Some(detail) = part.overlap(*owned_part) {
                    let (new, old) = (resource.id(), owner.id());
                    return Err(format!("{new} and {old} both claim {object}{detail}"));
                }
            }
        }
        self.extend([resource]);
        Ok(())
    }

    /// Refuses the deletion of a zone that still has `route53_record` resources.
    pub fn release(&self, zone: &ResourceId) -> Result<(), String> {
        let Some(stack) = zone.stack().filter(|_| zone.kind == Kind::Route53Zone) else {
            return Ok(());
        };
        let record = self.0.values().flatten().find(
            |(owner, _)| matches!(owner.with_placeholders(), Resource::Route53Record(owned) if owned.stack() == stack),
        );
        record.map_or(Ok(()), |(record, _)| {
            Err(format!("{zone} still holds {}: delete that first", record.id()))
        })
    }
}

impl<'a> Extend<&'a Resource> for ConflictIndex<'a> {
    fn extend<I: IntoIterator<Item = &'a Resource>>(&mut self, resources: I) {
        for resource in resources {
            for (object, part) in resource.index() {
                self.0.entry(object).or_default().push((resource, part));
            }
        }
    }
}

impl Part<'_> {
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
    /// A key that the resource shares with every resource of another stack that it could conflict
    /// with.
    pub fn conflict_key(&self) -> Option<String> {
        match self {
            Self::TgwAttachment(attachment) => match &attachment.spec.vpc.selector {
                VpcSelector::Id(vpc) => Some(vpc.to_string()),
                VpcSelector::Cidr(_) => None,
            },
            _ => self.delegation_target().map(|zone| zone.to_string()),
        }
    }

    fn index(&self) -> Vec<(String, Part<'_>)> {
        let zone = match self.with_placeholders() {
            Self::Route53Zone(zone) => format!("{} of {}", zone.name, zone.account),
            Self::Route53Record(owned) => format!("{} of {}", owned.spec.zone, owned.account),
            _ => return self.network_claims(),
        };
        let sets = self.records().iter();
        sets.map(|set| (format!("{} in the zone {zone}", set.name), Part::Set(set)))
            .chain(self.delegation_target().map(|zone| (zone.to_string(), Part::Whole)))
            .collect()
    }

    /// Covers only objects that are given by id. The others are checked against AWS after their
    /// look-up.
    fn network_claims(&self) -> Vec<(String, Part<'_>)> {
        let (Self::TgwAttachment(attachment), Some(vpc)) = (self, self.conflict_key()) else {
            return Vec::new();
        };
        let spec = &attachment.spec;
        let tables = if spec.route_tables.is_empty() {
            Part::Whole
        } else {
            Part::Tables(&spec.route_tables)
        };
        let routes = spec.routes.iter().map(|to| (format!("the route from {vpc} to {to}"), tables));
        let link = match &spec.transit_gateway {
            GatewaySelector::Id(id) => {
                Some((format!("the attachment of {vpc} to {id}"), Part::Whole))
            }
            GatewaySelector::Tags(_) => None,
        };
        link.into_iter().chain(routes).collect()
    }
}
