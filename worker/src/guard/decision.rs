//! The guard's decision, and the proof of it that every write demands.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Action, Change, Frozen};

use super::approvals::Digests;
use super::change::{Cause, Owner, PlannedChange, state_write};
use super::dependent::hold_dependent_changes;
use super::hold::{Held, Hold};
use super::review::{Comparison, review_of};
use super::rules::{self, FREEZABLE, Facts};

/// What [`evaluate`] has decided about each change of a plan.
#[derive(Debug)]
pub(crate) struct Decision {
    changes: Vec<(PlannedChange, Option<Held>)>,
    /// Empty in a dry run.
    permitted: BTreeSet<Change>,
    freeze: Option<Frozen>,
}

/// Proof that the guard has let some changes through. It is never empty.
///
/// Whatever writes to AWS or to the state takes one as an argument, and only this file can make one.
#[derive(Debug)]
pub(crate) struct Permitted(Vec<Change>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the plan would now also {} {}, which the guard has not permitted", .0.action, .0.address)]
pub(crate) struct NotPermitted(Change);

/// What has to be fetched for [`evaluate`], since the guard does no I/O.
#[derive(Debug)]
pub(crate) struct Questions<'a> {
    /// An approval or a review may have to be compared with the plan's values.
    pub(crate) needs_digests: bool,
    /// These include what awaits approval, so that nobody approves what the policy would refuse.
    pub(crate) for_policy: Vec<&'a PlannedChange>,
}

#[derive(Debug, Default)]
pub(crate) struct Answers {
    pub(crate) digests: Digests,
    /// The resources that the policy has not allowed, each with what it said.
    pub(crate) policy: BTreeMap<Owner, (Hold, String)>,
    /// How the changes of each resource that a review binds compare with that.
    pub(crate) reviews: BTreeMap<Owner, Comparison>,
}

pub(crate) fn questions<'a>(facts: &Facts<'_>, changes: &'a [PlannedChange]) -> Questions<'a> {
    let holds = rules::apply(facts, changes);
    let open = changes.iter().zip(&holds).filter(|(planned, hold)| is_open(planned, **hold));
    Questions {
        for_policy: open.map(|(planned, _)| planned).collect(),
        needs_digests: holds.iter().any(Option::is_some)
            || changes.iter().any(|it| review_of(facts, &it.owner).is_some()),
    }
}

/// Applies in turn the rules, the policy's answers, the reviews, the approvals and the freezes.
pub(crate) fn evaluate(
    facts: &Facts<'_>,
    changes: Vec<PlannedChange>,
    answers: &Answers,
) -> Decision {
    let own = |planned: &PlannedChange, hold| Held { hold, because_of: planned.owner.clone() };
    let with_dependents = |holds| hold_dependent_changes(&changes, facts.grouping, holds);

    let by_rule = changes.iter().zip(rules::apply(facts, &changes));
    let by_rule_or_policy = by_rule.map(|(planned, hold)| {
        let refusal = answers.policy.get(&planned.owner).filter(|_| is_open(planned, hold));
        let hold = refusal.map(|(hold, _)| *hold).or(hold);
        let is_open = is_open(planned, hold) && !hold.is_some_and(Hold::is_doubt);
        let hold = match answers.reviews.get(&planned.owner).filter(|_| is_open) {
            Some(Comparison::Differs) => Some(Hold::DiffersFromReview),
            // An earlier rule may have hidden that the state is in doubt.
            Some(Comparison::Same { is_approved: true }) => {
                hold.filter(|_| facts.manifest.suspect && planned.is_destructive)
            }
            _ => hold,
        };
        hold.map(|hold| own(planned, hold))
    });
    let mut holds: Vec<_> = by_rule_or_policy.collect();

    let approved = approved(facts, &changes, &with_dependents(holds.clone()), &answers.digests);
    for held in &mut holds {
        held.take_if(|held| held.hold.can_be_approved() && approved.contains(&held.because_of));
    }
    let mut holds = with_dependents(holds);

    let freeze = facts.account.frozen(facts.now).filter(|_| facts.dry_run.is_none());
    if freeze.is_some() {
        for (planned, held) in changes.iter().zip(&mut holds) {
            if FREEZABLE.contains(&planned.cause)
                && !facts.approvals.freeze_override.covers(&planned.owner)
            {
                held.get_or_insert_with(|| own(planned, Hold::Frozen));
            }
        }
        holds = with_dependents(holds);
    }

    let changes: Vec<_> = changes.into_iter().zip(holds).collect();
    let free = changes.iter().filter(|(_, held)| held.is_none() && facts.dry_run.is_none());
    Decision { permitted: free.map(|(it, _)| it.change.clone()).collect(), changes, freeze }
}

