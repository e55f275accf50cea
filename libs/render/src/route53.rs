//! Hosted zones and their records.

use std::collections::BTreeMap;

use tfleet_schemas::{Address, Alias, DnsName, Record, RecordType, Zone};

use crate::configuration::Section;
use crate::expression::Expression;
use crate::local_name::LocalName;
use crate::{Identity, txt};

pub(crate) fn zone(zone: &Zone, out: &mut Section) {
    out.adopt = zone.spec.adopt;
    let address = LocalName::of(zone.name.as_str()).address("aws_route53_zone");
    let domain = zone.domain();
    // Otherwise an import would overwrite the comment and strip the tags.
    let ignored = ["comment", "tags", "tags_all"].map(Expression::Keyword);
    let lifecycle = Expression::block([("ignore_changes", Expression::List(ignored.into()))]);
    out.object(
        address.clone(),
        Identity::Zone { domain: domain.escaped() },
        [("name", Expression::text(domain.escaped())), ("lifecycle", lifecycle)],
    );
    for attribute in ["zone_id", "name_servers"] {
        out.output(attribute, Expression::Attribute(address.clone(), attribute));
    }

    // The name servers at the apex are the ones that Route 53 gave this zone.
    let managed = |record: &&Record| (&record.name, record.record_type) != (domain, RecordType::Ns);
    let records = zone.spec.records.iter().filter(managed);
    let records: Records = records.map(|set| ((&set.name, set.record_type), set)).collect();
    for set in records.values() {
        let target = set.local_target().and_then(|name| records.get(&(name, set.record_type)));
        record(set, target.copied(), &address, domain, out);
    }
}

type Records<'a> = BTreeMap<(&'a DnsName, RecordType), &'a Record>;

/// `target` is the declared record set that this one is an alias of.
fn record(
    set: &Record,
    target: Option<&Record>,
    zone: &Address,
    domain: &DnsName,
    out: &mut Section,
) {
    let zone_id = Expression::Attribute(zone.clone(), "zone_id");
    let (name, record_type) = (set.name.escaped(), set.record_type.to_string());
    let mut arguments = vec![
        ("zone_id", zone_id.clone()),
        ("name", Expression::text(&name)),
        ("type", Expression::text(&record_type)),
    ];
    match &set.alias {
        Some(to) => arguments.push(("alias", alias(to, zone_id))),
        None => {
            arguments.extend([("ttl", Expression::Number(set.ttl())), ("records", values(set))])
        }
    }
    // Route 53 refuses an alias whose target does not exist yet.
    if let Some(target) = target {
        let target = Expression::Object(record_address(target, domain));
        arguments.push(("depends_on", Expression::List(vec![target])));
    }
    let identity = Identity::Record { zone: zone.clone(), name, record_type };
    out.object(record_address(set, domain), identity, arguments);
}

fn record_address(set: &Record, domain: &DnsName) -> Address {
    let relative = set.name.relative_to(domain).unwrap_or(set.name.as_str());
    LocalName::record(relative, set.record_type).address("aws_route53_record")
}

fn values(set: &Record) -> Expression {
    let value = |text: &String| match set.record_type {
        RecordType::Txt => Expression::Text(txt::encode(text)),
        _ => Expression::text(text),
    };
    Expression::List(set.values.iter().map(value).collect())
}

fn alias(alias: &Alias, own_zone_id: Expression) -> Expression {
    Expression::block([
        ("name", Expression::Text(format!("{}.", alias.name.escaped()))),
        ("zone_id", alias.zone_id.as_ref().map_or(own_zone_id, Expression::text)),
        ("evaluate_target_health", Expression::Bool(alias.evaluate_target_health)),
    ])
}
