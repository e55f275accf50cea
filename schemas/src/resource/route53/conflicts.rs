//! Rules that concern several record sets of a zone.

use std::collections::BTreeMap;

use super::{Policy, Record};
use crate::RecordType;
use crate::resource::reader::Node;

/// Route 53's quota of record sets for one name and type.
const MAX_SIBLINGS: usize = 100;

type RecordNode<'a> = (&'a Node<'a>, Record);

impl Record {
    /// Why this record set cannot exist beside another of the same name.
    pub(in crate::resource) fn conflict(&self, other: &Self) -> Option<String> {
        let (name, kind) = (&self.name, self.record_type);
        if kind != other.record_type {
            let data = if kind == RecordType::Cname { other.record_type } else { kind };
            return [kind, other.record_type].contains(&RecordType::Cname).then(|| {
                format!("a CNAME cannot be beside other data, and {name} also has {data}")
            });
        }
        let [own, others] =
            [self, other].map(|set| set.routing.as_ref().map(|routing| &routing.policy));
        let [own_name, other_name] =
            [own, others].map(|policy| policy.map_or("simple", Policy::name));
        Some(match (self.set_identifier(), own) {
            (None, _) if others.is_none() => {
                format!(
                    "duplicate record set: {name} {kind} is listed twice; give one set all the values"
                )
            }
            _ if own_name != other_name => {
                format!("{name} {kind} mixes routing policies: {own_name} and {other_name}")
            }
            (Some(id), _) if other.set_identifier() == Some(id) => {
                format!("duplicate record set: {name} {kind} has the set identifier {id:?} twice")
            }
            (_, Some(Policy::Weight(_) | Policy::Multivalue(_))) => {
                let (own, others) = (self.ttl(), other.ttl());
                if own == others || self.alias.is_some() || other.alias.is_some() {
                    return None;
                }
                format!(
                    "the {own_name} sets of {name} {kind} need one TTL, but have {others} and {own}"
                )
            }
            _ if own == others => {
                format!("two sets of {name} {kind} have the same {own_name} setting")
            }
            _ => return None,
        })
    }
}

/// Puts the record sets in their stored order, and reports those that cannot exist together.
pub(super) fn sort_and_check(mut records: Vec<RecordNode>) -> Vec<Record> {
    // The sort is stable, so of two duplicates it is the later one that is reported.
    records.sort_by(|(_, a), (_, b)| a.identity().cmp(&b.identity()));
    if records.first().is_some_and(|(node, _)| node.is_input()) {
        records.chunk_by(|(_, a), (_, b)| a.name == b.name).for_each(check_name);
        check_alias_loops(&records);
    }
    records.into_iter().map(|(_, record)| record).collect()
}

fn check_name(records: &[RecordNode]) {
    let other_data = records.iter().find(|(_, set)| set.record_type != RecordType::Cname);
    for siblings in records.chunk_by(|(_, a), (_, b)| a.record_type == b.record_type) {
        if let Some((node, Record { name, record_type, .. })) = siblings.get(MAX_SIBLINGS) {
            return node
                .report(format!("{name} {record_type} has more than {MAX_SIBLINGS} record sets"));
        }
        for (index, (node, set)) in siblings.iter().enumerate() {
            let beside = other_data.filter(|_| set.record_type == RecordType::Cname);
            if let Some(why) =
                siblings[..index].iter().chain(beside).find_map(|(_, other)| set.conflict(other))
            {
                node.report(why);
            }
        }
    }
}

/// Terraform creates an alias after its targets, and would refuse the whole zone over a loop.
fn check_alias_loops(records: &[RecordNode]) {
    let mut edges = BTreeMap::<_, Vec<_>>::new();
    for (node, set) in records {
        let target = set.local_target().map(|name| (*node, (name, set.record_type)));
        edges.entry((&set.name, set.record_type)).or_default().extend(target);
    }
    // A depth-first walk that uses each edge once. `path` maps each name on the current path to its
    // outgoing edge.
    let starts: Vec<_> = edges.keys().copied().collect();
    for start in starts {
        let (mut stack, mut path) = (vec![start], BTreeMap::new());
        while let Some(&here) = stack.last() {
            let Some((node, next)) = edges.get_mut(&here).and_then(Vec::pop) else {
                path.remove(&here);
                stack.pop();
                continue;
            };
            path.insert(here, node);
            match path.get(&next) {
                Some(node) => {
                    node.report(format!("the alias {} {} leads back to itself", next.0, next.1))
                }
                None => stack.push(next),
            }
        }
    }
}
