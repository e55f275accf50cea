//! Reading what resources take from other stacks, from Vault and from Consul.
//!
//! An output goes from its stack's state in the bucket straight into this process, so a sensitive
//! one touches neither Redis nor a message.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_ledger::{DependencyStatus, EventProgress};
use tfleet_render::object_with_arn;
use tfleet_schemas::{
    Dependencies, Origin, Reason, ResourceKey, ResourceRef, StackRef, Status, StoredValue,
};
use tfleet_terraform::State;

use super::readiness::readiness;
use crate::context::RunContext;
use crate::error::{Failure, Unmet};

/// By name, each with whether it is secret.
pub(crate) type Values = BTreeMap<String, (Value, bool)>;

#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) variables: Values,
    pub(crate) environment: Values,
}

/// The resources that some others depend on, as they are now.
pub(crate) struct LoadedDependencies<'a> {
    cx: &'a RunContext<'a>,
    found: BTreeMap<ResourceRef, (Option<StackRef>, DependencyStatus)>,
    stacks: BTreeMap<StackRef, LoadedStack>,
}

struct LoadedStack {
    manifest: Manifest,
    /// These are empty unless a value is taken from the stack.
    state: State,
    outputs: Values,
    /// In a dry run: the event takes its existing state on, so it counts as applied.
    is_taken_on: bool,
}

/// Reads the ledger before the manifests. A dependency whose run ends between the two reads is then
/// seen as applied, whereas the other order would see it as absent.
pub(crate) async fn load_dependencies<'a>(
    cx: &'a RunContext<'a>,
    all: &[&Dependencies],
) -> Result<LoadedDependencies<'a>, Failure> {
    let (workspace, account) = (cx.workspace, &cx.request.stack.account);
    let mut found = BTreeMap::new();
    for needed in BTreeSet::from_iter(all.iter().flat_map(|it| it.resources(account))) {
        let stack = stack_of(cx, &needed).await?;
        let status = match cx.request.mode.ledger().zip(stack.as_ref()) {
            Some((ledger, stack)) => ledger.dependency_status(stack, &needed.key).await?,
            None => local_status(cx, stack.as_ref()),
        };
        found.insert(needed, (stack, status));
    }

    let sources = all.iter().flat_map(|it| it.origins()).filter_map(Origin::dependency);
    let sources = sources.filter_map(|it| found[&it.seen_from(account)].0.as_ref());
    let (sources, mut stacks) = (BTreeSet::from_iter(sources), BTreeMap::new());
    for stack in found.values().filter_map(|(stack, _)| stack.as_ref()) {
        // An account that has left the configuration has nothing to give.
        if let Entry::Vacant(slot) = stacks.entry(stack.clone())
            && workspace.account(&stack.account).is_ok()
        {
            let manifest = workspace.manifest(stack).await?.unwrap_or_default();
            let existing =
                if manifest.releases.is_none() { existing_state(cx, stack).await? } else { None };
            let is_taken_on = existing.is_some();
            let state = match existing {
                Some(state) => state,
                None if sources.contains(stack) => workspace.state(stack).await?,
                None => State::empty(),
            };
            slot.insert(LoadedStack {
                outputs: given_outputs(&manifest, &state),
                manifest,
                state,
                is_taken_on,
            });
        }
    }
    Ok(LoadedDependencies { cx, found, stacks })
}

