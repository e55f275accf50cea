//! Hosted zones, their records and health checks.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{
    Account, Address, Digest, DnsName, HealthCheck, Lookups, OwnedRecord, Policy, Record,
    RecordType, Resource, Zone, txt,
};

use crate::configuration::Section;
use crate::expression::Expression;
use crate::local_name::LocalName;
use crate::{AliasTarget, DeclaredSet, GeoLocation, Identity, RecordSet, RecordValue};

const HEALTH_CHECK: &str = "aws_route53_health_check";
/// The provider adds a suffix to it, and Route 53 limits the whole.
const REFERENCE_DIGITS: usize = 24;

/// A zone, with what rendering one record set needs to know about the others.
pub(crate) struct Stack<'a> {
    zone: &'a Zone,
    address: Address,
    account: &'a Account,
    lookups: &'a Lookups,
    sets: BTreeMap<(&'a DnsName, RecordType), Vec<&'a Record>>,
    own_checks: BTreeSet<Address>,
}

impl<'a> Stack<'a> {
    /// `None` if no resource declares the zone.
    pub(crate) fn new(
        account: &'a Account,
        lookups: &'a Lookups,
        resources: &'a [Resource],
    ) -> Option<Self> {
        let zone = resources.iter().find_map(|resource| match resource {
            Resource::Route53Zone(zone) => Some(zone),
            _ => None,
        })?;
        let belongs = |resource: &&Resource| !matches!(resource, Resource::Route53Record(owned) if owned.domain() != zone.domain());
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for set in resources.iter().filter(belongs).flat_map(Resource::records) {
            sets.entry((&set.name, set.record_type)).or_default().push(set);
        }
        let address = LocalName::of(zone.name.as_str()).address("aws_route53_zone");
        let mut stack = Self { zone, address, account, lookups, sets, own_checks: BTreeSet::new() };
        let checked = stack.sets.values().flatten().filter(|set| set.health_check.is_some());
        stack.own_checks = checked.map(|set| stack.local_name(set).address(HEALTH_CHECK)).collect();
        Some(stack)
    }

    pub(crate) fn zone(&self, zone: &Zone, out: &mut Section) {
        out.adopt = zone.spec.adopt;
        let mut arguments = vec![("name", Expression::text(zone.domain().escaped()))];
        let all = zone
            .spec
            .vpcs
            .iter()
            .chain(&self.lookups.other_vpcs)
            .filter(|_| !zone.spec.vpcs.is_empty());
        let all = all.map(|vpc| {
            (vpc.id.clone(), vpc.region.as_ref().unwrap_or(&self.account.region).clone())
        });
        if !zone.spec.vpcs.is_empty() {
            let block = |(id, region)| {
                Expression::block([
                    ("vpc_id", Expression::text(id)),
                    ("vpc_region", Expression::text(region)),
                ])
            };
            arguments.push(("vpc", Expression::List(all.clone().map(block).collect())));
        }
        let vpcs = zone.spec.vpcs.iter().map(|vpc| vpc.id.clone()).collect();
        let identity =
            Identity::Zone { domain: zone.domain().clone(), vpcs, associated: all.collect() };
        // Otherwise an import would overwrite the comment, strip the tags, and replace a zone that
        // has a reusable delegation set.
        let object = out
            .object(self.address.clone(), identity, arguments)
            .ignoring(&["comment", "tags", "tags_all"]);
        object.also_ignoring(["delegation_set_id".to_owned()]);
        for attribute in ["zone_id", "name_servers"] {
            out.output(attribute, Expression::Attribute(self.address.clone(), attribute));
        }
        zone.spec.records.iter().for_each(|set| self.record(set, out));
    }

    pub(crate) fn owned(&self, owned: &OwnedRecord, out: &mut Section) {
        if owned.domain() == self.zone.domain() {
            out.adopt = owned.spec.adopt;
            self.record(&owned.spec.record, out);
        }
    }

    fn record(&self, record: &Record, out: &mut Section) {
        let delegation = record.delegation(&self.zone.account);
        let delegated =
            delegation.as_ref().and_then(|zone| self.lookups.name_servers.get(&zone.topic()));
        let values = delegated.unwrap_or(&record.values);
        let health_check = record.health_check.as_ref().map(|check| {
            self.health_check(self.local_name(record).address(HEALTH_CHECK), check, out)
        });
        // A check of tfleet's stays for as long as a record names its id.
        let kept =
            record.health_check_id.as_ref().and_then(|id| self.lookups.named_health_checks.get(id));
        if let Some((address, check)) =
            kept.filter(|(address, _)| !self.own_checks.contains(address))
        {
            self.health_check(address.clone(), check, out);
        }

        let dotted: Vec<_> = values.iter().map(|value| record.record_type.dotted(value)).collect();
        let mut arguments = self.arguments(&record_set(record, &dotted));
        arguments.extend(
            health_check
                .iter()
                .map(|check| ("health_check_id", Expression::Attribute(check.clone(), "id"))),
        );

        // Route 53 refuses an alias whose target does not exist yet.
        let targets =
            record.local_target().and_then(|name| self.sets.get(&(name, record.record_type)));
        let targets = targets
            .into_iter()
            .flatten()
            .map(|target| self.local_name(target).address("aws_route53_record"));

        let (domain, name) = (self.zone.domain().clone(), record.name.clone());
        let keeps_strings = values.iter().any(|value| txt::has_several_strings(value));
        let set = record_set(record, values);
        let declared = DeclaredSet { domain, name, set, health_check, keeps_strings };
        let address = self.local_name(record).address("aws_route53_record");
        let object = out.object(address, Identity::Record(declared.into()), arguments);
        object.part_of(&self.address).after(targets);
        object.awaits = delegation.filter(|_| delegated.is_none()).map(|zone| zone.to_string());
    }

