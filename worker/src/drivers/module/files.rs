//! Getting a module's files and providers into a session that is ready to plan.
//!
//! Work on a package's files steps aside from the runtime, which has leases to renew meanwhile.

use std::time::Instant;

use bytes::Bytes;
use tfleet_bucket::{Manifest, Release};
use tfleet_render::{render_import, render_moves};
use tfleet_schemas::{Digest, ModuleSpec, Reason, Resource, StateOperation};
use tfleet_terraform::{Package, Session, State};
use tokio::task::block_in_place;

use super::action::ModuleAction;
use super::existing;
use super::resolve::{Resolved, ResolvedModule};
use crate::context::RunContext;
use crate::error::Failure;
use crate::store::LockedStack;

const MOVES: &str = "tfleet_moves.tf";
const IMPORT: &str = "tfleet_import.tf";

struct Files {
    package: Package,
    id: Digest,
    /// The digest of the files that came from sources.
    fetched: Option<Digest>,
}

/// Moves the session into the version's files. Gives them packed, unless the bucket has them.
pub(super) async fn install(
    cx: &RunContext<'_>,
    session: &mut Session<'_>,
    stack: &LockedStack<'_>,
    Resolved { action, operation, .. }: &Resolved,
    module: &ResolvedModule,
) -> Result<(Release, Option<Bytes>), Failure> {
    let (started, spec, manifest) = (Instant::now(), &module.spec, &stack.manifest);
    let Some((resource, stamp)) = action.resource() else { unreachable!("only code is resolved") };
    let kept = match action {
        // A cluster's one file has its inputs in it, and so is written anew.
        ModuleAction::Keep(it) if matches!(resource, Resource::Module(_)) => Some(&it.package),
        ModuleAction::Destroy(it) => Some(&it.package),
        _ => spec.package.as_ref(),
    };
    let Files { package, id, fetched } = match kept {
        Some(id) => unpack(cx, manifest, id).await?,
        None => fetch(cx, session, spec).await?,
    };
    existing::check_other_copy(cx, stack, spec).await?;
    existing::check_backend(cx, stack, spec, &package).await?;
    // The same files are the same version, however an earlier release of tfleet has summed them up.
    let fetched = release_with(manifest, &id).map_or(fetched, |it| it.fetched.clone());
    let needs_saving = release_with(manifest, &id).is_none() && !cx.request.operation.is_dry_run();
    let packed = needs_saving.then(|| block_in_place(|| package.pack())).transpose()?;
    let written = match manifest.releases.as_ref().and_then(|it| it.written_files.as_ref()) {
        Some(name) => cx.workspace.files(cx.request.stack)?.read_package(name).await?,
        None => None,
    };
    cx.time("fetch", started);

    let started = Instant::now();
    // The moves of kept files are long done, and may conflict with the moves that lead back to them.
    if spec.package.is_some() {
        block_in_place(|| package.drop_moves())?;
    }
    if let Some(moves) = render_moves(&spec.moves) {
        package.write(MOVES, &moves)?;
    }
    if let Some(StateOperation::Import { address, id }) = operation {
        package.write(IMPORT, &render_import(address, id))?;
    }
    if let Some(absent) = spec.variable_files.iter().find(|it| !package.has(it.as_str())) {
        return Err(Failure::permanent(
            Reason::NotFound,
            format!("the module has no file {absent}"),
        ));
    }
    let name = Digest::of(&cx.workspace.files(cx.request.stack)?.own_state_url());
    let providers = session
        .enter(
            (package, &id, written.as_deref()),
            &name,
            spec.terraform_version.as_deref(),
            &module.inputs,
            stack.state(),
        )
        .await?;
    cx.time("init", started);

    let release = Release {
        resource: resource.clone(),
        stamp,
        package: id,
        fetched,
        inputs: module.inputs_digest.clone(),
        tainted_outputs: Default::default(),
        moved: Vec::new(),
        roles: module.roles.clone(),
        is_unreviewed: false,
        without_secrets: module.without_secrets.clone(),
        plain_variables: Default::default(),
        providers,
    };
    Ok((release, packed))
}

