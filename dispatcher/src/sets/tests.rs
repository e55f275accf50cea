use std::collections::BTreeMap;

use serde_json::json;
use tfleet_ledger::{Known, KnownResource, Removed, Set, Unapplied};
use tfleet_schemas::{CommitId, Digest, GitOrigin, Kind, ResourceId, ResourceKey, Selection};

use super::decide::{Difference, Sent, advance, compare, is_superseded};
use super::progress::Progress;

fn id(name: char) -> ResourceId {
    ResourceId { kind: Kind::IamUser, account: None, name: name.into() }
}

/// Each letter is a user. The ledger has the `live` ones, and tombstones that are still `leaving`.
fn known(now: u64, live: &str, leaving: &str) -> Known {
    let resource = |name: char| {
        let content = live.contains(name).then(|| Digest::of(&name));
        let version =
            json!({"name": name, "content": content, "explicit": false, "stamp": now - 1});
        let mut resource = KnownResource::default();
        resource.version = serde_json::from_value(version).unwrap();
        resource.stacks.insert("prod/iam".parse().unwrap());
        (id(name).key(), resource)
    };
    let resources = live.chars().chain(leaving.chars()).map(resource).collect();
    Known { now, resources, ..Known::default() }
}

fn set(names: &str) -> Set {
    Set { members: names.chars().map(id).collect(), ..Set::default() }
}

fn sent(name: char) -> Sent {
    Sent {
        id: id(name),
        content: Digest::of(&name),
        former: Vec::new(),
        revision: None,
        stacks: ["prod/iam".parse().unwrap()].into(),
        document: None,
    }
}

fn change() -> Digest {
    Digest::of("change")
}

fn compared(set: &Set, sent: &[Sent], known: &Known, unapplied: &Unapplied) -> Difference {
    compare(Progress { set, known, unapplied }, sent, &BTreeMap::new(), &change())
}

/// How many are sent, and how many are outstanding.
fn counts(found: &Difference) -> (usize, usize) {
    (found.puts.len() + found.deletions.len(), found.outstanding)
}

/// What is put, what is deleted (in upper case if the loss is large), and the new set.
fn send(before: &Set, names: &str, known: &Known, held: &str) -> (String, String, Set) {
    let resources = held.chars().map(|name| id(name).key()).collect();
    let unapplied = Unapplied { resources, ..Unapplied::default() };
    let found = compared(before, &Vec::from_iter(names.chars().map(sent)), known, &unapplied);
    let puts = found.puts.iter().map(ResourceKey::name);
    let name = |it: &Removed| {
        if it.is_large_loss { it.id.name.to_uppercase() } else { it.id.name.clone() }
    };
    (puts.collect(), found.deletions.iter().map(name).collect(), found.set)
}

#[test]
fn only_what_differs_is_sent_and_only_a_member_is_deleted() {
    let (puts, deletions, after) = send(&set("abc"), "bad", &known(10, "abcx", ""), "");
    assert_eq!((&*puts, &*deletions), ("d", "c"));
    assert_eq!(after.members, set("bad").members);
}

#[test]
fn a_loss_is_large_from_three_in_ten() {
    let deleted = |had, has| send(&set(had), has, &known(10, had, ""), "").1;
    assert_eq!(deleted("abcdefghij", "abcdefgh"), "ij");
    assert_eq!(deleted("abcdefghij", "abcdefgxyz"), "HIJ");
    assert_eq!(deleted("abcdefghi", "abcd"), "efghi");
}

#[test]
fn what_is_held_is_sent_again_and_stays_a_large_loss_but_what_was_rejected_is_left() {
    let (.., after) = send(&set("abcdefghij"), "abcdefg", &known(10, "abcdefghij", ""), "");
    let (puts, deletions, _) = send(&after, "abcdefg", &known(20, "abcdefg", "hij"), "ahi");
    assert_eq!((&*puts, &*deletions), ("a", "HI"));
}

#[test]
fn a_deletion_that_redis_has_lost_is_sent_again_and_a_name_that_is_used_again_is_left() {
    let (.., after) = send(&set("ab"), "a", &known(10, "ab", ""), "");
    let rebuilt = Known { now: 20, ..known(10, "ab", "") };
    assert_eq!(send(&after, "a", &rebuilt, "").1, "b");
    let (_, deletions, last) = send(&after, "a", &known(20, "ab", ""), "");
    assert_eq!((&*deletions, last.removed.len()), ("", 0));
}

