//! Writes a `module` for each root, workspace and Terragrunt unit of a repository.

mod code;
mod computed;
mod draft;
mod environments;
mod includes;
mod inputs;
mod markers;
mod modules;
mod root;
mod secrets;
mod terragrunt;
mod unit;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Map;
use tfleet_schemas::{AccountName, Accounts, StateSpec};

use self::code::{Code, files_in, is_code, text_of};
use self::draft::Draft;
use self::includes::{CONFIGURATION, STACK, SharedFiles};
use self::modules::Naming;
pub use self::modules::{Converted, Row};
use self::root::Root;
use self::secrets::{Secrets, pattern};
use self::unit::Unit;

pub struct Repository {
    top: PathBuf,
    roots: Vec<Root>,
    /// Of the units, and of whatever cannot be converted.
    drafts: Vec<Draft>,
}

/// Its code may have secrets in it.
impl std::fmt::Debug for Repository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Repository").field("top", &self.top).finish_non_exhaustive()
    }
}

impl Repository {
    /// Runs `terragrunt` for each unit.
    pub fn read(folder: &Path) -> Result<Self, String> {
        let top =
            folder.canonicalize().map_err(|cause| format!("{}: {cause}", folder.display()))?;
        let folders = folders_under(&top);
        let read = Vec::from_iter(folders.iter().map(|it| (it, Code::read(it))));
        let mut repository = Self { top, roots: Vec::new(), drafts: Vec::new() };

        let codes =
            || read.iter().filter_map(|(folder, code)| Some((*folder, code.as_ref().ok()?)));
        let mut called =
            repository.read_units(&folders, codes().flat_map(|(_, it)| it.names("output")));
        called.extend(codes().flat_map(|(folder, code)| {
            code.calls().flat_map(move |it| folder.join(it).canonicalize())
        }));
        for (folder, code) in read.iter().filter(|(it, _)| !it.join(CONFIGURATION).exists()) {
            let is_called = called.contains(*folder);
            match code.as_ref().map_err(Clone::clone).map(|code| (Root::all(folder, code), code)) {
                Ok((Ok(roots), _)) => repository.roots.extend(roots),
                Ok((Err(_), code)) if is_called || !is_root(folder, code) => {}
                Err(_) if is_called => {}
                Ok((Err(why), _)) | Err(why) => repository.drafts.push(Draft::refused(folder, why)),
            }
        }
        for folder in folders.iter().filter(|it| it.join(STACK).is_file()) {
            let why = "it is a Terragrunt stack: run `terragrunt stack generate`, and convert its .terragrunt-stack folder";
            repository.drafts.push(Draft::refused(folder, why.to_owned()));
        }
        Ok(repository)
    }

    /// Each root's default state, with the prefix of its other workspaces.
    pub fn backends(&self) -> impl Iterator<Item = (StateSpec, String)> {
        self.roots.iter().map(|it| {
            (
                it.backend.state("default").unwrap_or_default(),
                it.backend.workspace_prefix().to_owned(),
            )
        })
    }

    /// `workspaces` has, for each of [`Self::backends`], those that have a state.
    pub fn convert(
        self,
        workspaces: &[Result<Vec<String>, String>],
        accounts: Option<&Accounts>,
        default: Option<&AccountName>,
    ) -> Converted {
        let roots = self.roots.iter().zip(workspaces).flat_map(|(root, own)| root.drafts(own));
        Naming { top: &self.top, accounts, default }.convert(roots.chain(self.drafts).collect())
    }

    /// Gives the folders that units have as their sources. `declared` are the outputs of the code here.
    fn read_units(
        &mut self,
        folders: &[PathBuf],
        declared: impl Iterator<Item = String>,
    ) -> BTreeSet<PathBuf> {
        let all = Vec::from_iter(folders.iter().filter(|it| it.join(CONFIGURATION).is_file()));
        if all.is_empty() {
            return BTreeSet::new();
        }
        // A file that others include has no code of its own, and may not render alone.
        let is_included = |folder: &Path| {
            all.iter().any(|it| *it != folder && it.starts_with(folder))
                && !files_in(folder).iter().any(|it| is_code(it))
                && !text_of(&folder.join(CONFIGURATION))
                    .is_ok_and(|it| pattern(r"(?m)^\s*include\b").is_match(&it))
        };
        let is_unit = |file: &Path| {
            let folder = file.parent().filter(|_| file.ends_with(CONFIGURATION));
            let is_above = |it: &Path| self.top != it && self.top.starts_with(it);
            folder.is_some_and(|it| !(is_above(it) || is_included(it)))
        };
        let (shared, declared) = (SharedFiles::around(&self.top, is_unit), declared.collect());

        let mut units = Vec::new();
        for folder in all.iter().filter(|it| !is_included(it)) {
            match Unit::render(folder, &shared, &declared) {
                Ok(unit) => units.push(unit),
                Err(why) => self.drafts.push(Draft::refused(folder, why)),
            }
        }
        let secrets = Secrets::of(&shared.text());
        for unit in &units {
            let draft = unit.draft(&units, &secrets);
            self.drafts.push(draft.unwrap_or_else(|why| Draft::refused(&unit.folder, why)));
        }
        units.iter().filter_map(Unit::code_folder).collect()
    }
}

/// Whether code that nothing calls is applied by itself. An example has a provider, but no state.
fn is_root(folder: &Path, code: &Code) -> bool {
    let has_local_state =
        ["terraform.tfstate", "terraform.tfstate.d"].iter().any(|it| folder.join(it).exists());
    !code.is_empty()
        && (has_local_state || code.backend(&code.context("default", &Map::new())).is_some())
}

/// Links are not followed.
fn folders_under(top: &Path) -> Vec<PathBuf> {
    let mut all = vec![top.to_owned()];
    for index in 0.. {
        let Some(folder) = all.get(index) else { break };
        let inner = files_in(folder).into_iter();
        all.extend(
            inner.filter(|it| it.is_dir() && !it.is_symlink() && !it.ends_with("node_modules")),
        );
    }
    all
}
