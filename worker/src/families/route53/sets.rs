//! Listing a zone's record sets, and changing several at once.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_route53::Client;
use aws_sdk_route53::error::BuildError;
use aws_sdk_route53::types::{
    self, Change, ChangeAction, ChangeBatch, ChangeInfo, ChangeStatus, ResourceRecordSet,
};
use tfleet_render::{AliasTarget, GeoLocation, RecordSet, RecordValue};
use tfleet_schemas::{Address, DnsName, Reason};

use crate::aws::Route53;
use crate::error::Failure;

/// Route 53's largest page, and one that nearly always holds all the sets of a name.
const PAGE_SIZES: (i32, i32) = (300, 20);

#[derive(Debug, Clone)]
pub(super) struct LiveSet {
    pub(super) set: RecordSet,
    /// Present if `set` does not have all of it. A deletion must repeat the set exactly.
    listed: Option<Box<ResourceRecordSet>>,
}

/// Some of a zone's record sets.
#[derive(Debug, Default)]
pub(super) struct Listed {
    pub(super) sets: BTreeMap<Address, LiveSet>,
    /// The names that were asked for, or `None` if it has the whole zone.
    names: Option<BTreeSet<DnsName>>,
    pub(super) is_zone_gone: bool,
}

/// One entry of a batch.
pub(super) enum Write<'a> {
    Delete(&'a LiveSet),
    Create(&'a RecordSet),
    Upsert(&'a RecordSet),
}

impl Listed {
    pub(super) async fn all(
        route53: &Route53,
        zone: &str,
        domain: &DnsName,
    ) -> Result<Self, Failure> {
        let mut listed = Self::default();
        listed.add(domain, list(route53, zone, None).await?);
        Ok(listed)
    }

    /// Has at least the sets of `names`, in as few calls as a zone of about `size` sets allows.
    pub(super) async fn of(
        route53: &Route53,
        (zone, domain): (&str, &DnsName),
        names: BTreeSet<DnsName>,
        size: usize,
    ) -> Result<Self, Failure> {
        if names.len() > 1 + size / PAGE_SIZES.0 as usize {
            return Self::all(route53, zone, domain).await;
        }
        let mut listed = Self::default();
        for name in &names {
            listed.add(domain, list(route53, zone, Some(name)).await?);
        }
        Ok(Self { names: Some(names), ..listed })
    }

    pub(super) fn covers(&self, name: &DnsName) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(name))
    }

    fn add(&mut self, domain: &DnsName, found: Option<Vec<LiveSet>>) {
        self.is_zone_gone |= found.is_none();
        let found = found.into_iter().flatten();
        self.sets.extend(found.filter_map(|live| Some((live.set.address(domain)?, live))));
    }
}

