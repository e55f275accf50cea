//! Planning a release, applying it, and keeping the way back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;
use tfleet_bucket::{Release, Releases};
use tfleet_schemas::{ModuleSpec, ModuleView, Reason, Resource, ResourceKey, suggest};
use tfleet_terraform::Goal;

use super::Draft;
use crate::Failure;
use crate::halt::Halt;
use crate::run::steps::Plan;
use crate::run::{Run, RunProgress, check};

impl Run<'_> {
    pub(super) async fn plan_program(
        &mut self,
        key: &ResourceKey,
        draft: &Draft,
        release: &Release,
        goal: Goal,
    ) -> Result<Plan, Halt> {
        tracing::info!(package = %release.package, "planning");
        (self.assignment.observe)(RunProgress::Planning);
        let started = Instant::now();
        let transcript = self.session.plan_module(goal, &draft.inputs).await?;
        Halt::of(&transcript).map_or(Ok(()), Err)?;
        self.record.detail = self.session.show().await?;
        self.record.time("plan", started);
        self.record.examined = None;

        if goal == Goal::Apply {
            check_variables(draft.inputs.variables.keys(), self.record.detail.variables())?;
            check_outputs(&draft.spec, &self.record.detail.outputs())?;
        }
        let (changes, latest) = (transcript.planned, self.latest_release());
        let replaced = latest.filter(|it| it.fetched != release.fetched);
        // What was to change anyway is no drift.
        let is_behind = self.custody.manifest.releases.as_ref().is_some_and(|it| {
            it.current.as_ref().is_none_or(|current| {
                it.partial.is_some()
                    || current.inputs != release.inputs
                    || current.package != release.package
            })
        });
        let news = replaced.map(|it| format!("upgrade from {} to {}", origin(it), origin(release)));
        let is_upgrade = news.is_some();
        self.record.notes = news.into_iter().chain(self.record.detail.bookkeeping()).collect();
        if let Some(outstanding) = self.outstanding.as_mut().filter(|_| is_behind) {
            outstanding.extend(changes.iter().map(|change| change.address.clone()));
        }
        if !changes.is_empty() {
            self.tracked(key).applied = None;
            self.record.planned.insert(Some(key.clone()), changes.clone());
        }
        Ok(Plan::whole(changes, release.package.clone(), is_upgrade))
    }

    pub(super) async fn apply_release(
        &mut self,
        key: &ResourceKey,
        draft: &Draft,
        (release, packed): (Release, Option<Bytes>),
        plan: &Plan,
        goal: Goal,
    ) -> Result<(), Halt> {
        let (files, run) = (self.runner.site.files(self.assignment.stack)?, self.assignment.run);
        let (detail, package) = (&self.record.detail, release.package.clone());
        let (bookkeeping, moves) = (detail.bookkeeping(), detail.moves());
        let changes_state = !(self.record.planned.is_empty() && bookkeeping.is_empty())
            || (goal != Goal::Apply && detail.has_drift());

        if let Some(packed) = packed {
            files.save_package(&package, packed, run).await?;
        }
        self.tracked(key).ours = true;
        let releases = self.releases();
        let is_event = changes_state || !releases.is_at(&release);
        if goal == Goal::Apply {
            releases.begin(release, moves);
            if is_event {
                (releases.steps, releases.awaits_ssh) =
                    (draft.spec.after_apply.clone(), !draft.ssh_wait.is_zero());
            }
            self.tracked(key).applied = None;
        }
        if changes_state {
            self.record.news.insert(key.clone());
            let applied = self.apply_whole(plan).await;
            self.note_tainted_outputs(applied.is_ok());
            applied?;
            let refreshed = (goal == Goal::Refresh).then(|| "the state is up to date".to_owned());
            self.record.feat = refreshed.or(Some(bookkeeping.join(", ")));
        }
        if goal == Goal::Destroy {
            return self.drop_program(key).await;
        }

        let outputs = self.custody.state().all_outputs();
        let known = outputs.iter().map(|(name, (value, _))| (name.as_str(), Some(value)));
        check_outputs(&draft.spec, &known.collect())
            .map_err(|it| Failure { message: format!("applied, but {it}"), ..it })?;
        if is_event {
            self.assignment.tenure.check()?;
            files.save_view(self.view().await?.as_ref(), run).await?;
        }
        if goal == Goal::Apply {
            self.releases().finish();
            self.tracked(key).applied = Some(package);
            let (manifest, state) = self.custody.books();
            manifest.state = Some(state.fingerprint().clone());
            (manifest.applying, manifest.suspect) = (false, false);
            self.custody.commit().await?;
        }
        if is_event {
            self.prune_packages().await;
        }
        Ok(())
    }

    fn releases(&mut self) -> &mut Releases {
        self.custody.manifest.releases.get_or_insert_default()
    }

    /// After an apply that is not `whole`, an output may still have a secret that has been changed since.
    fn note_tainted_outputs(&mut self, whole: bool) {
        let (state, redactor) = (self.custody.state(), &self.record.redactor);
        let tainted = state.outputs().iter().filter(|(_, value)| redactor.would_hide(value));
        let tainted: BTreeSet<_> = tainted.map(|(name, _)| name.clone()).collect();
        let Releases { partial, current, .. } = self.releases();
        if let Some(release) = partial.as_mut().or(current.as_mut()) {
            release.tainted_outputs.retain(|_| !whole);
            release.tainted_outputs.extend(tainted);
        }
    }

    async fn apply_whole(&mut self, plan: &Plan) -> Result<(), Halt> {
        let nothing = self.no_objects()?;
        let halt = Halt::of(&self.execute(&nothing, plan).await?);
        let (manifest, state) = self.custody.books();
        let is_definite = halt
            .as_ref()
            .is_none_or(|it| matches!(it, Halt::Failed(failure) if !failure.transient));
        if is_definite && self.assignment.checks.mode().is_some() {
            let tried: BTreeSet<_> = self.record.changes().map(|(_, it, _)| &it.address).collect();
            check::count_repairs(manifest, &self.assignment.checks, &tried, tried.iter().copied());
        }
        (manifest.applying, manifest.state) = (!is_definite, Some(state.fingerprint().clone()));
        halt.map_or(Ok(()), Err)
    }

    /// Ends the stack. Whatever its state still has stays in the cloud.
    pub(super) async fn drop_program(&mut self, key: &ResourceKey) -> Result<(), Halt> {
        let state = self.custody.state();
        if state.addresses().next().is_some() || !state.all_outputs().is_empty() {
            let is_forgetting =
                self.custody.manifest.resources.get(key).is_some_and(|it| it.version.forget);
            // With no release there is no code to destroy with, so that has to be asked for.
            if !is_forgetting && self.latest_release().is_none() {
                let why = "its state has objects that tfleet did not apply: send the module first, or forget it";
                return Err(Failure::permanent(Reason::Conflict, why).into());
            }
            self.amend(state.emptied()?).await?;
            self.record.forgotten.extend(is_forgetting.then(|| key.clone()));
        }
        if self.assignment.dry_run {
            return Ok(());
        }
        let (manifest, state) = self.custody.books();
        (manifest.objects, manifest.releases, manifest.applying, manifest.suspect) =
            Default::default();
        manifest.state = Some(state.fingerprint().clone());
        self.custody.commit().await?;
        self.record.news.insert(key.clone());
        self.runner.site.files(self.assignment.stack)?.save_view(None, self.assignment.run).await?;
        self.prune_packages().await;
        Ok(())
    }

    async fn view(&self) -> Result<Option<ModuleView>, Halt> {
        let Some(release) = self.latest_release() else { return Ok(None) };
        let (outputs, redactor) = (self.custody.state().all_outputs(), &self.record.redactor);
        // Terraform shows an attribute in clear although an output of it is sensitive.
        outputs.values().filter(|(_, secret)| *secret).for_each(|(value, _)| redactor.learn(value));
        let (secret, open): (Vec<_>, Vec<_>) =
            release.chosen(&outputs).into_iter().partition(|(_, it)| it.1);
        let [objects, graph] = self.session.depict().await?;
        Ok(Some(ModuleView {
            objects,
            graph,
            outputs: open.into_iter().map(|(name, (value, _))| (name, value)).collect(),
            sensitive_outputs: secret.into_iter().map(|(name, _)| name).collect(),
            way_back: None,
        }))
    }

    async fn prune_packages(&self) {
        let kept = self.custody.manifest.releases.clone().unwrap_or_default();
        if let (Ok(()), Ok(files)) =
            (self.assignment.tenure.check(), self.runner.site.files(self.assignment.stack))
            && let Err(error) = files.prune_packages(&kept).await
        {
            tracing::warn!(%error, "old packages are left");
        }
    }
}

