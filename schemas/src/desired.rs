//! Desired state and the order of its versions. The ledger and the manifests store these types.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Conditions, Controls, Deletion, Digest, Original, Resource, ResourceId, ResourceKey, StackRef,
    StateSpec,
};

/// One stack's desired state.
pub type Desired = BTreeMap<ResourceKey, Entry>;

/// What one stack should hold of one resource.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub version: Version,
    /// `None` is a tombstone: this version deletes the resource or has left the stack.
    pub resource: Option<Resource>,
}

impl Entry {
    /// This entry, unless `other` wins by [`Version::merge_newer`].
    pub fn merge_newer(&self, other: &Self) -> Option<Self> {
        let version = self.version.merge_newer(&other.version)?;
        Some(Self { version, resource: self.resource.clone() })
    }
}

/// Identifies one version of a resource, and orders it among the others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// The name with its letter case. Keys are in lower case.
    pub name: String,
    /// The digest of the whole resource, or `None` for a deletion.
    pub content: Option<Digest>,
    pub revision: Option<u64>,
    /// Whether the sender gave `revision`, as opposed to it being kept from an earlier version.
    pub explicit: bool,
    /// When the ledger accepted this version, in microseconds, or zero for `tfleet run`. A counter
    /// would start again when Redis is emptied; a time does not.
    pub stamp: u64,
    /// For a deletion: the objects are removed from the state, and stay in AWS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forget: bool,
    /// The resource's controls. A deletion keeps those of the previous version.
    #[serde(default, skip_serializing_if = "Controls::is_default")]
    pub controls: Box<Controls>,
    /// Who sent this version, and on whose behalf. Empty unless the fleet has access control.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent_by: Vec<String>,
    /// The start of its event's key, and then of the events before it, with spaces between. By
    /// these an old event is known if it is sent again after Redis has lost data.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub events: String,
    /// The names in `variables_from` and `environment_from` that may not bring a secret, since the
    /// sender may not publish their source.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub without_secrets: BTreeSet<String>,
    /// In a dry run: the existing states of the event's modules that this resource depends on. They
    /// have outputs although tfleet has not applied those modules yet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub existing_states: BTreeMap<ResourceKey, StateSpec>,
    /// Present if a selector has brought this version about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    #[serde(default, skip_serializing_if = "crate::resource::is_default")]
    pub conditions: Conditions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// The account matched when the resource was sent.
    Sent,
    /// The account came to match later. It may be too new to have tfleet's role.
    Matched,
    /// The account no longer matches, so the resource is removed from it if a person approves.
    Unmatched,
}

impl Selection {
    /// Starts the id of each event by which a dispatcher follows the selectors.
    pub const EVENT_PREFIX: &str = "selectors-";
}

const EVENT_DIGITS: usize = 12;
const EVENTS_KEPT: usize = 32;

/// Why a new version conflicts with the known one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("revision {0} is already known with other content: raise the revision")]
    Revision(u64),
    #[error("{0} already exists, and names may not differ only in letter case")]
    LetterCase(String),
}

impl Conflict {
    /// The field of the resource that causes the conflict.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Revision(_) => "revision",
            Self::LetterCase(_) => "name",
        }
    }
}

impl Version {
    /// Checks a new version against the known one. `Ok(None)` means that a higher revision is
    /// known.
    pub fn admit(&self, known: Option<&Self>) -> Result<Option<Self>, Conflict> {
        let Some(known) = known else { return Ok(Some(self.clone())) };
        let Some(next) = self.follow(known) else { return Ok(None) };
        if self.content.is_some() && known.content.is_some() && self.name != known.name {
            return Err(Conflict::LetterCase(known.name.clone()));
        }
        match self.revision {
            Some(revision) if self.revision == known.revision && self.content != known.content => {
                Err(Conflict::Revision(revision))
            }
            _ => Ok(Some(next)),
        }
    }

    /// Compares two versions that were accepted independently, as happens when Redis loses data.
    /// Returns this one, with the revision that it inherits, unless `other` wins.
    pub fn merge_newer(&self, other: &Self) -> Option<Self> {
        if self.stamp >= other.stamp {
            self.follow(other)
        } else {
            other.follow(self).is_none().then(|| self.clone())
        }
    }

