use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_schemas::{
    Account, Accounts, Digest, Original, Reason, ResourceKey, SetAside, Status, Verdict,
};

use super::proof::by_results;
use super::standing::{Difference, Placed, Proof, Standing, StandingSelector};
use crate::access::AccessSettings;

/// Each is a name, the last digit of an id, and the label `env`.
fn accounts(all: &[(&str, u8, &str)]) -> Accounts {
    let account = |(name, digit, env): &(&str, u8, &str)| {
        let fields = json!({"id": format!("11111111111{digit}"), "region": "eu-west-2", "labels": {"env": env}});
        (name.parse().unwrap(), serde_json::from_value::<Account>(fields).unwrap())
    };
    all.iter().map(account).collect()
}

fn selector(document: Value, stamp: u64) -> StandingSelector {
    let original = Original(document);
    StandingSelector {
        selectors: original.selectors(),
        original: Some(original),
        named: BTreeSet::new(),
        sender: AccessSettings::default().trusted("pat").sender(),
        change: Digest::of(&stamp),
        stamp,
        revision: None,
        forgets: false,
        proof: Proof::InForce,
        first_change: None,
        had_waves: false,
        deleted: Vec::new(),
        reached: BTreeSet::new(),
        stopped_in: BTreeSet::new(),
    }
}

/// Gives how many accounts the selectors that it replaces had reached.
fn put(standing: &mut Standing, new: StandingSelector, accounts: &Accounts) -> usize {
    let placed = accounts.iter().filter_map(|(name, account)| {
        Some((account.id.clone(), Placed::new(new.basis(name, account)?)))
    });
    let placed = BTreeMap::from_iter(placed);
    standing.put(new, placed, false).len()
}

fn in_env(envs: Value, stamp: u64) -> StandingSelector {
    selector(json!({"accounts": {"env": envs}}), stamp)
}

/// Each account that differs, with the stamp of the selector that it is to get.
fn differences(standing: &Standing, accounts: &Accounts) -> Vec<(String, Option<u64>)> {
    let each =
        standing.differences(accounts, false).map(|(name, _, difference)| match difference {
            Difference::Matches(selector, _) => (name.to_string(), Some(selector.stamp)),
            Difference::NoLongerMatches | Difference::MatchesDeletion(_) => {
                (name.to_string(), None)
            }
        });
    each.collect()
}

#[test]
fn selectors_that_share_no_account_stand_side_by_side_and_an_account_can_change_sides() {
    let (mut standing, before) =
        (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "prod")]));
    put(&mut standing, in_env(json!("dev"), 1), &before);
    assert_eq!(put(&mut standing, in_env(json!("prod"), 2), &before), 0);
    assert_eq!(differences(&standing, &before), []);

    let after = accounts(&[("a", 1, "prod"), ("b", 2, "none"), ("c", 3, "dev")]);
    assert_eq!(
        differences(&standing, &after),
        [("a".into(), Some(2)), ("b".into(), None), ("c".into(), Some(1))]
    );
}

#[test]
fn a_selector_replaces_one_with_which_it_shares_an_account() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "prod")]));
    put(&mut standing, in_env(json!(["dev", "prod"]), 1), &all);
    assert_eq!(put(&mut standing, in_env(json!("prod"), 2), &all), 2);
    assert_eq!(differences(&standing, &accounts(&[("c", 3, "dev")])), []);
}

#[test]
fn a_rename_a_missing_account_and_one_that_is_set_aside_change_nothing() {
    let mut standing = Standing::default();
    put(
        &mut standing,
        in_env(json!("dev"), 1),
        &accounts(&[("a", 1, "dev"), ("b", 2, "dev"), ("c", 3, "dev")]),
    );
    let mut after = accounts(&[("renamed", 1, "dev"), ("b", 2, "none"), ("new", 4, "dev")]);
    after.values_mut().take(2).for_each(|it| it.set_aside = Some(SetAside::Suspended));
    assert_eq!(differences(&standing, &after), []);
}

#[test]
fn a_deletion_keeps_a_wider_selector_from_the_accounts_that_it_matches() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "prod")]));
    put(&mut standing, selector(json!({"accounts": {}}), 1), &all);
    let delete = |standing: &mut Standing, env: &str, index: usize| {
        let deletion = StandingSelector { original: None, ..in_env(json!(env), 2) };
        standing.delete(deletion, &[&all.values().nth(index).unwrap().id].into());
    };

    delete(&mut standing, "dev", 0);
    let new = accounts(&[("a", 1, "dev"), ("c", 3, "dev"), ("d", 4, "qa")]);
    assert_eq!(differences(&standing, &new), [("c".into(), None), ("d".into(), Some(1))]);

    delete(&mut standing, "prod", 1);
    assert_eq!(differences(&standing, &new), []);
    let left = Vec::from_iter(standing.selectors.iter().map(|it| &it.original));
    assert_eq!((left, standing.placed.len()), (vec![&None], 0));
}