fn origin(release: &Release) -> String {
    let spec =
        if let Resource::Module(module) = &release.resource { Some(&module.spec) } else { None };
    let files = release.fetched.as_ref().map(|it| format!(" ({it:.8})")).unwrap_or_default();
    match spec.and_then(|it| Some((it.source.as_ref()?, &it.version))) {
        Some((source, Some(version))) => format!("{source} {version}{files}"),
        Some((source, None)) => format!("{source}{files}"),
        None => format!("inline files{files}"),
    }
}

/// Terraform only warns of a value for a variable that does not exist, and goes on with the default.
fn check_variables<'a>(
    mut given: impl Iterator<Item = &'a String>,
    declared: &BTreeSet<String>,
) -> Result<(), Failure> {
    let Some(unknown) = given.find(|name| !declared.contains(*name)) else { return Ok(()) };
    let hint = suggest(unknown, declared.iter().map(String::as_str))
        .map(|it| format!("; did you mean {it}?"));
    let message = format!("the module has no variable {unknown}{}", hint.unwrap_or_default());
    Err(Failure::permanent(Reason::BadValue, message))
}

/// `found` has each output, with its value if that is known.
fn check_outputs(spec: &ModuleSpec, found: &BTreeMap<&str, Option<&Value>>) -> Result<(), Failure> {
    for (name, output) in &spec.outputs {
        let name = output.from.as_ref().unwrap_or(name);
        let value = found.get(name.as_str());
        let value = value
            .ok_or_else(|| Failure::missing_output("the module", name, found.keys().copied()))?;
        if let Some(wrong) = value.and_then(|value| output.shape.mismatch(value)) {
            return Err(Failure::permanent(Reason::BadValue, format!("the output {name} {wrong}")));
        }
    }
    Ok(())
}
