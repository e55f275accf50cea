//! Transit gateway attachments.

mod accounts;
mod adopted;
mod choose;
mod ec2;
mod export;
mod lookup;
mod parts;
mod ram;
mod stages;
mod unshared;

use std::collections::BTreeSet;

use async_trait::async_trait;
use tfleet_render::{Identity, Object, TgwPart};
use tfleet_schemas::{Address, Change, Coverage, Lookups, Resource, ResourceKey};
use tfleet_terraform::{SessionOptions, State, Terraform};

use self::accounts::AccountPair;
use self::lookup::Stored;
use self::unshared::{ATTACHMENT, Unshared};
use super::family::{
    DirectChange, Family, Found, Listing, Refusal, StackView, Stage, disabled_kind,
};
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors, RunError};
use crate::guard::{ConflictKey, PlannedChange};

const ROUTE: &str = "aws_route";

#[derive(Default)]
pub(super) struct TgwFamily {
    /// The objects that cannot be read until the gateway is shared again.
    later: BTreeSet<Address>,
}

#[async_trait]
impl Family for TgwFamily {
    /// The VPC's account has a provider of its own, which takes its credentials from a profile.
    fn configure(&mut self, cx: &RunContext<'_>, _: &Terraform, options: &mut SessionOptions) {
        options.credentials = cx.credentials.environment(&cx.request.stack.account, true);
    }

    async fn look_up(
        &self,
        cx: &RunContext<'_>,
        resources: &[(&ResourceKey, &Resource)],
        state: &State,
        _: bool,
        lookups: &mut Lookups,
    ) -> Result<ResourceErrors, RunError> {
        for (_, resource) in resources {
            if let Resource::TgwAttachment(attachment) = resource {
                let spoke = cx.aws_of(attachment.vpc_account())?;
                let accounts = AccountPair { hub: cx.aws, spoke, vpc: "" };
                lookups.network = Some(
                    accounts
                        .look_up(attachment, lookups.network.as_ref(), &Stored::new(state))
                        .await?,
                );
            }
        }
        Ok(ResourceErrors::default())
    }

    /// The VPC's account may have disabled the kind too.
    fn refusal(
        &self,
        view: StackView<'_>,
        key: &ResourceKey,
        _: Option<&Resource>,
    ) -> Option<Refusal> {
        let accounts = AccountPair::of(view.cx, view.manifest.lookups.network.as_ref()).ok()?;
        disabled_kind(key, &accounts.spoke.account).map(Refusal::from)
    }

    async fn removed_objects(
        &mut self,
        view: StackView<'_>,
        _: &BTreeSet<Change>,
    ) -> Result<BTreeSet<Address>, Failure> {
        let Unshared { removed, later } = Unshared::find(view).await?;
        self.later = later;
        Ok(removed)
    }

    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        parent: &str,
    ) -> Result<Option<Found>, Failure> {
        let Identity::Network(region, part) = &object.identity else { return Ok(None) };
        let network = view.manifest.lookups.network.as_ref();
        let routed = network.and_then(|it| it.gateways.first()).map_or("", |it| &it.id);
        let pair = AccountPair::of(view.cx, network)?;
        let mut found = pair.find_part(region, part, parent, routed).await?;
        if let (
            Some(found @ Found { tagged_owner: None, .. }),
            TgwPart::Attachment { gateway, .. },
        ) = (&mut found, part)
        {
            found.tagged_owner = adopted::other_owner(view.cx, pair.vpc, gateway).await?;
        }
        Ok(found)
    }

    async fn list(
        &mut self,
        _: StackView<'_>,
        _: &BTreeSet<&Address>,
        _: &Coverage,
        listing: &mut Listing,
    ) -> Result<(), Failure> {
        listing.later = self.later.clone();
        Ok(())
    }

    /// What is tagged as this resource's is imported. A route has no tags of its own, so it may be
    /// somebody else's although it leads to this attachment.
    fn import_conflict(&self, address: &Address, _: &Object, found: &Found) -> Option<String> {
        (found.tagged_owner.is_none() || address.resource_type() == ROUTE).then(|| {
            format!(
                "{} already exists, and tfleet did not make it: remove it, or set `adopt: true` ({address})",
                found.id
            )
        })
    }

    /// Half an attachment is of no use, and would itself be in someone's way.
    fn is_indivisible(&self) -> bool {
        true
    }

    fn is_primary(&self, _: &ResourceKey, address: &Address) -> bool {
        address.resource_type() == ATTACHMENT
    }

    /// An attachment's parts move from one gateway or table to another together. A route or a rule
    /// that has to stay is in nothing's way.
    async fn complete_plan(
        &mut self,
        _: StackView<'_>,
        _: &Coverage,
        changes: &mut [PlannedChange],
    ) -> Result<Vec<DirectChange>, Failure> {
        for planned in changes {
            let whole = ConflictKey::Resource(planned.owner.clone());
            let is_separate = [ROUTE, "aws_vpc_security_group_ingress_rule"]
                .contains(&planned.address().resource_type());
            planned.blocks.extend((planned.is_destructive && !is_separate).then(|| whole.clone()));
            planned.waits_for.push(whole);
        }
        Ok(Vec::new())
    }

    async fn stages(
        &self,
        view: StackView<'_>,
        permitted: &[&PlannedChange],
    ) -> Result<Vec<Stage>, Failure> {
        let leaving = stages::leave_route_table(permitted);
        Ok(leaving.into_iter().chain(stages::attach_across_accounts(view, permitted)).collect())
    }
}
