//! Listings of an account's zones, which its runs share. Each zone is a stack, so without them an
//! event for many zones would spend most of the account's allowance on asking the same again.
//!
//! A listing that is older than the question never says that a zone is absent, or tfleet could make
//! the zone twice. It only offers a zone to adopt, and only to the event for which it was made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_sdk_route53::types::ResourceTagSet;
use tfleet_schemas::DnsName;
use tokio::sync::Mutex;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(30);

/// When the ledger accepted an event. All the versions that it brought have this stamp.
pub(crate) type EventStamp = u64;
pub(super) type Zones = BTreeMap<DnsName, Vec<NamedZone>>;

#[derive(Debug, Clone)]
pub(crate) struct NamedZone {
    pub(crate) id: String,
    pub(crate) is_private: bool,
}

/// It stays locked during a call, so that whoever asks meanwhile can use the answer.
#[derive(Debug, Default)]
pub(super) struct ZoneListing(pub(super) Mutex<Known>);

#[derive(Debug, Default)]
pub(super) struct Known {
    /// The account's zones do not fit one page, so a listing starts at the domain that is wanted.
    pub(super) is_large: bool,
    /// The last that was read. It also answers those who asked while it waited for the allowance.
    pub(super) first_page: Option<Page>,
    pub(super) for_event: Option<ForEvent>,
}

#[derive(Debug)]
pub(super) struct Page {
    pub(super) sent_at: Instant,
    pub(super) start: Option<DnsName>,
    /// Only the domains whose zones are all on the page.
    pub(super) zones: Zones,
    pub(super) is_last: bool,
}

#[derive(Debug)]
pub(super) struct ForEvent {
    stamp: EventStamp,
    since: Instant,
    /// The id of each domain's one public zone, until it is asked for.
    pub(super) offered: BTreeMap<DnsName, String>,
    pub(super) asked: BTreeSet<DnsName>,
    /// By the zone's id.
    pub(super) tags: BTreeMap<String, ResourceTagSet>,
    pub(super) are_tags_refused: bool,
}

impl Known {
    pub(super) fn keep(&mut self, stamp: EventStamp, zones: &Zones) {
        self.for_event.take_if(|it| !it.serves(stamp));
        let kept = self.for_event.get_or_insert_with(|| ForEvent {
            stamp,
            since: Instant::now(),
            offered: BTreeMap::new(),
            asked: BTreeSet::new(),
            tags: BTreeMap::new(),
            are_tags_refused: false,
        });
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

impl Page {
    pub(super) fn covers(&self, domain: &DnsName) -> bool {
        match &self.start {
            Some(start) => start == domain,
            None => self.is_last || self.zones.contains_key(domain),
        }
    }
}

impl ForEvent {
    pub(super) fn serves(&self, stamp: EventStamp) -> bool {
        self.stamp == stamp && self.since.elapsed() < KEPT_FOR
    }
}
