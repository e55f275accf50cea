//! octoDNS's two kinds of alias. Each is converted to a record type and an `alias` mapping.

use tfleet_schemas::DnsName;

use super::Records;
use super::name::full_name;
use crate::fields::{allow_only, flag, required, scalar_or};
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
    records: &Records,
    zone: &DnsName,
) -> Result<Vec<(Node, Node)>, Issue> {
    let target = value.scalar().and_then(|name| name.parse::<DnsName>().ok());
    let name = target.as_ref().and_then(|target| target.relative_to(zone));
    let aliases: Vec<_> = ["A", "AAAA"]
        .into_iter()
        .filter(|kind| name.is_some_and(|name| records.has(name, kind)))
        .map(|kind| (value.line.text(kind), value.line.map([("name", value.clone())])))
        .collect();
    if aliases.is_empty() {
        let message = "an ALIAS must lead to an A or AAAA record of this zone; \
                       for an AWS resource, use Route53Provider/ALIAS";
        return Err(Issue::new(value.line, message));
    }
    Ok(aliases)
}