impl LoadedDependencies<'_> {
    /// Fails unless every dependency is applied, with no newer version on its way.
    pub(crate) fn check_ready(&self, dependencies: &Dependencies) -> Result<(), Unmet> {
        let needed = dependencies.resources(&self.cx.request.stack.account);
        let open = needed.iter().filter(|it| !self.stack(it).is_some_and(|it| it.is_taken_on));
        let unmet = open.filter_map(|needed| {
            let status = self.found.get(needed).map(|(_, status)| *status).unwrap_or_default();
            let manifest = self.stack(needed).map(|it| &it.manifest);
            readiness(needed, status, manifest.unwrap_or(&Manifest::default())).err()
        });
        // The sender is told at once of a dependency that will not come by itself.
        unmet.min_by_key(|it| matches!(it, Unmet::Underway(_))).map_or(Ok(()), Err)
    }

    /// The names in `without_secrets` may not bring a secret.
    pub(crate) async fn read_inputs(
        &self,
        dependencies: &Dependencies,
        without_secrets: &BTreeSet<String>,
    ) -> Result<Inputs, Failure> {
        let variables = self.read(&dependencies.variables_from).await?;
        let environment = self.read(&dependencies.environment_from).await?;
        let mut taken = variables.iter().chain(&environment);
        if let Some((name, _)) =
            taken.find(|(name, (_, is_secret))| *is_secret && without_secrets.contains(*name))
        {
            let why = format!(
                "{name} is a sensitive output, and taking one needs the right to publish its source"
            );
            return Err(Failure::permanent(Reason::SecretNotAllowed, why));
        }
        Ok(Inputs { variables, environment })
    }

    async fn read(&self, origins: &BTreeMap<String, Origin>) -> Result<Values, Failure> {
        let mut values = Values::new();
        for (variable, origin) in origins {
            let (value, is_secret) = match origin {
                Origin::Output { of, name } => {
                    self.output(&of.seen_from(&self.cx.request.stack.account), name)?
                }
                Origin::Stored(stored) => (read_stored(self.cx, stored).await?, stored.sensitive),
            };
            if is_secret {
                self.cx.redactor.learn(&value);
            }
            values.insert(variable.clone(), (value, is_secret));
        }
        Ok(values)
    }

    fn stack(&self, resource: &ResourceRef) -> Option<&LoadedStack> {
        self.stacks.get(self.found.get(resource)?.0.as_ref()?)
    }

    fn output(&self, of: &ResourceRef, name: &str) -> Result<(Value, bool), Failure> {
        let arn = self.stack(of).and_then(|it| arn_of(&of.key, &it.state));
        let own = arn.map(|arn| Values::from([("arn".to_owned(), (arn, false))]));
        let outputs = own.as_ref().or(self.stack(of).map(|it| &it.outputs));
        outputs.and_then(|all| all.get(name)).cloned().ok_or_else(|| {
            let known = outputs.into_iter().flat_map(Values::keys).map(String::as_str);
            Failure::missing_output(&format!("the {of}"), name, known)
        })
    }
}

/// The state that a dry run's event names for another module.
async fn existing_state(cx: &RunContext<'_>, stack: &StackRef) -> Result<Option<State>, Failure> {
    let named =
        |key| cx.request.desired.values().find_map(|it| it.version.existing_states.get(&key));
    let Some(spec) = stack.module().and_then(named) else { return Ok(None) };
    let own = async {
        let state = cx.workspace.allowed_state(stack, spec, true).await?;
        cx.workspace.own_state(stack, state.url(), None).await.map(|()| state)
    };
    let stored = match own.await {
        // That module's own result says why.
        Err(refusal) if !refusal.transient => None,
        state => state?.read().await?,
    };
    Ok(stored.map(|it| State::parse(it.value)).transpose()?)
}

/// The one output of a resource that shares its stack with others of its kind.
pub(crate) fn arn_of(resource: &ResourceKey, state: &State) -> Option<Value> {
    state.attribute(&object_with_arn(resource)?, "arn")
}

/// The outputs that a stack gives to others.
fn given_outputs(manifest: &Manifest, state: &State) -> Values {
    let all = state.all_outputs();
    manifest.releases.as_ref().and_then(|it| Some(it.latest()?.chosen(&all))).unwrap_or(all)
}

/// What a ledger would say, from the results of the earlier stacks of one `tfleet run`.
fn local_status(cx: &RunContext<'_>, stack: Option<&StackRef>) -> DependencyStatus {
    let progress = match cx.request.earlier_results.zip(stack).and_then(|(all, it)| all.get(it)) {
        Some(Status::Failed | Status::Blocked | Status::Cancelled) => EventProgress::Failed,
        Some(Status::AwaitingApproval) => EventProgress::AwaitingApproval,
        Some(Status::Waiting) => EventProgress::Waiting,
        _ => return DependencyStatus::default(),
    };
    DependencyStatus { stamp: Some(0), progress }
}

async fn read_stored(cx: &RunContext<'_>, value: &StoredValue) -> Result<Value, Failure> {
    let (stores, StoredValue { store, path, .. }) = (&cx.workspace.settings.stores, value);
    let mut keys = cx.workspace.accounts.values().filter_map(|it| it.credentials_from.as_ref());
    let why = if keys.any(|it| it.store == *store && it.path == *path) {
        "holds an account's credentials".to_owned()
    } else if !stores.allows(value, &cx.request.stack.account) {
        format!("is not under any of {store}.allowed_paths")
    } else {
        return Box::pin(stores.read(value, &cx.stored)).await;
    };
    Err(Failure::permanent(Reason::PathNotAllowed, format!("{store} {path} {why}")))
}

async fn stack_of(
    cx: &RunContext<'_>,
    resource: &ResourceRef,
) -> Result<Option<StackRef>, Failure> {
    let key = &resource.key;
    match (resource.stack(), cx.request.mode.ledger()) {
        (Some(stack), _) => Ok(Some(stack)),
        (None, Some(ledger)) => {
            let mut known = ledger.look_up(std::slice::from_ref(key)).await?.resources;
            Ok(known.remove(key).and_then(|mut it| it.stacks.pop_first()))
        }
        (None, None) => Ok(cx.workspace.find(resource).await?.map(|(stack, _)| stack)),
    }
}
