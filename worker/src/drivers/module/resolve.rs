//! From a module's newest version to the version that the run is about, with all its inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;
use tfleet_bucket::{Manifest, Tracked};
use tfleet_render::render_cluster;
use tfleet_schemas::{
    Address, Cloud, Cluster, Desired, Digest, Entry, Kind, ModuleSpec, Reason, Resource,
    ResourceKey, Roles, StateOperation, Version, fill_template, names_in_template,
};
use tfleet_terraform::{Environment, Terraform};

use super::action::{ModuleAction, check_operation, latest_release};
use super::{access, cluster_environment, existing, senders};
use crate::context::RunContext;
use crate::dependencies::{
    Inputs, Values, blocked_deletions, cycle_among_applied, fill, load_dependencies,
};
use crate::drivers::driver::Resolution;
use crate::error::{Failure, ResourceErrors, Unmet};
use crate::families::disabled_kind;
use crate::request::Operation;
use crate::store::LockedStack;
use crate::store::manifest::{self, is_same_version};

const SSH_WAIT_SECONDS: u64 = 600;

pub(crate) struct Resolved {
    pub(super) key: ResourceKey,
    pub(super) action: ModuleAction,
    /// Absent if the action runs no code.
    pub(super) module: Option<ResolvedModule>,
    /// The new desired state until [`Self::set_desired`], and from then on the manifest's old one.
    pub(super) desired: Desired,
    /// Terraform has something to find out. Most changes to a dependency change no input.
    pub(super) is_due: bool,
    /// Present once the release has been applied in this run: whether that changed the state.
    pub(super) has_changed: Option<bool>,
    /// What an operator asks of the applied version's state.
    pub(super) operation: Option<StateOperation>,
}

/// A version with all that it takes from elsewhere. A cluster is by now a module with one file.
pub(super) struct ResolvedModule {
    pub(super) spec: ModuleSpec,
    pub(super) inputs: tfleet_terraform::Inputs,
    /// The digest of the values that it takes from elsewhere.
    pub(super) inputs_digest: Digest,
    /// Those values, each secret as its digest.
    pub(super) taken: Value,
    pub(super) ssh_wait: Duration,
    pub(super) roles: Roles,
    /// As in its version.
    pub(super) without_secrets: BTreeSet<String>,
}

pub(super) async fn resolve(
    cx: &RunContext<'_>,
    terraform: &Terraform,
    stack: &LockedStack<'_>,
    key: &ResourceKey,
    desired: Desired,
) -> Result<Resolution<Resolved>, Failure> {
    let manifest = &stack.manifest;
    let mut resolution =
        Resolution { resolved: None, errors: ResourceErrors::default(), active_version: None };
    let Some(entry) = desired.get(key) else { return Ok(resolution) };
    if let Some(verdict) = disabled_kind(key, cx.account()) {
        resolution
            .errors
            .defer(key, Unmet::Failed(Failure::permanent(verdict.reason, verdict.message)));
        return Ok(resolution);
    }
    let (started, operation) = (Instant::now(), &cx.request.operation);
    let mut action = ModuleAction::choose(cx.request, manifest, key, entry);
    let asked = action.take_operation(cx.request, manifest, key, entry);
    let checked = match &asked {
        Ok(Some(asked)) => check_operation(asked, stack.state()),
        asked => asked.clone().map(drop),
    };
    let module = match checked.and(existing::check(cx, stack, &action).await) {
        Err(outage) if outage.transient => return Err(outage),
        Err(refusal) => Err(Unmet::Failed(refusal)),
        Ok(()) => resolve_action(cx, terraform, manifest, key, &desired, &action).await?,
    };
    let asked = asked.unwrap_or_default();
    cx.time("needs", started);
    let module = match module {
        Ok(module) => module,
        Err(unmet) => {
            resolution.errors.defer(key, unmet);
            return Ok(resolution);
        }
    };

    let mut is_due = true;
    if let ModuleAction::Keep(release) = &action {
        resolution.active_version = (release.stamp != entry.version.stamp).then(|| Version {
            stamp: release.stamp,
            controls: release.resource.controls().clone().into(),
            ..entry.version.clone()
        });
        let has_steps_left = manifest.releases.as_ref().is_some_and(|it| it.has_steps_left());
        let is_unfinished =
            !manifest.is_settled() || (manifest.failed.contains(key) && !has_steps_left);
        // What is unfinished may be only a newer version that was declined.
        let is_declined = (resolution.active_version.is_some() && !cx.request.awaits_repair)
            || !manifest.cancelled.is_empty();
        is_due = match operation {
            _ if asked.is_some() => true,
            Operation::RetrySteps => false,
            Operation::Report(_) | Operation::Repair { .. } | Operation::Refresh => true,
            Operation::Retry if is_unfinished => true,
            _ => {
                module.as_ref().is_some_and(|it| it.inputs_digest != release.inputs)
                    || (is_unfinished && !is_declined)
            }
        };
    }
    let desired = if operation.uses_last_release() { manifest.resources.clone() } else { desired };
    let is_due = is_due && (module.is_some() || action == ModuleAction::Forget);
    resolution.resolved = Some(Resolved {
        key: key.clone(),
        action,
        module,
        desired,
        is_due,
        has_changed: None,
        operation: asked,
    });
    Ok(resolution)
}

