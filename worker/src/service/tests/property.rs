//! Random events, decisions, drift and crashes, after which nothing unpermitted has been applied.
//!
//! What is permitted is worked out here from what the test has sent and approved, and not by the guard.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tfleet_ledger::PlanState;
use tfleet_schemas::{Action, Address, Change, Mode};
use tfleet_testing::{deletion, stack};

use super::cloud::Fault;
use super::fleet::{Fleet, STACK, address, forget, put};

const USERS: [&str; 3] = ["ann", "bob", "cat"];
const GROUPS: [&str; 2] = ["dev", "ops"];

#[derive(Debug, Clone)]
enum Step {
    Put(&'static str, User),
    Delete(&'static str),
    Forget(&'static str),
    Decide(PlanState),
    Drift(&'static str),
    Check(Mode),
    Fault(usize, Fault),
    LoseRedis,
    Run,
}

#[derive(Debug, Clone)]
struct User {
    team: u8,
    groups: Vec<&'static str>,
    protect: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rules {
    Default,
    AllowDeletion,
    DenyDeletion,
    ApproveChanges,
}

/// What people have asked for.
#[derive(Default)]
struct Model {
    /// The newest version of each user. A user that is deleted has none.
    newest: BTreeMap<&'static str, User>,
    protected: BTreeSet<&'static str>,
    forgotten: BTreeSet<&'static str>,
    /// The approved changes that have not been made yet.
    approved: BTreeSet<Change>,
    /// The users that were changed by hand, and that nobody has sent or asked to repair since.
    hands_off: BTreeSet<&'static str>,
    /// The events since Redis was last emptied.
    events: Vec<String>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use proptest::sample::{select, subsequence};
    let name = || select(&USERS[..]);
    let user = (0..2u8, subsequence(&GROUPS[..], 0..=2), proptest::bool::weighted(0.15));
    let user = user.prop_map(|(team, groups, protect)| User { team, groups, protect });
    let fault = select(&[Fault::Crash, Fault::Throttled, Fault::Refused][..]);
    let step = prop_oneof![
        6 => (name(), user).prop_map(|(name, user)| Step::Put(name, user)),
        3 => name().prop_map(Step::Delete),
        1 => name().prop_map(Step::Forget),
        4 => Just(Step::Decide(PlanState::Approved)),
        1 => Just(Step::Decide(PlanState::Rejected)),
        2 => name().prop_map(Step::Drift),
        2 => select(&[Mode::Report, Mode::Repair, Mode::Retry][..]).prop_map(Step::Check),
        2 => (0..3usize, fault).prop_map(|(after, fault)| Step::Fault(after, fault)),
        1 => Just(Step::LoseRedis),
        12 => Just(Step::Run),
    ];
    proptest::collection::vec(step, 20..60)
}

impl Rules {
    fn table(self) -> Value {
        match self {
            Self::Default => json!({}),
            Self::AllowDeletion => json!({"deletion": "allow"}),
            Self::DenyDeletion => json!({"deletion": "deny"}),
            Self::ApproveChanges => json!({"approval": "changes"}),
        }
    }
}

impl Model {
    async fn take(&mut self, fleet: &mut Fleet, rules: Rules, step: Step) {
        match step {
            Step::Put(name, user) => {
                let User { team, groups, protect } = &user;
                let (tags, access) = (json!({"team": team.to_string()}), json!({"groups": groups}));
                let spec =
                    json!({"tags": tags, "protect": protect, "adopt": true, "access": access});
                self.events.push(fleet.submit(put(name, spec)).await);
                self.protected.retain(|it| *it != name);
                self.protected.extend(protect.then_some(name));
                self.forgotten.remove(name);
                self.hands_off.remove(name);
                self.newest.insert(name, user);
            }
            Step::Delete(name) | Step::Forget(name) => {
                let is_forget = matches!(step, Step::Forget(_));
                self.events.push(
                    fleet.submit(if is_forget { forget(name) } else { deletion(name) }).await,
                );
                self.forgotten.retain(|it| *it != name);
                self.forgotten.extend(is_forget.then_some(name));
                self.hands_off.remove(name);
                self.newest.remove(name);
            }
            Step::Decide(state) => _ = self.decide(fleet, state).await,
            // With nothing left to do for the user, any change to it afterwards is a repair.
            Step::Drift(name) if self.is_settled(fleet, rules).await => {
                fleet.set_team_by_hand(name, "by hand");
                self.hands_off.insert(name);
            }
            Step::Check(mode) if !fleet.stack_names().await.is_empty() => {
                self.events.push(fleet.ask(mode).await);
                self.hands_off.retain(|_| mode != Mode::Repair);
            }
            // Redis may lose only what the bucket has, and a dead run's lock is waited for in real time.
            Step::LoseRedis => {
                self.work(fleet, rules).await;
                fleet.lose_redis().await;
                self.events.clear();
            }
            Step::Fault(after, fault) => fleet.cloud.lock().fault = Some((after, fault)),
            Step::Run => _ = self.run(fleet, rules).await,
            Step::Drift(_) | Step::Check(_) => {}
        }
    }

    /// Decides on a pending plan, and tells whether there was one.
    async fn decide(&mut self, fleet: &Fleet, state: PlanState) -> bool {
        let statuses = fleet.statuses_of(&[stack(STACK)]).await.unwrap();
        for id in statuses.iter().flat_map(|status| &status.plans) {
            let plan = fleet.plan(id).await.unwrap().unwrap();
            if plan.state == PlanState::Pending {
                fleet.decide(id, state).await;
                self.approved
                    .extend(plan.resources.into_iter().filter(|_| state == PlanState::Approved));
                return true;
            }
        }
        false
    }

    async fn is_settled(&mut self, fleet: &Fleet, rules: Rules) -> bool {
        self.work(fleet, rules).await;
        fleet.workspace.manifest(&stack(STACK)).await.unwrap().is_some_and(|it| it.is_settled())
    }

    async fn work(&mut self, fleet: &Fleet, rules: Rules) {
        while self.run(fleet, rules).await {}
    }

    /// Makes one run, and checks all that it has changed.
    async fn run(&mut self, fleet: &Fleet, rules: Rules) -> bool {
        let state = async || fleet.workspace.state(&stack(STACK)).await.unwrap();
        let (before, has_run) = (state().await, fleet.step().await);
        let dropped = before.instances() - state().await.instances();

        let mut cloud = fleet.cloud.lock();
        let made = std::mem::take(&mut cloud.changes);
        let forgets = dropped.into_iter().filter(|address| cloud.objects.contains_key(address));
        for change in made
            .into_iter()
            .chain(forgets.map(|address| Change { address, action: Action::Forget }))
        {
            self.check(rules, &change, cloud.objects.get(&change.address));
        }
        has_run
    }

    fn check(&mut self, rules: Rules, change: &Change, object: Option<&Value>) {
        let name = &change.address.local_name()[..3];
        let is_user = change.address == address(name);
        let is_approved = self.approved.remove(change);
        assert!(is_approved || rules != Rules::ApproveChanges, "{change:?} was not approved");
        assert!(!self.hands_off.contains(name), "{change:?} repairs drift unasked");

        if matches!(change.action, Action::Delete | Action::Forget) {
            assert!(!self.declares(&change.address), "{change:?} is still declared");
            assert_eq!(
                change.action == Action::Forget,
                self.forgotten.contains(name),
                "{change:?}"
            );
            assert!(
                self.newest.contains_key(name) || !self.protected.contains(name),
                "{change:?} is protected"
            );
            assert!(is_approved || rules == Rules::AllowDeletion, "{change:?} was not approved");
            assert_ne!(rules, Rules::DenyDeletion, "{change:?}");
        } else {
            assert!(self.declares(&change.address), "{change:?} is not declared");
            let team = object.filter(|_| is_user).map(|user| &user["tags"]["team"]);
            assert!(
                team.is_none_or(|team| team.as_str() == Some(&self.newest[name].team.to_string())),
                "{change:?}"
            );
        }
    }

    fn declares(&self, object: &Address) -> bool {
        let (name, group) = object.local_name().split_once("_IN_").unzip();
        let user = self.newest.get(name.unwrap_or(object.local_name()));
        user.is_some_and(|user| group.is_none_or(|group| user.groups.contains(&group)))
    }
}

async fn play(rules: Rules, steps: Vec<Step>) {
    let (mut fleet, mut model) = (Fleet::under(rules.table()).await, Model::default());
    for step in steps {
        model.take(&mut fleet, rules, step).await;
    }
    model.work(&fleet, rules).await;
    while model.decide(&fleet, PlanState::Approved).await {
        model.work(&fleet, rules).await;
    }
    for event in &model.events {
        let outcomes = fleet.outcomes(event).await;
        assert!(outcomes.values().all(|it| it.verdict.status.is_final()), "{event}: {outcomes:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_is_applied_that_was_not_permitted_and_every_event_ends(
        rules in proptest::sample::select(&[Rules::Default, Rules::AllowDeletion, Rules::DenyDeletion, Rules::ApproveChanges][..]),
        steps in steps(),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play(rules, steps));
    }
}
