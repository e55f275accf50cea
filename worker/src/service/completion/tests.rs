use serde_json::json;
use tfleet_ledger::{HealthStatus, PlanState, PlanTransition};
use tfleet_schemas::{Action, Change, Check, Coverage, Drifted};

use super::*;
use crate::error::ResourceErrors;
use crate::guard::{Cause, ChangeDigest, Held, PlannedChange};
use crate::run::ReviewedChange;
use crate::testing::{applied, change, desired, key, moment, user};

/// An event for each of these users.
fn claim(users: &[&str], attempts: u32) -> Claim {
    let waiter = |user: &&str| {
        let resources = [key(&format!("iam_user/{user}"))].into();
        (Digest::of(user), Waiter { event_id: (*user).to_owned(), resources, ..Waiter::default() })
    };
    Claim { waiters: users.iter().map(waiter).collect(), attempts, ..Claim::default() }
}

fn of_user(user: &str, action: Action, hold: Option<Hold>) -> ReviewedChange {
    let owner = Some(key(&format!("iam_user/{user}")));
    let held = hold.map(|hold| Held { hold, because_of: owner.clone() });
    ReviewedChange {
        planned: PlannedChange::new(of(user, action), owner, Cause::Event),
        held,
        detail: None,
        shape: None,
    }
}

/// A run that has judged these changes, and has done nothing yet.
fn judged(run: &str, changes: impl IntoIterator<Item = ReviewedChange>) -> RunOutcome {
    let mut outcome = RunOutcome::new(run.parse().unwrap(), false, moment("2027-01-01"));
    outcome.is_judged = true;
    for change in changes {
        let address = change.planned.address().clone();
        let digest =
            ChangeDigest { current: Digest::of(&address), format_1: None, is_state_only: false };
        outcome.digests.insert(address, digest);
        outcome.add(change);
    }
    outcome
}

/// A run that was to do this to each of these users.
fn planning(run: &str, planned: &[(&str, Action)]) -> RunOutcome {
    judged(run, planned.iter().map(|(user, action)| of_user(user, *action, None)))
}

/// A run in which the deletion of ann is held.
fn holding(run: &str, hold: Hold) -> RunOutcome {
    judged(run, [of_user("ann", Action::Delete, Some(hold))])
}

fn ann_has(verdict: Verdict) -> ResourceErrors {
    let mut errors = ResourceErrors::default();
    errors.add(&key("iam_user/ann"), verdict);
    errors
}

fn of(user: &str, action: Action) -> Change {
    change(action, &format!("aws_iam_user.{user}"))
}

fn ended(claim: &Claim, outcome: RunOutcome) -> Completion {
    complete(
        &Work { stack: "prod/iam".parse().unwrap(), dry_run: None },
        claim,
        outcome,
        &Settings::default(),
        moment("2027-01-01"),
    )
}

fn statuses(completion: &Completion) -> BTreeMap<&str, Status> {
    completion
        .results
        .iter()
        .map(|(_, waiter, verdict)| (waiter.event_id.as_str(), verdict.status))
        .collect()
}

/// The claim of the run after that one.
fn after(claim: Claim, completion: Completion) -> Claim {
    let mut next = claim;
    next.waiters.extend(completion.results.into_iter().map(|(event, waiter, _)| (event, waiter)));
    next.plans =
        completion.plans.into_iter().map(|(id, plan)| (id, (PlanState::Pending, plan))).collect();
    next
}

#[test]
fn a_transient_failure_is_reported_only_at_the_last_try_and_only_to_the_events_it_concerns() {
    let failed = || {
        let error = Some(Failure::transient(Reason::AwsUnavailable, "busy").into());
        let (diagnostics, done) = (Some(Vec::new()), [of("ann", Action::Create)].into());
        RunOutcome {
            error,
            diagnostics,
            done,
            ..planning("r", &[("ann", Action::Create), ("bob", Action::Create)])
        }
    };
    let first = ended(&claim(&["ann", "bob"], 1), failed());
    assert!(matches!(first.next, Next::Retry { back_off: true, .. }));
    assert_eq!(statuses(&first), [("ann", Status::Applied)].into());
    let last = ended(&claim(&["bob"], 5), failed());
    assert_eq!((statuses(&last), &last.next), ([("bob", Status::Failed)].into(), &Next::Done));
}

#[test]
fn a_held_plan_is_announced_once_and_keeps_its_id() {
    let held = |run| holding(run, Hold::DeletionNeedsApproval);
    let first = ended(&claim(&["ann"], 1), held("r1"));
    assert_eq!(statuses(&first), [("ann", Status::AwaitingApproval)].into());
    let plans = first.plans.clone();
    let second = ended(&after(claim(&["ann"], 1), first), held("r2"));
    assert_eq!((second.results, second.plans), (Vec::new(), plans));
}