#[test]
fn what_has_failed_in_one_stack_and_was_rejected_in_another_is_outstanding_and_not_sent() {
    let unapplied = Unapplied {
        resources: [id('a').key()].into(),
        pending: [id('b').key()].into(),
        stopped: [(id('a').key(), 9)].into(),
        ..Unapplied::default()
    };
    let (set, known) = (&set("abc"), &known(10, "abc", ""));
    assert_eq!(counts(&compared(set, &['a', 'b', 'c'].map(sent), known, &unapplied)), (0, 2));
    assert_eq!(Progress { set, known, unapplied: &unapplied }.outstanding(), 2);

    let edited = Sent { content: Digest::of("edited"), ..sent('a') };
    assert_eq!(counts(&compared(&self::set("a"), &[edited], known, &unapplied)), (1, 0));
}

#[test]
fn what_redis_has_lost_is_sent_again_unless_its_rollout_was_abandoned() {
    let (.., after) = send(&set("b"), "a", &known(10, "b", ""), "");
    let (rebuilt, nothing) = (Known { now: 20, ..known(10, "b", "") }, Unapplied::default());
    assert_eq!(counts(&compared(&after, &[sent('a')], &rebuilt, &nothing)), (2, 0));

    let halted = Unapplied { halted: [change()].into(), ..Unapplied::default() };
    let found = compared(&after, &[sent('a')], &rebuilt, &halted);
    assert_eq!(counts(&found), (0, 2));
}

#[test]
fn a_forget_that_awaits_approval_is_not_replaced_by_a_deletion() {
    let mut known = known(10, "a", "b");
    assert_eq!(send(&set("ab"), "a", &known, "b").1, "b");
    known.resources.get_mut(&id('b').key()).unwrap().version.as_mut().unwrap().forget = true;
    assert_eq!(send(&set("ab"), "a", &known, "b").1, "");
}

#[test]
fn a_user_that_a_stack_lacks_is_sent_again_unless_its_rollout_goes_on() {
    let (set, mut known) = (set("ab"), known(10, "ab", ""));
    let list = [sent('a'), Sent { stacks: ["dev/iam".parse().unwrap()].into(), ..sent('b') }];
    let mut unapplied = Unapplied { behind: [id('a').key()].into(), ..Unapplied::default() };
    assert_eq!(counts(&compared(&set, &list, &known, &unapplied)), (2, 0));

    known.resources.values_mut().for_each(|it| it.rollout = Some(change()));
    unapplied.underway.insert(change());
    assert_eq!(counts(&compared(&set, &list, &known, &unapplied)), (0, 2));
}

#[test]
fn a_new_copy_is_left_to_a_selector_that_is_not_in_force() {
    let (set, mut known, document) = (set("a"), known(10, "a", ""), Digest::of("document"));
    for version in known.resources.values_mut().filter_map(|it| it.version.as_mut()) {
        version.selection = Some(Selection::Sent);
    }
    let list = ['a', 'b'].map(|it| Sent { document: Some(document.clone()), ..sent(it) });
    let unapplied = Unapplied { stopped: [(id('a').key(), 9)].into(), ..Unapplied::default() };
    let progress = Progress { set: &set, known: &known, unapplied: &unapplied };
    let with = |standing| counts(&compare(progress, &list, &standing, &change()));
    assert_eq!(with(BTreeMap::from([(document.clone(), false)])), (0, 2));
    assert_eq!(with(BTreeMap::from([(document.clone(), true)])), (1, 1));
    assert_eq!(with(BTreeMap::new()), (2, 0));
}

#[test]
fn a_rename_is_no_change() {
    let renamed = Sent { content: Digest::of("new"), former: vec![Digest::of(&'a')], ..sent('a') };
    let found = compared(&set("a"), &[renamed], &known(10, "a", ""), &Unapplied::default());
    assert_eq!(counts(&found), (0, 0));
}

#[test]
fn ancestry_orders_commits_and_else_their_times_do() {
    let commit = |digit: char| digit.to_string().repeat(40).parse::<CommitId>().unwrap();
    let git = |digit, ancestors: &str, day| GitOrigin {
        ancestors: ancestors.chars().map(commit).collect(),
        time: format!("2027-01-{day}").parse().ok(),
        ..GitOrigin::at(commit(digit))
    };
    let mut at = Set::default();
    advance(&mut at, &git('3', "21", 15));
    assert!(is_superseded(&at, &git('2', "1", 20)));
    assert!(is_superseded(&at, &git('9', "", 10)));
    assert!(!is_superseded(&at, &git('3', "21", 15)));
    assert!(!is_superseded(&at, &git('4', "321", 10)));
    assert!(!is_superseded(&at, &git('9', "", 20)));
}
