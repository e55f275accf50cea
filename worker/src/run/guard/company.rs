//! Finds the changes that have to wait with a held one.

use std::collections::BTreeMap;

use tfleet_render::{Configuration, record_name_and_type};
use tfleet_schemas::{Action, Address, Change, Kind};

use super::{Held, Holds, Owner, Planned};

pub(in crate::run) struct Company<'a> {
    pub(in crate::run) planned: &'a Planned,
    pub(in crate::run) configuration: &'a Configuration,
    pub(in crate::run) exists: &'a (dyn Fn(&Address) -> bool + Sync),
    /// Hold all of a resource if any of it is held.
    pub(in crate::run) whole: bool,
}

/// A place that a held deletion does not free.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    /// All of a resource.
    Resource(&'a Owner),
    /// Only an empty zone can be deleted.
    Zone,
    /// A user has only two.
    Keys(&'a Owner),
    /// A name, by any type. That matters to a CNAME, which can be beside nothing else.
    Name(&'a str),
    /// A name and type, which have one routing policy.
    Records(&'a str, &'a str),
}

impl Company<'_> {
    /// `holds`, and everything that needs one of them or needs its place.
    pub(in crate::run) fn around(&self, mut holds: Holds) -> Holds {
        let ends_zone = |(_, it): &(_, &Change)| {
            it.action.destroys() && it.address.resource_type() == "aws_route53_zone"
        };
        let doomed_zone = self.changes().find(ends_zone).map(|(owner, _)| owner);
        loop {
            let mut taken = BTreeMap::new();
            for (owner, change) in self.changes() {
                if let Some(held) = holds.get(&change.address) {
                    taken.extend(self.kept_by(owner, change).into_iter().map(|it| (it, held)));
                }
            }
            let free = self.changes().filter(|(_, change)| !holds.contains_key(&change.address));
            let more = free.filter_map(|(owner, change)| {
                let mut places = wanted_by(owner, change);
                places.extend((doomed_zone == Some(owner)).then_some(Place::Zone));
                let rival = places.iter().find_map(|it| taken.get(it).copied());
                let held = rival.or_else(|| self.prerequisite(&change.address, &holds))?;
                Some((change.address.clone(), held.clone()))
            });
            let more: Vec<_> = more.collect();
            if more.is_empty() {
                return holds;
            }
            holds.extend(more);
        }
    }

    fn changes(&self) -> impl Iterator<Item = (&Owner, &Change)> {
        self.planned.iter().flat_map(|(owner, changes)| changes.iter().map(move |it| (owner, it)))
    }

    fn prerequisite<'h>(&self, address: &Address, holds: &'h Holds) -> Option<&'h Held> {
        let object = self.configuration.objects().get(address)?;
        let absent = object.dependencies().filter(|needed| !(self.exists)(needed));
        object.inputs().chain(absent).find_map(|needed| holds.get(needed))
    }

    fn kept_by<'c>(&self, owner: &'c Owner, held: &'c Change) -> Vec<Place<'c>> {
        let is_attachment = owner.as_ref().is_some_and(|key| key.kind() == Kind::TgwAttachment);
        let mut places = match (held.address.resource_type(), record_name_and_type(&held.address)) {
            _ if !held.action.destroys() => Vec::new(),
            (_, Some((name, kind))) => {
                vec![Place::Zone, Place::Name(name), Place::Records(name, kind)]
            }
            ("aws_iam_access_key", _) => vec![Place::Keys(owner)],
            ("aws_route" | "aws_vpc_security_group_ingress_rule", _) => Vec::new(),
            // An attachment's other parts move from one gateway or table to another together.
            _ if is_attachment => vec![Place::Resource(owner)],
            _ => Vec::new(),
        };
        places.extend(self.whole.then_some(Place::Resource(owner)));
        places
    }
}

fn wanted_by<'c>(owner: &'c Owner, change: &'c Change) -> Vec<Place<'c>> {
    let mut places = vec![Place::Resource(owner)];
    match (change.action, record_name_and_type(&change.address)) {
        (Action::Create, Some((name, "CNAME"))) => places.push(Place::Name(name)),
        (Action::Create, Some((name, kind))) => {
            places.extend([Place::Records(name, kind), Place::Records(name, "CNAME")]);
        }
        // Sets of one name and type can change their routing policy only together.
        (Action::Update | Action::Replace, Some((name, kind))) => {
            places.push(Place::Records(name, kind));
        }
        (Action::Create, None) if change.address.resource_type() == "aws_iam_access_key" => {
            places.push(Place::Keys(owner));
        }
        _ => {}
    }
    places
}
