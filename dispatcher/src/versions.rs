//! Makes a version of each resource that an event alters, with the documents before and after.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};
use tfleet_ledger::{
    AcceptedEvent, Error, Known, Ledger, NewVersion, PastVersion, Placement, StoredPlacement,
};
use tfleet_schemas::{Digest, Event, EventKey, Kind, Moment, Resource, ResourceKey, to_json};

use crate::clock::now;
use crate::document;

const RECORDS_NAMED: usize = 100;

/// Who sends a change, and why.
pub(crate) struct Origin<'a> {
    pub(crate) event: &'a Event,
    pub(crate) actor: &'a str,
    pub(crate) undoes: Option<&'a EventKey>,
    pub(crate) reason: Option<&'a str>,
}

/// A resource that an event may alter, with what its stacks held before.
pub(crate) struct Altered {
    key: ResourceKey,
    /// All but what is worked out from the documents.
    version: PastVersion,
    stored: Vec<StoredPlacement>,
    sent: Option<Resource>,
}

/// Reads what the event is about to replace, so it has to be called before the event is stored.
pub(crate) async fn prepare(
    ledger: &Ledger,
    origin: Origin<'_>,
    known: &Known,
    accepted: &AcceptedEvent,
) -> Result<Vec<Altered>, Error> {
    if accepted.dry_run {
        return Ok(Vec::new());
    }
    let head = |key: &ResourceKey| known.resources.get(key)?.version.as_ref()?.content.clone();
    let resources = known.resources.iter().filter(|(key, _)| accepted.versions.contains_key(key));
    let mut pairs = Vec::from_iter(
        resources.flat_map(|(key, it)| it.stacks.iter().map(move |stack| (key, stack))),
    );
    // Most resources of a large event are sent again as they are, and need not be read.
    let stopped = ledger.stopped_resources(&pairs).await?;
    let may_differ =
        |key: &ResourceKey| stopped.contains(key) || head(key) != accepted.versions[key].content;
    pairs.retain(|(key, _)| may_differ(key));
    let mut stored = BTreeMap::<_, Vec<_>>::new();
    for ((key, _), placement) in pairs.iter().zip(ledger.stored_placements(&pairs).await?) {
        stored.entry(*key).or_default().push(placement);
    }

    let sent = BTreeMap::from_iter(origin.event.resources().iter().map(|it| (it.id().key(), it)));
    let altered = accepted.versions.iter().filter(|(key, _)| may_differ(key));
    let altered = altered.map(|(key, version)| Altered {
        key: key.clone(),
        stored: stored.remove(key).unwrap_or_default(),
        sent: sent.get(key).copied().cloned(),
        version: PastVersion {
            change_id: accepted.event.clone(),
            event_id: origin.event.id.clone(),
            source: origin.event.source.clone(),
            actor: origin.actor.to_owned(),
            at: Moment::of_stamp(version.stamp).unwrap_or_else(now),
            before: head(key),
            after: version.content.clone(),
            forget: version.forget,
            revision: version.revision.filter(|_| version.explicit),
            undoes: origin.undoes.cloned(),
            reason: origin.reason.map(str::to_owned),
            records: None,
        },
    });
    Ok(altered.collect())
}

/// Compares the documents on another thread, so that the event's jobs need not wait for that.
pub(crate) async fn store(ledger: &Ledger, altered: Vec<Altered>) -> Result<(), Error> {
    let compare = || Vec::from_iter(altered.into_iter().filter_map(Altered::into_version));
    let versions = tokio::task::spawn_blocking(compare).await.expect("comparing does not panic");
    ledger.add_versions(&versions).await
}

impl Altered {
    fn into_version(self) -> Option<NewVersion> {
        let Self { key, mut version, stored, sent } = self;
        let placements = Vec::from_iter(stored.into_iter().filter_map(StoredPlacement::decode));
        let (before, old) = earlier(&placements).unzip();
        if !placements.is_empty() {
            version.before = before;
        }
        if version.before == version.after {
            return None;
        }
        let new = sent.map(|it| document::to_send_again(json!(it)));
        version.records =
            old.as_ref().zip(new.as_ref()).and_then(|(old, new)| changed_records(old, new));
        let documents = [version.before.clone().zip(old), version.after.clone().zip(new)];
        let documents =
            documents.into_iter().flatten().map(|(id, it)| (id, to_json(&it))).collect();
        Some(NewVersion { key, version, documents })
    }
}

/// The document that the placements add up to, with its digest.
fn earlier(placements: &[Placement]) -> Option<(Digest, Value)> {
    // A version that was rejected or cancelled is not what anyone wants to go back to.
    let entries = placements.iter().filter_map(|it| match it.stop {
        Some(_) => it.active.as_ref(),
        None => Some(&it.desired),
    });
    let entries = Vec::from_iter(entries.filter(|it| it.resource.is_some()));
    let whole = document::assemble(entries.iter().copied())?;
    let mut contents = entries.iter().map(|it| &it.version.content);
    let first = contents.next().and_then(Option::clone);
    let is_one_version = entries.len() == placements.len() && contents.all(|it| *it == first);
    // Stacks that hold different versions add up to a document that nobody has sent.
    Some((first.filter(|_| is_one_version).unwrap_or_else(|| digest_of(&whole)), whole))
}

fn digest_of(document: &Value) -> Digest {
    let resource = serde_json::from_value::<Resource>(document.clone());
    resource.map_or_else(|_| Digest::of(document), |it| it.digest())
}

fn changed_records(old: &Value, new: &Value) -> Option<BTreeSet<String>> {
    (new["kind"] == Kind::Route53Zone.as_str()).then_some(())?;
    let [old, new] = [old, new].map(|zone| HashSet::<&Value>::from_iter(document::records(zone)));
    let changed =
        BTreeSet::from_iter(old.symmetric_difference(&new).map(|it| document::record_label(it)));
    (changed.len() <= RECORDS_NAMED).then_some(changed)
}
