//! What the configuration lets modules be and do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tfleet_sandbox::{Endpoint, Policy};
use tfleet_schemas::{Label, ModuleSpec, Reason, Source, suggest};
use tfleet_terraform::{Login, read_secret};

use super::step::Step;
use crate::error::Failure;

/// The `[modules]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Modules {
    sandbox: Option<bool>,
    read_paths: Vec<PathBuf>,
    write_paths: Vec<PathBuf>,
    /// Each is `HOST:PORT`.
    denied_addresses: Vec<String>,
    /// For every cluster's provider: its endpoints, and credentials that the worker lends.
    pub(crate) cluster_environment: BTreeMap<String, String>,
    /// The worker's own files and servers, from the rest of the configuration.
    #[serde(skip)]
    private: Policy,
    allowed_sources: Vec<String>,
    allow_inline: bool,
    /// Who may send a module's files from a checkout, each as a grant names it, or `*`.
    allowed_senders: Vec<String>,
    pub(crate) hosts: BTreeMap<String, Login>,
    steps: BTreeMap<Label, Step>,
}

impl Modules {
    /// Makes its relative paths start at the configuration's own folder.
    pub fn anchor(&mut self, folder: &Path) {
        for prefix in self.allowed_sources.iter_mut().filter(|prefix| prefix.starts_with('.')) {
            *prefix = Source::absolute(prefix, folder);
        }
        let logins = self.hosts.values_mut();
        let files = logins
            .flat_map(|it| [&mut it.ssh_key_file, &mut it.known_hosts_file, &mut it.token_file]);
        files
            .flatten()
            .for_each(|file| *file = std::path::absolute(folder.join(&file)).unwrap_or_default());
        self.steps.values_mut().for_each(|step| step.folder = folder.to_owned());
        self.read_paths
            .iter_mut()
            .chain(&mut self.write_paths)
            .for_each(|path| *path = folder.join(&path));
    }

    /// Keeps modules from the worker's own files and servers.
    pub fn keep_from(&mut self, hidden: Vec<PathBuf>, denied: Vec<Endpoint>) {
        self.private = Policy { hidden, denied, ..Policy::default() };
    }

    /// What a module's code may use, or `None` if the sandbox is off.
    pub fn sandbox(&self) -> Option<Policy> {
        let Policy { mut hidden, mut denied, .. } = self.private.clone();
        hidden.extend(
            self.hosts
                .values()
                .flat_map(|it| [&it.ssh_key_file, &it.token_file])
                .flatten()
                .cloned(),
        );
        hidden.extend(
            self.steps.values().filter_map(|it| Some(it.folder.join(it.token_file.as_ref()?))),
        );
        denied.extend(self.denied_addresses.iter().filter_map(|it| endpoint(it)));
        let (readable, writable) = (self.read_paths.clone(), self.write_paths.clone());
        self.sandbox.unwrap_or(true).then_some(Policy { readable, writable, hidden, denied })
    }

    pub fn is_in_use(&self) -> bool {
        self.allow_inline || !(self.allowed_sources.is_empty() && self.allowed_senders.is_empty())
    }

    pub fn check(&self) -> Result<(), String> {
        if let Some(text) = self.denied_addresses.iter().find(|it| endpoint(it).is_none()) {
            return Err(format!("modules.denied_addresses: {text:?} is not HOST:PORT"));
        }
        let is_sender = |it: &&String| {
            *it == "*" || ["token:", "user:", "ci:", "amqp:"].iter().any(|own| it.starts_with(own))
        };
        if let Some(text) = self.allowed_senders.iter().find(|it| !is_sender(it)) {
            return Err(format!(
                "modules.allowed_senders: {text:?} is not token:NAME, user:NAME, ci:NAME, amqp:USER or *"
            ));
        }
        self.steps.iter().try_for_each(|(name, it)| {
            it.check().map_err(|why| format!("modules.steps.{name}: {why}"))
        })
    }

    /// Refuses code that is not listed. It is asked at every run, so taking a source off the list
    /// stops it at once.
    pub(crate) fn admit(&self, spec: &ModuleSpec) -> Result<(), Failure> {
        if !(spec.files.is_empty() || self.allow_inline) {
            let why = "inline files are code, and need modules.allow_inline = true";
            return Err(Failure::permanent(Reason::SourceNotAllowed, why));
        }
        spec.source.iter().try_for_each(|source| self.admit_source(source.as_str()).map(drop))
    }

    /// Where anyone may send inline files, anyone can run any code already.
    pub(crate) fn takes_uploads_from(&self, sender: Option<&str>) -> bool {
        self.allow_inline
            || self.allowed_senders.iter().any(|it| it == "*" || Some(it.as_str()) == sender)
    }

    /// `source` is as a resource or a module's own code has it.
    pub(crate) fn admit_source(&self, source: &str) -> Result<Source, Failure> {
        let refuse = |why: String| Failure::permanent(Reason::SourceNotAllowed, why);
        let source: Source =
            source.parse().map_err(|why| refuse(format!("the module calls another, and {why}")))?;
        let mut prefixes = self.allowed_sources.iter();
        match prefixes.any(|prefix| source.is_under(prefix) && stays_under(&source, prefix)) {
            true => Ok(source),
            false => Err(refuse(format!(
                "the source {source} is not under any of modules.allowed_sources"
            ))),
        }
    }

    pub(crate) fn allows_folder(&self, folder: &Path) -> bool {
        let is_under = |prefix: &String| real(prefix).is_ok_and(|it| folder.starts_with(it));
        self.allowed_sources
            .iter()
            .filter(|it| ["/", "file://"].iter().any(|start| it.trim().starts_with(start)))
            .any(is_under)
    }

    pub(crate) fn has_sources_in_s3(&self) -> bool {
        self.allowed_sources.iter().any(|it| it.trim().starts_with("s3::"))
    }

    /// The token of each host that has one.
    pub(crate) fn tokens(&self) -> BTreeMap<String, String> {
        let token = |(host, login): (&String, &Login)| {
            Some((host.clone(), read_secret(login.token_file.as_ref()?).ok()?))
        };
        self.hosts.iter().filter_map(token).collect()
    }

    pub(crate) fn step(&self, name: &Label) -> Result<&Step, Failure> {
        self.steps.get(name).ok_or_else(|| {
            let nearest = suggest(name.as_str(), self.steps.keys().map(Label::as_str));
            let hint = nearest.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
            Failure::permanent(
                Reason::NotFound,
                format!("the configuration has no [modules.steps.{name}]{hint}"),
            )
        })
    }
}

fn endpoint(text: &str) -> Option<Endpoint> {
    let (host, port) = text.trim().rsplit_once(':').filter(|(host, _)| !host.contains('/'))?;
    Some(Endpoint { host: host.to_owned(), port: port.parse().ok()? })
}

/// A folder that seems to be under the prefix may be a link to one that is not.
fn stays_under(source: &Source, prefix: &str) -> bool {
    let Some(Ok(folder)) = source.folder().map(|(folder, _)| real(folder)) else { return true };
    real(prefix).is_ok_and(|prefix| folder.starts_with(prefix))
}

fn real(folder: &str) -> std::io::Result<PathBuf> {
    Path::new(folder.trim().trim_start_matches("file://")).canonicalize()
}