#[test]
fn an_account_that_two_entries_of_a_user_match_is_left_as_it_is() {
    let access =
        json!([{"accounts": {"env": ["dev", "both"]}}, {"accounts": {"env": ["prod", "both"]}}]);
    let (mut standing, user) =
        (Standing::default(), json!({"kind": "iam_user", "spec": {"access": access}}));
    put(&mut standing, selector(user, 1), &accounts(&[("a", 1, "dev"), ("b", 2, "dev")]));
    let after = accounts(&[("a", 1, "both"), ("b", 2, "prod"), ("c", 3, "both")]);
    assert_eq!(differences(&standing, &after), [("b".into(), Some(1))]);
}

#[test]
fn a_selector_is_judged_by_the_results_of_its_own_copies() {
    let [own, other] =
        ["iam_group/a/own", "iam_group/a/other"].map(|it| it.parse::<ResourceKey>().unwrap());
    let verdict = |status| Verdict::new(status, Reason::Applied, "");
    let held = |key: &ResourceKey| Verdict {
        unfinished: vec![key.clone()],
        ..verdict(Status::AwaitingApproval)
    };
    let set_aside = Verdict::set_aside(&"a".parse().unwrap(), SetAside::Suspended);
    let proof =
        |all: &[Verdict]| by_results(&Vec::from_iter(all.iter().map(|it| (&own, Some(it)))));
    assert_eq!(proof(&[held(&other)]), Proof::InForce);
    assert_eq!(proof(&[held(&own), verdict(Status::Failed)]), Proof::Pending);
    assert_eq!(proof(&[verdict(Status::Failed)]), Proof::InForce);
    assert_eq!(proof(std::slice::from_ref(&set_aside)), Proof::Pending);
    assert_eq!(proof(&[set_aside, verdict(Status::Cancelled)]), Proof::Stopped);
}

#[test]
fn only_an_account_s_own_pending_selector_delays_its_removal() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "prod")]));
    let with = |proof, selector: StandingSelector| StandingSelector { proof, ..selector };
    put(&mut standing, with(Proof::Pending, in_env(json!("dev"), 1)), &all);
    put(&mut standing, with(Proof::Stopped, in_env(json!("prod"), 2)), &all);
    assert_eq!(
        Vec::from_iter(all.values().map(|it| standing.delays_removal(&it.id))),
        [true, false]
    );
}

#[test]
fn an_account_that_was_set_aside_during_a_deletion_loses_its_copy_when_it_is_back() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "dev")]));
    put(&mut standing, in_env(json!("dev"), 1), &all);
    let deletion = StandingSelector { original: None, ..in_env(json!("dev"), 2) };
    standing.delete(deletion, &[&all.values().next().unwrap().id].into());
    assert_eq!(differences(standing.to_store().unwrap(), &all), [("b".into(), None)]);
}

#[test]
fn a_deleted_region_goes_to_no_account_that_the_deletion_matches() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "dev"), ("b", 2, "prod")]));
    put(&mut standing, selector(json!({"accounts": {}}), 1), &all);
    standing.delete_copies(&in_env(json!("dev"), 2), &["base/us-east-1".to_owned()].into(), &all);
    let deleted = |copy: &str| {
        Vec::from_iter(all.values().map(|it| standing.selectors[0].has_deleted(copy, &it.labels)))
    };
    assert_eq!(deleted("Base/us-east-1"), [true, false]);
    assert_eq!(deleted("base/eu-west-2"), [false, false]);
}

#[test]
fn labels_bring_the_inputs_of_the_selector_that_wins() {
    let taking = |env: &str, stamp| {
        let spec = json!({"variables_from": {"key": {"consul": env}}});
        selector(json!({"accounts": {"env": env}, "spec": spec}), stamp)
    };
    let selectors =
        vec![taking("dev", 1), taking("prod", 2), taking("qa", 3), in_env(json!("qa"), 4)];
    let standing = Standing { selectors, ..Standing::default() };
    let all = accounts(&[("a", 1, "dev"), ("b", 2, "prod"), ("c", 3, "qa")]);
    assert_eq!(
        Vec::from_iter(all.values().flat_map(|it| standing.inputs("module/db", &it.labels))),
        ["module/db for the accounts {env=dev}", "module/db for the accounts {env=prod}"]
    );
}

#[test]
fn an_account_that_is_only_leaving_a_selector_does_not_let_another_replace_it() {
    let (mut standing, all) = (Standing::default(), accounts(&[("a", 1, "live"), ("b", 2, "qa")]));
    put(&mut standing, in_env(json!("live"), 1), &all);
    let mut leaving = standing.placed.values().next().unwrap().clone();
    leaving.leaving.insert("readers".into());
    standing.removed.insert(all.values().last().unwrap().id.clone(), leaving);
    standing.doubt_removals();
    assert_eq!(differences(&standing, &all), [("b".into(), None)]);

    put(&mut standing, in_env(json!("qa"), 2), &all);
    assert_eq!((standing.selectors.len(), differences(&standing, &all)), (2, vec![]));
}
