//! The attributes with which a put stands for a whole set, a commit or a review.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::binding::Attributes;
use crate::resource::is_default;
use crate::resource::reader::Fields;
use crate::{ChangeDigests, CommitId, Label, Moment, ResourceKey};

const MAX_NAME_BYTES: usize = 256;

/// The changes that a dry run has shown, by `<account>/<stack>` and then by resource.
pub type ReviewedPlans = BTreeMap<String, BTreeMap<ResourceKey, ChangeDigests>>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[serde(default)]
pub struct SyncAttributes {
    /// The put's list is the whole of this set. What the set had, and the list lacks, is deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub sync: Option<Label>,
    /// The set may claim the resources of another set or sender.
    #[serde(skip_serializing_if = "is_default")]
    pub takeover: bool,
    /// The list is one part of the set.
    #[serde(skip_serializing_if = "is_default")]
    pub part: Option<Part>,
    /// Where the resources come from.
    #[serde(skip_serializing_if = "is_default")]
    pub git: Option<Box<GitOrigin>>,
    /// The `digests` of a dry run's results, by `<account>/<stack>`. Any other plan is held.
    #[serde(skip_serializing_if = "is_default")]
    pub reviewed: Option<ReviewedPlans>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// The same in all the parts, and new each time that the set is sent.
    pub id: Label,
    /// From 1.
    pub number: u32,
    pub of: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitOrigin {
    /// As in `acme/infra`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository: Option<String>,
    pub commit: CommitId,
    /// When it was committed. That orders two commits if `ancestors` does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Option<Moment>,
    /// Its nearest ancestors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ancestors: Vec<CommitId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_request: Option<u64>,
    /// The pull request's author, or else whoever has pushed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Option<String>,
    /// In place of `reviewed`: the review that the fleet has kept for this head of the pull request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reviewed_head: Option<CommitId>,
}

/// What an event with `sync` has done to its set. It is under `set` in the acceptance's `answer`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncSummary {
    /// How many resources the set had.
    pub had: usize,
    pub put: usize,
    pub deleted: usize,
    pub unchanged: usize,
    /// How many of the set's resources, and of those that it has lost, this event does not send although
    /// their newest version is not applied everywhere. A superseded commit gives it too.
    pub outstanding: usize,
    /// So much is deleted that it needs approval.
    pub is_large_loss: bool,
    /// Nothing was done, because the set is at this newer commit.
    pub superseded_by: Option<CommitId>,
    /// The commit that the set was at.
    pub commit: Option<CommitId>,
    /// Nothing was done yet, because these parts have not come.
    #[serde(skip_serializing_if = "is_default")]
    pub missing_parts: Vec<u32>,
}

/// Asks the fleet to keep a dry run's plans as the review of a pull request's head.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeptReview {
    /// With `event_id`, it names the dry run.
    pub source: String,
    pub event_id: String,
    pub sync: Label,
    pub repository: Option<String>,
    pub pull_request: u64,
    pub head: CommitId,
}

impl KeptReview {
    pub(super) const FIELDS: [&str; 6] =
        ["source", "event_id", "sync", "repository", "pull_request", "head"];

    pub(super) fn read(fields: &Fields) -> Option<Self> {
        Some(Self {
            source: fields.required("source")?.text()?,
            event_id: fields.required("event_id")?.text()?,
            sync: fields.required("sync")?.parse()?,
            repository: fields.optional("repository").and_then(|it| it.text()),
            pull_request: fields.required("pull_request")?.integer(u32::MAX.into())?,
            head: fields.required("head")?.parse()?,
        })
    }
}

impl Part {
    pub const MAX: u32 = 64;
}

impl GitOrigin {
    pub const MAX_ANCESTORS: usize = 100;

    pub fn at(commit: CommitId) -> Self {
        Self {
            repository: None,
            commit,
            time: None,
            ancestors: Vec::new(),
            pull_request: None,
            author: None,
            reviewed_head: None,
        }
    }
}

impl SyncAttributes {
    pub(super) const NAMES: [&str; 5] = ["sync", "takeover", "part", "git", "reviewed"];

