//! One run's use of terraform: plan, show, apply.

use std::collections::BTreeSet;
use std::fs::File;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;
use tfleet_sandbox::Kernel;
use tfleet_schemas::{Digest, Redactor};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::cli::Cli;
use crate::error::IoContext;
use crate::gateway::Gateway;
use crate::install::Installation;
use crate::module_runtime::ModuleRuntime;
use crate::options::SessionOptions;
use crate::output::log_line;
use crate::package::{Baseline, Package};
use crate::plan_file::copy_plan;
use crate::process::ProcessGroup;
use crate::proxy::{ProviderProxy, ProxySession, Schema, reattach};
use crate::subset::{Excluded, split};
use crate::version::matches_version;
use crate::{
    CommandOutput, CreationTracker, DataDir, Environment, Error, ExitKind, PlanDetail,
    ProviderRequirement, Settings, State, StateWrite,
};

/// A file that marks an installation whose CLI has been seen to work through the proxy.
const PROXY_TESTED: &str = "proxy-tested";

#[derive(Debug)]
pub struct Terraform {
    pub(crate) cli: Cli,
    installation: Installation,
    proxy: Option<ProviderProxy>,
    schema_digest: Option<Digest>,
    pub(crate) module_runtime: ModuleRuntime,
    pub(crate) data: Arc<DataDir>,
}

impl Terraform {
    /// Finds the binary, installs the provider unless the cache has it, and tests the proxy.
    pub async fn prepare(
        settings: &Settings,
        provider: ProviderRequirement,
        data: Arc<DataDir>,
    ) -> Result<Self, Error> {
        let cli = Cli::find(settings).await?;
        let mirror = settings.provider_mirror.as_deref();
        let (installation, _lock) =
            Installation::open(data.persistent_dir("cache")?, &cli, provider, mirror).await?;
        let module_runtime = ModuleRuntime::new(settings, data.clone());
        let mut terraform =
            Self { cli, installation, proxy: None, schema_digest: None, module_runtime, data };

        match terraform.read_schema_and_open_proxy(settings, provider).await {
            Err(error @ (Error::Provider(_) | Error::Command { .. })) => {
                tracing::warn!(%error, "the provider proxy (terraform.provider_gate) cannot be used, so runs will be slower");
                terraform.proxy = None;
            }
            opened => opened?,
        }
        Ok(terraform)
    }

    /// As in `OpenTofu v1.11.5`.
    pub fn version(&self) -> &str {
        &self.cli.version
    }

    /// The full name under which a plan has the provider `source`.
    pub fn provider_name(&self, source: &str) -> String {
        format!("{}/{source}", self.cli.registries()[0])
    }

    /// Of the installed provider's schemas for [`ProviderRequirement::types`], if it gave any.
    pub fn schema_digest(&self) -> Option<&Digest> {
        self.schema_digest.as_ref()
    }

    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// What the kernel enforces for modules, or why it cannot confine them.
    pub async fn kernel(&self) -> Result<Result<Kernel, String>, Error> {
        let probe = async || {
            let scratch = self.data.working_folder()?;
            Ok(tokio::task::block_in_place(|| Kernel::probe(scratch.path())))
        };
        self.module_runtime.kernel.get_or_try_init(probe).await.cloned()
    }

    /// The first configured binary that matches a version such as `1.11` or `terraform 1.15`.
    pub(crate) async fn cli_for(&self, version: Option<&str>) -> Result<&Cli, Error> {
        self.module_runtime.choose_cli(&self.cli, version).await
    }