    fn arguments(&self, set: &RecordSet) -> Vec<(&'static str, Expression)> {
        let zone_id = Expression::Attribute(self.address.clone(), "zone_id");
        let text = |value: &Option<String>| value.as_ref().map(Expression::text);
        let number = |value: i64| Expression::Number(value.unsigned_abs());
        let only = |name, value| Expression::block([(name, value)]);
        let alias = |alias: &AliasTarget| {
            let zone = if alias.hosted_zone_id.is_empty() {
                zone_id.clone()
            } else {
                Expression::text(&alias.hosted_zone_id)
            };
            let health = Expression::Bool(alias.evaluate_target_health);
            Expression::block([
                ("name", Expression::text(&alias.dns_name)),
                ("zone_id", zone),
                ("evaluate_target_health", health),
            ])
        };
        let place = |place: &GeoLocation| {
            let GeoLocation { continent_code, country_code, subdivision_code } = place;
            let codes = [
                ("continent", continent_code),
                ("country", country_code),
                ("subdivision", subdivision_code),
            ];
            Expression::block(
                codes.into_iter().filter_map(|(name, code)| Some((name, text(code)?))),
            )
        };
        let arguments = [
            ("zone_id", Some(zone_id.clone())),
            ("name", Some(Expression::text(&set.name))),
            ("type", Some(Expression::text(&set.r#type))),
            ("ttl", set.ttl.map(number)),
            ("records", set.ttl.map(|_| Expression::texts(set.provider_values()))),
            ("alias", set.alias_target.as_ref().map(alias)),
            ("set_identifier", text(&set.set_identifier)),
            ("weighted_routing_policy", set.weight.map(|weight| only("weight", number(weight)))),
            ("latency_routing_policy", text(&set.region).map(|region| only("region", region))),
            ("geolocation_routing_policy", set.geo_location.as_ref().map(place)),
            ("failover_routing_policy", text(&set.failover).map(|role| only("type", role))),
            (
                "multivalue_answer_routing_policy",
                set.multi_value_answer.then_some(Expression::Bool(true)),
            ),
            ("health_check_id", text(&set.health_check_id)),
        ];
        arguments.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn health_check(&self, address: Address, check: &HealthCheck, out: &mut Section) -> Address {
        let reference =
            Digest::of(&(&self.zone.name, &address)).as_str()[..REFERENCE_DIGITS].to_owned();
        let optional = [
            ("fqdn", check.fqdn.as_ref().map(Expression::text)),
            ("ip_address", check.ip_address.map(Expression::text)),
            ("resource_path", check.resource_path.as_ref().map(Expression::text)),
            ("search_string", check.search_string.as_ref().map(Expression::text)),
        ];
        let arguments =
            optional.into_iter().filter_map(|(name, value)| Some((name, value?))).chain([
                ("type", Expression::text(check.protocol)),
                ("port", Expression::Number(check.port)),
                ("request_interval", Expression::Number(check.request_interval)),
                ("failure_threshold", Expression::Number(check.failure_threshold)),
                ("reference_name", Expression::text(&reference)),
            ]);
        // An import cannot recover the reference name, and a change to it is a replacement.
        let identity = Identity::HealthCheck { reference, check: check.clone().into() };
        let object = out.object(address.clone(), identity, arguments).ignoring(&["reference_name"]);
        // So that its record is updated before it is deleted.
        object.precautions.insert("create_before_destroy", Expression::Bool(true));
        address
    }

    fn local_name(&self, set: &Record) -> LocalName {
        let relative = set.name.relative_to(self.zone.domain()).unwrap_or(set.name.as_str());
        LocalName::record(relative, set.record_type).set(set.set_identifier())
    }
}

fn record_set(record: &Record, values: &[String]) -> RecordSet {
    let value = |text: &String| RecordValue {
        value: if record.record_type.is_text() { txt::encode(text) } else { text.clone() },
    };
    let mut set = RecordSet {
        name: record.name.escaped(),
        r#type: record.record_type.to_string(),
        set_identifier: record.set_identifier().map(str::to_owned),
        ttl: record.ttl().try_into().ok().filter(|_| record.alias.is_none()),
        resource_records: values.iter().map(value).collect(),
        alias_target: record.alias.as_ref().map(|alias| AliasTarget {
            hosted_zone_id: alias.zone_id.iter().map(ToString::to_string).collect(),
            dns_name: format!("{}.", alias.name.escaped()),
            evaluate_target_health: alias.evaluate_target_health,
        }),
        health_check_id: record.health_check_id.clone(),
        ..RecordSet::default()
    };
    match record.routing.clone().map(|routing| routing.policy) {
        Some(Policy::Weight(weight)) => set.weight = Some(weight.into()),
        Some(Policy::Region(region)) => set.region = Some(region.to_string()),
        Some(Policy::Failover(role)) => set.failover = Some(role),
        Some(Policy::Multivalue(_)) => set.multi_value_answer = true,
        Some(Policy::Geolocation(place)) => {
            let (continent_code, country_code, subdivision_code) =
                (place.continent, place.country, place.subdivision);
            set.geo_location = Some(GeoLocation { continent_code, country_code, subdivision_code });
        }
        None => {}
    }
    set
}
