//! Finding hosted zones and health checks.

use tfleet_schemas::{DnsName, Reason, VpcId};

use crate::aws::{Route53, failure, is_private, zone_id};
use crate::error::Failure;

/// The public zone of a domain or, given `vpcs`, the private one that has any of them.
pub(super) async fn find_zone(
    route53: &Route53,
    domain: &DnsName,
    vpcs: &[VpcId],
) -> Result<Option<String>, Failure> {
    let listed = route53
        .next_call()
        .await
        .list_hosted_zones_by_name()
        .dns_name(domain.escaped())
        .send()
        .await;
    let listed = listed.map_err(|error| failure("list hosted zones", &error))?;
    let mut ids = Vec::new();
    for zone in listed.hosted_zones() {
        if zone.name().parse().as_ref() == Ok(domain)
            && is_private(zone) != vpcs.is_empty()
            && (vpcs.is_empty()
                || route53
                    .detail(&zone_id(zone))
                    .await?
                    .vpcs
                    .iter()
                    .any(|it| vpcs.contains(&it.id)))
        {
            ids.push(zone_id(zone));
        }
    }
    if ids.len() > 1 {
        let message =
            format!("several zones are named {domain} ({}): remove all but one", ids.join(", "));
        return Err(Failure::permanent(Reason::AlreadyExists, message));
    }
    Ok(ids.pop())
}

pub(super) async fn find_health_check(
    route53: &Route53,
    reference: &str,
) -> Result<Option<String>, Failure> {
    let mut marker = None;
    loop {
        let page = route53
            .next_call()
            .await
            .list_health_checks()
            .max_items(1000)
            .set_marker(marker)
            .send()
            .await;
        let page = page.map_err(|error| failure("list health checks", &error))?;
        let found = page
            .health_checks
            .into_iter()
            .find(|check| check.caller_reference.starts_with(reference));
        marker = page.next_marker;
        if found.is_some() || marker.is_none() {
            return Ok(found.map(|check| check.id));
        }
    }
}
