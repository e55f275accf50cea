//! Resource shares, and their invitations.

use aws_sdk_ram::Client;
use aws_sdk_ram::types::{
    ResourceOwner, ResourceShareAssociationStatus as AssociationStatus,
    ResourceShareAssociationType as AssociationType,
    ResourceShareInvitationStatus as InvitationStatus, ResourceShareStatus as ShareStatus,
};
use tfleet_render::OWNER_TAG;

use crate::aws::failure;
use crate::error::Failure;
use crate::families::family::Found;

pub(super) async fn find_share(ram: &Client, name: &str) -> Result<Option<Found>, Failure> {
    let request = ram.get_resource_shares();
    let request = request.resource_owner(ResourceOwner::SelfValue).name(name);
    let pages = request.into_paginator().send().try_collect().await;
    let pages = pages.map_err(|error| failure("list resource shares", &error))?;
    let found = pages.iter().flat_map(|page| page.resource_shares()).find(|share| {
        share.name() == Some(name)
            && matches!(share.status(), Some(ShareStatus::Active | ShareStatus::Pending))
    });
    Ok(found.and_then(|share| {
        let tag = share.tags().iter().find(|tag| tag.key() == Some(OWNER_TAG));
        let tagged_owner = tag.and_then(|tag| tag.value()?.parse().ok());
        Some(Found { id: share.resource_share_arn()?.to_owned(), tagged_owner })
    }))
}

/// `entity` is a resource's ARN or an account's id.
pub(super) async fn is_shared(ram: &Client, share: &str, entity: &str) -> Result<bool, Failure> {
    let kind = match entity.starts_with("arn:") {
        true => AssociationType::Resource,
        false => AssociationType::Principal,
    };
    let request = ram.get_resource_share_associations();
    let request = request.association_type(kind).resource_share_arns(share);
    let pages = request.into_paginator().send().try_collect().await;
    let pages = pages.map_err(|error| failure("list a share's associations", &error))?;
    Ok(pages.iter().flat_map(|page| page.resource_share_associations()).any(|it| {
        it.associated_entity() == Some(entity)
            && matches!(
                it.status(),
                Some(AssociationStatus::Associated | AssociationStatus::Associating)
            )
    }))
}

/// Accepts the share's invitation, if one is waiting.
pub(super) async fn accept_invitation(ram: &Client, share: &str) -> Result<(), Failure> {
    let request = ram.get_resource_share_invitations().resource_share_arns(share);
    let pages = request.into_paginator().send().try_collect().await;
    let pages = pages.map_err(|error| failure("list invitations", &error))?;
    for invitation in pages.iter().flat_map(|page| page.resource_share_invitations()) {
        if invitation.status() == Some(&InvitationStatus::Pending)
            && invitation.resource_share_arn() == Some(share)
        {
            // With a token, the SDK's retry of a call that took effect succeeds.
            ram.accept_resource_share_invitation()
                .set_resource_share_invitation_arn(invitation.resource_share_invitation_arn.clone())
                .client_token(uuid::Uuid::new_v4().to_string())
                .send()
                .await
                .map_err(|error| failure("accept an invitation", &error))?;
            tracing::info!(share, "invitation accepted");
        }
    }
    Ok(())
}
