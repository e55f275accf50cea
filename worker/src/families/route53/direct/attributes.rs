//! Objects as the provider shows them, in a state and in a plan.

use serde::Serialize;
use serde_json::{Value, json};
use tfleet_render::RecordSet;
use tfleet_schemas::{Action, Address, DnsName};
use tfleet_terraform::{Error, ObjectChange, PlanDetail, PlanWriter};

use super::plan::{Step, ZonePlan};
use super::read::{CHECK_SCHEMA, RECORD_SCHEMA, ZONE_SCHEMA};
use crate::families::route53::sets::LiveSet;

/// What only an object's creation settles.
const NEW_ZONE: &[&str] = &[
    "/arn",
    "/enable_accelerated_recovery",
    "/id",
    "/name_servers",
    "/primary_name_server",
    "/tags_all",
    "/zone_id",
];
const NEW_CHECK: &[&str] = &["/arn", "/enable_sni", "/id", "/regions", "/tags_all", "/triggers"];
const NEW_RECORD: &[&str] = &["/allow_overwrite", "/fqdn", "/id"];

pub(super) fn of_record(set: &RecordSet, zone_id: &str) -> Value {
    let plain =
        |name: &str| name.parse().map_or_else(|_| name.to_owned(), |it: DnsName| it.escaped());
    let text = |value: &Option<String>| value.clone().unwrap_or_default();
    let block = |value: Option<Value>| Value::from_iter(value);
    let (name, mut values) = (plain(&set.name), set.provider_values());
    values.sort();
    let identifier: String = set.set_identifier.iter().flat_map(|it| ["_", it]).collect();
    let alias = set.alias_target.as_ref().map(|it| {
        json!({"name": plain(&it.dns_name), "zone_id": it.hosted_zone_id, "evaluate_target_health": it.evaluate_target_health})
    });
    let place = set.geo_location.as_ref().map(|it| {
        json!({"continent": text(&it.continent_code), "country": text(&it.country_code), "subdivision": text(&it.subdivision_code)})
    });
    json!({
        "id": format!("{zone_id}_{name}_{}{identifier}", set.r#type),
        "zone_id": zone_id, "name": name, "fqdn": name, "type": set.r#type,
        "ttl": set.ttl.unwrap_or_default(), "records": values, "alias": block(alias),
        "set_identifier": text(&set.set_identifier), "health_check_id": text(&set.health_check_id),
        "weighted_routing_policy": block(set.weight.map(|it| json!({"weight": it}))),
        "latency_routing_policy": block(set.region.as_ref().map(|it| json!({"region": it}))),
        "failover_routing_policy": block(set.failover.as_ref().map(|it| json!({"type": it}))),
        "geolocation_routing_policy": block(place),
        "multivalue_answer_routing_policy": set.multi_value_answer,
        "cidr_routing_policy": [], "geoproximity_routing_policy": [], "allow_overwrite": null, "timeouts": null,
    })
}

pub(super) fn plan_json(
    plan: &ZonePlan,
    (provider_name, version): (&str, &str),
    is_for_policy: bool,
) -> Result<PlanDetail, Error> {
    let mut writer = PlanWriter::new(provider_name.to_owned(), is_for_policy);
    let mut add = |address: &Address, change: ObjectChange| {
        if !(change.before.is_null() && change.after.is_null()) {
            let import_id = plan.imports.get(address).filter(|_| !change.before.is_null()).cloned();
            let block = || Some(plan.configuration.objects().get(address)?.as_planned());
            writer.add(address, ObjectChange { import_id, ..change }, block);
        }
    };
    for (address, step) in &plan.checks {
        let mut change = change(step, CHECK_SCHEMA, NEW_CHECK);
        if let Step { before: Some(old), after: Some(new), action: Some(Action::Replace) } = step {
            change.replaced_for = old.fixed_differences(new);
        }
        unset(
            &mut change,
            &["fqdn", "insufficient_data_health_status", "invert_healthcheck", "ip_address"],
        );
        unset(&mut change, &["resource_path", "routing_control_arn", "search_string"]);
        add(address, change);
    }
    for (address, step) in &plan.sets {
        add(address, record_change(step, plan.zone_id.as_deref().unwrap_or_default()));
    }
    for (address, step) in &plan.zone {
        add(address, change(step, ZONE_SCHEMA, NEW_ZONE));
    }
    writer.finish(version, &plan.configuration.planned_providers(provider_name))
}

fn change<T: Serialize>(
    step: &Step<T>,
    schema_version: u64,
    settled_by_creation: &[&'static str],
) -> ObjectChange {
    let is_new = matches!(step.action, Some(Action::Create | Action::Replace));
    let unknown = if is_new { settled_by_creation.to_vec() } else { Vec::new() };
    ObjectChange {
        schema_version,
        before: json!(step.before),
        after: json!(step.after),
        unknown,
        ..ObjectChange::default()
    }
}

fn record_change(step: &Step<LiveSet>, zone_id: &str) -> ObjectChange {
    let shown = |it: &Option<LiveSet>| it.as_ref().map(|it| of_record(&it.set, zone_id));
    let shown =
        Step { before: shown(&step.before), after: shown(&step.after), action: step.action };
    let mut change = change(&shown, RECORD_SCHEMA, NEW_RECORD);
    unset(
        &mut change,
        &["health_check_id", "multivalue_answer_routing_policy", "records", "set_identifier"],
    );
    let Some(LiveSet { set, .. }) = step.after.as_ref().filter(|_| step.action.is_some()) else {
        return change;
    };

    if set.ttl.is_none() && change.before["ttl"] != 0 {
        change.after["ttl"] = Value::Null;
    }
    if let Some(Value::Object(place)) =
        change.after.pointer_mut("/geolocation_routing_policy/0").filter(|_| step.before.is_none())
    {
        place.values_mut().filter(|it| **it == "").for_each(|it| *it = Value::Null);
    }
    let unknown = [
        ("/zone_id", zone_id.is_empty()),
        (
            "/alias/0/zone_id",
            set.alias_target.as_ref().is_some_and(|it| it.hosted_zone_id.is_empty()),
        ),
        ("/health_check_id", set.health_check_id.as_deref() == Some("")),
    ];
    change
        .unknown
        .extend(unknown.into_iter().filter(|(_, is_unknown)| *is_unknown).map(|(path, _)| path));
    change
}

/// An argument that the configuration does not set is null in a plan, unless it was blank before too.
fn unset(change: &mut ObjectChange, arguments: &[&str]) {
    let is_new = change.before.is_null() || !change.replaced_for.is_empty();
    for name in if change.after.is_null() { &[] } else { arguments } {
        let after = &change.after[name];
        let is_blank = *after == "" || *after == false || (is_new && *after == json!([]));
        if is_blank && (is_new || change.before[name] != *after) {
            change.after[name] = Value::Null;
        }
    }
}
