//! The batches that tfleet sends to Route 53 itself: swaps, and deletions of undeclared record sets.

use std::collections::BTreeSet;

use async_trait::async_trait;
use tfleet_render::DeclaredSet;
use tfleet_schemas::{Action, Address, Change};

use super::sets::{self, LiveSet};
use super::swap::{self, Swap};
use super::zone::ListedZone;
use crate::error::Failure;
use crate::families::family::{DirectCall, DirectWrite, StackView, Stage};
use crate::guard::{Permitted, PlannedChange};

pub(super) async fn plan(
    view: StackView<'_>,
    zone: &ListedZone,
    permitted: &[&PlannedChange],
) -> Result<Vec<Stage>, Failure> {
    let changes: Vec<_> = permitted.iter().map(|it| it.change.clone()).collect();
    let batch = |changes: Vec<Change>, old: Vec<LiveSet>, new: Vec<DeclaredSet>| {
        let call = Box::new(Batch { zone: zone.id.clone(), old, new });
        Stage::Direct(DirectWrite { changes, completes: true, call })
    };
    let (mut stages, mut swapped) = (Vec::new(), BTreeSet::new());

    let candidates = swap::candidates(view.configuration, &changes);
    if !candidates.is_empty() {
        let names = candidates.values().map(|it| &it.name).collect();
        let live =
            sets::find(&view.cx.aws.route53().await?, &zone.id, &zone.domain, Some(&names)).await?;
        let mut swaps = swap::swaps(&candidates, &changes, |address| Some(&live.get(address)?.set));
        // An alias comes after what it points to.
        swaps.sort_by_key(|swap| swap.new.values().any(|it| it.set.alias_target.is_some()));

        let written: BTreeSet<_> = swaps.iter().flat_map(|swap| swap.new.keys().copied()).collect();
        let needed = written.iter().flat_map(|it| view.configuration.objects()[*it].dependencies());
        stages.push(Stage::Terraform(needed.filter(|it| !written.contains(it)).cloned().collect()));
        for Swap { old, new } in swaps {
            let is_involved =
                |it: &&Change| old.contains(&it.address) || new.contains_key(&it.address);
            stages.push(batch(
                changes.iter().filter(is_involved).cloned().collect(),
                old.iter().map(|address| live[*address].clone()).collect(),
                new.values().map(|declared| (*declared).clone()).collect(),
            ));
            swapped.extend(old.into_iter().cloned());
        }
    }

    let deleted = changes.iter().filter(|it| it.action == Action::Delete).map(|it| &it.address);
    let undeclared = deleted.filter(|it| !view.state.contains(it) && !swapped.contains(*it));
    for addresses in swap::batches(undeclared.map(|address| (address, &zone.sets[address].set))) {
        let deletion =
            |address: &&Address| Change { address: (*address).clone(), action: Action::Delete };
        let old = addresses.iter().map(|address| zone.sets[*address].clone()).collect();
        stages.push(batch(addresses.iter().map(deletion).collect(), old, Vec::new()));
    }
    Ok(stages)
}

/// Deletes and creates record sets, which Route 53 does whole or not at all.
struct Batch {
    zone: String,
    old: Vec<LiveSet>,
    new: Vec<DeclaredSet>,
}

#[async_trait]
impl DirectCall for Batch {
    async fn call(&self, view: StackView<'_>, permitted: &Permitted) -> Result<(), Failure> {
        let StackView { cx, state, .. } = view;
        let id_of = |address: &Address| state.id_of(address).map(str::to_owned);
        let new: Vec<_> =
            self.new.iter().map(|declared| declared.in_zone(&self.zone, id_of)).collect();
        let route53 = cx.aws.limited(cx.aws.writer(None, permitted, cx.request.mode).await?);
        sets::exchange(&route53, &self.zone, &Vec::from_iter(&self.old), &new).await
    }
}
