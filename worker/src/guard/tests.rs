use serde_json::{Value, json};
use tfleet_bucket::{Manifest, RejectedPlan};
use tfleet_schemas::{Account, Action, Address, Approval, Coverage, Digest, Entry};

use super::*;
use crate::testing::{account, applied, change, facts, key, user};

const ANN: Option<&str> = Some("iam_user/ann");
const REVIEWED: [Cause; 3] = [Cause::Event, Cause::Repair, Cause::Undeclared];

/// A stack that has the user ann.
struct Case {
    account: Account,
    approvals: Approvals,
    manifest: Manifest,
    was_cut_short: bool,
    dry_run: Option<Coverage>,
}

impl Case {
    fn under(rules: Value) -> Self {
        Self {
            account: account(rules),
            approvals: Approvals::default(),
            manifest: applied(&[user("ann", json!({}))]),
            was_cut_short: false,
            dry_run: None,
        }
    }

    fn ann(&mut self) -> &mut Entry {
        self.manifest.resources.get_mut(&key("iam_user/ann")).unwrap()
    }

    fn decide(&self, changes: Vec<PlannedChange>, answers: &Answers) -> Decision {
        let facts = Facts {
            was_cut_short: self.was_cut_short,
            dry_run: self.dry_run.as_ref(),
            ..facts(&self.account, &self.approvals, &self.manifest)
        };
        evaluate(&facts, changes, answers)
    }

    fn holds(&self, changes: Vec<PlannedChange>) -> Vec<Option<Hold>> {
        let decision = self.decide(changes, &Answers::default());
        decision.changes().map(|(_, held)| held.map(|it| it.hold)).collect()
    }

    fn hold(&self, owner: Option<&str>, action: Action, address: &str) -> Option<Hold> {
        self.holds(vec![planned(owner, action, address)])[0]
    }

    fn hold_of(&self, cause: Cause, action: Action) -> Option<Hold> {
        self.holds(vec![PlannedChange { cause, ..planned(ANN, action, "aws_iam_user.ann") }])[0]
    }

    /// Each count is how many of the 20 record sets one resource updates.
    fn holds_of_updates(&self, counts: &[usize]) -> Vec<Option<Hold>> {
        let update = |owner: usize, number| {
            let (owner, address) =
                (format!("route53_record/prod/{owner}"), format!("t.r{owner}-{number}"));
            PlannedChange { is_counted: true, ..planned(Some(&owner), Action::Update, &address) }
        };
        let firsts = (0..counts.len()).map(|owner| update(owner, 0));
        let others = counts
            .iter()
            .enumerate()
            .flat_map(|(owner, count)| (1..*count).map(move |it| update(owner, it)));
        self.holds(firsts.chain(others).collect())[..counts.len()].to_vec()
    }

    /// Whether the deletions of `now`, each with its values, all go ahead.
    fn approves(&self, now: &[(&str, &str)]) -> bool {
        let digest = |(address, current)| {
            (address, ChangeDigest { current, format_1: None, is_state_only: false })
        };
        let answers = Answers {
            digests: shown(now).changes.into_iter().map(digest).collect(),
            ..Answers::default()
        };
        let changes = now.iter().map(|(address, _)| planned(ANN, Action::Delete, address));
        self.decide(changes.collect(), &answers).held().next().is_none()
    }
}

fn planned(owner: Option<&str>, action: Action, address: &str) -> PlannedChange {
    let planned = PlannedChange::new(change(action, address), owner.map(key), Cause::Event);
    PlannedChange { is_primary: address.starts_with("aws_iam_user."), ..planned }
}

fn shown(changes: &[(&str, &str)]) -> ShownPlan {
    let valued =
        |(address, value): &(&str, &str)| (Address::from((*address).to_owned()), Digest::of(value));
    ShownPlan {
        changes: changes.iter().map(valued).collect(),
        resources: [(key("iam_user/ann"), 1)].into(),
    }
}

fn frozen() -> Value {
    json!({"deletion": "allow", "freezes": [{"name": "new year", "from": "2026-12-01", "until": "2027-02-01"}]})
}

