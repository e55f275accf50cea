//! What the configuration lets modules be and do.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tfleet_schemas::{Label, ModuleSpec, Reason, Source, suggest};
use tfleet_terraform::Login;

use super::step::Step;
use crate::error::Failure;

/// The `[modules]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Modules {
    allowed_sources: Vec<String>,
    allow_inline: bool,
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
    }

    pub fn check(&self) -> Result<(), String> {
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
        spec.source.iter().try_for_each(|source| self.admit_source(source.as_str()))
    }

    /// `source` is as a resource or a module's own code has it.
    pub(crate) fn admit_source(&self, source: &str) -> Result<(), Failure> {
        let refuse = |why: String| Failure::permanent(Reason::SourceNotAllowed, why);
        let source: Source =
            source.parse().map_err(|why| refuse(format!("the module calls another, and {why}")))?;
        let mut prefixes = self.allowed_sources.iter();
        match prefixes.any(|prefix| source.is_under(prefix) && stays_under(&source, prefix)) {
            true => Ok(()),
            false => Err(refuse(format!(
                "the source {source} is not under any of modules.allowed_sources"
            ))),
        }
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

/// A folder that seems to be under the prefix may be a link to one that is not.
fn stays_under(source: &Source, prefix: &str) -> bool {
    let real = |path: &str| Path::new(path.trim().trim_start_matches("file://")).canonicalize();
    let Some(Ok(folder)) = source.folder().map(|(folder, _)| real(folder)) else { return true };
    real(prefix).is_ok_and(|prefix| folder.starts_with(prefix))
}