/// Stores the files that the apply has written, for the next run. `before` is the state before it.
/// They can be made again, so a failure here fails nothing.
pub(super) async fn keep_written(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    stack: &mut LockedStack<'_>,
    (package, before): (&Digest, &State),
) {
    let (manifest, state) = stack.parts();
    let keep = async {
        // Nothing of the module may move its files meanwhile.
        session.restart_providers().await;
        let Some((name, packed)) = session.pack_written(package, [before, state])? else {
            return Ok(None);
        };
        cx.request.mode.check_lease()?;
        cx.workspace.files(cx.request.stack)?.save_package(&name, packed, cx.request.run).await?;
        Ok::<_, Failure>(Some(name))
    };
    match keep.await {
        Ok(name) => manifest.releases.get_or_insert_default().written_files = name,
        Err(why) => {
            (cx.request.log)(&format!("the files that the apply wrote are not kept: {why}"))
        }
    }
}

async fn fetch(
    cx: &RunContext<'_>,
    session: &Session<'_>,
    spec: &ModuleSpec,
) -> Result<Files, Failure> {
    let (modules, version) = (&cx.workspace.settings.modules, spec.terraform_version.as_deref());
    let mut fetcher =
        session.terraform().fetcher(version, &modules.hosts, cx.request.interrupt).await?;
    if modules.has_sources_in_s3() {
        fetcher = fetcher.with_aws(cx.workspace.aws.for_download(&cx.redactor).await);
    }
    let (package, fetched) = match &spec.source {
        Some(source) => {
            (cx.request.log)(&format!("fetching {source}"));
            let package = fetcher
                .fetch(source, spec.version.as_deref(), |it| modules.allows_folder(it))
                .await?;
            let fetched = block_in_place(|| package.digest_of_used())?;
            (package, Some(fetched))
        }
        None if let Some(upload) = &spec.upload => {
            let package = Package::of_upload(&cx.workspace.data, upload)?;
            let fetched = block_in_place(|| package.digest_of_used())?;
            (package, Some(fetched))
        }
        None => (Package::empty(&cx.workspace.data)?, None),
    };
    for (name, content) in &spec.files {
        if package.has(name.as_str()) {
            let why = format!("the source has a {name} already: give the inline file another name");
            return Err(Failure::permanent(Reason::Conflict, why));
        }
        package.write(name.as_str(), content)?;
    }
    fetcher.complete(&package, |source| modules.admit_source(source)).await?;
    let id = block_in_place(|| package.digest())?;
    let called = block_in_place(|| package.digest_of_called())?;
    let fetched = called.map(|called| Digest::of(&(&fetched, called))).or(fetched);
    Ok(Files { package, id, fetched })
}

async fn unpack(cx: &RunContext<'_>, manifest: &Manifest, id: &Digest) -> Result<Files, Failure> {
    let packed = cx.workspace.files(cx.request.stack)?.read_package(id).await?;
    let Some((release, packed)) = release_with(manifest, id).zip(packed) else {
        let why = format!("the package {id} is not among those that are kept for this stack");
        return Err(Failure::permanent(Reason::NotFound, why));
    };
    // The code that runs is that release's, whatever source the new resource names.
    if let Resource::Module(module) = &release.resource {
        cx.workspace.settings.modules.admit(&module.spec)?;
    }
    let package = block_in_place(|| Package::unpack(&cx.workspace.data, &packed))?;
    admit_called(cx, &package)?;
    Ok(Files { package, id: id.clone(), fetched: release.fetched.clone() })
}

fn release_with<'m>(manifest: &'m Manifest, package: &Digest) -> Option<&'m Release> {
    manifest.releases.iter().flat_map(|it| it.all()).find(|it| it.package == *package)
}

fn admit_called(cx: &RunContext<'_>, package: &Package) -> Result<(), Failure> {
    package
        .calls()?
        .iter()
        .try_for_each(|source| cx.workspace.settings.modules.admit_source(source).map(drop))
}