#[test]
fn a_replacement_is_a_deletion_and_an_update_needs_approval_only_where_every_change_does() {
    let mut case = Case::under(json!({}));
    assert_eq!(case.hold(ANN, Action::Replace, "t.n"), Some(Hold::DeletionNeedsApproval));
    assert_eq!(case.hold(ANN, Action::Update, "t.n"), None);
    case.ann().version.controls.approval = Some(Approval::Changes);
    assert_eq!(case.hold(ANN, Action::Update, "t.n"), Some(Hold::ChangeNeedsApproval));
}

#[test]
fn a_forget_is_judged_like_a_deletion_whatever_the_rules() {
    for rules in [json!({}), json!({"deletion": "deny"}), json!({"approval": "changes"}), frozen()]
    {
        for protect in [false, true] {
            let mut case = Case::under(rules.clone());
            case.ann().version.controls.protect = protect;
            let hold = case.hold_of(Cause::Event, Action::Forget);
            assert!(
                hold.is_some() && hold == case.hold_of(Cause::Event, Action::Delete),
                "{rules}"
            );
        }
    }
}

#[test]
fn moves_outputs_and_actions_are_changes_for_approvals_and_freezes() {
    let changes =
        [(Action::Move, "t.n"), (Action::Delete, "output.n"), (Action::Invoke, "action.t.n")];
    for (action, address) in changes {
        let hold = |rules| Case::under(rules).hold(ANN, action, address);
        assert_eq!(hold(json!({})), None);
        assert_eq!(hold(json!({"approval": "changes"})), Some(Hold::ChangeNeedsApproval));
        assert_eq!(hold(frozen()), Some(Hold::Frozen));
    }
}

#[test]
fn nothing_overrides_a_denial() {
    let standing = json!([{"kind": "iam_user", "name": "ann", "until": "2030-01-01"}]);
    let mut case = Case::under(json!({"deletion": "deny", "standing_approvals": standing}));
    case.approvals.auto_approve = true;
    case.approvals.approved = vec![shown(&[("t.n", "seen")])];
    assert_eq!(case.hold(ANN, Action::Delete, "t.n"), Some(Hold::DeletionDenied));
    assert!(!case.approves(&[("t.n", "seen")]));
}

#[test]
fn protection_covers_the_resource_itself_and_all_of_it_once_it_is_to_go() {
    let mut case = Case::under(json!({"deletion": "allow"}));
    case.ann().version.controls.protect = true;
    let grant = "aws_iam_user_policy.ann_HAS_a";
    assert_eq!(case.hold(ANN, Action::Replace, "aws_iam_user.ann"), Some(Hold::Protected));
    assert_eq!(case.hold(ANN, Action::Delete, grant), None);
    case.ann().resource = None;
    assert_eq!(case.hold(ANN, Action::Delete, grant), Some(Hold::Protected));
}

#[test]
fn an_expiry_needs_no_approval_and_passes_a_freeze_but_not_protection() {
    for rules in [json!({"approval": "changes"}), frozen()] {
        let mut case = Case::under(rules);
        assert_eq!(case.hold_of(Cause::Expiry, Action::Delete), None);
        case.ann().version.controls.protect = true;
        assert_eq!(case.hold_of(Cause::Expiry, Action::Delete), Some(Hold::Protected));
    }
}

#[test]
fn allow_covers_neither_a_stray_object_nor_a_state_that_others_have_changed() {
    let mut case = Case::under(json!({"deletion": "allow"}));
    assert_eq!(case.hold(ANN, Action::Delete, "t.n"), None);
    assert_eq!(case.hold(None, Action::Delete, "t.n"), Some(Hold::StateChangedElsewhere));
    case.manifest.suspect = true;
    for cause in REVIEWED {
        assert_eq!(case.hold_of(cause, Action::Delete), Some(Hold::StateChangedElsewhere));
    }
}