impl Resolved {
    /// The plan is then of one address alone.
    pub(super) fn is_import(&self) -> bool {
        matches!(self.operation, Some(StateOperation::Import { .. }))
    }

    pub(super) fn set_desired(&mut self, cx: &RunContext<'_>, manifest: &mut Manifest) {
        if cx.request.is_sent(&self.key) {
            manifest.repairs.clear();
        }
        let is_saved = |entry: &Entry| {
            manifest
                .resources
                .get(&self.key)
                .is_some_and(|it| is_same_version(&it.version, &entry.version))
        };
        let is_operation = |entry: &Entry| {
            entry.resource.as_ref().is_some_and(|it| it.state_operation().is_some())
        };
        if !self.desired.get(&self.key).is_none_or(|it| is_saved(it) || is_operation(it)) {
            tracked(manifest, &self.key).applied = None;
        }
        std::mem::swap(&mut manifest.resources, &mut self.desired);
    }
}

/// The manifest accounts for all of a module as one object, at this address.
pub(super) fn whole(key: &ResourceKey) -> Address {
    Address::new(key.kind().as_str(), "whole")
}

pub(super) fn tracked<'m>(manifest: &'m mut Manifest, key: &ResourceKey) -> &'m mut Tracked {
    manifest.objects.entry(whole(key)).or_insert_with(|| manifest::new_object(key))
}

/// What a module's AWS provider needs, beside credentials, in order to work with no configuration.
pub(super) fn region(cx: &RunContext<'_>) -> Environment {
    let (region, attempts) =
        (&cx.region(), cx.terraform_settings.aws_max_retries.saturating_add(1));
    Environment::default()
        .with("AWS_REGION", region)
        .with("AWS_DEFAULT_REGION", region)
        .with("AWS_MAX_ATTEMPTS", attempts)
}