    /// A session for a configuration that tfleet generates.
    pub async fn session(&self, options: SessionOptions) -> Result<Session<'_>, Error> {
        let mut session = self.module_session(options).await?;
        self.installation.link_providers(&session.root, self.proxy.is_none())?;
        let provider = match &self.proxy {
            Some(proxy) => {
                let socket = session.sockets.path().join("proxy");
                session.proxy_sessions.push(proxy.open(&socket, &session.options)?);
                reattach(&session.proxy_sessions)
            }
            None => {
                session.options.credentials.clone().with_user_agent(&session.options.user_agent)
            }
        };
        session.environment = provider.and(&session.environment);
        Ok(session)
    }

    /// A session with no provider yet, for [`Session::enter`].
    pub async fn module_session(&self, options: SessionOptions) -> Result<Session<'_>, Error> {
        let (folder, sockets) = (self.data.working_folder()?, self.data.socket_folder()?);
        let gateway = Gateway::open().await?;
        Ok(Session {
            terraform: self,
            cli: &self.cli,
            options,
            environment: gateway.environment().clone().with("TMPDIR", sockets.path().display()),
            proxy_sessions: Vec::new(),
            gateway,
            root: folder.path().to_owned(),
            package: None,
            overrides: None,
            sensitive: BTreeSet::new(),
            ephemeral: BTreeSet::new(),
            variable_files: Vec::new(),
            before_plan: Baseline::default(),
            plans: self.data.working_folder()?,
            folder,
            sockets,
        })
    }

    async fn read_schema_and_open_proxy(
        &mut self,
        settings: &Settings,
        provider: ProviderRequirement,
    ) -> Result<(), Error> {
        let Installation { folder, provider_binary, .. } = &self.installation;
        let schema =
            Schema::load(folder, provider_binary, &Environment::default(), &self.data).await?;
        self.schema_digest = Some(schema.digest_of(provider.types));
        if !settings.provider_gate {
            return Ok(());
        }
        let source = provider.source.to_owned();
        self.proxy =
            Some(ProviderProxy::new(settings, source, provider_binary, schema, self.data.clone()));

        let tested = folder.join(PROXY_TESTED);
        if !tested.exists() {
            let options = SessionOptions {
                credentials: Environment::default(),
                user_agent: Vec::new(),
                // Without credentials nothing can change, and a newer CLI may make unknown calls.
                has_lease: Arc::new(|| true),
                rate_limit: Arc::new(|_, _| Box::pin(async {})),
                log: Arc::new(|_| {}),
                redactor: Redactor::default(),
                interrupt: CancellationToken::new(),
                parallelism: NonZeroU32::MIN,
                creations: CreationTracker::default(),
                accounts: None,
            };
            let session = self.session(options).await?;
            session.load(&provider.configuration(), &State::empty(), &Excluded::default())?;
            session.output("validate", &["-no-color"]).await?;
            std::fs::write(&tested, "").at("write", &tested)?;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub struct Session<'a> {
    pub(crate) terraform: &'a Terraform,
    pub(crate) cli: &'a Cli,
    pub(crate) options: SessionOptions,
    pub(crate) environment: Environment,
    pub(crate) proxy_sessions: Vec<ProxySession>,
    pub(crate) gateway: Gateway,
    /// Where terraform runs: in `folder`, or in `package`.
    pub(crate) root: PathBuf,
    pub(crate) package: Option<Package>,
    /// The package's file of overrides. It stays open, since the module's code could put a link in
    /// its place.
    pub(crate) overrides: Option<File>,
    /// The module's variables that the overrides mark.
    pub(crate) sensitive: BTreeSet<String>,
    /// The module's variables that a saved plan lacks.
    pub(crate) ephemeral: BTreeSet<String>,
    /// As arguments.
    pub(crate) variable_files: Vec<String>,
    /// The package's files, by which to tell what the run has written.
    pub(crate) before_plan: Baseline,
    pub(crate) folder: TempDir,
    /// Has the saved plan, which a module's code can only read.
    pub(crate) plans: TempDir,
    pub(crate) sockets: TempDir,
}

impl Session<'_> {
    pub fn terraform(&self) -> &Terraform {
        self.terraform
    }

    /// Plans without the objects and outputs in `excluded`, and saves the plan.
    pub async fn plan(
        &self,
        configuration: &Value,
        state: &State,
        excluded: &Excluded<'_>,
    ) -> Result<CommandOutput, Error> {
        self.load(configuration, state, excluded)?;
        Ok(self.save_plan(&[]).await?.checked())
    }

    /// The values of the saved plan.
    pub async fn show(&self) -> Result<PlanDetail, Error> {
        let mut detail =
            PlanDetail::parse(self.output("show", &["-json", &self.plan_file()]).await?)?;
        detail.mark_sensitive(&self.ephemeral);
        if self.package.is_some() {
            detail.note_read_only(|kind| {
                self.proxy_sessions.iter().find_map(|it| it.read_only(kind))
            });
        }
        Ok(detail.redacted_by(&self.options.redactor))
    }

    /// Applies the saved plan. Each state to be saved goes to `writes`, which is closed at the end.
    pub async fn apply(
        &self,
        writes: mpsc::Sender<StateWrite>,
        progress: impl Fn(&CommandOutput),
    ) -> Result<CommandOutput, Error> {
        self.gateway.accept_writes(&writes);
        // OpenTofu reads `terraform.tfvars` and `TF_VAR_…` again, and refuses values that are not the plan's.
        let needs_variables =
            matches_version(&self.cli.version, "tofu >= 1.11") || !self.ephemeral.is_empty();
        let variables = self.variable_files.iter().filter(|_| needs_variables);
        let arguments = Vec::from_iter(variables.cloned().chain([self.plan_file()]));
        let output = self.run_json("apply", &arguments, progress).await;
        self.creations().end(output.as_ref().map_or(ExitKind::Crashed, |it| it.exit)).await;
        output
    }

    pub fn creations(&self) -> &CreationTracker {
        &self.options.creations
    }

    /// Returns the provider process to the pool. Dropping a session kills the process instead,
    /// since it may have calls in flight.
    pub async fn close(self) {
        for proxy_session in self.proxy_sessions.into_iter().filter(|_| self.package.is_none()) {
            proxy_session.close().await;
        }
    }

    pub(crate) async fn save_plan(&self, arguments: &[String]) -> Result<CommandOutput, Error> {
        let written = self.folder.path().join("plan");
        let out = [format!("-out={}", written.display())];
        let output = self.run_json("plan", &[arguments, &out].concat(), |_| {}).await?;
        if output.succeeded() {
            copy_plan(&written, self.plan_file().as_ref()).at("read", &written)?;
        }
        Ok(output)
    }

    pub(crate) fn plan_file(&self) -> String {
        self.plans.path().join("plan").display().to_string()
    }

    fn load(
        &self,
        configuration: &Value,
        state: &State,
        excluded: &Excluded<'_>,
    ) -> Result<(), Error> {
        let file = self.folder.path().join("main.tf.json");
        std::fs::write(&file, configuration.to_string()).at("write", &file)?;
        let [own_registry, other_registry] = self.cli.registries();
        let (shown, excluded) = split(state.bytes_for(own_registry, other_registry)?, excluded)?;
        self.gateway.serve(shown, excluded);

        for proxy_session in &self.proxy_sessions {
            let declared = ["resource", "data"]
                .into_iter()
                .filter_map(|block| configuration[block].as_object());
            let declared = declared.flat_map(|types| types.keys()).map(String::as_str);
            proxy_session.trim_schema(&declared.chain(state.possible_types()).collect());
        }
        Ok(())
    }

    pub(crate) async fn output(&self, name: &'static str, args: &[&str]) -> Result<Vec<u8>, Error> {
        let SessionOptions { interrupt, redactor, .. } = &self.options;
        let (printed, outcome) =
            self.cli.run((name, args), &self.root, &self.environment, interrupt, redactor).await;
        outcome.map(|()| printed)
    }

    async fn run_json(
        &self,
        name: &str,
        arguments: &[String],
        progress: impl Fn(&CommandOutput),
    ) -> Result<CommandOutput, Error> {
        let (cli, redactor) = (self.cli, &self.options.redactor);
        let mut command = cli.command(name, &self.root, &self.environment);
        command
            .args(["-json", "-lock=false", &format!("-parallelism={}", self.options.parallelism)])
            .args(arguments);

        let (mut output, reads) = (CommandOutput::default(), self.gateway.reads());
        let on_line = |line: &[u8]| {
            output.read(line);
            self.creations().read(line);
            if let Some(said) = log_line(line, redactor) {
                (self.options.log)(&said);
            }
            progress(&output);
        };
        let running = ProcessGroup::new().doing("start /bin/sh")?.within(&self.environment).run(
            &mut command,
            cli.limits(&self.options.interrupt),
            on_line,
        );
        let finished = running.await.doing("run terraform")?;
        output.close(finished);
        if output.succeeded() && self.package.is_some() && self.gateway.reads() == reads {
            return Err(Error::Module("terraform did not use tfleet's backend".to_owned()));
        }
        output.errors.iter_mut().for_each(|error| error.redact(redactor));
        Ok(output)
    }
}
