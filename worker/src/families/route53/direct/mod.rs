//! Plans and applies a zone with no terraform.
//!
//! The provider makes five calls for each record set, and then sleeps for 15 s. This sends them in
//! batches, and writes the plan and the state that terraform would have written. So it has to know the
//! provider's schema, and leaves any other version of that, and any object that it does not know, to
//! terraform.

mod apply;
mod attributes;
mod plan;
mod read;

use async_trait::async_trait;
use tfleet_render::PROVIDER_SOURCE;
use tfleet_schemas::Change;
use tfleet_terraform::{Error, PlanDetail, Terraform};

use self::plan::ZonePlan;
use super::conflicts::{HEALTH_CHECK, RECORD, ZONE};
use super::zone::ListedZone;
use super::zones::HostedZone;
use crate::error::Failure;
use crate::families::direct::{DirectOutcome, DirectPlan, PlanRequest};
use crate::families::family::StackView;
use crate::guard::{Permitted, PlannedChange};

pub(crate) const DIRECT_TYPES: &[&str] = &[HEALTH_CHECK, RECORD, ZONE];
/// The digest of those types' schemas in the provider that the differential test runs.
const TESTED_SCHEMAS: &str = "86438b8bb75b25873b946ec7dcfe140e";

pub(super) struct Planner {
    provider_name: String,
    terraform_version: String,
}

struct Planned {
    plan: ZonePlan,
    provider_name: String,
    terraform_version: String,
}

impl Planner {
    /// `None` if the provider's schema is not the tested one.
    pub(super) fn new(terraform: &Terraform) -> Option<Self> {
        let digest = terraform.schema_digest()?;
        if digest.as_str() != TESTED_SCHEMAS {
            tracing::warn!(%digest, "the provider's Route 53 schemas are not the tested ones, so terraform makes each change");
            return None;
        }
        let version = terraform.version().rsplit(" v").next().unwrap_or_default();
        Some(Self {
            provider_name: terraform.provider_name(PROVIDER_SOURCE),
            terraform_version: version.to_owned(),
        })
    }

    pub(super) async fn plan(
        &self,
        view: StackView<'_>,
        request: &PlanRequest<'_>,
        listed: Option<&ListedZone>,
        found: Option<&HostedZone>,
    ) -> Result<Option<Box<dyn DirectPlan>>, Failure> {
        let Some(current) = read::current(view, request, listed, found).await? else {
            return Ok(None);
        };
        let (provider_name, terraform_version) =
            (self.provider_name.clone(), self.terraform_version.clone());
        Ok(Some(Box::new(Planned {
            plan: ZonePlan::new(request, current),
            provider_name,
            terraform_version,
        })))
    }
}

#[async_trait]
impl DirectPlan for Planned {
    fn changes(&self) -> Vec<Change> {
        self.plan.changes()
    }

    fn detail(&self, is_for_policy: bool) -> Result<PlanDetail, Error> {
        attributes::plan_json(
            &self.plan,
            (&self.provider_name, &self.terraform_version),
            is_for_policy,
        )
    }

    async fn apply(
        &self,
        view: StackView<'_>,
        changes: &[&PlannedChange],
        permitted: &Permitted,
    ) -> DirectOutcome {
        apply::apply(&self.plan, view, changes, permitted).await
    }
}