    fn follow(&self, earlier: &Self) -> Option<Self> {
        let stale = match self.explicit {
            true => self.revision < earlier.revision,
            false => earlier.came_after(self) && !self.came_after(earlier),
        };
        let mut events: Vec<_> = self.events().collect();
        events.extend(
            earlier.events().filter(|it| !self.events.is_empty() && !self.events.contains(it)),
        );
        events.truncate(EVENTS_KEPT);
        // A deletion that found no version in the ledger takes the controls of the manifest's
        // version.
        let inherits = self.content.is_none() && self.controls.is_default();
        let mut controls = if inherits { &earlier.controls } else { &self.controls }.clone();
        // Only a put can lift protection: a deletion always inherits it.
        controls.protect |= self.content.is_none() && earlier.controls.protect;
        let revision = self.revision.max(earlier.revision);
        (!stale).then(|| Self { revision, controls, events: events.join(" "), ..self.clone() })
    }

    /// Notes the event that brings the version.
    pub fn set_event(&mut self, event: &Digest) {
        self.events = event.as_str()[..EVENT_DIGITS].to_owned();
    }

    /// The start of the key of the event that has brought the version.
    pub fn event(&self) -> Option<&str> {
        self.events().next()
    }

    pub fn is_from(&self, event: &Digest) -> bool {
        self.event().is_some_and(|it| event.as_str().starts_with(it))
    }

    /// Whether the event has brought this version, or one of those just before it.
    pub fn has_had(&self, event: &Digest) -> bool {
        self.events().any(|it| event.as_str().starts_with(it))
    }

    fn events(&self) -> impl Iterator<Item = &str> {
        self.events.split_whitespace()
    }

    fn came_after(&self, other: &Self) -> bool {
        self.events().skip(1).any(|it| Some(it) == other.event())
    }
}

/// A put or a delete of one resource, not yet compared with what is known.
#[derive(Debug, Clone, PartialEq)]
pub struct ChangeRequest {
    pub id: ResourceId,
    pub version: Version,
    /// The stacks that the request affects, with what each should hold.
    pub placements: BTreeMap<StackRef, Option<Resource>>,
    /// The stacks that a user leaves because their accounts no longer match.
    pub unmatched: BTreeSet<StackRef>,
    /// The document that the resource is a copy of, if that has a selector.
    pub original: Option<Arc<Original>>,
    /// A selector with a higher revision stands, although this copy may have no version yet.
    pub is_outdated: bool,
}

impl ChangeRequest {
    fn new(
        id: ResourceId,
        content: Option<Digest>,
        revision: Option<u64>,
        placements: impl IntoIterator<Item = (StackRef, Option<Resource>)>,
    ) -> Self {
        let name = id.name.clone();
        let explicit = revision.is_some();
        let version = Version {
            name,
            content,
            revision,
            explicit,
            stamp: 0,
            forget: false,
            controls: Box::default(),
            sent_by: Vec::new(),
            events: String::new(),
            without_secrets: BTreeSet::new(),
            existing_states: BTreeMap::new(),
            selection: None,
            conditions: Conditions::default(),
        };
        let placements = placements.into_iter().collect();
        Self {
            id,
            version,
            placements,
            unmatched: BTreeSet::new(),
            original: None,
            is_outdated: false,
        }
    }

    /// The request for one of the resources that a deletion names.
    pub fn deleting(id: ResourceId, deletion: &Deletion) -> Self {
        let placement = id.stack().map(|stack| (stack, None));
        let mut request = Self::new(id, None, deletion.revision, placement);
        request.version.forget = deletion.forget;
        request
    }

    /// What `stack` should hold at `version`: a tombstone, if the request does not name the stack.
    pub fn entry(&self, stack: &StackRef, version: &Version) -> Entry {
        let selection = self.unmatched.contains(stack).then_some(Selection::Unmatched);
        let version = Version { selection: selection.or(version.selection), ..version.clone() };
        Entry { version, resource: self.placements.get(stack).cloned().flatten() }
    }
}

