//! What it means to send a list as the whole of a set. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_ledger::{LastSent, Removed, Set};
use tfleet_schemas::{Digest, EventKey, GitOrigin, ResourceId, ResourceKey, Selection, StackRef};

use super::progress::{Progress, State};

const LARGE_LOSS_PERCENT: usize = 30;
const LARGE_LOSS_MINIMUM: usize = 10;
const COMMITS_KEPT: usize = 300;

/// One resource of the list.
#[derive(Debug)]
pub(super) struct Sent {
    pub(super) id: ResourceId,
    pub(super) content: Digest,
    /// The digests that it had before accounts were renamed.
    pub(super) former: Vec<Digest>,
    pub(super) revision: Option<u64>,
    /// Those in accounts that are not set aside.
    pub(super) stacks: BTreeSet<StackRef>,
    /// The digest of its document, if that has a selector.
    pub(super) document: Option<Digest>,
}

impl Sent {
    fn contents(&self) -> impl Iterator<Item = &Digest> {
        [&self.content].into_iter().chain(&self.former)
    }

    /// As in [`LastSent`].
    fn digest(&self, content: &Digest) -> Digest {
        Digest::of(&(content, self.revision, self.document.is_some()))
    }

    fn state(&self, progress: Progress<'_>, standing: &BTreeMap<Digest, bool>) -> State {
        let key = self.id.key();
        let version = progress.version(&key);
        let is_known = version.is_some_and(|it| {
            self.contents().any(|own| it.content.as_ref() == Some(own))
                && it.selection.is_some() == self.document.is_some()
                && self.revision.is_none_or(|own| it.revision == Some(own))
        });
        let stands = self.document.as_ref().map(|it| standing.contains_key(it));
        // The copies of one document vary with the accounts.
        let is_same_document =
            stands == Some(true) && version.is_none_or(|it| it.selection.is_some());
        let is_same = progress.last_sent(&key).map_or(is_known, |last| {
            self.contents().any(|own| last.digest == Some(self.digest(own)))
        });
        match progress.state(&key, is_known && self.stacks.is_subset(progress.stacks(&key))) {
            _ if !(is_same || is_same_document) => State::Due,
            // An edited document is judged by the copies that go with it.
            State::Waiting | State::Withheld if stands == Some(false) => State::Due,
            state => state,
        }
    }
}

#[derive(Debug)]
pub(super) struct Difference {
    pub(super) puts: BTreeSet<ResourceKey>,
    pub(super) deletions: Vec<Removed>,
    /// How many resources the set had.
    pub(super) had: usize,
    /// How many are neither sent nor applied everywhere.
    pub(super) outstanding: usize,
    /// The documents of which nothing is sent, since their selectors are not in force.
    pub(super) kept: BTreeSet<Digest>,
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

/// The documents that are not in force, and whose copies show why. Sending a copy of one to a new
/// account would put it in force. That is right only if the copies that wait are being sent again too.
fn kept_documents(
    states: &[(&Sent, State)],
    progress: Progress<'_>,
    standing: &BTreeMap<Digest, bool>,
) -> BTreeSet<Digest> {
    let mut documents = BTreeMap::<&Digest, Vec<State>>::new();
    for (sent, state) in states {
        let key = sent.id.key();
        if let Some(document) = &sent.document
            && standing.get(document) == Some(&false)
            && (progress.version(&key).is_some() || progress.last_sent(&key).is_some())
        {
            documents.entry(document).or_default().push(*state);
        }
    }
    documents.retain(|_, all| {
        all.contains(&State::Withheld)
            || (all.contains(&State::Waiting) && !all.contains(&State::Due))
    });
    documents.into_keys().cloned().collect()
}

/// What has failed, is blocked or awaits approval is sent again although it has not changed, so that
/// a plan shows it and a job does not pass over it. What is in a rollout, or what people have stopped,
/// is not. `standing` has the documents whose selectors stand, and whether each is in force.
pub(super) fn compare(
    progress: Progress<'_>,
    sent: &[Sent],
    standing: &BTreeMap<Digest, bool>,
    change: &EventKey,
) -> Difference {
    let Progress { set: before, known, .. } = progress;
    let version = |key: &ResourceKey| progress.version(key);
    let states = Vec::from_iter(sent.iter().map(|it| (it, it.state(progress, standing))));
    let kept = kept_documents(&states, progress, standing);
    let (mut changed, mut outstanding) = (BTreeMap::new(), 0);
    for (it, state) in states {
        if state == State::Due && it.document.as_ref().is_none_or(|it| !kept.contains(it)) {
            changed.insert(it.id.key(), Some(it.digest(&it.content)));
        } else if state != State::Applied {
            outstanding += 1;
        }
    }
    let puts = BTreeSet::from_iter(changed.keys().cloned());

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
        let state = match version(&key) {
            // Somebody has made it again, so it is no longer the set's.
            Some(live) if live.content.is_some() && live.stamp > it.at && it.at < known.now => {
                continue;
            }
            Some(live) if live.content.is_some() => match progress.last_sent(&key) {
                Some(LastSent { digest: None, .. }) => progress.state(&key, false),
                _ => State::Due,
            },
            // That removal awaits a person, whatever the account allows.
            Some(gone) if gone.selection == Some(Selection::Unmatched) => continue,
            // Someone has chosen to leave it in AWS, and a deletion would replace that.
            Some(gone) if gone.forget => continue,
            Some(_) if !progress.stacks(&key).is_empty() => progress.state(&key, true),
            _ => continue,
        };
        match state {
            State::Due => deletions.push(it.clone()),
            State::Waiting | State::Withheld => outstanding += 1,
            State::Applied => {}
        }
        removed.push(it);
    }

    changed.extend(deletions.iter().map(|it| (it.id.key(), None)));
    let members = sent.iter().map(|it| it.id.clone()).collect();
    let mut set = Set { members, removed, ..before.clone() };
    if !changed.is_empty() {
        set.last_sent = changed.keys().cloned().collect();
    }
    let leaving = BTreeSet::from_iter(set.removed.iter().map(|it| it.id.key()));
    set.sent.retain(|key, _| listed.contains(key) || leaving.contains(key));
    for (key, digest) in changed {
        set.sent.insert(key, LastSent { digest, change: change.clone(), at: known.now });
    }
    Difference { puts, deletions, had, outstanding, kept, set }
}
