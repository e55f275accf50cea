//! Finds a domain's zones, with as few calls as the account's shared listing allows.

use std::sync::OnceLock;
use std::time::Duration;

use aws_sdk_route53::Client;
use aws_sdk_route53::types::{ResourceTagSet, TagResourceType};
use tfleet_schemas::DnsName;
use tokio::time::Instant;

use super::route53::{Route53, is_private, zone_id};
use super::zone_listing::{EventStamp, NamedZone, Page, Zones};
use crate::error::Failure;

/// The most zones that `ListTagsForResources` takes.
const TAG_BATCH: usize = 10;
/// A search that follows another within `BUSY` waits for `GATHER`, so that more runs can share it.
const BUSY: Duration = Duration::from_secs(2);
const GATHER: Duration = Duration::from_millis(80);

/// A zone that was the only public one of its domain a moment ago. It may be gone.
pub(crate) struct Offer {
    pub(crate) id: String,
    /// Absent if Route 53 would not give several zones' tags at once.
    pub(crate) tags: Option<ResourceTagSet>,
}

impl Route53 {
    /// The zones that a domain has now. The listing is kept for the runs of `event`.
    pub(crate) async fn zones_named(
        &self,
        domain: &DnsName,
        event: Option<EventStamp>,
    ) -> Result<Vec<NamedZone>, Failure> {
        let asked_at = Instant::now();
        let mut known = self.listing.0.lock().await;
        loop {
            let page = match known.first_page.take() {
                Some(page) if page.sent_at > asked_at && page.covers(domain) => page,
                last => {
                    if !known.is_large && last.is_some_and(|it| it.sent_at.elapsed() < BUSY) {
                        tokio::time::sleep(GATHER).await;
                    }
                    self.page(Some(domain).filter(|_| known.is_large)).await?
                }
            };
            known.is_large |= !page.is_last;
            event.into_iter().for_each(|stamp| known.keep(stamp, &page.zones));
            if page.covers(domain) {
                let found = page.zones.get(domain).cloned().unwrap_or_default();
                known.first_page = page.start.is_none().then_some(page);
                return Ok(found);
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

    async fn page(&self, start: Option<&DnsName>) -> Result<Page, Failure> {
        let sent_at = OnceLock::new();
        let send = |it: &Client| {
            sent_at.get_or_init(Instant::now);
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
        let sent_at = sent_at.into_inner().expect("it has been answered");
        Ok(Page { sent_at, start: start.cloned(), zones, is_last: !page.is_truncated })
    }
}
