//! What it means to send a list as the whole of a set. No I/O and no clock.

use std::collections::BTreeSet;

use tfleet_ledger::{Known, Removed, Set, Unapplied};
use tfleet_schemas::{Digest, GitOrigin, Resource, ResourceId, ResourceKey, Selection};

const LARGE_LOSS_PERCENT: usize = 30;
const LARGE_LOSS_MINIMUM: usize = 10;
const COMMITS_KEPT: usize = 300;

/// One resource of the list.
#[derive(Debug)]
pub(super) struct Sent {
    pub(super) id: ResourceId,
    content: Digest,
    revision: Option<u64>,
    is_selected: bool,
}

impl Sent {
    pub(super) fn of(resource: &Resource) -> Self {
        let (id, content, revision) = (resource.id(), resource.digest(), resource.revision());
        Self { id, content, revision, is_selected: selects(resource) }
    }
}

/// Whether the resource comes from a document with a selector.
pub(super) fn selects(resource: &Resource) -> bool {
    resource.controls().original.as_ref().is_some_and(|it| it.selects())
}

#[derive(Debug)]
pub(super) struct Difference {
    pub(super) puts: BTreeSet<ResourceKey>,
    pub(super) deletions: Vec<Removed>,
    /// How many resources the set had.
    pub(super) had: usize,
    /// The set with its new members.
    pub(super) set: Set,
}

/// Whether the set is at a newer commit. Times count only where no ancestry is known, since a
/// committer's clock can be wrong.
pub(super) fn is_superseded(set: &Set, git: &GitOrigin) -> bool {
    let Some((current, older)) = set.commits.split_first() else { return false };
    if *current == git.commit || git.ancestors.contains(current) {
        return false;
    }
    older.contains(&git.commit) || git.time.zip(set.commit_time).is_some_and(|(own, its)| own < its)
}

pub(super) fn advance(set: &mut Set, git: &GitOrigin) {
    let all = [&git.commit].into_iter().chain(&git.ancestors).chain(&set.commits);
    let mut seen = BTreeSet::new();
    set.commits = all.filter(|it| seen.insert(*it)).take(COMMITS_KEPT).cloned().collect();
    set.commit_time = git.time;
}

/// What has failed, is blocked or awaits approval is sent again although it has not changed, so that
/// a plan shows it and a job does not pass over it. What people have rejected or cancelled is not.
pub(super) fn compare(
    before: &Set,
    sent: &[Sent],
    known: &Known,
    unapplied: &Unapplied,
) -> Difference {
    let version = |key: &ResourceKey| known.resources.get(key)?.version.as_ref();
    let stacks = |key: &ResourceKey| known.resources.get(key).into_iter().flat_map(|it| &it.stacks);
    let is_unapplied = |key: &ResourceKey| {
        unapplied.resources.contains(key)
            || (before.last_sent.contains(key)
                && stacks(key).any(|it| unapplied.blocked.contains(it)))
    };
    let needs_put = |Sent { id, content, revision, is_selected }: &&Sent| {
        let is_known = version(&id.key()).is_some_and(|it| {
            it.content.as_ref() == Some(content)
                && it.selection.is_some() == *is_selected
                && revision.is_none_or(|own| it.revision == Some(own))
        });
        !is_known || is_unapplied(&id.key())
    };
    let puts = BTreeSet::from_iter(sent.iter().filter(needs_put).map(|it| it.id.key()));

    let listed = BTreeSet::from_iter(sent.iter().map(|it| it.id.key()));
    let lost = Vec::from_iter(before.members.iter().filter(|it| !listed.contains(&it.key())));
    let is_live = |id: &&ResourceId| version(&id.key()).is_some_and(|it| it.content.is_some());
    let (had, loses) = (
        before.members.iter().filter(is_live).count(),
        lost.iter().copied().filter(is_live).count(),
    );
    let is_large_loss = had >= LARGE_LOSS_MINIMUM && loses * 100 >= had * LARGE_LOSS_PERCENT;
    let lost = lost.into_iter().map(|id| Removed { id: id.clone(), at: known.now, is_large_loss });
    let earlier = before.removed.iter().filter(|it| !listed.contains(&it.id.key())).cloned();

    let (mut removed, mut deletions) = (Vec::new(), Vec::new());
    for it in earlier.chain(lost) {
        let key = it.id.key();
        let is_due = match version(&key) {
            // Somebody has made it again, so it is no longer the set's.
            Some(live) if live.content.is_some() && live.stamp > it.at && it.at < known.now => {
                continue;
            }
            Some(live) if live.content.is_some() => true,
            // That removal awaits a person, whatever the account allows.
            Some(gone) if gone.selection == Some(Selection::Unmatched) => continue,
            Some(_) if stacks(&key).next().is_some() => is_unapplied(&key),
            _ => continue,
        };
        deletions.extend(is_due.then(|| it.clone()));
        removed.push(it);
    }

    let changed = BTreeSet::from_iter(deletions.iter().map(|it| it.id.key()).chain(puts.clone()));
    let set = Set {
        members: sent.iter().map(|it| it.id.clone()).collect(),
        removed,
        last_sent: if changed.is_empty() { before.last_sent.clone() } else { changed },
        ..before.clone()
    };
    Difference { puts, deletions, had, set }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_ledger::KnownResource;
    use tfleet_schemas::{CommitId, Kind};

    use super::*;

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

    /// What is put, what is deleted (in upper case if the loss is large), and the new set.
    fn send(before: &Set, names: &str, known: &Known, held: &str) -> (String, String, Set) {
        let sent = |name| Sent {
            id: id(name),
            content: Digest::of(&name),
            revision: None,
            is_selected: false,
        };
        let resources = held.chars().map(|name| id(name).key()).collect();
        let unapplied = Unapplied { resources, ..Unapplied::default() };
        let found = compare(before, &Vec::from_iter(names.chars().map(sent)), known, &unapplied);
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
}
