//! Hosted zones, their record sets and their health checks.

mod batches;
mod checks;
mod conflicts;
mod direct;
mod export;
mod lookup;
mod lost_change;
mod references;
mod sets;
mod stages;
mod zone;
mod zones;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use async_trait::async_trait;
use serde_json::Value;
use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::{
    Address, Coverage, Kind, Lookups, Reason, Resource, ResourceKey, Undeclared, Verdict,
};
use tfleet_terraform::{SessionOptions, State, Terraform};

use self::conflicts::{ZONE, is_record};
pub(crate) use self::direct::DIRECT_TYPES;
use self::direct::Planner;
pub use self::export::LiveZone;
use self::zone::{ListedZone, declared_zone};
use self::zones::HostedZone;
use super::direct::{DirectPlan, PlanRequest};
use super::family::{DirectCall, DirectChange, Family, Found, Listing, Refusal, StackView, Stage};
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors, RunError, waiting_for};
use crate::guard::PlannedChange;

#[derive(Default)]
pub(super) struct Route53Family {
    /// Absent until the zone exists and has been looked at.
    listed: Option<ListedZone>,
    /// The zone that is to be adopted, if the search for it has read it.
    found: OnceLock<HostedZone>,
    /// Absent if terraform is to make every change.
    planner: Option<Planner>,
}

#[async_trait]
impl Family for Route53Family {
    fn configure(
        &mut self,
        cx: &RunContext<'_>,
        terraform: &Terraform,
        options: &mut SessionOptions,
    ) {
        self.planner =
            cx.terraform_settings.route53_batches.then(|| Planner::new(terraform)).flatten();
        options.parallelism = cx.terraform_settings.zone_parallelism;
    }

    /// Terraform would replace the zone, with no search for one that has the new domain already.
    fn refuse_update(&self, old: &Resource, new: &Resource) -> Option<String> {
        let (Resource::Route53Zone(old), Resource::Route53Zone(new)) = (old, new) else {
            return None;
        };
        let why = "a zone cannot change its domain, or between public and private: delete it first";
        ((old.domain(), old.spec.vpcs.is_empty()) != (new.domain(), new.spec.vpcs.is_empty()))
            .then(|| why.to_owned())
    }

    async fn look_up(
        &self,
        cx: &RunContext<'_>,
        resources: &[(&ResourceKey, &Resource)],
        state: &State,
        is_thorough: bool,
        lookups: &mut Lookups,
    ) -> Result<ResourceErrors, RunError> {
        for (_, resource) in resources {
            if let Resource::Route53Zone(zone) = resource {
                lookup::vpcs(cx, zone, state, lookups).await?;
            }
        }
        lookups.named_health_checks = lookup::named_health_checks(resources, state);
        Ok(lookup::name_servers(cx, resources, is_thorough, lookups).await?)
    }

    fn mask(&self, view: StackView<'_>) -> BTreeSet<Address> {
        let StackView { cx, manifest, state, configuration } = view;
        let mut masked = manifest.masked.clone();
        for (_, object) in
            configuration.objects().iter().filter(|(address, _)| masked.contains(address))
        {
            if let Identity::Record(declared) = &object.identity {
                cx.redactor.learn(&declared.set.provider_values().into());
            }
        }
        masked.retain(|address| manifest.objects.contains_key(address));
        let stored = masked.iter().filter_map(|it| state.attribute::<Value>(it, "records"));
        stored.for_each(|values| cx.redactor.learn(&values));
        masked
    }