impl From<&Resource> for ChangeRequest {
    fn from(resource: &Resource) -> Self {
        let placements = resource.placements().into_iter().map(|(stack, part)| (stack, Some(part)));
        let mut request =
            Self::new(resource.id(), Some(resource.digest()), resource.revision(), placements);
        *request.version.controls = resource.controls().clone();
        request.original = request.version.controls.original.take().filter(|it| it.selects());
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(content: &str, revision: Option<u64>, stamp: u64) -> Version {
        let content = Some(Digest::of(content));
        let explicit = revision.is_some();
        Version {
            name: "bot".into(),
            content,
            revision,
            explicit,
            stamp,
            forget: false,
            controls: Box::default(),
            sent_by: Vec::new(),
            events: String::new(),
            without_secrets: BTreeSet::new(),
            existing_states: BTreeMap::new(),
            selection: None,
            conditions: Conditions::default(),
        }
    }

    fn delete(revision: Option<u64>) -> Version {
        Version { content: None, ..put("", revision, 0) }
    }

    #[test]
    fn a_lower_revision_is_skipped_across_a_delete_too() {
        assert_eq!(put("a", Some(6), 0).admit(Some(&put("b", Some(7), 0))), Ok(None));
        assert_eq!(put("a", Some(6), 0).admit(Some(&delete(Some(7)))), Ok(None));
        assert_eq!(delete(Some(6)).admit(Some(&put("b", Some(7), 0))), Ok(None));
    }

    #[test]
    fn an_old_event_that_is_sent_again_loses_whether_or_not_the_ledger_remembers_the_newer() {
        let sent = |event: &str, stamp| {
            let mut version = put(event, None, stamp);
            version.set_event(&Digest::of(event));
            version
        };
        let newer = sent("new", 2).admit(Some(&sent("old", 1))).unwrap().unwrap();
        assert_eq!(sent("old", 3).admit(Some(&newer)), Ok(None));
        assert_eq!(sent("old", 3).merge_newer(&newer), None);
        assert_eq!(newer.merge_newer(&sent("old", 3)), Some(newer.clone()));
        assert!(sent("new", 3).merge_newer(&newer).is_some());
    }

    #[test]
    fn an_equal_revision_must_have_equal_content() {
        let known = put("a", Some(7), 0);
        assert_eq!(known.admit(Some(&known)), Ok(Some(known.clone())));
        assert_eq!(put("b", Some(7), 0).admit(Some(&known)), Err(Conflict::Revision(7)));
    }

    #[test]
    fn a_version_without_a_revision_wins_and_keeps_the_number() {
        let next = put("b", None, 0).admit(Some(&put("a", Some(7), 0))).unwrap().unwrap();
        assert_eq!((next.revision, next.content), (Some(7), Some(Digest::of("b"))));
    }

    #[test]
    fn a_name_in_other_letter_case_is_free_only_after_a_delete() {
        let upper = Version { name: "Bot".into(), ..put("a", None, 0) };
        assert_eq!(upper.admit(Some(&put("a", None, 0))), Err(Conflict::LetterCase("bot".into())));
        assert_eq!(upper.admit(Some(&delete(None))), Ok(Some(upper)));
    }

    #[test]
    fn a_deletion_inherits_protection_and_a_put_does_not() {
        let controls = Controls { protect: true, ..Controls::default() };
        let known = Version { controls: controls.into(), ..put("a", None, 0) };
        let protects = |next: Version| next.admit(Some(&known)).unwrap().unwrap().controls.protect;
        assert_eq!((protects(delete(None)), protects(put("b", None, 0))), (true, false));
        let controls = Controls { approval: Some(crate::Approval::Never), ..Controls::default() };
        assert!(protects(Version { controls: controls.into(), ..delete(None) }));
    }

    #[test]
    fn of_two_versions_accepted_independently_exactly_one_wins() {
        let cases = [
            (put("later", None, 2), put("earlier", Some(7), 1)),
            (put("higher", Some(7), 1), put("lower but later", Some(3), 2)),
            (put("higher", Some(8), 2), put("lower", Some(7), 1)),
        ];
        for (winner, loser) in cases {
            let kept = winner.merge_newer(&loser).unwrap();
            assert_eq!(kept.revision, winner.revision.max(loser.revision));
            assert_eq!(loser.merge_newer(&winner), None);
        }
    }
}
