//! From a resource to a session that is ready to plan: its inputs, its files, its providers.
//!
//! Work on a package's files steps aside from the runtime, which has leases to renew meanwhile.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::Value;
use tfleet_bucket::Release;
use tfleet_render::{render_cluster, render_moves};
use tfleet_schemas::{
    Cloud, Cluster, Dependencies, Desired, Digest, ModuleSpec, Reason, Resource, ResourceKey, Roles,
};
use tfleet_terraform::{Environment, Inputs, Package};
use tokio::task::block_in_place;

use super::Order;
use crate::Failure;
use crate::halt::Halt;
use crate::run::readiness::Unmet;
use crate::run::steps::{Gathered, fill};
use crate::run::{Run, screen};

const MOVES: &str = "tfleet_moves.tf";
const SSH_WAIT_SECONDS: u64 = 600;

/// A version with all that it takes from elsewhere. A cluster is by now a module with one file.
pub(super) struct Draft {
    pub(super) spec: ModuleSpec,
    pub(super) inputs: Inputs,
    pub(super) inputs_digest: Digest,
    pub(super) ssh_wait: Duration,
    roles: Roles,
}

impl Run<'_> {
    /// The inner error is why the version is not taken up.
    pub(super) async fn prepare(
        &mut self,
        key: &ResourceKey,
        desired: &Desired,
        order: &Order,
    ) -> Result<Result<Option<Draft>, Unmet>, Halt> {
        let started = Instant::now();
        if let Some(refusal) = screen::refusal(key, None, &self.access.account, None) {
            return Ok(Err(Unmet::Failed(Failure::permanent(refusal.reason, refusal.message))));
        }
        let is_leaving = matches!(order, Order::Destroy(_));
        if is_leaving && let Some((_, blocked)) = self.blocked_deletions(desired).await?.pop_first()
        {
            return Ok(Err(blocked));
        }
        let Some((resource, _)) = order.resource() else { return Ok(Ok(None)) };
        if let Resource::Module(module) = resource
            && let Err(refusal) = self.runner.site.settings.modules.admit(&module.spec)
        {
            return Ok(Err(Unmet::Failed(refusal)));
        }

        let (needs, is_new): (&Dependencies, _) =
            (&resource.controls().needs, matches!(order, Order::Install(..)));
        let neighbours = self.look_around(&[needs]).await?;
        let is_nudge = !(is_new || is_leaving) && self.assignment.checks.mode().is_none();
        let drafted = self.gather(needs, &neighbours, is_new || is_nudge).await;
        if is_new
            && drafted.is_ok()
            && let Some(cycle) = self.cycle_in_force(key, needs).await?
        {
            return Ok(Err(Unmet::Failed(Failure::permanent(Reason::Conflict, cycle))));
        }
        let drafted = drafted.and_then(|it| self.draft(resource, it).map_err(Unmet::Failed));
        self.record.time("needs", started);
        Ok(match drafted {
            // What is in force waits for nothing: it keeps its last values, until there is more news.
            Err(Unmet::Underway(_) | Unmet::Waiting(..))
                if is_nudge && self.custody.manifest.is_settled() =>
            {
                Ok(None)
            }
            drafted => drafted.map(Some),
        })
    }

    fn draft(&self, resource: &Resource, mut gathered: Gathered) -> Result<Draft, Failure> {
        // The state's own secrets are no easier to guess from than this digest, which lies beside it.
        let inputs_digest = Digest::of(&(&gathered.variables, &gathered.environment));
        let filled = match resource {
            Resource::Template(template) => {
                Some(fill(template, &std::mem::take(&mut gathered.variables))?.0)
            }
            _ => None,
        };
        let (spec, roles, ssh_wait) = match filled.as_ref().unwrap_or(resource) {
            Resource::Cluster(cluster) => self.draft_cluster(cluster),
            Resource::Module(module) => (module.spec.clone(), Roles::default(), Duration::ZERO),
            other => unreachable!("{} is in the stack of a module or a cluster", other.id()),
        };
        spec.after_apply
            .iter()
            .try_for_each(|it| self.runner.site.settings.modules.step(it).map(drop))?;

        let mut inputs = Inputs {
            variables: spec.variables.clone(),
            variable_files: spec.variable_files.iter().map(ToString::to_string).collect(),
            environment: self.region(),
            ..Inputs::default()
        };
        for (name, (value, is_secret)) in gathered.variables {
            inputs.sensitive.extend(is_secret.then(|| name.clone()));
            inputs.variables.insert(name, value);
        }
        let text =
            |value: Value| if let Value::String(text) = value { text } else { value.to_string() };
        let taken = gathered.environment.into_iter().map(|(name, (value, _))| (name, text(value)));
        for (name, value) in spec.environment.clone().into_iter().chain(taken) {
            inputs.environment = inputs.environment.with(&name, value);
        }
        Ok(Draft { spec, inputs, inputs_digest, ssh_wait, roles })
    }

    fn draft_cluster(&self, cluster: &Cluster) -> (ModuleSpec, Roles, Duration) {
        let roles = cluster.roles(self.latest_release().map_or(&Roles::default(), |it| &it.roles));
        let code = render_cluster(cluster, &self.access.account, &roles).to_string();
        let spec = ModuleSpec {
            files: "main.tf.json".parse().into_iter().zip([code]).collect(),
            environment: cluster.spec.environment.clone(),
            after_apply: cluster.spec.after_apply.clone(),
            ..ModuleSpec::default()
        };
        // Nothing has to boot on bare metal, and an emulator's addresses are somebody else's.
        let boots = match cluster.spec.cloud {
            Cloud::Aws => self.access.endpoint().is_none(),
            cloud => cloud != Cloud::Metal,
        };
        let wait = cluster.spec.ssh.wait.unwrap_or(if boots { SSH_WAIT_SECONDS } else { 0 });
        (spec, roles, Duration::from_secs(wait))
    }

    /// What a module's AWS provider needs, beside credentials, in order to work with no configuration.
    pub(super) fn region(&self) -> Environment {
        let attempts = self.runner.terraform_settings.aws_max_retries.saturating_add(1);
        let region = &self.access.account.region;
        Environment::default()
            .with("AWS_REGION", region)
            .with("AWS_DEFAULT_REGION", region)
            .with("AWS_MAX_ATTEMPTS", attempts)
    }

    /// Moves the session into the version's files. Gives them packed, unless the bucket has them.
    pub(super) async fn assemble(
        &mut self,
        order: &Order,
        draft: &Draft,
    ) -> Result<(Release, Option<Bytes>), Halt> {
        let (started, spec) = (Instant::now(), &draft.spec);
        let Some((resource, stamp)) = order.resource() else {
            unreachable!("a draft has a resource")
        };
        let kept = match order {
            // A cluster's one file has its inputs in it, and so is written anew.
            Order::Keep(it) if matches!(resource, Resource::Module(_)) => Some(&it.package),
            Order::Destroy(it) => Some(&it.package),
            _ => spec.package.as_ref(),
        };
        let (package, id, fetched) = match kept {
            Some(id) => self.unpack(id).await?,
            None => self.fetch(spec).await?,
        };
        let is_kept = self
            .custody
            .manifest
            .releases
            .iter()
            .flat_map(|it| it.all())
            .any(|it| it.package == id);
        let packed = (!(is_kept || self.assignment.dry_run))
            .then(|| block_in_place(|| package.pack()))
            .transpose()?;
        self.record.time("fetch", started);

        let started = Instant::now();
        // The moves of kept files are long done, and may clash with those that lead back to them.
        if spec.package.is_some() {
            block_in_place(|| package.drop_moves())?;
        }
        if let Some(moves) = render_moves(&spec.moves) {
            package.write(MOVES, &moves)?;
        }
        if let Some(absent) = spec.variable_files.iter().find(|it| !package.has(it.as_str())) {
            return Err(Failure::permanent(
                Reason::NotFound,
                format!("the module has no file {absent}"),
            )
            .into());
        }
        let version = spec.terraform_version.as_deref();
        self.session.enter((package, &id), version, &draft.inputs, self.custody.state()).await?;
        self.record.time("init", started);

        let release = Release {
            resource: resource.clone(),
            stamp,
            package: id,
            fetched,
            inputs: draft.inputs_digest.clone(),
            tainted_outputs: Default::default(),
            moved: Vec::new(),
            roles: draft.roles.clone(),
        };
        Ok((release, packed))
    }

    /// Each of these two gives the files, their digest, and the digest of those from sources.
    async fn fetch(&self, spec: &ModuleSpec) -> Result<(Package, Digest, Option<Digest>), Halt> {
        let (site, version) = (&self.runner.site, spec.terraform_version.as_deref());
        let modules = &site.settings.modules;
        let fetcher = self
            .runner
            .terraform
            .fetcher(version, &modules.hosts, self.assignment.interrupt)
            .await?;
        let (package, fetched) = match &spec.source {
            Some(source) => {
                (self.assignment.log)(&format!("fetching {source}"));
                let package = fetcher.fetch(source, spec.version.as_deref()).await?;
                let fetched = block_in_place(|| package.digest())?;
                (package, Some(fetched))
            }
            None => (Package::empty(&site.data)?, None),
        };
        for (name, content) in &spec.files {
            if package.has(name.as_str()) {
                let why =
                    format!("the source has a {name} already: give the inline file another name");
                return Err(Failure::permanent(Reason::Conflict, why).into());
            }
            package.write(name.as_str(), content)?;
        }
        fetcher.complete(&package).await?;
        self.admit_called(&package)?;
        let id = block_in_place(|| package.digest())?;
        let called = block_in_place(|| package.digest_of_called())?;
        Ok((package, id, called.map(|called| Digest::of(&(&fetched, called))).or(fetched)))
    }

    async fn unpack(&self, id: &Digest) -> Result<(Package, Digest, Option<Digest>), Halt> {
        let site = &self.runner.site;
        let release = self
            .custody
            .manifest
            .releases
            .iter()
            .flat_map(|it| it.all())
            .find(|it| it.package == *id);
        let Some((release, packed)) =
            release.zip(site.files(self.assignment.stack)?.read_package(id).await?)
        else {
            let why = format!("the package {id} is not among those that are kept for this stack");
            return Err(Failure::permanent(Reason::NotFound, why).into());
        };
        // Whatever source the resource names, this is the one whose code runs.
        if let Resource::Module(module) = &release.resource {
            site.settings.modules.admit(&module.spec)?;
        }
        let package = block_in_place(|| Package::unpack(&site.data, &packed))?;
        self.admit_called(&package)?;
        Ok((package, id.clone(), release.fetched.clone()))
    }

    fn admit_called(&self, package: &Package) -> Result<(), Failure> {
        let modules = &self.runner.site.settings.modules;
        package.calls()?.iter().try_for_each(|source| modules.admit_source(source))
    }
}