    fn refusal(
        &self,
        view: StackView<'_>,
        _: &ResourceKey,
        resource: Option<&Resource>,
    ) -> Option<Refusal> {
        let Some(Resource::Route53Record(record)) = resource else { return None };
        let Some((_, zone)) = declared_zone(&view.manifest.resources) else {
            return Some(waiting_for(&format!("the route53_zone {}", record.spec.zone)).into());
        };
        (record.domain() != zone.domain()).then(|| {
            let (name, domain) = (&zone.name, zone.domain());
            let message =
                format!("the zone {name} has the domain {domain}: give that as spec.domain");
            Failure::permanent(Reason::NotFound, message).verdict().into()
        })
    }

    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        _: &str,
    ) -> Result<Option<Found>, Failure> {
        let id = match &object.identity {
            Identity::Zone { domain, vpcs, .. } => {
                let (cx, route53) = (view.cx, view.cx.aws.route53().await?);
                let event = zone::adopting_event(view, object).filter(|_| vpcs.is_empty());
                let partition = cx.account().region.partition();
                let offered = async || -> Result<_, Failure> {
                    let Some(event) = event else { return Ok(None) };
                    let zone = HostedZone::offered(&route53, partition, domain, event).await?;
                    Ok(zone.map(|zone| self.found.get_or_init(|| zone).id.clone()))
                };
                if let Some(id) = offered().await? {
                    return Ok(Some(id.into()));
                }
                // Through the offer, its tags are read together with those of the next zones.
                match zones::find_zone(&route53, domain, vpcs, event).await? {
                    Some(id) => Some(offered().await?.unwrap_or(id)),
                    None => None,
                }
            }
            Identity::HealthCheck { reference, .. } => {
                checks::list(&view.cx.aws.route53().await?, reference).await?.pop().map(|it| it.id)
            }
            // Record sets are listed.
            _ => None,
        };
        Ok(id.map(Found::from))
    }

    async fn list(
        &mut self,
        view: StackView<'_>,
        missing: &BTreeSet<&Address>,
        checked: &Coverage,
        listing: &mut Listing,
    ) -> Result<(), Failure> {
        self.listed = ListedZone::read(view, missing, checked, listing).await?;
        listing.affected = references::with_pending_check(view);
        listing.unavailable.extend(references::still_referred_to(view).await?);
        Ok(())
    }

    fn needed_by_skipped(
        &self,
        view: StackView<'_>,
        skipped: &BTreeSet<Address>,
    ) -> Vec<(Address, Verdict)> {
        references::needed_by_skipped(view, skipped)
    }

    fn is_ignored(&self, view: StackView<'_>, address: &Address) -> bool {
        zone::is_ignored(view, address)
    }

    fn import_conflict(&self, _: &Address, object: &Object, found: &Found) -> Option<String> {
        let what = match &object.identity {
            // Route 53 would make a second zone of that name without a word.
            Identity::Zone { domain, .. } => {
                format!("the zone {domain} already exists as {}", found.id)
            }
            Identity::Record(declared) => format!("the record set {} already exists", declared.set),
            _ => return None,
        };
        Some(format!("{what}: set `adopt: true` to take it over"))
    }

    async fn plan_directly(
        &self,
        view: StackView<'_>,
        request: &PlanRequest<'_>,
    ) -> Result<Option<Box<dyn DirectPlan>>, Failure> {
        let Some(planner) = &self.planner else { return Ok(None) };
        planner.plan(view, request, self.listed.as_ref(), self.found.get()).await
    }

    fn adjust(&self, configuration: &mut Configuration, state: &State) {
        configuration.keep_spelling(|address| {
            let live = self.listed.as_ref().and_then(|it| it.listed.sets.get(address));
            let values = live.map(|it| it.set.provider_values());
            values.or_else(|| state.attribute(address, "records")).unwrap_or_default()
        });
        configuration.replace_readdressed(|it| {
            Some(!state.attribute::<String>(it, "ip_address")?.is_empty())
        });
    }

    fn is_primary(&self, owner: &ResourceKey, address: &Address) -> bool {
        match owner.kind() {
            Kind::Route53Zone => address.resource_type() == ZONE,
            _ => is_record(address),
        }
    }

    async fn complete_plan(
        &mut self,
        view: StackView<'_>,
        repaired: &Coverage,
        changes: &mut [PlannedChange],
    ) -> Result<Vec<DirectChange>, Failure> {
        zone::check_can_be_deleted(view, changes).await?;
        let undeclared = self.listed.as_ref().map(|it| it.plan_undeclared(view, repaired));
        let mut undeclared = undeclared.unwrap_or_default();
        references::add_keys(view, changes);
        conflicts::add_keys(
            changes.iter_mut().chain(undeclared.iter_mut().map(|it| &mut it.planned)),
        );
        Ok(undeclared)
    }

    fn is_counted(&self, address: &Address) -> bool {
        is_record(address)
    }

    fn deletes_undeclared(&self, resource: &Resource) -> bool {
        matches!(resource, Resource::Route53Zone(zone) if zone.spec.undeclared == Undeclared::Delete)
    }

    async fn stages(
        &self,
        view: StackView<'_>,
        permitted: &[&PlannedChange],
    ) -> Result<Vec<Stage>, Failure> {
        stages::plan(view, self.listed.as_ref(), permitted).await
    }

    fn after_lost_answer(&self) -> Option<Box<dyn DirectCall>> {
        Some(Box::new(lost_change::RewriteSoa))
    }

    async fn is_in_force(&self, cx: &RunContext<'_>, change: &str) -> Result<bool, Failure> {
        sets::is_in_sync(&cx.aws.route53().await?, change).await
    }
}
