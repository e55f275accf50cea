//! The changes of an attachment that terraform cannot make in one apply.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_render::{Configuration, Identity, TgwPart};
use tfleet_schemas::{Action, Address, Network, Reason};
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
    let (mut sharing, mut attachments, mut gateways) = (BTreeSet::new(), Vec::new(), Vec::new());
    for PlannedChange { change, .. } in permitted {
        match (part(view.configuration, &change.address), change.action) {
            (Some(TgwPart::Share { .. } | TgwPart::Shared { .. }), _) => {
                sharing.insert(change.address.clone());
            }
            (Some(TgwPart::Attachment { gateway }), Action::Create) => {
                attachments.push(change.clone());
                gateways.push(gateway.clone());
            }
            _ => {}
        }
    }
    if attachments.is_empty() {
        return Vec::new();
    }
    let attaching = attachments.iter().map(|change| change.address.clone()).collect();
    let call = Box::new(AcceptShare { network: network.clone(), gateways });
    vec![
        Stage::Terraform(sharing),
        Stage::Direct(DirectWrite { changes: attachments, completes: false, call }),
        Stage::Terraform(attaching),
    ]
}

fn part<'a>(configuration: &'a Configuration, address: &Address) -> Option<&'a TgwPart> {
    match &configuration.objects().get(address)?.identity {
        Identity::Network(_, part) => Some(part),
        _ => None,
    }
}

/// Accepts the share's invitation, and waits until the VPC's account can see the gateways.
struct AcceptShare {
    network: Network,
    gateways: Vec<String>,
}

#[async_trait]
impl DirectCall for AcceptShare {
    async fn call(
        &self,
        view: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        let (StackView { cx, state, configuration, .. }, region) = (view, &self.network.region);
        let is_share =
            |it: &&Address| matches!(part(configuration, it), Some(TgwPart::Share { .. }));
        let share = configuration.objects().keys().find(is_share);
        let share = share.and_then(|address| state.id_of(address)).unwrap_or_default();
        let spoke = AccountPair::of(cx, Some(&self.network))?.spoke;
        let client = spoke.writer(Some(region), permitted, cx.request.mode).await?;
        let deadline = Instant::now() + cx.workspace.settings.share_patience;
        loop {
            ram::accept_invitation(&client, share).await?;
            let visible = Ec2(spoke, region).list::<Gateway>(&[]).await?;
            let is_unseen = |id: &&String| visible.iter().all(|it| it.transit_gateway_id != **id);
            let Some(unseen) = self.gateways.iter().find(is_unseen) else { return Ok(None) };
            if Instant::now() >= deadline {
                let account = &self.network.vpc_account;
                let message =
                    format!("account {account} still cannot see {unseen}, which is shared with it");
                return Err(Failure::transient(Reason::AwsUnavailable, message));
            }
            tokio::time::sleep(SHARE_POLL).await;
        }
    }
}
