//! Builds resources from what AWS lists, without the parts that tfleet does not support.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfleet_schemas::{Resource, ValidationContext, parse_resources};

use crate::line::Line;
use crate::listing;
use crate::tree::Node;

/// A zone, without the record sets that tfleet does not support.
#[derive(Debug)]
pub struct ExportedZone {
    pub zone: Resource,
    /// Each unsupported record set, with the reason.
    pub left_out: Vec<String>,
}

/// Adds `sets`, the record sets of the hosted zone `id`, to `zone`, a `route53_zone` without
/// records.
pub fn export_zone(mut zone: Value, id: &str, sets: &[Value]) -> Result<ExportedZone, String> {
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for set in sets {
        match listing::record_set(&Node::from_json(set, Line::FIRST), Some(id)) {
            Ok(record) => kept.push((set, record.to_json())),
            Err(issue) => left_out.push(format!("{}: {}", label(set), issue.message)),
        }
    }
    // Validation lists a limited number of problems, so repeat. Each round drops a set or returns.
    loop {
        zone["spec"]["records"] = json!(kept.iter().map(|(_, record)| record).collect::<Vec<_>>());
        let problems = match parse_resources(&zone, ValidationContext::default()) {
            Ok(mut read) => return Ok(ExportedZone { zone: read.remove(0), left_out }),
            Err(problems) => problems,
        };
        let invalid: BTreeMap<_, _> = problems
            .iter()
            .filter_map(|problem| Some((position(&problem.path)?, &problem.message)))
            .collect();
        if invalid.is_empty() {
            return Err(problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
        }
        for (position, why) in invalid.into_iter().rev() {
            left_out.push(format!("{}: {why}", label(kept.remove(position).0)));
        }
    }
}

/// Gives the resource, with a line for each tag or item of a list that had to be left out of it.
pub fn export_resource(
    mut document: Value,
    context: ValidationContext<'_>,
) -> Result<(Resource, Vec<String>), String> {
    const PARTS: [&str; 4] = ["tags", "policies", "managed_policies", "groups"];
    let mut left_out = Vec::new();
    loop {
        let problem = match parse_resources(&document, context) {
            Ok(mut read) => return Ok((read.remove(0), left_out)),
            Err(mut problems) => problems.remove(0),
        };
        let steps = Vec::from_iter(problem.path.split('/'));
        let end = steps.iter().position(|it| PARTS.contains(it)).filter(|at| at + 1 < steps.len());
        let removed = end.and_then(|end| {
            let step = steps[end + 1].replace("~1", "/").replace("~0", "~");
            match document.pointer_mut(&steps[..=end].join("/"))? {
                Value::Array(items) => Some(items.remove(step.parse().ok()?)),
                tags => tags.as_object_mut()?.remove(&step).map(|_| step.into()),
            }
        });
        let removed = removed.ok_or_else(|| problem.to_string())?;
        let name = removed.get("name").unwrap_or(&removed);
        left_out.push(format!("{name} of {}: {}", steps[end.unwrap_or_default()], problem.message));
    }
}

fn position(pointer: &str) -> Option<usize> {
    pointer.strip_prefix("/spec/records/")?.split('/').next()?.parse().ok()
}

fn label(set: &Value) -> String {
    let parts = ["Name", "Type", "SetIdentifier"].iter().filter_map(|key| set[key].as_str());
    parts.collect::<Vec<_>>().join(" ")
}
