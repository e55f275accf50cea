//! What an apply that was cut short had created. Objects that the provider had reported are added to
//! the state. Those that it had only been asked for are in doubt, and hold the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tfleet_bucket::{Manifest, Releases};
use tfleet_schemas::{Action, Address, Change, Digest, Kind, Reason, RunId};
use tfleet_terraform::{Creation, Creations, PlanDetail, Session};

use super::changes::planned;
use super::plan::Saved;
use super::resolve::Resolved;
use crate::aws::Query;
use crate::context::RunContext;
use crate::drivers::driver::Plan;
use crate::error::{Failure, RunError};
use crate::guard::{Cause, PlannedChange};
use crate::store::LockedStack;

const OBJECTS_NAMED: usize = 20;

/// The objects that may exist, each with the run that asked for it.
#[derive(Default)]
pub(super) struct Doubts(BTreeMap<Address, RunId>);

/// Reads the records of the unfinished runs. The plan adds their objects to the state.
pub(super) async fn plan(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    resolved: &Resolved,
) -> Result<(Option<Plan<Saved>>, Doubts), RunError> {
    let runs = stack.manifest.releases.as_ref().map(|it| it.unfinished_runs.clone());
    let (mut state, mut added, mut doubts) = (stack.state().clone(), Vec::new(), Doubts::default());
    for run in runs.unwrap_or_default() {
        let record =
            cx.workspace.files(cx.request.stack)?.read_creations::<Creations>(&run).await?;
        let mut missing = record.unwrap_or_default().missing_from(&state);
        for (address, creation) in missing.in_doubt() {
            let is_machine =
                resolved.key.kind() == Kind::Cluster && address.resource_type() == "aws_instance";
            let found =
                if is_machine { cx.cancellable(find_machine(cx, creation)).await? } else { None };
            match found {
                Some(id) => creation.identify(&id),
                None => _ = doubts.0.insert(address.clone(), run.clone()),
            }
        }
        let own;
        (state, own) = missing.added_to(&state)?;
        added.extend(own);
    }
    if added.is_empty() {
        return Ok((None, doubts));
    }
    // A dry run plans from this state too, and never writes it.
    stack.edit_state(state);
    let import =
        |address| planned(resolved, Change { address, action: Action::Import }, Cause::Recovery);
    Ok((Some(Plan::new(added.into_iter().map(import).collect(), Saved::Recovery)), doubts))
}

impl Doubts {
    /// Gives each object in doubt a change with that cause: its creation, or else its forgetting.
    pub(super) fn mark<T>(&self, plan: &mut Plan<T>, manifest: &mut Manifest, resolved: &Resolved) {
        let mut unplanned = self.0.clone();
        // Someone has found the object.
        for import in plan.changes.iter().filter(|it| it.change.action == Action::Import) {
            unplanned.remove(import.address());
        }
        if let Some(Releases { reported_runs, .. }) = manifest.releases.as_deref_mut() {
            plan.has_new_doubt = unplanned.values().any(|run| !reported_runs.contains(run));
            *reported_runs = unplanned.values().cloned().collect();
        }
        let creations = plan
            .changes
            .iter_mut()
            .filter(|it| matches!(it.change.action, Action::Create | Action::Replace));
        for planned in creations {
            if let Some(run) = unplanned.remove(planned.address()) {
                // An approval is for one run's doubt, and does not cover the next crash.
                (planned.cause, planned.inputs) =
                    (Cause::InDoubt, Some(Digest::of(&(&planned.inputs, run))));
            }
        }
        for (address, run) in unplanned {
            let forget =
                planned(resolved, Change { address, action: Action::Forget }, Cause::InDoubt);
            plan.add_direct(
                PlannedChange { is_destructive: false, inputs: Some(Digest::of(&run)), ..forget },
                Value::Null,
            );
        }
        let named = self.0.iter().take(OBJECTS_NAMED);
        plan.notes.extend(named.map(|(address, run)| {
            format!("run {run} asked for {address}, and never saw the answer")
        }));
    }
}