/// The inner error is why the version cannot be accepted.
async fn resolve_action(
    cx: &RunContext<'_>,
    terraform: &Terraform,
    manifest: &Manifest,
    key: &ResourceKey,
    desired: &Desired,
    action: &ModuleAction,
) -> Result<Result<Option<ResolvedModule>, Unmet>, Failure> {
    let Some((resource, _)) = action.resource() else { return Ok(Ok(None)) };
    if let ModuleAction::Destroy(_) = action
        && let Some((_, blocked)) = blocked_deletions(cx, manifest, desired).await?.pop_first()
    {
        return Ok(Err(blocked));
    }
    if let Resource::Module(module) = resource
        && let Err(refusal) = cx.workspace.settings.modules.admit(&module.spec)
    {
        return Ok(Err(Unmet::Failed(refusal)));
    }

    if let (ModuleAction::Install(..), Resource::Module(module)) = (action, resource)
        && let Err(refusal) = senders::admit(cx, module, &desired[key].version)
    {
        return Ok(Err(Unmet::Failed(refusal)));
    }

    let confinement = match access::confinement(cx, terraform, key.kind() == Kind::Cluster).await {
        Err(refusal) if !refusal.transient => return Ok(Err(Unmet::Failed(refusal))),
        confinement => confinement?,
    };

    let dependencies = &resource.controls().needs;
    let loaded = load_dependencies(cx, &[dependencies]).await?;
    let is_asked = cx.request.open.contains(key)
        && desired[key].resource.as_ref().is_some_and(|it| it.state_operation().is_some());
    let is_following =
        matches!(cx.request.operation, Operation::Apply | Operation::DryRun) && !is_asked;
    let readiness = loaded.check_ready(dependencies);
    match (action, readiness.clone()) {
        // An applied version keeps its last values until the dependency changes again.
        (ModuleAction::Keep(_), Err(_)) if is_following && manifest.is_settled() => {
            return Ok(Ok(None));
        }
        (ModuleAction::Keep(_), Err(unmet)) if is_following => return Ok(Err(unmet)),
        (ModuleAction::Install(..), Err(unmet)) => return Ok(Err(unmet)),
        // A check or a destroy needs only the outputs, whatever else is the matter with a dependency.
        _ => {}
    }
    if let ModuleAction::Install(..) = action
        && latest_release(manifest).is_some_and(|it| it.needs() != dependencies)
        && let Some(cycle) = cycle_among_applied(cx, key, dependencies).await?
    {
        return Ok(Err(Unmet::Failed(Failure::permanent(Reason::Conflict, cycle))));
    }
    let without_secrets = match action {
        ModuleAction::Keep(release) | ModuleAction::Destroy(release) => &release.without_secrets,
        _ => &desired[key].version.without_secrets,
    };
    let module = loaded.read_inputs(dependencies, without_secrets).await.and_then(|taken| {
        let mut module = with_inputs(cx, manifest, resource, taken)?;
        module.inputs.may_change_providers =
            matches!(action, ModuleAction::Install(..)) || key.kind() == Kind::Cluster;
        (module.inputs.confinement, module.without_secrets) =
            (confinement, without_secrets.clone());
        Ok(module)
    });
    Ok(match (action, module, readiness) {
        // New values from a dependency that has failed, or is half applied, are not to be applied.
        (ModuleAction::Keep(release), Ok(module), Err(unmet))
            if module.inputs_digest != release.inputs
                && !cx.request.operation.uses_last_release() =>
        {
            Err(unmet)
        }
        (_, module, _) => module.map(Some).map_err(Unmet::Failed),
    })
}