    pub(super) fn read(attributes: &Attributes<'_>, is_dry_run: bool) -> Result<Self, String> {
        let sync = attributes.get("sync").map(|it| serde_json::from_str(it.get())).transpose();
        let read = Self {
            sync: sync
                .map_err(|why| format!("the event's `sync` is no set's name: {why}"))?
                .flatten(),
            takeover: value(attributes, "takeover")?.unwrap_or_default(),
            part: value(attributes, "part")?,
            git: value(attributes, "git")?,
            reviewed: value(attributes, "reviewed")?,
        };
        read.fault(is_dry_run).map_or(Ok(read), Err)
    }

    fn fault(&self, is_dry_run: bool) -> Option<String> {
        let git = self.git.as_deref();
        let names_review = git.is_some_and(|it| it.reviewed_head.is_some());
        let is_bad = |name: &String| name.len() > MAX_NAME_BYTES || name.contains(char::is_control);
        let is_numbered = |it: &Part| it.of <= Part::MAX && (1..=it.of).contains(&it.number);
        Some(if self.sync.is_none() && (self.takeover || self.part.is_some() || names_review) {
            "`takeover`, `part` and `git.reviewed_head` need `sync`".into()
        } else if !self.part.as_ref().is_none_or(is_numbered) {
            format!("a part's `number` is from 1 to its `of`, which is at most {}", Part::MAX)
        } else if is_dry_run && (self.reviewed.is_some() || names_review) {
            "a dry run makes a review, and takes none".into()
        } else if names_review && (self.reviewed.is_some() || git?.pull_request.is_none()) {
            "`git.reviewed_head` needs `git.pull_request`, and stands in place of `reviewed`".into()
        } else if git?.ancestors.len() > GitOrigin::MAX_ANCESTORS {
            format!("`git.ancestors` has at most {} commits", GitOrigin::MAX_ANCESTORS)
        } else if git?.repository.iter().chain(&git?.author).any(is_bad) {
            format!(
                "`git.repository` and `git.author` are one line of at most {MAX_NAME_BYTES} bytes"
            )
        } else {
            return None;
        })
    }
}

/// A value may also come as text that has its JSON, since a header is text and CloudEvents has no
/// attributes that are objects.
fn value<T: DeserializeOwned>(
    attributes: &Attributes<'_>,
    name: &str,
) -> Result<Option<T>, String> {
    let Some(raw) = attributes.get(name).map(|it| it.get()) else { return Ok(None) };
    let inner = serde_json::from_str::<String>(raw).ok();
    serde_json::from_str(inner.as_deref().unwrap_or(raw))
        .map_err(|why| format!("the event's `{name}` cannot be read: {:.300}", why.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Event, Received, ValidationContext};

    fn read(mut event: Value) -> Result<Event, String> {
        let usual = json!({
            "specversion": "1.0", "id": "1", "source": "s", "type": "tfleet.resource.put",
            "data": [{"kind": "iam_group", "name": "a", "account": "prod", "spec": {}}],
        });
        for (name, value) in usual.as_object().unwrap() {
            event.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        let body = event.to_string();
        let event = Received::read(body.as_bytes()).unwrap().validate(ValidationContext::default());
        event.map_err(|mut problems| problems.remove(0).message)
    }

    #[test]
    fn an_attribute_may_be_text_that_has_its_json() {
        let part = json!({"id": "a", "number": 1, "of": 2});
        let plain = read(json!({"sync": "a", "takeover": true, "part": part})).unwrap();
        let text =
            read(json!({"sync": "a", "takeover": "true", "part": part.to_string()})).unwrap();
        assert_eq!(plain.set, text.set);
        assert!(plain.set.takeover && plain.set.part.is_some());
    }

    #[test]
    fn what_would_be_ignored_or_misread_is_refused() {
        let deletion = json!({"kind": "iam_user", "name": "ann"});
        for (event, why) in [
            (json!({"sync": "a", "data": []}), "no resources"),
            (json!({"sync": "a/b"}), "no set's name"),
            (json!({"takeover": true}), "need `sync`"),
            (json!({"sync": "a", "part": {"id": "a", "number": 3, "of": 2}}), "from 1 to"),
            (json!({"reviewed": {}, "dryrun": true}), "takes none"),
            (json!({"reviewed": "yes"}), "cannot be read"),
            (
                json!({"sync": "a", "type": "tfleet.resource.delete", "data": deletion}),
                "only a put",
            ),
        ] {
            let refusal = read(event).unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
