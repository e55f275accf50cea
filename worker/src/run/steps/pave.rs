//! What has to happen before or between applies, because terraform cannot do it.
//!
//! All of it serves changes that the guard has let through, and any of it can be done again.

use std::collections::BTreeSet;
use std::time::Duration;

use tfleet_render::{Configuration, Identity, Link};
use tfleet_schemas::{Action, Address, Change, Reason};
use tokio::time::Instant;

use super::Plan;
use crate::Failure;
use crate::halt::Halt;
use crate::run::swap::{self, Swap};
use crate::run::{Run, book, screen};

const SHARE_POLL: Duration = Duration::from_secs(1);
const ASSOCIATION: &str = "aws_ec2_transit_gateway_route_table_association";

impl Run<'_> {
    /// Empties the users and groups that are to be deleted.
    pub(super) async fn strip(&self, changes: &[Change]) -> Result<(), Halt> {
        for Change { address, .. } in
            changes.iter().filter(|change| change.action == Action::Delete)
        {
            let stripped = match (address.resource_type(), self.custody.state().id_of(address)) {
                ("aws_iam_user", Some(name)) => {
                    self.directly(self.access.iam().await?.strip_user(name)).await
                }
                ("aws_iam_group", Some(name)) => {
                    self.directly(self.access.iam().await?.strip_group(name)).await
                }
                _ => continue,
            };
            match stripped {
                // If what is left matters, IAM says so when terraform deletes.
                Err(Halt::Failed(error)) => {
                    tracing::warn!(%address, %error, "not all was removed beforehand")
                }
                stripped => stripped?,
            }
        }
        Ok(())
    }

    /// Takes an attachment out of its route table before it is put in another. Terraform would do
    /// both at once, and each would try to end the old association. `Ok(false)` means no such move.
    pub(super) async fn leave_table(
        &mut self,
        configuration: &Configuration,
        plan: &Plan,
    ) -> Result<bool, Halt> {
        let associations = |action| -> BTreeSet<_> {
            let changes = plan.changes.iter().filter(|change| change.action == action);
            changes.map(|it| &it.address).filter(|it| it.resource_type() == ASSOCIATION).collect()
        };
        let leaving = associations(Action::Delete);
        let moves = !(leaving.is_empty() || associations(Action::Create).is_empty());
        if moves {
            self.apply_first(configuration, plan, |address| leaving.contains(address)).await?;
        }
        Ok(moves)
    }

    /// Makes the attachments of another account's VPC. `Ok(false)` means that there are none to make.
    pub(super) async fn attach_guest(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<bool, Halt> {
        let network = self.custody.manifest.findings.network.clone();
        let Some(network) = network.filter(|network| network.vpc_account != self.access.account.id)
        else {
            return Ok(false);
        };
        let link = |address: &Address| match &configuration.objects().get(address)?.identity {
            Identity::Network(_, link) => Some(link),
            _ => None,
        };
        let (mut attachments, mut gateways) = (BTreeSet::new(), Vec::new());
        for change in plan.changes.iter().filter(|change| change.action == Action::Create) {
            if let Some(Link::Attachment { gateway }) = link(&change.address) {
                attachments.insert(change.address.clone());
                gateways.push(gateway.as_str());
            }
        }
        if attachments.is_empty() {
            return Ok(false);
        }

        self.apply_first(configuration, plan, |address| {
            matches!(link(address), Some(Link::Share { .. } | Link::Shared { .. }))
        })
        .await?;
        let share = configuration
            .objects()
            .keys()
            .find(|address| matches!(link(address), Some(Link::Share { .. })));
        let share =
            share.and_then(|address| self.custody.state().id_of(address)).unwrap_or_default();
        let (sides, deadline) = (
            self.sides(Some(&network))?,
            Instant::now() + self.runner.site.settings.share_patience,
        );
        while let [unseen, ..] =
            self.directly(sides.welcome(&network.region, share, &gateways)).await?[..]
        {
            if Instant::now() >= deadline {
                let message = format!(
                    "account {} still cannot see {unseen}, which is shared with it",
                    network.vpc_account
                );
                return Err(Failure::transient(Reason::AwsUnavailable, message).into());
            }
            tokio::time::sleep(SHARE_POLL).await;
        }
        // Whether the gateway accepts them by itself shows only once they exist.
        self.apply_first(configuration, plan, |address| attachments.contains(address)).await?;
        Ok(true)
    }

    /// Exchanges record sets that are in each other's way. `Ok(false)` means that there are none.
    pub(super) async fn swap_records(
        &mut self,
        configuration: &Configuration,
        plan: &mut Plan,
    ) -> Result<bool, Halt> {
        let strays = plan
            .strays
            .iter()
            .map(|address| Change { address: address.clone(), action: Action::Delete });
        let changes: Vec<_> = plan.changes.iter().cloned().chain(strays).collect();
        let candidates = swap::candidates(configuration, &changes);
        let zone =
            screen::zone_of(&self.custody.manifest.resources).map(|zone| zone.domain().clone());
        let Some((domain, zone)) =
            zone.zip(plan.zone_id.clone()).filter(|_| !candidates.is_empty())
        else {
            return Ok(false);
        };

        let (route53, names) =
            (self.access.route53().await?, candidates.values().map(|it| &it.name).collect());
        let live = self.patiently(route53.sets(&zone, &domain, Some(&names))).await?;
        let swaps = swap::swaps(&candidates, &changes, |address| Some(&live.get(address)?.set));
        if swaps.is_empty() {
            return Ok(false);
        }

        let written: BTreeSet<_> = swaps.iter().flat_map(|swap| swap.new.keys().copied()).collect();
        let needed: BTreeSet<_> = written
            .iter()
            .flat_map(|address| configuration.objects()[*address].dependencies())
            .collect();
        self.apply_first(configuration, plan, |address| {
            needed.contains(address) && !written.contains(address)
        })
        .await?;
        book::claim(&mut self.custody.manifest, written.iter().copied(), true);
        self.begin_writing().await?;

        // An alias comes after what it points to.
        let (aliases, plain): (Vec<_>, Vec<_>) = swaps
            .iter()
            .partition(|swap| swap.new.values().any(|it| it.set.alias_target.is_some()));
        for Swap { old, new } in plain.into_iter().chain(aliases) {
            let id_of = |address: &Address| self.custody.state().id_of(address).map(str::to_owned);
            let sets: Vec<_> =
                new.values().map(|declared| declared.in_zone(&zone, id_of)).collect();
            let leaving: Vec<_> = old.iter().map(|address| &live[*address]).collect();
            let involved = changes.iter().filter(|change| {
                old.contains(&change.address) || new.contains_key(&change.address)
            });
            match self.directly(route53.exchange(&zone, &leaving, &sets)).await {
                Ok(()) => self.record.done.extend(involved.cloned()),
                Err(Halt::Failed(failure)) if !failure.transient => {
                    let verdict = Halt::from(failure).verdict();
                    self.freeze(
                        configuration,
                        involved.map(|change| (change.address.clone(), verdict.clone())).collect(),
                    );
                }
                Err(halt) => return Err(halt),
            }
            plan.strays.retain(|address| !old.contains(address));
        }
        Ok(true)
    }

    pub(super) async fn delete_strays(&mut self, plan: &Plan) -> Result<(), Halt> {
        let Some(zone) = plan.zone_id.as_ref().filter(|_| !plan.strays.is_empty()) else {
            return Ok(());
        };
        let route53 = self.access.route53().await?;
        for batch in
            swap::batches(plan.strays.iter().map(|address| (address, &plan.live[address].set)))
        {
            let sets: Vec<_> = batch.iter().map(|address| &plan.live[*address]).collect();
            self.directly(route53.exchange(zone, &sets, &[])).await?;
            self.record.done.extend(
                batch
                    .into_iter()
                    .map(|address| Change { address: address.clone(), action: Action::Delete }),
            );
        }
        Ok(())
    }
}
