use tfleet_ledger::PlanState;
use tfleet_schemas::{Action, Change, Check, Coverage, Drifted};

use super::*;
use crate::Failure;
use crate::run::Held;
use crate::run::testing::{change, key, moment};

/// An event for each of these users.
fn claim(users: &[&str], attempts: u32) -> Claim {
    let waiter = |user: &&str| {
        let resources = [key(&format!("iam_user/{user}"))].into();
        (Digest::of(user), Waiter { event_id: (*user).to_owned(), resources, ..Waiter::default() })
    };
    Claim { waiters: users.iter().map(waiter).collect(), attempts, ..Claim::default() }
}

/// A run that was to do this to each of these users, and has done nothing yet.
fn record(run: &str, planned: &[(&str, Action)]) -> Record {
    let mut record =
        Record { holds: Some(BTreeMap::new()), ..Record::new(run.parse().unwrap(), false) };
    for (user, action) in planned {
        let change = of(user, *action);
        record.digests.insert(change.address.clone(), Digest::of(user));
        record.planned.insert(Some(key(&format!("iam_user/{user}"))), vec![change]);
    }
    record
}

/// A run in which the deletion of ann is held.
fn holding(run: &str, hold: Hold) -> Record {
    let held = Held { hold, cause: Some(key("iam_user/ann")) };
    let holds = Some([(of("ann", Action::Delete).address, held)].into());
    Record { holds, ..record(run, &[("ann", Action::Delete)]) }
}

fn of(user: &str, action: Action) -> Change {
    change(action, &format!("aws_iam_user.{user}"))
}

fn ended(claim: &Claim, record: Record) -> Completion {
    complete(
        &"prod/iam".parse().unwrap(),
        claim,
        record,
        &Settings::default(),
        moment("2027-01-01"),
    )
}

fn told(conclusion: &Completion) -> BTreeMap<&str, Status> {
    conclusion
        .answers
        .iter()
        .map(|(_, waiter, verdict)| (waiter.event_id.as_str(), verdict.status))
        .collect()
}

/// The claim of the run after that one.
fn after(claim: Claim, conclusion: Completion) -> Claim {
    let mut next = claim;
    next.waiters.extend(conclusion.answers.into_iter().map(|(event, waiter, _)| (event, waiter)));
    next.plans =
        conclusion.plans.into_iter().map(|(id, plan)| (id, (PlanState::Pending, plan))).collect();
    next
}

#[test]
fn a_passing_failure_is_told_only_at_the_last_try_and_only_to_whom_it_concerns() {
    let failed = || {
        let halt = Some(Failure::transient(Reason::AwsUnavailable, "busy").into());
        let (errors, done) = (Some(Vec::new()), [of("ann", Action::Create)].into());
        Record {
            halt,
            errors,
            done,
            ..record("r", &[("ann", Action::Create), ("bob", Action::Create)])
        }
    };
    let first = ended(&claim(&["ann", "bob"], 1), failed());
    assert!(matches!(first.next, Next::Retry { back_off: true, .. }));
    assert_eq!(told(&first), [("ann", Status::Applied)].into());
    let last = ended(&claim(&["bob"], 5), failed());
    assert_eq!((told(&last), &last.next), ([("bob", Status::Failed)].into(), &Next::Done));
}

#[test]
fn a_held_plan_is_announced_once_and_keeps_its_id() {
    let held = |run| holding(run, Hold::Unapproved);
    let first = ended(&claim(&["ann"], 1), held("r1"));
    assert_eq!(told(&first), [("ann", Status::AwaitingApproval)].into());
    let plans = first.plans.clone();
    let second = ended(&after(claim(&["ann"], 1), first), held("r2"));
    assert_eq!((second.answers, second.plans), (Vec::new(), plans));
}

#[test]
fn a_missing_dependency_is_told_at_once_and_a_lock_only_when_it_lasts() {
    let locked = || Record { halt: Some(Halt::Waiting("locked".into())), ..record("r", &[]) };
    assert_eq!(told(&ended(&claim(&["ann"], 1), locked())), [].into());
    let lasting = Claim { postponed_for: Settings::default().lock_patience, ..claim(&["ann"], 1) };
    assert_eq!(told(&ended(&lasting, locked())), [("ann", Status::Waiting)].into());

    let setbacks =
        [(key("iam_user/ann"), Verdict::new(Status::Waiting, Reason::MissingDependency, ""))]
            .into();
    let waits = Record { setbacks, ..record("r", &[]) };
    assert_eq!(told(&ended(&claim(&["ann"], 1), waits)), [("ann", Status::Waiting)].into());
}

#[test]
fn a_run_that_no_event_asked_for_has_a_result_only_if_it_did_something() {
    assert_eq!(told(&ended(&claim(&[], 1), record("r", &[]))), [].into());
    let expired = Record {
        done: [of("ann", Action::Delete)].into(),
        ..record("r", &[("ann", Action::Delete)])
    };
    assert_eq!(told(&ended(&claim(&[], 1), expired)), [("timer-r", Status::Applied)].into());
}

#[test]
fn a_pending_plan_outlives_a_run_that_could_not_plan_its_resource() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::Unapproved));
    let plans = first.plans.clone();
    let setbacks =
        [(key("iam_user/ann"), Verdict::new(Status::Failed, Reason::TerraformFailed, ""))].into();
    let second = ended(&after(claim(&["ann"], 1), first), Record { setbacks, ..record("r2", &[]) });
    assert_eq!(second.plans, plans);
}

#[test]
fn an_approval_outlasts_a_freeze() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::Unapproved));
    let (plans, mut approved) = (first.plans.clone(), after(claim(&["ann"], 1), first));
    approved.plans.values_mut().for_each(|(state, _)| *state = PlanState::Approved);
    let second = ended(&approved, holding("r2", Hold::Frozen));
    assert_eq!((told(&second), &second.plans), ([("ann", Status::Waiting)].into(), &plans));
}

#[test]
fn a_scheduled_report_speaks_only_of_drift_and_leaves_plans_and_their_events_alone() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::Unapproved));
    let (plans, mut claim) = (first.plans.clone(), after(claim(&["ann"], 1), first));
    let check = Check { mode: Mode::Report, coverage: Coverage::ALL, scheduled: true };
    claim.checks.insert(Digest::of(&check), Waiter { check: Some(check), ..Waiter::default() });
    claim.is_check = true;
    let report = || Record { dry_run: true, ..record("r2", &[("ann", Action::Delete)]) };

    let clean = ended(&claim, report());
    assert_eq!((clean.quiet, clean.checked.len(), &clean.plans), (true, 1, &plans));
    let mut drifted = report();
    drifted.report.drift = vec![Drifted { repair: of("bob", Action::Create), attributes: vec![] }];
    assert_eq!(told(&ended(&claim, drifted)), [("drift-r2", Status::Drifted)].into());

    claim.is_check = false;
    assert!(ended(&claim, holding("r3", Hold::Unapproved)).checks_remain);
}

#[test]
fn a_change_gets_a_plan_of_its_own_although_a_rejected_one_named_its_resource() {
    let mut rejected = after(claim(&[], 1), ended(&claim(&[], 1), holding("r1", Hold::Unapproved)));
    rejected.waiters.clear();
    rejected.plans.values_mut().for_each(|(state, _)| *state = PlanState::Rejected);
    let second = ended(&rejected, holding("r2", Hold::Unapproved));
    assert!(!rejected.plans.contains_key(&second.verdict.unwrap().plan_id.unwrap()));
}
