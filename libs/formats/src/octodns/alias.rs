//! octoDNS's two kinds of alias. Each is converted to a record type and an `alias` mapping.

use tfleet_schemas::DnsName;

use super::name::full_name;
use crate::fields::{allow_only, flag, required, scalar, scalar_or};
use crate::report::Issue;
use crate::tree::Node;

/// With no `hosted-zone-id` the target is in this zone, and its name is relative.
pub(super) fn of_route53(value: &Node, zone: &DnsName) -> Result<(Node, Node), Issue> {
    allow_only(value, &["name", "type", "hosted-zone-id", "evaluate-target-health"])?;
    let (at, name) = (value.line, scalar_or(value, "name", "")?);
    let mut fields =
        vec![("evaluate_target_health", at.plain(flag(value, "evaluate-target-health")?))];
    match value.get("hosted-zone-id") {
        Some(id) => fields.extend([("name", at.text(name)), ("zone_id", id.clone())]),
        None => fields.push(("name", at.text(full_name(name, zone)))),
    }
    Ok((required(value, "type")?.clone(), at.map(fields)))
}

/// octoDNS's `ALIAS` can point to any host, but Route 53 supports only a host in the same zone.
pub(super) fn generic(
    value: &Node,
    file: &Node,
    zone: &DnsName,
) -> Result<Vec<(Node, Node)>, Issue> {
    let target = value.scalar().and_then(|name| name.parse::<DnsName>().ok());
    let records = target.as_ref().and_then(|target| file.get(target.relative_to(zone)?));
    let aliases: Vec<_> = records
        .into_iter()
        .flat_map(Node::one_or_many)
        .filter_map(|record| scalar(record, "type").ok())
        .filter(|kind| matches!(*kind, "A" | "AAAA"))
        .map(|kind| (value.line.text(kind), value.line.map([("name", value.clone())])))
        .take(2)
        .collect();
    if aliases.is_empty() {
        let message = "an ALIAS must lead to an A or AAAA record of this file; \
                       for an AWS resource, use Route53Provider/ALIAS";
        return Err(Issue::new(value.line, message));
    }
    Ok(aliases)
}
