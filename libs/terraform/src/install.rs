//! The one `terraform init`, whose outcome is cached on disk and shared by all runs and processes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;
use tfleet_schemas::Digest;

use crate::cli::{Cli, REGISTRIES};
use crate::data_dir::{lock_if_free, wait_for_lock};
use crate::error::IoContext;
use crate::gateway::Gateway;
use crate::{Environment, Error};

const BACKEND: (&str, &str) = ("backend.tf.json", r#"{"terraform": {"backend": {"http": {}}}}"#);
pub(crate) const BACKEND_STATE: &str = ".terraform/terraform.tfstate";
pub(crate) const PROVIDERS: &str = ".terraform/providers";
pub(crate) const LOCK_FILE: &str = ".terraform.lock.hcl";
/// Where [`offer_mirror`] puts its links.
pub(crate) const LINKED_MIRROR: &str = "mirror";
/// Written last, so that a folder without it is known to be incomplete.
const READY: &str = "ready";
/// How many unused installations are kept, in case tfleet or terraform is rolled back.
const UNUSED_KEPT: usize = 2;

#[derive(Debug, Clone, Copy)]
pub struct ProviderRequirement {
    /// Without a registry, as in `hashicorp/aws`.
    pub source: &'static str,
    pub version: &'static str,
    /// The types whose schemas [`crate::Terraform::schema_digest`] covers.
    pub types: &'static [&'static str],
}

impl ProviderRequirement {
    pub(crate) fn name(&self) -> &'static str {
        self.source.rsplit('/').next().unwrap_or(self.source)
    }

    /// A configuration that requires the provider and declares nothing.
    pub(crate) fn configuration(&self) -> serde_json::Value {
        let required = json!({self.name(): {"source": self.source, "version": self.version}});
        json!({"terraform": {"required_providers": required}, "provider": {self.name(): {}}})
    }
}

/// An initialised working folder, from which others are copied.
#[derive(Debug)]
pub(crate) struct Installation {
    pub(crate) folder: PathBuf,
    pub(crate) provider_binary: PathBuf,
    _in_use: File,
}

impl Installation {
    /// Finds or makes the installation. The file is the cache's lock.
    pub(crate) async fn open(
        cache: PathBuf,
        cli: &Cli,
        provider: ProviderRequirement,
        mirror: Option<&Path>,
    ) -> Result<(Self, File), Error> {
        let mirrored = mirror.map(|mirror| Mirrored::find(mirror, provider)).transpose()?;
        let fingerprints = mirrored.as_ref().map(Mirrored::fingerprints).transpose()?;
        let key = Digest::of(&(&cli.version, provider.source, provider.version, fingerprints));
        let folder = cache.join(key.as_str());

        let lock_file = wait_for_lock(&cache).await?;
        if !folder.join(READY).exists() {
            tracing::info!(provider = provider.source, "installing the provider");
            let installed = install(&folder, cli, provider, mirror).await;
            installed.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
        }
        let in_use = File::open(&folder).and_then(|handle| {
            handle.lock_shared()?;
            handle.set_modified(SystemTime::now())?;
            Ok(handle)
        });
        let in_use = in_use.at("lock", &folder)?;
        evict(&cache);

        let provider_binary =
            executables(&folder.join(PROVIDERS)).at("read", &folder)?.pop().ok_or_else(|| {
                Error::Provider(format!("is missing from {}: remove that folder", folder.display()))
            })?;
        Ok((Self { folder, provider_binary, _in_use: in_use }, lock_file))
    }

    /// Makes `work` look initialised. With the proxy, terraform must not see the provider, or it
    /// hashes a gigabyte at the start of every command.
    pub(crate) fn link_providers(&self, work: &Path, with_provider: bool) -> Result<(), Error> {
        let link = || {
            fs::create_dir(work.join(".terraform"))?;
            fs::write(work.join(BACKEND.0), BACKEND.1)?;
            fs::copy(self.folder.join(BACKEND_STATE), work.join(BACKEND_STATE))?;
            if with_provider {
                fs::copy(self.folder.join(LOCK_FILE), work.join(LOCK_FILE))?;
                symlink(self.folder.join(PROVIDERS), work.join(PROVIDERS))?;
            }
            Ok(())
        };
        link().at("write in", work)
    }
}

