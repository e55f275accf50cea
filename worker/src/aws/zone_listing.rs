//! Listings of an account's zones, which its runs share. Each zone is a stack, so without them an
//! event for many zones would spend most of the account's allowance on asking the same again.
//!
//! A listing that is older than the question never says that a zone is absent, or tfleet could make
//! the zone twice. It only offers a zone to adopt, and only to the event for which it was made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_sdk_route53::Client;
use aws_sdk_route53::types::{ResourceTagSet, TagResourceType};
use tfleet_schemas::DnsName;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::route53::{Route53, is_private, zone_id};
use crate::error::Failure;

const KEPT_FOR: Duration = Duration::from_secs(30);
/// The most zones that `ListTagsForResources` takes.
const TAG_BATCH: usize = 10;

/// When the ledger accepted an event. All the versions that it brought have this stamp.
pub(crate) type EventStamp = u64;
type Zones = BTreeMap<DnsName, Vec<NamedZone>>;

#[derive(Debug, Clone)]
pub(crate) struct NamedZone {
    pub(crate) id: String,
    pub(crate) is_private: bool,
}

/// It stays locked during a call, so that whoever asks meanwhile can use the answer.
#[derive(Debug, Default)]
pub(super) struct ZoneListing(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    /// The account's zones do not fit one page, so a listing starts at the domain that is wanted.
    is_large: bool,
    for_event: Option<ForEvent>,
}

#[derive(Debug)]
struct ForEvent {
    stamp: EventStamp,
    since: Instant,
    /// The id of each domain's one public zone, until it is asked for.
    offered: BTreeMap<DnsName, String>,
    asked: BTreeSet<DnsName>,
    /// By the zone's id.
    tags: BTreeMap<String, ResourceTagSet>,
    are_tags_refused: bool,
}

/// A zone that was the only public one of its domain a moment ago. It may be gone.
pub(crate) struct Offer {
    pub(crate) id: String,
    /// Absent if Route 53 would not give several zones' tags at once.
    pub(crate) tags: Option<ResourceTagSet>,
}

impl Route53 {
    /// The zones that a domain has now. The listing's other zones are kept for the other runs of `event`.
    pub(crate) async fn zones_named(
        &self,
        domain: &DnsName,
        event: Option<EventStamp>,
    ) -> Result<Vec<NamedZone>, Failure> {
        let Some(stamp) = event else {
            return Ok(self.page(Some(domain)).await?.0.remove(domain).unwrap_or_default());
        };
        let mut known = self.listing.0.lock().await;
        loop {
            let start = Some(domain).filter(|_| known.is_large);
            let (mut zones, is_last) = self.page(start).await?;
            known.is_large |= !is_last;
            known.keep(stamp, domain, &zones);
            if start.is_some() || is_last || zones.contains_key(domain) {
                return Ok(zones.remove(domain).unwrap_or_default());
            }
        }
    }

    /// What an earlier listing for the same event had for a domain. Each zone is offered once.
    pub(crate) async fn offer(&self, domain: &DnsName, event: EventStamp) -> Option<Offer> {
        let mut known = self.listing.0.lock().await;
        let kept = known.for_event.as_mut().filter(|it| it.serves(event))?;
        let id = kept.offered.remove(domain)?;
        kept.asked.insert(domain.clone());
        if !(kept.tags.contains_key(&id) || kept.are_tags_refused) {
            // Stacks run roughly in the order of their names.
            let next = kept.offered.range(domain..).chain(kept.offered.range(..domain));
            let next = next.map(|(_, id)| id).filter(|it| !kept.tags.contains_key(*it));
            let ids = Vec::from_iter([&id].into_iter().chain(next).take(TAG_BATCH).cloned());
            let send = |it: &Client| {
                let tags = it.list_tags_for_resources().resource_type(TagResourceType::Hostedzone);
                tags.set_resource_ids(Some(ids.clone())).send()
            };
            // The role may not allow this action, or one of those zones.
            match self.call("list tags", send).await {
                Ok(answer) => {
                    let sets = answer.resource_tag_sets.into_iter();
                    kept.tags.extend(sets.filter_map(|it| Some((it.resource_id.clone()?, it))));
                }
                Err(_) => kept.are_tags_refused = true,
            }
        }
        Some(Offer { tags: kept.tags.remove(&id), id })
    }

    /// The domains whose zones are all on the page, and whether no page follows.
    async fn page(&self, start: Option<&DnsName>) -> Result<(Zones, bool), Failure> {
        let send = |it: &Client| {
            it.list_hosted_zones_by_name().set_dns_name(start.map(DnsName::escaped)).send()
        };
        let page = self.call("list hosted zones", send).await?;
        let mut zones = Zones::new();
        for zone in page.hosted_zones() {
            if let Ok(domain) = zone.name().parse() {
                let zone = NamedZone { id: zone_id(zone), is_private: is_private(zone) };
                zones.entry(domain).or_default().push(zone);
            }
        }
        let cut = page.hosted_zones().last().and_then(|it| it.name().parse().ok());
        if let Some(cut) = cut.filter(|it| page.is_truncated && Some(it) != start) {
            zones.remove(&cut);
        }
        Ok((zones, !page.is_truncated))
    }
}

impl Known {
    fn keep(&mut self, stamp: EventStamp, asked: &DnsName, zones: &Zones) {
        self.for_event.take_if(|it| !it.serves(stamp));
        let kept = self.for_event.get_or_insert_with(|| ForEvent {
            stamp,
            since: Instant::now(),
            offered: BTreeMap::new(),
            asked: BTreeSet::new(),
            tags: BTreeMap::new(),
            are_tags_refused: false,
        });
        kept.asked.insert(asked.clone());
        for (domain, zones) in zones {
            match Vec::from_iter(zones.iter().filter(|it| !it.is_private))[..] {
                [only] if !kept.asked.contains(domain) => {
                    kept.offered.insert(domain.clone(), only.id.clone())
                }
                _ => kept.offered.remove(domain),
            };
        }
    }
}

impl ForEvent {
    fn serves(&self, stamp: EventStamp) -> bool {
        self.stamp == stamp && self.since.elapsed() < KEPT_FOR
    }
}