#[test]
fn a_missing_dependency_is_reported_at_once_and_a_lock_only_when_it_lasts() {
    let locked =
        || RunOutcome { error: Some(RunError::Locked("locked".into())), ..planning("r", &[]) };
    assert_eq!(statuses(&ended(&claim(&["ann"], 1), locked())), [].into());
    let lasting = Claim { postponed_for: Settings::default().lock_patience, ..claim(&["ann"], 1) };
    assert_eq!(statuses(&ended(&lasting, locked())), [("ann", Status::Waiting)].into());

    let errors = ann_has(Verdict::new(Status::Waiting, Reason::MissingDependency, ""));
    let waits = RunOutcome { errors, ..planning("r", &[]) };
    assert_eq!(statuses(&ended(&claim(&["ann"], 1), waits)), [("ann", Status::Waiting)].into());
}

#[test]
fn a_run_that_no_event_asked_for_has_a_result_only_if_it_did_something() {
    assert_eq!(statuses(&ended(&claim(&[], 1), planning("r", &[]))), [].into());
    let expired = RunOutcome {
        done: [of("ann", Action::Delete)].into(),
        ..planning("r", &[("ann", Action::Delete)])
    };
    assert_eq!(statuses(&ended(&claim(&[], 1), expired)), [("timer-r", Status::Applied)].into());
}

#[test]
fn a_pending_plan_outlives_a_run_that_could_not_plan_its_resource() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::DeletionNeedsApproval));
    let plans = first.plans.clone();
    let errors = ann_has(Verdict::new(Status::Failed, Reason::TerraformFailed, ""));
    let second =
        ended(&after(claim(&["ann"], 1), first), RunOutcome { errors, ..planning("r2", &[]) });
    assert_eq!(second.plans, plans);
}

#[test]
fn an_approval_outlasts_a_freeze() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::DeletionNeedsApproval));
    let (plans, mut approved) = (first.plans.clone(), after(claim(&["ann"], 1), first));
    approved.plans.values_mut().for_each(|(state, _)| *state = PlanState::Approved);
    let second = ended(&approved, holding("r2", Hold::Frozen));
    assert_eq!((statuses(&second), &second.plans), ([("ann", Status::Waiting)].into(), &plans));
}

#[test]
fn a_scheduled_report_announces_only_drift_and_leaves_plans_and_their_events_alone() {
    let first = ended(&claim(&["ann"], 1), holding("r1", Hold::DeletionNeedsApproval));
    let (plans, mut claim) = (first.plans.clone(), after(claim(&["ann"], 1), first));
    let check = Check { mode: Mode::Report, coverage: Coverage::ALL, scheduled: true };
    claim.checks.insert(Digest::of(&check), Waiter { check: Some(check), ..Waiter::default() });
    claim.is_check = true;
    let report = || RunOutcome { is_dry_run: true, ..planning("r2", &[("ann", Action::Delete)]) };

    let clean = ended(&claim, report());
    assert_eq!((clean.quiet, clean.checked.len(), &clean.plans), (true, 1, &plans));
    let mut drifted = report();
    drifted.report.drift = vec![Drifted {
        repair: of("bob", Action::Create),
        attributes: vec![],
        undeclared_in: None,
    }];
    assert_eq!(statuses(&ended(&claim, drifted)), [("drift-r2", Status::Drifted)].into());

    claim.is_check = false;
    assert!(ended(&claim, holding("r3", Hold::DeletionNeedsApproval)).checks_remain);
}

#[test]
fn a_change_gets_a_plan_of_its_own_although_a_rejected_one_named_its_resource() {
    let mut rejected =
        after(claim(&[], 1), ended(&claim(&[], 1), holding("r1", Hold::DeletionNeedsApproval)));
    rejected.waiters.clear();
    rejected.plans.values_mut().for_each(|(state, _)| *state = PlanState::Rejected);
    let second = ended(&rejected, holding("r2", Hold::DeletionNeedsApproval));
    assert!(!rejected.plans.contains_key(&second.verdict.unwrap().plan_id.unwrap()));
}

/// The claim of a check that someone has asked for, on a stack with this health.
fn checking(mode: Mode, health: &Health) -> Claim {
    let check = Some(Check { mode, coverage: Coverage::ALL, scheduled: false });
    let waiter = Waiter { event_id: "check".into(), check, ..Waiter::default() };
    let checks = [(Digest::of("check"), waiter)].into();
    Claim { checks, is_check: true, health: health.clone(), ..claim(&[], 1) }
}

