//! Finds the resource of an attachment that was adopted, and so has no tag that names it.

use tfleet_bucket::Manifest;
use tfleet_schemas::ResourceKey;

use super::unshared::ATTACHMENT;
use crate::context::RunContext;
use crate::error::Failure;

/// The account's other resource that attaches the VPC to the gateway, if there is one.
pub(super) async fn other_owner(
    cx: &RunContext<'_>,
    vpc: &str,
    gateway: &str,
) -> Result<Option<ResourceKey>, Failure> {
    let own = cx.request.stack;
    let mut stacks = cx.workspace.stacks(Some(&own.account)).await?;
    stacks.retain(|it| it != own && it.stack.family() == own.stack.family());
    let others = cx.workspace.manifests(stacks).await?;
    Ok(others.iter().find_map(|(_, it)| attaching(it, vpc, gateway).cloned()))
}

/// The manifest's resource, if it has attached the VPC to the gateway.
pub(super) fn attaching<'a>(
    manifest: &'a Manifest,
    vpc: &str,
    gateway: &str,
) -> Option<&'a ResourceKey> {
    let network = manifest.lookups.network.as_ref()?;
    let mut own = manifest
        .objects
        .iter()
        .filter(|(address, it)| it.ours && address.resource_type() == ATTACHMENT);
    let is_same = network.vpc == vpc && network.gateways.iter().any(|it| it.id == gateway);
    own.next().filter(|_| is_same).map(|(_, it)| &it.resource)
}