/// Sends one batch, which Route 53 carries out whole or not at all.
pub(super) async fn change(
    route53: &Route53,
    zone: &str,
    writes: &[Write<'_>],
) -> Result<Option<ChangeInfo>, Failure> {
    let change = |write: &Write| {
        let (action, set) = match write {
            Write::Delete(LiveSet { listed: Some(listed), .. }) => {
                (ChangeAction::Delete, (**listed).clone())
            }
            Write::Delete(live) => (ChangeAction::Delete, for_sdk(&live.set)?),
            Write::Create(set) => (ChangeAction::Create, for_sdk(set)?),
            Write::Upsert(set) => (ChangeAction::Upsert, for_sdk(set)?),
        };
        Change::builder().action(action).resource_record_set(set).build()
    };
    let changes = writes.iter().map(change).collect::<Result<_, _>>();
    let batch =
        changes.and_then(|changes| ChangeBatch::builder().set_changes(Some(changes)).build());
    let batch =
        batch.map_err(|error| Failure::permanent(Reason::TerraformFailed, error.to_string()))?;

    let send = |it: &Client| {
        it.change_resource_record_sets().hosted_zone_id(zone).change_batch(batch.clone()).send()
    };
    Ok(route53.call("change record sets", send).await?.change_info)
}

/// The id of a change that Route 53's name servers do not all have yet.
pub(super) fn pending_id(change: Option<ChangeInfo>) -> Option<String> {
    change.filter(|it| it.status != ChangeStatus::Insync).map(|it| it.id)
}

/// Route 53 forgets a change only long after it is in sync.
pub(super) async fn is_in_sync(route53: &Route53, id: &str) -> Result<bool, Failure> {
    let found = route53
        .optional("read a change", "NoSuchChange", |it| it.get_change().id(id).send())
        .await?;
    Ok(pending_id(found.and_then(|it| it.change_info)).is_none())
}

/// `None` if the zone is gone.
pub(super) async fn list(
    route53: &Route53,
    zone: &str,
    only: Option<&DnsName>,
) -> Result<Option<Vec<LiveSet>>, Failure> {
    let is_wanted = |name: &str| only.is_none_or(|only| name.parse().as_ref() == Ok(only));
    let (mut sets, mut start) =
        (Vec::new(), (only.map(|name| name.escaped().replace('*', r"\052")), None, None));
    loop {
        let send = |it: &Client| {
            let (name, kind, identifier) = start.clone();
            let listing = it.list_resource_record_sets().hosted_zone_id(zone);
            let listing =
                listing.max_items(if only.is_some() { PAGE_SIZES.1 } else { PAGE_SIZES.0 });
            listing
                .set_start_record_name(name)
                .set_start_record_type(kind)
                .set_start_record_identifier(identifier)
                .send()
        };
        let Some(page) =
            route53.optional("list a zone's records", "NoSuchHostedZone", send).await?
        else {
            return Ok(None);
        };
        sets.extend(
            page.resource_record_sets
                .into_iter()
                .filter(|set| is_wanted(set.name()))
                .map(LiveSet::from),
        );
        start = (page.next_record_name, page.next_record_type, page.next_record_identifier);
        if !(page.is_truncated && start.0.as_deref().is_some_and(is_wanted)) {
            return Ok(Some(sets));
        }
    }
}

impl From<RecordSet> for LiveSet {
    fn from(set: RecordSet) -> Self {
        Self { set, listed: None }
    }
}

impl From<ResourceRecordSet> for LiveSet {
    fn from(listed: ResourceRecordSet) -> Self {
        let it = listed.clone();
        let unsupported = [
            ("CidrRoutingConfig", it.cidr_routing_config.is_some()),
            ("GeoProximityLocation", it.geo_proximity_location.is_some()),
            ("TrafficPolicyInstanceId", it.traffic_policy_instance_id.is_some()),
        ];
        let set = RecordSet {
            name: it.name,
            r#type: it.r#type.to_string(),
            set_identifier: it.set_identifier,
            weight: it.weight,
            region: it.region.map(|region| region.to_string()),
            geo_location: it.geo_location.map(|place| GeoLocation {
                continent_code: place.continent_code,
                country_code: place.country_code,
                subdivision_code: place.subdivision_code,
            }),
            failover: it.failover.map(|role| role.to_string()),
            multi_value_answer: it.multi_value_answer.unwrap_or(false),
            ttl: it.ttl.filter(|_| it.alias_target.is_none()),
            resource_records: it
                .resource_records
                .into_iter()
                .flatten()
                .map(|one| RecordValue { value: one.value })
                .collect(),
            alias_target: it.alias_target.map(|alias| AliasTarget {
                hosted_zone_id: alias.hosted_zone_id,
                dns_name: alias.dns_name,
                evaluate_target_health: alias.evaluate_target_health,
            }),
            health_check_id: it.health_check_id,
            unsupported: unsupported.into_iter().filter(|(_, present)| *present).collect(),
        };
        Self { listed: (for_sdk(&set).ok().as_ref() != Some(&listed)).then(|| listed.into()), set }
    }
}

fn for_sdk(set: &RecordSet) -> Result<ResourceRecordSet, BuildError> {
    let set = set.clone();
    let values = set
        .resource_records
        .into_iter()
        .map(|one| types::ResourceRecord::builder().value(one.value).build());
    let alias = set.alias_target.map(|alias| {
        let target = types::AliasTarget::builder()
            .hosted_zone_id(alias.hosted_zone_id)
            .dns_name(alias.dns_name);
        target.evaluate_target_health(alias.evaluate_target_health).build()
    });
    let place = set.geo_location.map(|place| {
        let area = types::GeoLocation::builder().set_continent_code(place.continent_code);
        area.set_country_code(place.country_code)
            .set_subdivision_code(place.subdivision_code)
            .build()
    });
    ResourceRecordSet::builder()
        .name(set.name)
        .r#type(set.r#type.as_str().into())
        .set_set_identifier(set.set_identifier)
        .set_weight(set.weight)
        .set_region(set.region.as_deref().map(Into::into))
        .set_geo_location(place)
        .set_failover(set.failover.as_deref().map(Into::into))
        .set_multi_value_answer(set.multi_value_answer.then_some(true))
        .set_ttl(set.ttl)
        .set_resource_records(alias.is_none().then(|| values.collect()).transpose()?)
        .set_alias_target(alias.transpose()?)
        .set_health_check_id(set.health_check_id)
        .build()
}