/// Has the coming apply record its creations.
pub(super) async fn begin(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    stack: &mut LockedStack<'_>,
    plan: &PlanDetail,
) -> Result<(), Failure> {
    if !plan.changes().iter().any(|it| matches!(it.action, Action::Create | Action::Replace)) {
        return Ok(());
    }
    let (files, run) = (cx.workspace.files(cx.request.stack)?, cx.request.run.clone());
    stack.manifest.releases.get_or_insert_default().unfinished_runs.insert(run.clone());
    let save = move |creations| {
        let (files, run) = (files.clone(), run.clone());
        Box::pin(async move {
            let saved = files.save_creations(&run, creations).await;
            saved.inspect_err(|error| tracing::warn!(%error, "cannot record a creation")).is_ok()
        }) as _
    };
    match session.track_creations(plan, stack.state(), Arc::new(save)).await? {
        true => Ok(()),
        false => Err(Failure::transient(
            Reason::StorageFailed,
            "the bucket refuses the record of the plan's creations",
        )),
    }
}

/// Drops this run's record, if the stored state has all that it made.
pub(super) async fn end(cx: &RunContext<'_>, session: &Session<'_>, stack: &mut LockedStack<'_>) {
    let unsaved = session.creations().unsaved();
    let unsaved =
        if stack.has_unsaved_state() { unsaved } else { unsaved.missing_from(stack.state()) };
    if unsaved.is_empty() {
        forget_runs(cx, stack, |run| run == cx.request.run).await;
    }
}

/// Takes some runs off the manifest's list, and removes their records.
pub(super) async fn forget_runs(
    cx: &RunContext<'_>,
    stack: &mut LockedStack<'_>,
    is_done: impl Fn(&RunId) -> bool,
) {
    let Some(releases) = &mut stack.manifest.releases else { return };
    let done = Vec::from_iter(releases.unfinished_runs.extract_if(.., |run| is_done(run)));
    let files =
        cx.workspace.files(cx.request.stack).ok().filter(|_| cx.request.mode.check_lease().is_ok());
    for run in done {
        if let Some(files) = &files
            && let Err(error) = files.remove_creations(&run).await
        {
            tracing::warn!(%error, "a run's record of creations is left");
        }
    }
}

/// The one machine that has the tags that a cluster gave it.
async fn find_machine(cx: &RunContext<'_>, creation: &Creation) -> Result<Option<String>, Failure> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Listed {
        #[serde(alias = "reservationSet")]
        instances_set: Option<Box<Listed>>,
        item: Vec<Listed>,
        instance_id: Option<String>,
    }
    let tag = |name: &str| creation.tags.get(name).map_or("", String::as_str);
    let parameters = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("Version", "2016-11-15"),
            ("Filter.1.Name", "tag:Name"),
            ("Filter.1.Value.1", tag("Name")),
        ])
        .extend_pairs([
            ("Filter.2.Name", "tag:k8s-cluster"),
            ("Filter.2.Value.1", tag("k8s-cluster")),
        ])
        .extend_pairs([
            ("Filter.3.Name", "instance-state-name"),
            ("Filter.3.Value.1", "pending"),
            ("Filter.3.Value.2", "running"),
        ])
        .finish();
    let answer = cx
        .aws
        .query_ec2(Query { region: &cx.region(), action: "DescribeInstances", parameters })
        .await?;
    let inner = |listed: Listed| listed.instances_set.unwrap_or_default().item;
    let machines =
        inner(quick_xml::de::from_str(&answer).unwrap_or_default()).into_iter().flat_map(inner);
    let mut ids = machines
        .filter_map(|it| it.instance_id)
        .filter(|id| Some(id.as_str()) != creation.replaces());
    Ok(ids.next().filter(|_| ids.next().is_none()))
}
