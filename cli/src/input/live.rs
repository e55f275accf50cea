//! Makes a resource of a zone that has just been listed.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfleet_schemas::{Resource, ValidationContext, parse_resources};

use super::error::Line;
use super::listing;
use super::tree::Node;

/// A zone, less the record sets that no resource can describe.
#[derive(Debug)]
pub(crate) struct Described {
    pub zone: Resource,
    /// Each such set, and why.
    pub left_out: Vec<String>,
}

/// Gives `zone`, a `route53_zone` without records, the `sets` of the hosted zone `id`.
pub(crate) fn describe(mut zone: Value, id: &str, sets: &[Value]) -> Result<Described, String> {
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for set in sets {
        match listing::record_set(&Node::from_json(set, Line::FIRST), Some(id)) {
            Ok(record) => kept.push((set, record.to_json())),
            Err(fault) => left_out.push(format!("{}: {}", label(set), fault.message)),
        }
    }
    // One reading lists only so many problems. Each round drops a set or ends the loop.
    loop {
        zone["spec"]["records"] = json!(kept.iter().map(|(_, record)| record).collect::<Vec<_>>());
        let problems = match parse_resources(&zone, ValidationContext::default()) {
            Ok(mut read) => return Ok(Described { zone: read.remove(0), left_out }),
            Err(problems) => problems,
        };
        let at_fault: BTreeMap<_, _> = problems
            .iter()
            .filter_map(|problem| Some((position(&problem.path)?, &problem.message)))
            .collect();
        if at_fault.is_empty() {
            return Err(problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
        }
        for (position, why) in at_fault.into_iter().rev() {
            left_out.push(format!("{}: {why}", label(kept.remove(position).0)));
        }
    }
}

fn position(pointer: &str) -> Option<usize> {
    pointer.strip_prefix("/spec/records/")?.split('/').next()?.parse().ok()
}

fn label(set: &Value) -> String {
    let parts = ["Name", "Type", "SetIdentifier"].iter().filter_map(|key| set[key].as_str());
    parts.collect::<Vec<_>>().join(" ")
}