fn stopped(run: &str, error: impl Into<RunError>) -> RunOutcome {
    RunOutcome::stopped(run.parse().unwrap(), false, error.into())
}

fn refused() -> Failure {
    Failure::permanent(Reason::BadCredentials, "refused")
}

/// A run that has found nothing to change in these users, of a stack that has ann and bob.
fn examining(users: &[&str]) -> RunOutcome {
    let examined = Some(users.iter().map(|user| of(user, Action::Update).address).collect());
    let manifest = Some(applied(&["ann", "bob"].map(|name| user(name, json!({})))));
    RunOutcome { examined, manifest, ..planning("clean", &[]) }
}

fn ann_drifted() -> Health {
    let mut report = RunOutcome {
        is_dry_run: true,
        examined: None,
        ..planning("r", &[("ann", Action::Update)])
    };
    report.report.drift = vec![Drifted {
        repair: of("ann", Action::Update),
        attributes: vec![],
        undeclared_in: None,
    }];
    let health = ended(&checking(Mode::Report, &Health::default()), report).health;
    assert_eq!(health.status, HealthStatus::Drifted);
    health
}

fn ann_failed() -> Health {
    let health = ended(&claim(&["ann"], 1), stopped("r", refused())).health;
    assert_eq!(health.status, HealthStatus::Failed);
    health
}

#[test]
fn a_check_that_fails_or_is_cancelled_changes_the_last_check_and_not_the_health() {
    for health in [ann_drifted(), ann_failed(), Health::default()] {
        for mode in [Mode::Report, Mode::Repair] {
            for (error, status) in
                [(refused().into(), Status::Failed), (RunError::Cancelled, Status::Cancelled)]
            {
                let outcome =
                    RunOutcome { is_dry_run: mode == Mode::Report, ..stopped("check", error) };
                let completion = ended(&checking(mode, &health), outcome);
                assert_eq!(completion.health, health);
                assert_eq!(completion.last_check.unwrap().verdict.status, status);
            }
        }
    }
}

#[test]
fn a_check_that_cannot_plan_a_resource_has_no_evidence_on_it() {
    for health in [ann_drifted(), ann_failed(), Health::default()] {
        let errors = ann_has(refused().verdict());
        let report = RunOutcome { is_dry_run: true, examined: None, errors, ..examining(&[]) };
        assert_eq!(ended(&checking(Mode::Report, &health), report).health, health);
    }
}

#[test]
fn drift_and_failure_end_only_when_a_run_finds_that_resource_in_order() {
    for health in [ann_drifted(), ann_failed()] {
        let after_put = |name| {
            let claim = Claim { health: health.clone(), ..claim(&[name], 1) };
            ended(&claim, examining(&[name])).health.status
        };
        assert_eq!((after_put("bob"), after_put("ann")), (health.status, HealthStatus::Healthy));
    }
}

#[test]
fn drift_in_another_resource_marks_the_stack_and_not_the_event() {
    let mut outcome = examining(&["ann", "bob"]);
    outcome.report.drift = ann_drifted().drift;
    let completion = ended(&claim(&["bob"], 1), outcome);
    assert_eq!(statuses(&completion), [("bob", Status::Unchanged)].into());
    assert_eq!(completion.health.status, HealthStatus::Drifted);
}

#[test]
fn a_retry_succeeds_only_if_it_gets_to_what_failed() {
    let retry = checking(Mode::Retry, &ann_failed());
    let idle = ended(&retry, examining(&[]));
    assert_eq!(
        (statuses(&idle), &idle.health),
        ([("check", Status::Failed)].into(), &retry.health)
    );

    let mut created =
        RunOutcome { done: [of("ann", Action::Create)].into(), ..examining(&["ann"]) };
    created.add(of_user("ann", Action::Create, None));
    let fixed = ended(&retry, created);
    assert_eq!(statuses(&fixed), [("check", Status::Applied)].into());
    assert_eq!(fixed.health.status, HealthStatus::Healthy);

    let held = ended(&retry, holding("r", Hold::DeletionNeedsApproval));
    assert_eq!(
        (statuses(&held), held.plans.len()),
        ([("check", Status::AwaitingApproval)].into(), 1)
    );
}