async fn install(
    folder: &Path,
    cli: &Cli,
    provider: ProviderRequirement,
    mirror: Option<&Path>,
) -> Result<(), Error> {
    let gateway = Gateway::open().await?;
    let mut environment = gateway.environment().clone();
    let mut write_files = || {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir(folder)?;
        fs::write(folder.join("main.tf.json"), provider.configuration().to_string())?;
        fs::write(folder.join(BACKEND.0), BACKEND.1)?;
        if let Some(mirror) = mirror {
            environment = offer_mirror(mirror, folder)?.and(&environment);
        }
        Ok(())
    };
    write_files().at("write in", folder)?;

    cli.output("init", &["-no-color"], folder, &environment).await?;
    let mark_ready = || {
        // Links lead to the mirror's files, which tfleet did not write.
        for file in files_under(folder)?.into_iter().filter(|file| !file.is_symlink()) {
            File::open(file)?.sync_all()?;
        }
        fs::write(folder.join(READY), &cli.version)
    };
    mark_ready().at("write in", folder)
}

fn evict(cache: &Path) {
    let folders = fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut unused: Vec<_> = folders
        .filter_map(|folder| {
            Some((lock_if_free(&folder)?.metadata().ok()?.modified().ok()?, folder))
        })
        .collect();
    unused.sort();
    for (_, folder) in unused.iter().rev().skip(UNUSED_KEPT) {
        // The marker goes first, so that a half-removed folder does not look complete.
        drop(fs::remove_file(folder.join(READY)));
        drop(fs::remove_dir_all(folder));
    }
}

/// A provider's folders in a mirror, one for each registry.
struct Mirrored([PathBuf; 2]);

impl Mirrored {
    /// A mirror that was made for one CLI serves the other too.
    fn find(mirror: &Path, provider: ProviderRequirement) -> Result<Self, Error> {
        let [first, second] =
            REGISTRIES.map(|host| mirror.join(host).join(provider.source).canonicalize().ok());
        match (first.clone().or(second.clone()), second.or(first)) {
            (Some(first), Some(second)) => Ok(Self([first, second])),
            _ => Err(Error::MissingProvider {
                mirror: mirror.to_owned(),
                provider: provider.source.to_owned(),
            }),
        }
    }

    /// Changes whenever the mirror's contents do.
    fn fingerprints(&self) -> Result<Vec<(String, u64, SystemTime)>, Error> {
        let mut fingerprints = Vec::new();
        for folder in &self.0 {
            for file in files_under(folder).at("read", folder)? {
                let (size, time) = file
                    .metadata()
                    .and_then(|it| Ok((it.len(), it.modified()?)))
                    .at("read", &file)?;
                fingerprints.push((file.display().to_string(), size, time));
            }
        }
        Ok(fingerprints)
    }
}

/// Links a mirror's files into one that serves both registries, and points the CLI at that alone.
pub(crate) fn offer_mirror(mirror: &Path, folder: &Path) -> io::Result<Environment> {
    let (mirror, linked) = (mirror.canonicalize()?, folder.join(LINKED_MIRROR));
    let files = files_under(&mirror)?;
    let own =
        files.iter().filter_map(|file| Some((file, file.strip_prefix(&mirror).ok()?.to_owned())));
    let shared = own.clone().flat_map(|(file, path)| {
        let rest = REGISTRIES.iter().find_map(|host| path.strip_prefix(host).ok());
        Vec::from_iter(
            rest.into_iter()
                .flat_map(|rest| REGISTRIES.map(|host| (file, Path::new(host).join(rest)))),
        )
    });
    for (file, path) in own.chain(shared) {
        let link = linked.join(path);
        fs::create_dir_all(link.parent().unwrap_or(&linked))?;
        if !link.is_symlink() {
            symlink(file, link)?;
        }
    }
    let (settings, path) = (folder.join("cli.tfrc"), json!(linked.display().to_string()));
    fs::write(
        &settings,
        format!("provider_installation {{\n  filesystem_mirror {{\n    path = {path}\n  }}\n}}\n"),
    )?;
    Ok(Environment::default().with("TF_CLI_CONFIG_FILE", settings.display()))
}

/// The providers that `init` has put in a folder.
pub(crate) fn executables(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = if folder.exists() { files_under(folder)? } else { Vec::new() };
    files.retain(|file| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("terraform-provider-"))
    });
    files.dedup_by(|later, first| later.parent() == first.parent());
    Ok(files)
}

/// Sorted. Links are followed.
pub(crate) fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files.extend(files_under(&path)?),
            path => files.push(path),
        }
    }
    files.sort();
    Ok(files)
}

/// A mirror, and the files elsewhere that its links lead to.
pub(crate) fn with_link_targets(mirror: &Path) -> io::Result<Vec<PathBuf>> {
    let is_elsewhere = |file: &PathBuf| file.canonicalize().is_ok_and(|real| real != *file);
    Ok(files_under(mirror)?.into_iter().filter(is_elsewhere).chain([mirror.to_owned()]).collect())
}
