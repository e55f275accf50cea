//! Listing a zone's record sets, and changing several at once.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_route53::error::{BuildError, ProvideErrorMetadata};
use aws_sdk_route53::types::{self, Change, ChangeAction, ChangeBatch, ResourceRecordSet};
use tfleet_render::{AliasTarget, GeoLocation, RecordSet, RecordValue};
use tfleet_schemas::{Address, DnsName, Reason};

use crate::aws::{Route53, failure};
use crate::error::Failure;

/// Up to this many names are asked for one by one. For more, listing the zone takes fewer calls.
const FEW_NAMES: usize = 10;
/// Route 53's largest page, and one that nearly always holds all the sets of a name.
const PAGE_SIZES: (i32, i32) = (300, 20);

#[derive(Debug, Clone)]
pub(super) struct LiveSet {
    pub(super) set: RecordSet,
    /// A deletion must repeat the set exactly, with whatever tfleet does not understand of it.
    listed: ResourceRecordSet,
}

/// The zone's record sets: at least those of `names`, or else all. A zone that is gone has none.
pub(super) async fn find(
    route53: &Route53,
    zone: &str,
    domain: &DnsName,
    names: Option<&BTreeSet<&DnsName>>,
) -> Result<BTreeMap<Address, LiveSet>, Failure> {
    let mut sets = Vec::new();
    match names.filter(|names| names.len() <= FEW_NAMES) {
        Some(names) => {
            for name in names {
                sets.extend(list(route53, zone, Some(name)).await?);
            }
        }
        None => sets = list(route53, zone, None).await?,
    }
    Ok(sets.into_iter().filter_map(|live| Some((live.set.address(domain)?, live))).collect())
}

/// Deletes and creates in one batch, which Route 53 carries out whole or not at all.
pub(super) async fn exchange(
    route53: &Route53,
    zone: &str,
    old: &[&LiveSet],
    new: &[RecordSet],
) -> Result<(), Failure> {
    let change = |action, set| Change::builder().action(action).resource_record_set(set).build();
    let deletions = old.iter().map(|live| change(ChangeAction::Delete, live.listed.clone()));
    let creations = new.iter().map(|set| change(ChangeAction::Create, for_sdk(set)?));
    let changes = deletions.chain(creations).collect::<Result<_, _>>();
    let batch =
        changes.and_then(|changes| ChangeBatch::builder().set_changes(Some(changes)).build());
    let batch =
        batch.map_err(|error| Failure::permanent(Reason::TerraformFailed, error.to_string()))?;

    let call = route53
        .next_call()
        .await
        .change_resource_record_sets()
        .hosted_zone_id(zone)
        .change_batch(batch);
    call.send().await.map(drop).map_err(|error| failure("change record sets", &error))
}

pub(super) async fn list(
    route53: &Route53,
    zone: &str,
    only: Option<&DnsName>,
) -> Result<Vec<LiveSet>, Failure> {
    let is_wanted = |name: &str| only.is_none_or(|only| name.parse().as_ref() == Ok(only));
    let (mut sets, mut start) =
        (Vec::new(), (only.map(|name| name.escaped().replace('*', r"\052")), None, None));
    loop {
        let listing = route53.next_call().await.list_resource_record_sets().hosted_zone_id(zone);
        let listing = listing.max_items(if only.is_some() { PAGE_SIZES.1 } else { PAGE_SIZES.0 });
        let listing = listing.set_start_record_name(start.0).set_start_record_type(start.1);
        let page = match listing.set_start_record_identifier(start.2).send().await {
            Err(error) if error.code() == Some("NoSuchHostedZone") => return Ok(Vec::new()),
            page => page.map_err(|error| failure("list a zone's records", &error))?,
        };
        sets.extend(
            page.resource_record_sets
                .into_iter()
                .filter(|set| is_wanted(set.name()))
                .map(LiveSet::from),
        );
        start = (page.next_record_name, page.next_record_type, page.next_record_identifier);
        if !(page.is_truncated && start.0.as_deref().is_some_and(is_wanted)) {
            return Ok(sets);
        }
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
        Self { set, listed }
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
