//! Makes a version of each resource that an event alters, with the documents before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_ledger::{AcceptedEvent, Error, Known, Ledger, NewVersion, PastVersion, Placement};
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

/// What a resource was. Its document is absent if it is kept already, and nothing needs to read it.
type Before = Option<(Digest, Option<Value>)>;

/// Reads what the event is about to replace, so it has to be called before the event is stored.
pub(crate) async fn prepare(
    ledger: &Ledger,
    origin: Origin<'_>,
    sent: &[Resource],
    known: &Known,
    accepted: &AcceptedEvent,
) -> Result<Vec<NewVersion>, Error> {
    if accepted.dry_run {
        return Ok(Vec::new());
    }
    let mut earlier = earlier(ledger, known, accepted).await?;
    let sent = BTreeMap::from_iter(sent.iter().map(|it| (it.id().key(), it)));
    let mut versions = Vec::new();
    for (key, version) in &accepted.versions {
        let (before, old) = earlier.remove(key).flatten().unzip();
        if before == version.content {
            continue;
        }
        let (old, new) =
            (old.flatten(), sent.get(key).map(|it| document::to_send_again(json!(it))));
        let records =
            old.as_ref().zip(new.as_ref()).and_then(|(old, new)| changed_records(old, new));
        let documents = [before.clone().zip(old), version.content.clone().zip(new)];
        versions.push(NewVersion {
            key: key.clone(),
            documents: documents.into_iter().flatten().map(|(id, it)| (id, to_json(&it))).collect(),
            version: PastVersion {
                change_id: accepted.event.clone(),
                event_id: origin.event.id.clone(),
                source: origin.event.source.clone(),
                actor: origin.actor.to_owned(),
                at: Moment::of_stamp(version.stamp).unwrap_or_else(now),
                before,
                after: version.content.clone(),
                forget: version.forget,
                revision: version.revision.filter(|_| version.explicit),
                undoes: origin.undoes.cloned(),
                reason: origin.reason.map(str::to_owned),
                records,
            },
        });
    }
    Ok(versions)
}

async fn earlier(
    ledger: &Ledger,
    known: &Known,
    accepted: &AcceptedEvent,
) -> Result<BTreeMap<ResourceKey, Before>, Error> {
    let resources = known.resources.iter().filter(|(key, _)| accepted.versions.contains_key(key));
    let mut earlier = BTreeMap::new();
    let mut pairs = Vec::new();
    for (key, resource) in resources {
        let content = resource.version.as_ref().and_then(|it| it.content.clone());
        earlier.insert(key.clone(), content.map(|digest| (digest, None)));
        pairs.extend(resource.stacks.iter().map(|stack| (key, stack)));
    }
    // Most resources of a large event are sent again as they are, and need not be read.
    let stopped = ledger.stopped_resources(&pairs).await?;
    pairs.retain(|(key, _)| {
        let content = earlier[*key].as_ref().map(|(digest, _)| digest);
        stopped.contains(*key) || content != accepted.versions[*key].content.as_ref()
    });
    let mut placements = BTreeMap::<_, Vec<Placement>>::new();
    for ((key, _), placement) in pairs.iter().zip(ledger.placements(&pairs).await?) {
        placements.entry(*key).or_default().extend(placement);
    }
    for (key, placements) in placements {
        // A version that was rejected or cancelled is not what anyone wants to go back to.
        let entries = placements.iter().filter_map(|it| match it.stop {
            Some(_) => it.active.as_ref(),
            None => Some(&it.desired),
        });
        let entries = Vec::from_iter(entries.filter(|it| it.resource.is_some()));
        let before = document::assemble(entries.iter().copied()).map(|whole| {
            let mut contents = entries.iter().map(|it| &it.version.content);
            let first = contents.next().and_then(Option::clone);
            let is_one_version =
                entries.len() == placements.len() && contents.all(|it| *it == first);
            // Stacks that hold different versions add up to a document that nobody has sent.
            let digest = first.filter(|_| is_one_version).unwrap_or_else(|| digest_of(&whole));
            (digest, Some(whole))
        });
        earlier.insert(key.clone(), before);
    }
    Ok(earlier)
}

fn digest_of(document: &Value) -> Digest {
    let resource = serde_json::from_value::<Resource>(document.clone());
    resource.map_or_else(|_| Digest::of(document), |it| it.digest())
}

fn changed_records(old: &Value, new: &Value) -> Option<BTreeSet<String>> {
    (new["kind"] == Kind::Route53Zone.as_str()).then_some(())?;
    let [old, new] = [old, new].map(|zone| {
        BTreeSet::from_iter(
            document::records(zone).iter().map(|it| (document::record_label(it), to_json(it))),
        )
    });
    let changed: BTreeSet<_> =
        old.symmetric_difference(&new).map(|(label, _)| label.clone()).collect();
    (changed.len() <= RECORDS_NAMED).then_some(changed)
}