fn with_inputs(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    resource: &Resource,
    mut taken: Inputs,
) -> Result<ResolvedModule, Failure> {
    // This digest lies beside the state, whose own secrets are no harder to read than to guess from it.
    let inputs_digest = Digest::of(&(&taken.variables, &taken.environment));
    let all = taken.variables.iter().chain(&taken.environment);
    let sealed = Value::from_iter(all.map(|(name, (value, is_secret))| match is_secret {
        true => serde_json::json!([name, {"secret": Digest::of(value)}]),
        false => serde_json::json!([name, value]),
    }));
    let filled = match resource {
        Resource::Template(template) => {
            Some(fill(template, &std::mem::take(&mut taken.variables))?)
        }
        _ => None,
    };
    let resource = filled.as_ref().unwrap_or(resource);
    let (spec, roles, ssh_wait) = match resource {
        Resource::Cluster(cluster) => as_module(cx, manifest, cluster),
        Resource::Module(module) => (module.spec.clone(), Roles::default(), Duration::ZERO),
        other => unreachable!("{} is in the stack of a module or a cluster", other.id()),
    };
    spec.after_apply.iter().try_for_each(|it| cx.workspace.settings.modules.step(it).map(drop))?;

    let mut inputs = tfleet_terraform::Inputs {
        variables: spec.variables.clone(),
        variable_files: spec.variable_files.iter().map(ToString::to_string).collect(),
        environment: region(cx),
        accounts: access::accounts(cx, &spec)?,
        workspace: spec.workspace.clone(),
        variables_as_environment: spec.variables_as_environment,
        providers: pinned_providers(manifest, &spec),
        tokens: cx.workspace.settings.modules.tokens(),
        ..Default::default()
    };
    // A cluster has them in its code. An existing state's other tools would take them off again.
    if matches!(resource, Resource::Module(_)) && resource.existing_state().is_none() {
        for (key, value) in cx.account().default_tags.iter().filter(|(key, _)| !key.contains('=')) {
            inputs.environment =
                inputs.environment.with(&format!("TF_AWS_DEFAULT_TAGS_{key}"), value);
        }
    }
    for (name, (value, is_secret)) in with_templates(&spec, taken.variables)? {
        inputs.sensitive.extend(is_secret.then(|| name.clone()));
        inputs.variables.insert(name, value);
    }
    let text =
        |value: Value| if let Value::String(text) = value { text } else { value.to_string() };
    let environment = taken.environment.into_iter().map(|(name, (value, _))| (name, text(value)));
    let mut environment = spec.environment.clone().into_iter().chain(environment).collect();
    if let Resource::Cluster(cluster) = resource {
        let configured = &cx.workspace.settings.modules.cluster_environment;
        environment = cluster_environment::combine(cluster.spec.cloud, environment, configured)?;
    }
    for (name, value) in environment {
        inputs.environment = inputs.environment.with(&name, value);
    }
    Ok(ResolvedModule {
        spec,
        inputs,
        inputs_digest,
        taken: sealed,
        ssh_wait,
        roles,
        without_secrets: BTreeSet::new(),
    })
}

/// The values from elsewhere, with each of `variable_templates` in place of those that it uses.
fn with_templates(spec: &ModuleSpec, taken: Values) -> Result<Values, Failure> {
    let values = BTreeMap::from_iter(taken.iter().map(|(name, (value, _))| (name.as_str(), value)));
    let mut variables = taken.clone();
    for (name, template) in &spec.variable_templates {
        let refuse =
            |why| Failure::permanent(Reason::BadValue, format!("variable_templates.{name}: {why}"));
        let used = names_in_template(template).map_err(refuse)?;
        let is_secret =
            used.iter().any(|it| taken.get(*it).is_some_and(|(_, is_secret)| *is_secret));
        variables.retain(|name, _| !used.contains(name.as_str()));
        variables
            .insert(name.clone(), (fill_template(template, &values).map_err(refuse)?, is_secret));
    }
    Ok(variables)
}

/// Those of the release whose files are used, or else of the latest.
fn pinned_providers(manifest: &Manifest, spec: &ModuleSpec) -> BTreeMap<String, String> {
    let mut all = manifest.releases.iter().flat_map(|it| it.all());
    let release =
        all.find(|it| spec.package.as_ref() == Some(&it.package)).or(latest_release(manifest));
    release.map(|it| it.providers.clone()).unwrap_or_default()
}

fn as_module(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    cluster: &Cluster,
) -> (ModuleSpec, Roles, Duration) {
    let roles = cluster.roles(latest_release(manifest).map_or(&Roles::default(), |it| &it.roles));
    let applied = latest_release(manifest).and_then(|it| match &it.resource {
        Resource::Cluster(applied) => Some(&**applied),
        _ => None,
    });
    let code = render_cluster(cluster, applied, cx.account(), &roles).to_string();
    let spec = ModuleSpec {
        files: "main.tf.json".parse().into_iter().zip([code]).collect(),
        environment: cluster.spec.environment.clone(),
        after_apply: cluster.spec.after_apply.clone(),
        ..ModuleSpec::default()
    };
    // Nothing has to boot on bare metal, and an emulator's addresses are somebody else's.
    let boots = match cluster.spec.cloud {
        Cloud::Aws => cx.aws.endpoint().is_none(),
        cloud => cloud != Cloud::Metal,
    };
    let wait = cluster.spec.ssh.wait.unwrap_or(if boots { SSH_WAIT_SECONDS } else { 0 });
    (spec, roles, Duration::from_secs(wait))
}
