//! `export`.

use anyhow::{Result, anyhow};
use serde_json::json;
use tfleet_formats::{Document, ExportedZone, export_resource, export_zone};
use tfleet_schemas::{AccountName, DnsName};
use tfleet_worker::{Aws, Exported, LiveZone, Managed};

use super::context::Context;
use crate::args::Export;
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output;

/// IAM and attachments, of the `named` accounts or else of all.
pub(super) async fn resources(
    context: &Context,
    named: &[AccountName],
    args: &Export,
) -> Result<Exit> {
    let (accounts, settings, aws) =
        (context.config.required_accounts()?, &context.config.worker, Aws::load().await);
    let chosen =
        Vec::from_iter(accounts.keys().filter(|it| named.is_empty() || named.contains(it)));
    let managed = match context.config.state.url {
        Some(_) => context.workspace(&aws).await?.managed().await?,
        None => Managed::default(),
    };
    let mut exports = Vec::new();
    if args.iam {
        exports.push(aws.export_iam(accounts, &chosen, &managed, settings).await?);
    }
    if args.tgw {
        exports.push(aws.export_attachments(accounts, &chosen, &managed, settings).await?);
    }

    let mut documents = Vec::new();
    for export in exports {
        export.left_out.iter().for_each(|it| output::warning(format_args!("left alone: {it}")));
        for Exported { document, mut comments } in export.resources {
            let name =
                ["kind", "name"].map(|it| document[it].as_str().unwrap_or_default()).join(" ");
            match export_resource(document, context.validation()) {
                Ok((resource, left_out)) => {
                    comments.extend(left_out.iter().map(|it| format!("left alone: {it}")));
                    comments.iter().for_each(|it| output::warning(format_args!("{name}: {it}")));
                    documents.push(Document { resource, comments });
                }
                Err(why) => output::warning(format_args!("left alone: {name}: {why}")),
            }
        }
    }
    if documents.is_empty() {
        output::note("there is nothing to export");
    }
    output::documents(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}

pub(super) async fn zones(context: &Context, args: &Export) -> Result<Exit> {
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
    for same_domain in zones.chunk_by(|a, b| a.domain == b.domain) {
        for zone in same_domain {
            documents.push(document(zone, same_domain, name)?);
        }
    }
    if documents.is_empty() {
        output::note(format_args!("{name} has no zones"));
    }
    output::documents(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}

/// `same_domain` is all of the account's zones that have this zone's domain.
fn document(zone: &LiveZone, same_domain: &[LiveZone], account: &AccountName) -> Result<Document> {
    let is_public = |zone: &LiveZone| zone.vpcs.is_empty();
    let is_ambiguous =
        is_public(zone) && same_domain.iter().filter(|other| is_public(other)).count() > 1;
    // The zone's id keeps the name stable when other zones are added or deleted. A counter would
    // not.
    let name = match (is_public(zone), same_domain.len()) {
        (true, _) if is_ambiguous => format!("{}.public-{}", zone.domain, zone.id),
        (false, 2..) => format!("{}.private-{}", zone.domain, zone.id),
        _ => zone.domain.to_string(),
    };
    let spec = json!({"domain": zone.domain, "adopt": true, "vpcs": zone.vpcs});
    let empty = json!({"kind": "route53_zone", "name": name, "account": account, "spec": spec});
    let sets: Vec<_> = zone.sets.iter().map(|set| json!(set)).collect();
    let ExportedZone { zone: resource, left_out } = export_zone(empty, &zone.id, &sets)
        .map_err(|cause| anyhow!("{} cannot be exported: {cause}", zone.domain))?;

    let mut comments: Vec<_> = left_out.iter().map(|set| format!("left out: {set}")).collect();
    comments.extend(is_ambiguous.then(|| {
        "another public zone has this domain; adoption cannot tell them apart".to_owned()
    }));
    for comment in &comments {
        output::warning(format_args!("{}: {comment}", resource.id().name));
    }
    Ok(Document { resource, comments })
}