#[test]
fn a_result_and_the_history_count_what_every_attempt_did() {
    let error = Some(Failure::transient(Reason::AwsUnavailable, "busy").into());
    let done = [of("ann", Action::Create)].into();
    let first = ended(
        &claim(&["ann"], 1),
        RunOutcome { error, done, ..planning("r1", &[("ann", Action::Create)]) },
    );
    assert_eq!((statuses(&first), first.outcome.outcome), ([].into(), RunStatus::Failed));

    let again = Claim { made: first.made, ..claim(&["ann"], 2) };
    for (last, status, detail) in [
        (planning("r2", &[]), Status::Applied, "1 create, in 2 attempts"),
        (stopped("r2", refused()), Status::Failed, "1 create, in 2 attempts; refused"),
    ] {
        let last = ended(&again, last);
        assert_eq!((statuses(&last), last.report.changes.create), ([("ann", status)].into(), 1));
        assert_eq!(last.audit.unwrap().detail.unwrap(), detail);
    }
}

#[test]
fn an_unreadable_entry_fails_only_the_events_that_sent_it() {
    let unreadable = [(key("iam_user/ann"), "unknown field".to_owned())].into();
    let completion = ended(&Claim { unreadable, ..claim(&["ann", "bob"], 1) }, planning("r", &[]));
    assert_eq!(statuses(&completion), [("ann", Status::Failed), ("bob", Status::Unchanged)].into());
    assert_eq!(completion.health.failure().unwrap().reason, Reason::Unreadable);
}

#[test]
fn a_freeze_is_noted_with_the_versions_that_it_holds() {
    let claim = Claim { desired: desired(&[user("ann", json!({}))], 7), ..claim(&["ann"], 1) };
    let outcome = RunOutcome { manifest: examining(&[]).manifest, ..holding("r", Hold::Frozen) };
    assert_eq!(
        ended(&claim, outcome).timers.unwrap().frozen,
        [(Some(key("iam_user/ann")), 7)].into()
    );
}

/// The claim of the run after the deletion of ann was approved.
fn approved() -> Claim {
    let mut claim = after(
        claim(&["ann"], 1),
        ended(&claim(&["ann"], 1), holding("r1", Hold::DeletionNeedsApproval)),
    );
    claim.plans.values_mut().for_each(|(state, _)| *state = PlanState::Approved);
    claim
}

fn plan_end(claim: &Claim, outcome: RunOutcome) -> PlanTransition {
    ended(claim, outcome).ended_plans.into_values().next().unwrap()
}

#[test]
fn an_approved_plan_ends_as_applied_or_failed_with_its_run() {
    let deleting = || planning("r2", &[("ann", Action::Delete)]);
    let end = plan_end(
        &approved(),
        RunOutcome { done: [of("ann", Action::Delete)].into(), ..deleting() },
    );
    assert_eq!((end.state, end.run_id.unwrap().as_str()), (PlanState::Applied, "r2"));
    let end = plan_end(&approved(), RunOutcome { error: Some(refused().into()), ..deleting() });
    assert_eq!((end.state, end.reason.unwrap().as_str()), (PlanState::Failed, "refused"));
}

#[test]
fn a_plan_that_a_newer_version_overtakes_ends_as_replaced_by_that_event() {
    let mut claim = Claim { desired: desired(&[user("ann", json!({}))], 9), ..approved() };
    let (event_id, actor) = ("newer".to_owned(), "pat".to_owned());
    let resources = [key("iam_user/ann")].into();
    let newer = Waiter { event_id, actor, resources, stamp: 9, ..Waiter::default() };
    claim.waiters.insert(Digest::of("newer"), newer);
    let end = plan_end(&claim, planning("r2", &[]));
    assert_eq!(
        (end.state, &*end.actor, end.event_id.as_deref()),
        (PlanState::Replaced, "pat", Some("newer"))
    );
}

#[test]
fn a_plan_whose_values_have_changed_ends_as_replaced_by_the_new_plan() {
    let mut outcome = holding("r2", Hold::DeletionNeedsApproval);
    outcome.digests.values_mut().for_each(|digest| digest.current = Digest::of("other"));
    let completion = ended(&approved(), outcome);
    let end = completion.ended_plans.into_values().next().unwrap();
    assert_eq!(
        (end.state, end.replaced_by),
        (PlanState::Replaced, completion.plans.into_keys().next())
    );
}

#[test]
fn a_new_account_still_waits_for_its_role_when_its_resource_is_sent_again() {
    let mut claim = Claim { desired: desired(&[user("ann", json!({}))], 1), ..claim(&["ann"], 1) };
    let waits = |claim: &Claim| {
        let error = Failure::permanent(Reason::BadCredentials, "denied").into();
        matches!(awaiting_role(error, claim), RunError::AwaitsRole(_))
    };
    assert!(!waits(&claim));
    claim.waiters.values_mut().for_each(|it| it.event_id = "selectors-1".into());
    assert!(waits(&claim));
}
