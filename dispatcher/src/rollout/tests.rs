use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{Contents, Rollout, RolloutState, Transition};
use tfleet_schemas::{AuditAction, Digest, EventKey, Moment, Reason, StackRef, Status, Verdict};

use super::steps::Verdicts;
use super::{Position, Resume, resume, stop};

const ANN: &str = "iam_user/ann";
const BOB: &str = "iam_user/bob";

fn stack(account: &str) -> StackRef {
    format!("{account}/iam").parse().unwrap()
}

fn at(time: &str) -> Moment {
    format!("2027-01-01T{time}Z").parse().unwrap()
}

/// A rollout whose waves are `a` and `b`, then `c`, then `d`. Each wave's bake time ends at noon.
struct Case {
    rollout: Rollout,
    contents: Option<Contents>,
    verdicts: Verdicts,
    ahead: BTreeMap<EventKey, Verdicts>,
    set_aside: Option<StackRef>,
}

impl Case {
    /// The statuses are those of `a` and `b`.
    fn new(statuses: &[Status]) -> Self {
        let waves = vec![vec![stack("a"), stack("b")], vec![stack("c")], vec![stack("d")]];
        let verdicts = statuses.iter().map(|status| Verdict::new(*status, Reason::Applied, ""));
        Self {
            rollout: Rollout::new((&Digest::of("e"), "e"), BTreeMap::new(), waves),
            contents: None,
            verdicts: [stack("a"), stack("b")].into_iter().zip(verdicts).collect(),
            ahead: BTreeMap::new(),
            set_aside: None,
        }
    }

    /// Ann and bob go to `a`, `b` and `d`, and ann alone to `c`. Bob has `status` in `a`.
    fn with_bob(status: Status) -> Self {
        let mut case = Self::new(&[status, Status::Applied]);
        case.verdicts.get_mut(&stack("a")).unwrap().unfinished = vec![BOB.parse().unwrap()];
        let both = ([ANN.into(), BOB.into()].into(), ["a", "b", "d"].map(stack).into());
        let stacks = vec![both, ([ANN.into()].into(), vec![stack("c")])];
        Self { contents: Some(Contents { stacks, needs: BTreeMap::new() }), ..case }
    }

    fn step(&mut self, time: &str) -> Option<Transition> {
        let step = Position {
            rollout: &self.rollout,
            contents: self.contents.as_ref(),
            verdicts: &self.verdicts,
            verdicts_ahead: &self.ahead,
            changed_at: &(0..3).map(|wave| (wave, at("11:00"))).collect(),
            is_active: &|stack| Some(stack) != self.set_aside.as_ref(),
            wait: Duration::from_hours(1),
            now: at(time),
        }
        .step()?;
        Some(self.follow(step))
    }

    fn resume(&mut self, asked: Resume) -> Result<(Transition, AuditAction), &'static str> {
        let (step, action) = resume(&self.rollout, &self.verdicts, asked)?;
        Ok((self.follow(step), action))
    }

    fn follow(&mut self, step: Transition) -> Transition {
        step.next.iter().for_each(|next| self.rollout = next.clone());
        step
    }

    fn answer_ahead(&mut self, account: &str, status: Status) {
        let verdict = Verdict::new(status, Reason::Applied, "");
        self.ahead.entry(self.rollout.id.clone()).or_default().insert(stack(account), verdict);
    }

    fn is_halted(&self) -> bool {
        matches!(self.rollout.state, RolloutState::Halted { .. })
    }
}

#[test]
fn the_next_wave_starts_after_all_results_and_the_bake_time() {
    assert_eq!(Case::new(&[Status::Applied]).step("13:00"), None);
    let mut case = Case::new(&[Status::Applied, Status::Unchanged]);
    assert_eq!(case.step("11:00").unwrap().start, []);
    assert_eq!(case.step("11:59"), None);
    assert_eq!(case.step("12:00").unwrap().start, [stack("c")]);
}

#[test]
fn a_failure_halts_at_once_and_until_it_is_retried_or_skipped() {
    let halted = || {
        let mut case = Case::new(&[Status::Failed, Status::Applied]);
        assert_eq!(
            case.step("11:00").unwrap().result.unwrap().verdict.reason,
            Reason::RolloutHalted
        );
        assert_eq!(case.step("13:00"), None);
        case
    };
    assert_eq!(halted().resume(Resume::Retry).unwrap().0.retry, [stack("a")]);
    let mut case = halted();
    assert_eq!(case.resume(Resume::SkipFailed).unwrap().1, AuditAction::SkipFailed);
    assert_eq!(case.step("13:00").unwrap().start, [stack("c")]);
}

