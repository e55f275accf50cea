//! `export`.

use anyhow::{Result, anyhow};
use serde_json::json;
use tfleet_schemas::{AccountName, DnsName};
use tfleet_worker::{Aws, LiveZone};

use super::Context;
use crate::args::Export;
use crate::exit::{BadInput, Exit};
use crate::input::{self, Described};
use crate::output;
use crate::tidy::{self, Document};

pub(super) async fn export(context: &Context, args: &Export) -> Result<Exit> {
    let accounts = context.config.required_accounts()?;
    let (name, account) = (context.account.as_ref())
        .and_then(|name| accounts.get_key_value(name))
        .ok_or_else(|| BadInput("no account is named: pass --account NAME".to_owned()))?;
    let wanted = |domain: &DnsName| args.zones.is_empty() || args.zones.contains(domain);
    let mut zones = Aws::load().await.zones(account, &context.config.worker, wanted).await?;
    zones.sort_by_cached_key(|zone| (zone.domain.clone(), !zone.vpcs.is_empty(), zone.id.clone()));

    let absent =
        args.zones.iter().filter(|domain| zones.iter().all(|zone| zone.domain != **domain));
    let absent: Vec<_> = absent.map(|domain| format!("{name} has no zone {domain}")).collect();
    if !absent.is_empty() {
        return Err(BadInput(absent.join("\n")).into());
    }
    let mut documents = Vec::new();
    for namesakes in zones.chunk_by(|a, b| a.domain == b.domain) {
        for zone in namesakes {
            documents.push(document(zone, namesakes, name)?);
        }
    }
    if documents.is_empty() {
        output::note(format_args!("{name} has no zones"));
    }
    tidy::deliver(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}

/// `namesakes` is all of the account's zones for this one's domain.
fn document(zone: &LiveZone, namesakes: &[LiveZone], account: &AccountName) -> Result<Document> {
    let is_public = |zone: &LiveZone| zone.vpcs.is_empty();
    let has_twin = is_public(zone) && namesakes.iter().filter(|other| is_public(other)).count() > 1;
    // An id tells namesakes apart however many come and go, which a number would not.
    let name = match (is_public(zone), namesakes.len()) {
        (true, _) if has_twin => format!("{}.public-{}", zone.domain, zone.id),
        (false, 2..) => format!("{}.private-{}", zone.domain, zone.id),
        _ => zone.domain.to_string(),
    };
    let spec = json!({"domain": zone.domain, "adopt": true, "vpcs": zone.vpcs});
    let empty = json!({"kind": "route53_zone", "name": name, "account": account, "spec": spec});
    let sets: Vec<_> = zone.sets.iter().map(|set| json!(set)).collect();
    let Described { zone: resource, left_out } = input::describe(empty, &zone.id, &sets)
        .map_err(|cause| anyhow!("{} cannot be exported: {cause}", zone.domain))?;

    let mut comments: Vec<_> = left_out.iter().map(|set| format!("left out: {set}")).collect();
    comments.extend(has_twin.then(|| {
        "another public zone has this domain; adoption cannot tell them apart".to_owned()
    }));
    for comment in &comments {
        output::warning(format_args!("{}: {comment}", resource.id().name));
    }
    Ok(Document { resource, comments })
}
