//! Rules that concern several record sets of a zone.

use std::collections::BTreeMap;

use super::Record;
use crate::RecordType;
use crate::resource::reader::Node;

type Located<'a> = (&'a Node<'a>, Record);

/// Puts the record sets in their stored order, and reports those that cannot exist together.
pub(super) fn sort_and_check(mut records: Vec<Located>) -> Vec<Record> {
    // The sort is stable, so of two duplicates it is the later one that is reported.
    records.sort_by(|(_, a), (_, b)| (&a.name, a.record_type).cmp(&(&b.name, b.record_type)));
    records.chunk_by(|(_, a), (_, b)| a.name == b.name).for_each(check_name);
    check_alias_loops(&records);
    records.into_iter().map(|(_, record)| record).collect()
}

fn check_name(records: &[Located]) {
    let mut types = records.iter().map(|(_, record)| record.record_type);
    let other_data = types.find(|record_type| *record_type != RecordType::Cname);
    let mut previous = None;
    for (node, Record { name, record_type, .. }) in records {
        if previous.replace(record_type) == Some(record_type) {
            node.report(format!(
                "duplicate record set: {name} {record_type} is listed twice; give one set all the values"
            ));
        } else if let (RecordType::Cname, Some(other)) = (record_type, other_data) {
            node.report(format!(
                "a CNAME cannot be beside other data, and {name} also has {other}"
            ));
        }
    }
}

/// Terraform creates an alias after its target, and would refuse the whole zone over a loop.
fn check_alias_loops(records: &[Located]) {
    let mut unvisited: BTreeMap<_, _> = records
        .iter()
        .filter_map(|(node, record)| {
            Some(((&record.name, record.record_type), (node, record.local_target()?)))
        })
        .collect();
    while let Some(&(mut name, record_type)) = unvisited.keys().next() {
        let mut chain = BTreeMap::new();
        while let Some((node, target)) = unvisited.remove(&(name, record_type)) {
            chain.insert(name, node);
            name = target;
        }
        if let Some(node) = chain.get(name) {
            node.report(format!("the alias {name} {record_type} leads back to itself"));
        }
    }
}
