//! The batches that tfleet sends even where terraform makes the other changes.
//!
//! - Record sets that take each other's place. Route 53 refuses a CNAME beside other data, for one.
//!   Terraform would either race the creation against the deletion, or leave the name unanswered.
//! - Deletions, since the provider takes a refused one for done.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tfleet_render::{DeclaredSet, Identity, RecordSet};
use tfleet_schemas::{Action, Address, DnsName};

use super::batches::{Batcher, SetChange};
use super::conflicts::{ZONE, is_record};
use super::sets::{self, Listed, LiveSet};
use super::zone::ListedZone;
use crate::error::Failure;
use crate::families::family::{DirectCall, DirectWrite, StackView, Stage};
use crate::guard::{Owner, Permitted, PlannedChange};

pub(super) async fn plan(
    view: StackView<'_>,
    listed: Option<&ListedZone>,
    permitted: &[&PlannedChange],
) -> Result<Vec<Stage>, Failure> {
    let StackView { cx, state, configuration, .. } = view;
    let stored = state.addresses().find(|it| it.resource_type() == ZONE);
    let stored =
        stored.and_then(|it| Some((state.id_of(it)?.to_owned(), state.attribute(it, "name")?)));
    let Some((zone, domain)) = listed.map(|it| (it.id.clone(), it.domain.clone())).or(stored)
    else {
        return Ok(Vec::new());
    };
    let of_sets =
        permitted.iter().filter(|it| is_record(it.address()) && it.change.action != Action::Import);
    let of_sets = Vec::from_iter(of_sets);
    if of_sets.iter().all(|it| it.change.action == Action::Create)
        || matches!(of_sets[..], [only] if only.change.action == Action::Update)
    {
        return Ok(Vec::new());
    }

    let declared = |address: &Address| match &configuration.objects().get(address)?.identity {
        Identity::Record(declared) => Some(&**declared),
        _ => None,
    };
    let name_of = |address: &Address| -> Option<DnsName> {
        let undeclared = || listed?.listed.sets.get(address)?.set.name.parse().ok();
        declared(address)
            .map(|it| it.name.clone())
            .or_else(|| state.attribute(address, "name"))
            .or_else(undeclared)
    };
    let names = of_sets.iter().filter_map(|it| name_of(it.address())).collect();
    let live =
        Listed::of(&cx.aws.route53().await?, (&zone, &domain), names, state.addresses().count())
            .await?;

    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for planned in of_sets {
        let (old, new) = (live.sets.get(planned.address()), declared(planned.address()));
        // A record set at an address of someone else's choosing is left to terraform.
        if let Some(name) = name_of(planned.address()).filter(|_| old.is_some() || new.is_some()) {
            by_name.entry(name).or_default().push((*planned, old, new));
        }
    }
    let (mut swaps, mut deletions) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for changes in by_name.into_values() {
        let mut olds = changes.iter().filter_map(|(_, old, _)| *old);
        let news = || changes.iter().filter_map(|(.., new)| *new);
        let has_successor = changes.iter().any(|(_, old, new)| {
            let mut made = changes.iter().filter(|it| it.1.is_none()).filter_map(|it| it.2);
            new.is_none() && old.is_some_and(|old| made.any(|it| it.set.r#type == old.set.r#type))
        });
        if has_successor
            || (changes.len() > 1 && olds.any(|old| news().any(|new| new.set.excludes(&old.set))))
        {
            swaps.push(changes);
        } else {
            let deleted = changes.into_iter().filter(|(.., new)| new.is_none());
            deleted.for_each(|it| deletions.entry(&it.0.owner).or_default().push(it));
        }
    }
    // An alias comes after what it points to.
    swaps.sort_by_key(|swap| {
        swap.iter().any(|(.., new)| new.is_some_and(|it| it.set.alias_target.is_some()))
    });

    let swapped = BTreeSet::from_iter(swaps.iter().flatten().map(|(it, ..)| it.address()));
    let needed = swapped
        .iter()
        .filter_map(|it| configuration.objects().get(it))
        .flat_map(|it| it.dependencies());
    let mut stages =
        vec![Stage::Terraform(needed.filter(|it| !swapped.contains(it)).cloned().collect())];
    let direct = |changes: Vec<(&PlannedChange, Option<&LiveSet>, Option<&DeclaredSet>)>| {
        let sets =
            changes.iter().map(|(it, old, new)| (it.address().clone(), old.cloned(), new.cloned()));
        let call = Box::new(Batches { zone: zone.clone(), sets: sets.collect() });
        let changes = changes.iter().map(|(it, ..)| it.change.clone()).collect();
        Stage::Direct(DirectWrite { changes, completes: true, call })
    };
    // An alias leaves its target before that is deleted.
    let deleted = deletions.values().flatten().filter_map(|(it, ..)| name_of(it.address()));
    let deleted = BTreeSet::from_iter(deleted);
    let is_leaving = |it: &Address| {
        let target = live.sets.get(it).and_then(|it| it.set.local_target(&zone));
        target.is_some_and(|it| deleted.contains(&it))
    };
    let kept = permitted.iter().map(|it| it.address());
    let kept = kept.filter(|it| configuration.objects().contains_key(it) && !swapped.contains(it));
    let moves = kept.clone().any(is_leaving).then(|| Stage::Terraform(kept.cloned().collect()));
    stages.extend(
        swaps.into_iter().map(direct).chain(moves).chain(deletions.into_values().map(direct)),
    );
    Ok(stages)
}

/// Each record set as it is, and as it is to be.
struct Batches {
    zone: String,
    sets: Vec<(Address, Option<LiveSet>, Option<DeclaredSet>)>,
}

#[async_trait]
impl DirectCall for Batches {
    async fn call(
        &self,
        view: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        const ONE_OWNER: &Owner = &None;
        let StackView { cx, state, .. } = view;
        let changes = self.sets.iter().filter_map(|(address, old, new)| {
            let new: Option<RecordSet> = new
                .as_ref()
                .map(|it| it.in_zone(&self.zone, |it| state.id_of(it).map(str::to_owned)));
            let name = new.as_ref().or(old.as_ref().map(|it| &it.set))?.name.parse().ok()?;
            Some(SetChange { address, owner: ONE_OWNER, name, old: old.as_ref(), new })
        });
        let changes = Vec::from_iter(changes);
        let batcher = Batcher::new(&changes, &self.zone);
        let route53 = cx
            .aws
            .route53_writer(permitted, cx.request.mode, cx.terraform_settings.aws_max_retries)
            .await?;
        let mut last = None;
        for batch in batcher.batches() {
            let writes = batcher.writes(&batch);
            route53.reserve_changes(writes.len()).await;
            last = sets::change(&route53, &self.zone, &writes).await?;
        }
        Ok(sets::pending_id(last))
    }
}
