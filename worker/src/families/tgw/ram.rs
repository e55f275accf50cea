//! Resource shares, and their invitations.

use aws_sdk_ram::Client;
use aws_sdk_ram::error::ProvideErrorMetadata;
use aws_sdk_ram::types::{
    ResourceOwner, ResourceShareAssociation, ResourceShareAssociationStatus as AssociationStatus,
    ResourceShareAssociationType as AssociationType,
    ResourceShareInvitationStatus as InvitationStatus, ResourceShareStatus as ShareStatus, Tag,
};
use tfleet_render::{OWNER_TAG, Object};
use tfleet_schemas::Region;

use super::accounts::AccountPair;
use crate::aws::{failure, optional};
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
pub(super) async fn association(
    ram: &Client,
    share: &str,
    entity: &str,
) -> Result<Option<ResourceShareAssociation>, Failure> {
    let kind = match entity.starts_with("arn:") {
        true => AssociationType::Resource,
        false => AssociationType::Principal,
    };
    let request = ram.get_resource_share_associations();
    let request = request.association_type(kind).resource_share_arns(share);
    let pages = request.into_paginator().send().try_collect().await;
    let pages = pages.map_err(|error| failure("list a share's associations", &error))?;
    Ok(pages.into_iter().flat_map(|page| page.resource_share_associations).flatten().find(|it| {
        it.associated_entity() == Some(entity)
            && matches!(
                it.status(),
                Some(AssociationStatus::Associated | AssociationStatus::Associating)
            )
    }))
}

/// Makes the share unless it exists, and adds `entities` to it.
///
/// An organization's policy may forbid shares that allow outside accounts, so a share allows them
/// only if RAM refuses the account otherwise.
pub(super) async fn share(
    ram: &Client,
    declared: &Object,
    entities: &[String],
) -> Result<(), Failure> {
    let name = declared.text("name").unwrap_or_default();
    let (resources, principals): (Vec<_>, Vec<_>) =
        entities.iter().cloned().partition(|it| it.starts_with("arn:"));
    let [resources, principals] =
        [resources, principals].map(|it| Some(it).filter(|it| !it.is_empty()));

    let Some(Found { id: arn, .. }) = find_share(ram, name).await? else {
        let tag = |(key, value)| Tag::builder().key(key).value(value).build();
        let call = ram
            .create_resource_share()
            .name(name)
            .set_resource_arns(resources)
            .set_principals(principals);
        let call = call.set_tags(Some(declared.tags().into_iter().map(tag).collect()));
        let create =
            |allows| call.clone().allow_external_principals(allows).client_token(token()).send();
        let made = match create(false).await {
            Err(error) if is_outside(error.code()) => create(true).await,
            made => made,
        };
        return made.map(drop).map_err(|error| failure("create a resource share", &error));
    };
    let call = ram
        .associate_resource_share()
        .resource_share_arn(&arn)
        .set_resource_arns(resources)
        .set_principals(principals);
    let mut added = call.clone().client_token(token()).send().await;
    if added.as_ref().is_err_and(|error| is_outside(error.code())) {
        let opened = ram
            .update_resource_share()
            .resource_share_arn(&arn)
            .allow_external_principals(true)
            .send()
            .await;
        opened.map_err(|error| failure("open a resource share to another organization", &error))?;
        added = call.client_token(token()).send().await;
    }
    added.map(drop).map_err(|error| failure("add to a resource share", &error))
}

impl AccountPair<'_> {
    /// Whether the VPC's account has the gateway through a share that is not tfleet's. Another
    /// resource's share does not count, since it goes with that resource.
    pub(super) async fn is_shared_by_others(
        self,
        region: &Region,
        gateway_arn: &str,
    ) -> Result<bool, Failure> {
        let (hub, spoke): (Client, Client) =
            (self.hub.reader(Some(region)).await?, self.spoke.reader(Some(region)).await?);
        let request = spoke.get_resource_shares().resource_owner(ResourceOwner::OtherAccounts);
        let pages = request.into_paginator().send().try_collect().await;
        let pages = pages.map_err(|error| failure("list resource shares", &error))?;
        let others = pages.iter().flat_map(|page| page.resource_shares()).filter(|it| {
            it.owning_account_id() == Some(self.hub.account.id.as_str())
                && it.status() == Some(&ShareStatus::Active)
                && !it.name().unwrap_or_default().starts_with("tfleet-")
        });
        for share in Vec::from_iter(others.filter_map(|it| it.resource_share_arn())) {
            if association(&hub, share, gateway_arn).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether RAM may have refused an account for being outside the organization.
fn is_outside(code: Option<&str>) -> bool {
    matches!(code, Some("OperationNotPermittedException" | "InvalidParameterException"))
}

/// With a token, the SDK's retry of a call that took effect succeeds.
fn token() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Accepts the share's invitation, if one is waiting.
pub(super) async fn accept_invitation(ram: &Client, share: &str) -> Result<(), Failure> {
    let request = ram.get_resource_share_invitations().resource_share_arns(share);
    let pages = request.into_paginator().send().try_collect().await;
    // RAM says that the share is unknown until news of it has reached the account.
    let pages = optional("list invitations", "UnknownResourceException", pages)?;
    for invitation in pages.iter().flatten().flat_map(|page| page.resource_share_invitations()) {
        if invitation.status() == Some(&InvitationStatus::Pending)
            && invitation.resource_share_arn() == Some(share)
        {
            ram.accept_resource_share_invitation()
                .set_resource_share_invitation_arn(invitation.resource_share_invitation_arn.clone())
                .client_token(token())
                .send()
                .await
                .map_err(|error| failure("accept an invitation", &error))?;
            tracing::info!(share, "invitation accepted");
        }
    }
    Ok(())
}
