//! The changes of an attachment that terraform cannot make in one apply.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_render::{Configuration, Identity, Object, TgwPart};
use tfleet_schemas::{Action, Address, Change, Network, Reason, Region};
use tokio::time::Instant;

use super::accounts::AccountPair;
use super::ec2::{Ec2, Gateway};
use super::ram;
use crate::error::Failure;
use crate::families::family::{DirectCall, DirectWrite, StackView, Stage};
use crate::guard::{Permitted, PlannedChange};

const SHARE_POLL: Duration = Duration::from_secs(1);
const ASSOCIATION: &str = "aws_ec2_transit_gateway_route_table_association";

/// Takes an attachment out of its route table before it is put in another. Terraform would do both
/// at once, and each would try to end the old association.
pub(super) fn leave_route_table(permitted: &[&PlannedChange]) -> Option<Stage> {
    let associations = |action| -> BTreeSet<_> {
        let changes = permitted.iter().filter(|it| it.change.action == action);
        changes
            .map(|it| it.address().clone())
            .filter(|it| it.resource_type() == ASSOCIATION)
            .collect()
    };
    let leaving = associations(Action::Delete);
    let is_move = !(leaving.is_empty() || associations(Action::Create).is_empty());
    is_move.then_some(Stage::Terraform(leaving))
}

/// Shares the gateways, accepts the share, and then attaches another account's VPC. Whether the
/// gateway accepts an attachment by itself shows only once that exists, so the rest comes after.
pub(super) fn attach_across_accounts(
    view: StackView<'_>,
    permitted: &[&PlannedChange],
) -> Vec<Stage> {
    let network = view.manifest.lookups.network.as_ref();
    let Some(network) = network.filter(|it| it.vpc_account != view.cx.account().id) else {
        return Vec::new();
    };
    let (mut sharing, mut new, mut attaching) = (Vec::new(), Vec::new(), Vec::new());
    for PlannedChange { change, .. } in permitted {
        match (part(view.configuration, &change.address), change.action) {
            (
                Some(TgwPart::Share { .. } | TgwPart::Shared { .. }),
                Action::Create | Action::Import,
            ) => {
                sharing.push(change.clone());
                new.extend((change.action == Action::Create).then(|| change.clone()));
            }
            (Some(TgwPart::Attachment { .. }), Action::Create) => attaching.push(change.clone()),
            _ => {}
        }
    }
    let terraform = |changes: &[Change]| {
        Stage::Terraform(changes.iter().map(|it| it.address.clone()).collect())
    };
    let mut stages = Vec::new();
    if !new.is_empty() {
        let entities = new.iter().filter_map(|it| match part(view.configuration, &it.address)? {
            TgwPart::Shared { entity } => Some(entity.clone()),
            _ => None,
        });
        let call = Box::new(Share { region: network.region.clone(), entities: entities.collect() });
        stages.push(Stage::Direct(DirectWrite { changes: new, completes: true, call }));
    }
    if !(sharing.is_empty() && attaching.is_empty()) {
        let (changes, call) =
            ([&sharing[..], &attaching].concat(), Box::new(AcceptShare(network.clone())));
        let accept = Stage::Direct(DirectWrite { changes, completes: false, call });
        stages.extend([terraform(&sharing), accept, terraform(&attaching)]);
    }
    stages
}

pub(super) fn part<'a>(configuration: &'a Configuration, address: &Address) -> Option<&'a TgwPart> {
    match &configuration.objects().get(address)?.identity {
        Identity::Network(_, part) => Some(part),
        _ => None,
    }
}

fn declared_share(configuration: &Configuration) -> Option<(&Address, &Object)> {
    let is_share = |it: &Address| matches!(part(configuration, it), Some(TgwPart::Share { .. }));
    configuration.objects().iter().find(|(address, _)| is_share(address))
}

/// Makes the share, with the gateways and the account that it lacks. Terraform then imports them.
struct Share {
    region: Region,
    entities: Vec<String>,
}

#[async_trait]
impl DirectCall for Share {
    async fn call(
        &self,
        StackView { cx, configuration, .. }: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        if let Some((_, declared)) = declared_share(configuration) {
            let client = cx.aws.writer(Some(&self.region), permitted, cx.request.mode).await?;
            ram::share(&client, declared, &self.entities).await?;
        }
        Ok(None)
    }
}

/// Accepts the share's invitation, and waits until the VPC's account can see the gateways.
struct AcceptShare(Network);

#[async_trait]
impl DirectCall for AcceptShare {
    async fn call(
        &self,
        StackView { cx, state, configuration, .. }: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        let Network { region, vpc_account: account, gateways, .. } = &self.0;
        let AccountPair { hub, spoke, .. } = AccountPair::of(cx, Some(&self.0))?;
        let mut invited_to = declared_share(configuration).and_then(|(it, _)| state.id_of(it));
        if let Some(share) = invited_to {
            // Inside an organization there is no invitation.
            let association =
                ram::association(&hub.reader(Some(region)).await?, share, account.as_str()).await?;
            invited_to =
                invited_to.filter(|_| association.is_none_or(|it| it.external != Some(false)));
        }
        let client = spoke.writer(Some(region), permitted, cx.request.mode).await?;
        let deadline = Instant::now() + cx.workspace.settings.share_patience;
        loop {
            if let Some(share) = invited_to {
                ram::accept_invitation(&client, share).await?;
            }
            let visible = Ec2(spoke, region).list::<Gateway>(&[]).await?;
            let is_unseen = |id: &&String| visible.iter().all(|it| it.transit_gateway_id != **id);
            let Some(unseen) = gateways.iter().map(|it| &it.id).find(is_unseen) else {
                return Ok(None);
            };
            if Instant::now() >= deadline {
                let message =
                    format!("account {account} still cannot see {unseen}, which is shared with it");
                return Err(Failure::transient(Reason::AwsUnavailable, message));
            }
            tokio::time::sleep(SHARE_POLL).await;
        }
    }
}