#[test]
fn a_rejection_binds_its_own_changes_until_the_resource_is_sent_again_whatever_the_rules_become() {
    let mut case = Case::under(json!({"deletion": "allow"}));
    let (addresses, resources) =
        ([Address::new("t", "n")].into(), [(key("iam_user/ann"), 1)].into());
    case.manifest.rejected.insert(RejectedPlan { addresses, resources });
    assert_eq!(case.hold(ANN, Action::Update, "t.n"), Some(Hold::PlanRejected));
    assert_eq!(case.hold(None, Action::Delete, "t.n"), Some(Hold::PlanRejected));
    assert_eq!(case.hold(ANN, Action::Update, "t.other"), None);
    case.ann().version.stamp = 2;
    assert_eq!(case.hold(ANN, Action::Update, "t.n"), None);
}

#[test]
fn an_approval_covers_exactly_its_own_changes_unless_a_cut_short_apply_has_made_some() {
    let mut case = Case::under(json!({}));
    case.approvals.approved = vec![shown(&[("t.a", "seen"), ("t.b", "seen")])];
    assert!(case.approves(&[("t.a", "seen"), ("t.b", "seen")]));
    assert!(!case.approves(&[("t.a", "seen"), ("t.b", "altered")]));
    assert!(!case.approves(&[("t.a", "seen"), ("t.b", "seen"), ("t.c", "seen")]));
    assert!(!case.approves(&[("t.a", "seen")]));
    case.was_cut_short = true;
    assert!(case.approves(&[("t.a", "seen")]));
}

#[test]
fn a_large_share_of_a_zone_is_held_whether_one_resource_changes_it_or_several() {
    for deletion in ["allow", "deny"] {
        let (case, held) = (Case::under(json!({"deletion": deletion})), Some(Hold::LargeChange));
        assert_eq!(case.holds_of_updates(&[5]), [None]);
        assert_eq!(case.holds_of_updates(&[6, 1]), [held, None]);
        assert_eq!(case.holds_of_updates(&[3, 3]), [held, held]);
    }
}

#[test]
fn a_held_change_keeps_back_what_waits_for_it_and_no_more() {
    let [old, mut new, mut user_of_new, other] = [
        (Action::Delete, "t.old"),
        (Action::Create, "t.new"),
        (Action::Create, "t.user"),
        (Action::Create, "t.other"),
    ]
    .map(|(action, address)| planned(ANN, action, address));
    new.waits_for.push(ConflictKey::Object(old.address().clone()));
    user_of_new.waits_for.push(ConflictKey::Object(new.address().clone()));
    let held = Some(Hold::DeletionNeedsApproval);
    assert_eq!(
        Case::under(json!({})).holds(vec![user_of_new, new, old, other]),
        [held, held, held, None]
    );
}

#[test]
fn no_permission_is_given_for_what_is_held_or_unplanned_or_in_a_dry_run() {
    let changes =
        vec![planned(ANN, Action::Create, "t.new"), planned(ANN, Action::Delete, "t.old")];
    let [new, old] = [0, 1].map(|index| changes[index].change.clone());
    let mut case = Case::under(json!({}));
    let decision = case.decide(changes.clone(), &Answers::default());
    assert!(decision.permit(std::slice::from_ref(&new)).is_ok());
    for others in [vec![new.clone(), old], vec![change(Action::Delete, "t.new")], Vec::new()] {
        assert!(decision.permit(&others).is_err(), "{others:?}");
    }
    case.dry_run = Some(Coverage::ALL);
    assert!(case.decide(changes, &Answers::default()).permit(&[new]).is_err());
}

#[test]
fn a_dry_run_warns_of_what_would_hold_its_changes_but_not_of_a_routine_approval() {
    let warned = |rules, planned: PlannedChange| {
        let (case, asked) = (Case::under(rules), Coverage::ALL);
        let facts = Facts {
            dry_run: Some(&asked),
            ..facts(&case.account, &case.approvals, &case.manifest)
        };
        Vec::from_iter(warnings(&facts, &[planned]).into_iter().map(|(_, hold, _)| hold))
    };
    let deletion = || planned(ANN, Action::Delete, "t.n");
    let trust = PlannedChange { widens_trust: true, ..planned(ANN, Action::Update, "t.n") };
    assert_eq!(warned(json!({"deletion": "deny"}), deletion()), [Hold::DeletionDenied]);
    assert_eq!(warned(json!({}), trust), [Hold::TrustNeedsApproval]);
    assert!(warned(json!({}), deletion()).is_empty());
}