#[test]
fn a_waiting_canary_stalls_later_waves_which_get_one_waiting_result() {
    let mut case = Case::new(&[Status::Applied, Status::Waiting]);
    assert_eq!(case.step("13:00").unwrap().result.unwrap().verdict.reason, Reason::RolloutWaiting);
    assert_eq!(case.step("13:00"), None);
    case.resume(Resume::SkipFailed).unwrap();
    assert_eq!(case.step("13:00").unwrap().start, [stack("c")]);
}

#[test]
fn a_second_retry_or_skip_does_not_end_the_bake_time() {
    for asked in [Resume::Retry, Resume::SkipFailed] {
        let mut case = Case::new(&[Status::Failed, Status::Applied]);
        case.step("11:00");
        case.resume(asked).unwrap();
        case.verdicts = Case::new(&[Status::Applied; 2]).verdicts;
        case.step("11:00");

        assert!(case.resume(asked).is_err());
        let (step, action) = case.resume(Resume::SkipWait).unwrap();
        assert_eq!((step.start, action), (vec![stack("c")], AuditAction::SkipWait));
        assert!(case.resume(Resume::SkipWait).is_err());

        case.verdicts = [(stack("c"), Verdict::new(Status::Applied, Reason::Applied, ""))].into();
        case.step("11:00");
        assert!(case.resume(asked).is_err());
        assert_eq!(case.resume(Resume::SkipWait).unwrap().0.start, [stack("d")]);
    }
}

#[test]
fn the_tolerance_counts_accounts_over_all_waves() {
    let mut case = Case::new(&[Status::Failed, Status::Applied]);
    case.rollout.tolerance = 1;
    assert_eq!(case.step("13:00").unwrap().start, [stack("c")]);
    case.verdicts = [(stack("c"), Verdict::new(Status::Blocked, Reason::Protected, ""))].into();
    case.step("13:00");
    assert!(case.is_halted());
}

#[test]
fn no_tolerance_covers_a_rejection_or_a_first_wave_that_has_failed_everywhere() {
    for statuses in [[Status::Cancelled, Status::Applied], [Status::Failed; 2]] {
        let mut case = Case::new(&statuses);
        case.rollout.tolerance = 9;
        case.step("13:00");
        assert!(case.is_halted(), "{statuses:?}");
    }
}

#[test]
fn an_account_that_is_set_aside_neither_halts_a_rollout_nor_holds_it_up() {
    for statuses in [&[Status::Applied][..], &[Status::Applied, Status::Failed]] {
        let mut case = Case { set_aside: Some(stack("b")), ..Case::new(statuses) };
        assert_eq!(case.step("13:00").unwrap().start, [stack("c")]);
    }
}

#[test]
fn a_resource_goes_through_the_waves_while_an_unrelated_one_fails_or_waits() {
    for status in [Status::Failed, Status::AwaitingApproval] {
        let mut case = Case::with_bob(status);
        let halt = case.step("11:00").unwrap();
        assert_eq!((halt.start, halt.told), (vec![], Some([stack("d")].into())));
        assert_eq!(case.step("11:59"), None);

        assert_eq!(case.step("12:00").unwrap().start, [stack("c")]);
        assert_eq!(case.step("12:00"), None);
        case.answer_ahead("c", Status::Applied);
        let last = case.step("12:00").unwrap();
        assert_eq!(last.start_some, [(stack("d"), BTreeSet::from([ANN.into()]))].into());
        assert_eq!(Vec::from_iter(case.rollout.unreached()), [&stack("d")]);
    }
}

#[test]
fn a_resource_that_has_gone_ahead_stops_at_its_own_failure() {
    let mut case = Case::with_bob(Status::Failed);
    case.step("13:00");
    case.answer_ahead("c", Status::Failed);
    assert!(case.step("13:00").unwrap().start_some.is_empty());
    assert_eq!(case.step("13:00"), None);
}

#[test]
fn nothing_goes_ahead_of_what_it_needs_or_after_a_person_has_halted_the_rollout() {
    let mut case = Case::with_bob(Status::Failed);
    case.contents.as_mut().unwrap().needs = [(ANN.into(), [BOB.into()].into())].into();
    let halt = case.step("13:00").unwrap();
    assert_eq!((halt.start, halt.told), (vec![], Some(["c", "d"].map(stack).into())));

    let mut case = Case::with_bob(Status::Failed);
    case.follow(stop(&case.rollout, "sre", "a cancellation".into()));
    assert_eq!(case.step("13:00"), None);
}

#[test]
fn a_stack_that_was_started_early_is_not_started_again_by_its_wave() {
    let mut case = Case::with_bob(Status::Failed);
    assert_eq!(case.step("13:00").unwrap().start, [stack("c")]);
    case.resume(Resume::SkipFailed).unwrap();
    assert_eq!((case.step("13:00").unwrap().start, case.rollout.wave), (vec![], 1));
}