/// The holds that a dry run's own changes would meet in an apply, but for the account's routine approvals.
pub(crate) fn warnings(facts: &Facts<'_>, changes: &[PlannedChange]) -> Vec<(Owner, Hold, Change)> {
    let Some(asked) = facts.dry_run else { return Vec::new() };
    let holds = rules::apply(&Facts { dry_run: None, ..*facts }, changes);
    let warning = |(planned, hold): (&PlannedChange, Option<Hold>)| {
        let hold = hold.filter(|it| it.is_proposed() && !it.is_routine())?;
        (planned.is_shown() && asked.includes(planned.owner.as_ref()))
            .then(|| (planned.owner.clone(), hold, planned.change.clone()))
    };
    changes.iter().zip(holds).filter_map(warning).collect()
}

/// Permits an operator's `tfleet state restore`, which no rule of the table names. It marks the
/// state as changed elsewhere, so the rules apply to whatever follows from it.
pub(crate) fn permit_restore() -> Permitted {
    Permitted(vec![PlannedChange::state_write(Cause::Restore).change])
}

/// Whether a person or the policy still has a say in the change.
fn is_open(planned: &PlannedChange, hold: Option<Hold>) -> bool {
    planned.is_reviewed() && hold.is_none_or(Hold::can_be_approved)
}

/// The resources for which one approved plan has all the changes that wait for approval.
fn approved(
    facts: &Facts<'_>,
    changes: &[PlannedChange],
    holds: &[Option<Held>],
    digests: &Digests,
) -> BTreeSet<Owner> {
    let plans = facts.approvals.approved.iter();
    let intact: Vec<_> = plans.filter(|it| it.is_intact(digests, facts.was_cut_short)).collect();
    let mut waiting = BTreeMap::<_, Vec<_>>::new();
    for (planned, held) in changes.iter().zip(holds).filter(|(planned, _)| planned.is_shown()) {
        if let Some(held) = held.as_ref().filter(|held| held.hold.can_be_approved()) {
            waiting.entry(&held.because_of).or_default().push(planned.address());
        }
    }
    waiting.retain(|_, all| intact.iter().any(|plan| all.iter().all(|it| plan.has(it, digests))));
    waiting.into_keys().cloned().collect()
}

impl Decision {
    /// Proof for `changes`, if every one of them is permitted. With none, the proof is for a write
    /// of the state alone, which has to be among the planned changes like any other.
    pub(crate) fn permit(&self, changes: &[Change]) -> Result<Permitted, NotPermitted> {
        let changes = if changes.is_empty() { vec![state_write()] } else { changes.to_vec() };
        let is_permitted = |change: &&Change| {
            // What was to be created may have come about as part of an earlier stage of the apply.
            let is_arrival = matches!(change.action, Action::Import | Action::Update);
            let creation = || Change { action: Action::Create, ..(*change).clone() };
            self.permitted.contains(change) || (is_arrival && self.permitted.contains(&creation()))
        };
        match changes.iter().find(|change| !is_permitted(change)) {
            Some(change) => Err(NotPermitted(change.clone())),
            None => Ok(Permitted(changes)),
        }
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (&PlannedChange, Option<&Held>)> {
        self.changes.iter().map(|(planned, held)| (planned, held.as_ref()))
    }

    pub(crate) fn not_held(&self) -> impl Iterator<Item = &PlannedChange> {
        self.changes().filter(|(_, held)| held.is_none()).map(|(planned, _)| planned)
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = &PlannedChange> {
        self.changes().filter(|(_, held)| held.is_some()).map(|(planned, _)| planned)
    }

    /// For a driver that takes each change for that of an object.
    pub(crate) fn without_safeguards(&self) -> Self {
        let changes = self.changes.iter().filter(|(it, _)| !it.is_safeguard()).cloned().collect();
        Self { changes, permitted: self.permitted.clone(), freeze: self.freeze.clone() }
    }

    /// The freeze that the account is under.
    pub(crate) fn freeze(&self) -> Option<&Frozen> {
        self.freeze.as_ref()
    }
}

impl Permitted {
    pub(crate) fn changes(&self) -> &[Change] {
        &self.0
    }
}
