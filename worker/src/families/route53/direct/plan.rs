//! The difference between what is declared and what Route 53 has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tfleet_render::{Configuration, DeclaredSet, Identity, RecordSet};
use tfleet_schemas::{Action, Address, Change};

use super::read::Current;
use crate::families::direct::PlanRequest;
use crate::families::route53::checks::Check;
use crate::families::route53::sets::{Listed, LiveSet};
use crate::families::route53::zones::{Association, HostedZone};

pub(super) struct ZonePlan {
    pub(super) configuration: Configuration,
    pub(super) zone: BTreeMap<Address, Step<HostedZone>>,
    pub(super) zone_id: Option<String>,
    pub(super) checks: BTreeMap<Address, Step<Check>>,
    pub(super) spares: BTreeMap<Address, Vec<Check>>,
    pub(super) sets: BTreeMap<Address, Step<LiveSet>>,
    pub(super) imports: BTreeMap<Address, String>,
    pub(super) listed: Arc<Listed>,
}

/// One object before the plan and after it. Ids that are not known yet are empty.
pub(super) struct Step<T> {
    pub(super) before: Option<T>,
    pub(super) after: Option<T>,
    pub(super) action: Option<Action>,
}

impl ZonePlan {
    pub(super) fn new(
        PlanRequest { configuration, pinned, .. }: &PlanRequest<'_>,
        current: Current,
    ) -> Self {
        let Current { zone, zone_id, checks, spares, sets, imports, listed } = current;
        let identity =
            |address: &Address| configuration.objects().get(address).map(|it| &it.identity);

        let zone = steps(zone, pinned, |address, before: Option<&HostedZone>| {
            let Identity::Zone { domain, associated, .. } = identity(address)? else { return None };
            let association = |(id, region): (&_, &_)| Association {
                vpc_id: format!("{id}"),
                vpc_region: format!("{region}"),
            };
            let vpc = associated.iter().map(association).collect();
            let Some(before) = before else { return Some((HostedZone::new(domain, vpc), None)) };
            let mut after = before.clone();
            after.vpc = vpc;
            Some((after.clone(), (after != *before).then_some(Action::Update)))
        });

        let checks = steps(checks, pinned, |address, before: Option<&Check>| {
            let Identity::HealthCheck { reference, check } = identity(address)? else {
                return None;
            };
            let new = Check::new(check, reference);
            Some(match before {
                Some(before) if before.fixed_differences(&new).is_empty() => {
                    let after = before.as_declared(check);
                    let has_spares = spares.get(address).is_some_and(|it| !it.is_empty());
                    (after.clone(), (after != *before || has_spares).then_some(Action::Update))
                }
                _ => (new, Some(Action::Replace)),
            })
        });

        let sets = steps(sets, pinned, |address, before: Option<&LiveSet>| {
            let Identity::Record(declared) = identity(address)? else { return None };
            let check_id = |it: &Address| Some(checks.get(it)?.after.as_ref()?.id.clone());
            let after = wanted(declared, before, zone_id.as_deref().unwrap_or_default(), check_id);
            Some(match before.filter(|it| declared.means_the_same(&after, &it.set)) {
                Some(same) => (same.clone(), None),
                None => (after.into(), Some(Action::Update)),
            })
        });
        Self {
            configuration: configuration.clone(),
            zone,
            zone_id,
            checks,
            spares,
            sets,
            imports,
            listed,
        }
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        fn of<T>(
            steps: &BTreeMap<Address, Step<T>>,
            imports: &BTreeMap<Address, String>,
        ) -> Vec<Change> {
            let own = steps.iter().flat_map(|(address, step)| {
                let import = (imports.contains_key(address) && step.before.is_some())
                    .then_some(Action::Import);
                import
                    .into_iter()
                    .chain(step.action)
                    .map(|action| Change { address: address.clone(), action })
            });
            own.collect()
        }
        let mut all = [
            of(&self.checks, &self.imports),
            of(&self.sets, &self.imports),
            of(&self.zone, &self.imports),
        ]
        .concat();
        all.sort();
        all
    }
}

/// A declared set as it is to be sent. A value that Route 53 has already keeps its spelling.
fn wanted(
    declared: &DeclaredSet,
    live: Option<&LiveSet>,
    zone_id: &str,
    check_id: impl Fn(&Address) -> Option<String>,
) -> RecordSet {
    let held = live.map_or(&[][..], |it| &it.set.resource_records);
    RecordSet { resource_records: declared.spelt_like(held), ..declared.in_zone(zone_id, check_id) }
}

/// `declared` gives an object as it is to be and, if it exists, what that takes.
fn steps<T: Clone>(
    current: BTreeMap<Address, Option<T>>,
    pinned: &BTreeSet<Address>,
    declared: impl Fn(&Address, Option<&T>) -> Option<(T, Option<Action>)>,
) -> BTreeMap<Address, Step<T>> {
    let step = |(address, before): (Address, Option<T>)| {
        let (after, action) = match (declared(&address, before.as_ref()), &before) {
            (None, None) => (None, None),
            (None, Some(_)) => (None, Some(Action::Delete)),
            (Some((new, _)), None) => (Some(new), Some(Action::Create)),
            (Some(_), Some(_)) if pinned.contains(&address) => (before.clone(), None),
            (Some((new, action)), Some(_)) => (Some(new), action),
        };
        (address, Step { before, after, action })
    };
    current.into_iter().map(step).collect()
}
