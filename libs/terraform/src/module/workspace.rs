//! A session in a module's own folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::json;
use tfleet_schemas::{Digest, Redactor, to_json};
use tokio::task::block_in_place;

use super::confinement::Confinement;
use super::inputs::Inputs;
use super::lock_file::ProviderVersions;
use crate::error::IoContext;
use crate::package::{Outline, Package};
use crate::subset::ExcludedState;
use crate::{CommandOutput, Error, PlanDetail, SaveCreations, Session, State};

const VARIABLES: &str = "variables.tfvars.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanMode {
    Apply,
    Refresh,
    Destroy,
}

impl Session<'_> {
    /// Moves into a module's folder, and installs its providers. `id` is the package's digest, and
    /// `stack` is the same in each run of one stack. `written` is from [`Self::pack_written`].
    pub async fn enter(
        &mut self,
        (package, id, written): (Package, &Digest, Option<&[u8]>),
        stack: &Digest,
        version: Option<&str>,
        inputs: &Inputs,
        state: &State,
    ) -> Result<ProviderVersions, Error> {
        self.cli = self.terraform.cli_for(version).await?;
        let package = package.settle(&self.terraform.data, stack)?;
        self.root = package.root();
        let (words, scratch) = (package.words()?, self.folder.path());
        let outline = Outline::of(&self.root, self.cli.is_opentofu());
        if outline.has_encryption {
            let why = "the module has an `encryption` block, and tfleet has to read its state: remove the block, and encrypt the bucket";
            return Err(Error::Module(why.to_owned()));
        }
        package.drop_tests();
        inputs.workspace.iter().try_for_each(|it| package.set_workspace(it.as_str()))?;
        self.sensitive = &inputs.sensitive & &outline.variables;
        self.ephemeral = outline.ephemeral;
        let ephemeral = inputs.variables.iter().filter(|(name, _)| self.ephemeral.contains(*name));
        ephemeral.for_each(|(_, value)| self.options.redactor.learn(value));
        self.overrides = Some(package.create_last_override()?);
        self.write_overrides(&BTreeSet::new())?;
        let variables = if inputs.variables_as_environment {
            "{}".to_owned()
        } else {
            to_json(&inputs.variables)
        };
        fs::write(scratch.join(VARIABLES), variables).at("write in", scratch)?;
        let files = inputs
            .variable_files
            .iter()
            .cloned()
            .chain([scratch.join(VARIABLES).display().to_string()]);
        self.variable_files = files.map(|file| format!("-var-file={file}")).collect();
        let confinement = inputs
            .confinement
            .as_ref()
            .map(|it| self.own_confinement(it, package.files()))
            .transpose()?;
        self.package = Some(package);

        // The worker's home may hold keys, and its CLI configuration a registry's token.
        let own = confinement
            .as_ref()
            .map(Confinement::environment)
            .transpose()?
            .unwrap_or_default()
            .with("TMPDIR", self.sockets.path().display())
            .with("HOME", scratch.display())
            .with("PWD", self.root.display())
            .with("TF_CLI_CONFIG_FILE", "/dev/null");
        self.options.accounts = Some(inputs.accounts.clone());
        self.options.credentials =
            self.options.credentials.clone().and(&inputs.environment).and(&own);
        self.environment = self
            .options
            .credentials
            .clone()
            .and(&inputs.variable_environment())
            .and(&self.environment);

        self.serve(state)?;
        let configuration = Digest::of(&(id, &self.cli.version, state.providers()));
        let versions = self.install(configuration, inputs, (&own, confinement.as_ref())).await?;
        self.before_plan = block_in_place(|| self.own_package().restore_written(id, written))?;
        let types = words.iter().map(String::as_str).chain(state.possible_types()).collect();
        self.proxy_sessions.iter().for_each(|proxy_session| proxy_session.trim_schema(&types));
        tracing::debug!(
            gates = self.proxy_sessions.len(),
            terraform = self.cli.version,
            "module installed"
        );
        Ok(versions)
    }

    /// The files that this run and earlier ones have written, if there are any, with a name for them.
    /// They may have secrets, as the state has. `states` are from before the apply and after it.
    pub fn pack_written(
        &self,
        id: &Digest,
        states: [&State; 2],
    ) -> Result<Option<(Digest, Bytes)>, Error> {
        let [before, after] = states.map(State::bytes);
        block_in_place(|| self.own_package().pack_written(id, &self.before_plan, [&before, &after]))
    }

    pub(super) fn own_package(&self) -> &Package {
        self.package.as_ref().unwrap_or_else(|| unreachable!("the session has entered a module"))
    }

    /// Gives terraform this state from now on.
    pub fn serve(&self, state: &State) -> Result<(), Error> {
        let [own_registry, other_registry] = self.cli.registries();
        self.gateway
            .serve(state.bytes_for(own_registry, other_registry)?, ExcludedState::default());
        Ok(())
    }

    /// Plans the module, and saves the plan. `flag` is one such as `-replace=ADDRESS`.
    pub async fn plan_module(
        &mut self,
        mode: PlanMode,
        flag: Option<String>,
    ) -> Result<CommandOutput, Error> {
        let mut arguments = Vec::from_iter(self.variable_files.iter().cloned().chain(flag));
        arguments.extend(match mode {
            PlanMode::Apply => None,
            PlanMode::Refresh => Some("-refresh-only".to_owned()),
            PlanMode::Destroy => Some("-destroy".to_owned()),
        });

        // Only a root module has to mark its sensitive outputs, so a child module may not have.
        // Terraform names them in its errors: mark those, and plan again.
        let mut outputs = BTreeSet::new();
        loop {
            // A provider takes longer to start than terraform takes to ask for it.
            let starts = join_all(self.proxy_sessions.iter().map(|it| it.start_provider()));
            let mut output = tokio::join!(self.save_plan(&arguments), starts).0?;
            let before = outputs.len();
            outputs.append(&mut output.exposed);
            if outputs.len() == before {
                return Ok(if mode == PlanMode::Refresh { output } else { output.checked() });
            }
            self.write_overrides(&outputs)?;
        }
    }

    /// Ends the providers that made the plan, so that they keep none of its credentials.
    pub async fn restart_providers(&self) {
        for proxy_session in &self.proxy_sessions {
            proxy_session.restart().await;
        }
    }

    /// Has the apply of `plan` record its creations. Gives `false` if the record cannot be saved.
    pub async fn track_creations(
        &self,
        plan: &PlanDetail,
        state: &State,
        save: SaveCreations,
    ) -> Result<bool, Error> {
        let proxied = self.proxy_sessions.iter().map(|it| it.source()).collect();
        self.creations().begin((plan, state), &proxied, save).await
    }

    /// The state's objects and the configuration's graph, as text for people. The graph is drawn
    /// unless it is `known`.
    pub async fn show_and_graph(
        &self,
        state: &State,
        known: Option<String>,
    ) -> Result<[String; 2], Error> {
        let graph = async {
            match known {
                Some(graph) => Ok(graph.into_bytes()),
                None => self.output("graph", &[]).await,
            }
        };
        let (objects, graph) = tokio::try_join!(self.output("show", &["-no-color"]), graph)?;
        // Terraform masks a sensitive attribute, but not a provider's copy of it.
        let marked = Redactor::default();
        state.teach(&marked, |_| true);
        let [objects, graph] =
            [objects, graph].map(|it| self.options.redactor.redact(&String::from_utf8_lossy(&it)));
        Ok([marked.redact(&objects), graph])
    }

    /// Replaces any backend that the module has, and marks what is secret.
    fn write_overrides(&self, outputs: &BTreeSet<String>) -> Result<(), Error> {
        let mut document = json!({"terraform": {"backend": {"http": {}}}});
        for (block, names) in [("variable", &self.sensitive), ("output", outputs)] {
            names.iter().for_each(|name| document[block][name] = json!({"sensitive": true}));
        }
        let write = |file: &fs::File| {
            file.set_len(0).and_then(|()| file.write_all_at(document.to_string().as_bytes(), 0))
        };
        self.overrides.iter().try_for_each(write).at("write in", &self.root)
    }
}
