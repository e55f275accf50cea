//! Look-ups in Route 53.

use std::collections::BTreeSet;

use aws_sdk_route53::Client;
use aws_sdk_route53::error::ProvideErrorMetadata;
use aws_sdk_route53::operation::list_resource_record_sets::ListResourceRecordSetsOutput as Page;
use aws_sdk_route53::operation::list_resource_record_sets::builders::ListResourceRecordSetsFluentBuilder as Listing;
use aws_sdk_route53::types::HostedZone;
use tfleet_render::{Identity, Object};
use tfleet_schemas::{Address, Reason};

use super::{Existing, failure};
use crate::Failure;

/// Up to this many records are asked for one by one. For more, listing the zone takes fewer calls.
const FEW: usize = 10;

/// The id of the public zone of that name, if there is one.
pub(super) async fn zone(route53: &Client, domain: &str) -> Result<Option<String>, Failure> {
    let listed = route53.list_hosted_zones_by_name().dns_name(domain).send().await;
    let listed =
        listed.map_err(|error| failure("list hosted zones", Reason::BadCredentials, &error))?;
    let matches = |zone: &&HostedZone| {
        canonical(zone.name()) == domain
            && !zone.config().is_some_and(|config| config.private_zone())
    };
    let ids: Vec<_> = listed
        .hosted_zones()
        .iter()
        .filter(matches)
        .map(|zone| zone.id().trim_start_matches("/hostedzone/"))
        .collect();
    match ids[..] {
        [] => Ok(None),
        [id] => Ok(Some(id.to_owned())),
        _ => Err(Failure::permanent(
            Reason::AlreadyExists,
            format!(
                "several public zones are named {domain} ({}): remove all but one",
                ids.join(", ")
            ),
        )),
    }
}

/// Those of `wanted` that the zone has.
pub(super) async fn records(
    route53: &Client,
    zone: &str,
    wanted: &[(&Address, &Object)],
) -> Result<Existing, Failure> {
    let mut sets = Vec::new();
    for (address, object) in wanted {
        if let Identity::Record { name, record_type, .. } = &object.identity {
            sets.push((*address, (name.clone(), record_type.clone())));
        }
    }

    let listing = route53.list_resource_record_sets().hosted_zone_id(zone);
    let mut present = BTreeSet::new();
    if sets.len() <= FEW {
        for (_, (name, record_type)) in &sets {
            let from = listing
                .clone()
                .start_record_name(name)
                .start_record_type(record_type.as_str().into());
            list(from.max_items(1), &mut present).await?;
        }
    } else {
        let mut next = listing.clone();
        while let Some(page) = list(next, &mut present).await?.filter(Page::is_truncated) {
            next = listing
                .clone()
                .set_start_record_name(page.next_record_name)
                .set_start_record_type(page.next_record_type)
                .set_start_record_identifier(page.next_record_identifier);
        }
    }

    sets.retain(|(_, set)| present.contains(set));
    Ok(sets
        .into_iter()
        .map(|(address, (name, kind))| (address.clone(), format!("{zone}_{name}_{kind}")))
        .collect())
}

/// Adds one page's simple record sets to `present`. A zone that is gone has no pages.
async fn list(
    listing: Listing,
    present: &mut BTreeSet<(String, String)>,
) -> Result<Option<Page>, Failure> {
    let page = match listing.send().await {
        Err(error) if error.code() == Some("NoSuchHostedZone") => return Ok(None),
        page => {
            page.map_err(|error| failure("list a zone's records", Reason::BadCredentials, &error))?
        }
    };
    let simple = page.resource_record_sets().iter().filter(|set| set.set_identifier().is_none());
    present.extend(simple.map(|set| (canonical(set.name()), set.r#type().to_string())));
    Ok(Some(page))
}

/// A name as Route 53 lists it, spelt as [`Identity`] spells it.
fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase().replace("\\052", "*")
}
