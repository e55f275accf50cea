//! A root that plain terraform applies, with its workspaces and its variable files.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::code::{Code, files_in, is_code, name_of, read_values};
use super::draft::{Backend, Draft};
use super::environments::{Names, environment_of, words};

/// A root with one backend. Several files of backend settings make several.
pub(super) struct Root {
    folder: PathBuf,
    code: Code,
    pub(super) backend: Backend,
    /// The path of its file of backend settings, if it has one.
    file: Option<String>,
    /// Those of all the roots in its folder.
    backend_files: Vec<String>,
}

/// The settings of a backend that say where a state is, or how it is locked and encrypted.
const STATE_SETTINGS: [&str; 7] = [
    "bucket",
    "dynamodb_table",
    "encrypt",
    "key",
    "kms_key_id",
    "lock_table",
    "workspace_key_prefix",
];

impl Root {
    pub(super) fn all(folder: &Path, code: &Code) -> Result<Vec<Self>, String> {
        let own = code.backend(&code.context("default", &Map::new()));
        let files = Vec::from_iter(nearby_files(folder).filter(|it| is_backend_file(folder, it)));
        let root = |backend, file| Self {
            folder: folder.to_owned(),
            code: code.clone(),
            backend,
            file,
            backend_files: files.iter().map(|it| relative(folder, it)).collect(),
        };
        let alone = Backend::new(own.clone());
        let Some((kind, settings)) = own else { return Ok(vec![root(alone?, None)]) };
        let mut roots = Vec::new();
        for file in &files {
            let given = read_values(file)?;
            if alone.is_err() || STATE_SETTINGS.iter().any(|it| given.contains_key(*it)) {
                let settings = settings.clone().into_iter().chain(given).collect();
                let backend = Backend::new(Some((kind.clone(), settings)))?;
                roots.push(root(backend, Some(relative(folder, file))));
            }
        }
        // The code's own settings may be used without a file, if no file has the same state.
        let url = |backend: &Backend| backend.state("default").ok().and_then(|it| it.url);
        match alone {
            Ok(alone) if roots.iter().all(|it| url(&it.backend) != url(&alone)) => {
                roots.push(root(alone, None))
            }
            Err(why) if roots.is_empty() => return Err(why),
            _ => {}
        }
        Ok(roots)
    }

    /// A draft for each of the `workspaces` that have a state.
    pub(super) fn drafts(&self, workspaces: &Result<Vec<String>, String>) -> Vec<Draft> {
        let (workspaces, need) = match workspaces {
            Ok(found) if !found.is_empty() => (&found[..], None),
            Ok(_) => (
                &["default".to_owned()][..],
                Some("it has no state yet: apply it first, or take `state` out".to_owned()),
            ),
            Err(why) => (
                &["default".to_owned()][..],
                Some(format!("its workspaces cannot be listed: {why}")),
            ),
        };
        let draft = |workspace: &String| {
            let mut draft = self
                .draft(workspace, workspaces)
                .unwrap_or_else(|why| Draft::refused(&self.folder, why));
            draft.needs.extend(need.clone());
            draft
        };
        workspaces.iter().map(draft).collect()
    }

    fn draft(&self, workspace: &str, workspaces: &[String]) -> Result<Draft, String> {
        let (folder, code, file) = (&self.folder, &self.code, self.file.as_deref());
        let mut named = file.map(|it| environment_of(it, &self.backend_files)).unwrap_or_default();
        named.extend(Some(workspace).filter(|it| *it != "default"));
        let mut draft = Draft {
            folder: folder.clone(),
            suffix: Some(named.join("-")).filter(|it| !it.is_empty()),
            ..Draft::default()
        };
        draft.set_state(&self.backend, workspace)?;

        let others = self.backend_files.iter().flat_map(|it| words(it));
        let names = Names {
            own: file.into_iter().flat_map(words).chain([workspace]).collect(),
            others: others.chain(workspaces.iter().map(String::as_str)).collect(),
        };
        let (chosen, values) = self.variables(&names, workspaces.len() == 1, &mut draft.needs)?;
        draft.set("source", folder);
        draft.set("workspace", workspace);
        draft.set("variable_files", chosen);
        draft.set("terraform_version", code.required_version());
        draft.accounts = code.accounts(&code.context(workspace, &values));
        draft.add_calls(code, folder);
        Ok(draft)
    }

    /// The variable files that one state is applied with, and all of its variables' values.
    fn variables(
        &self,
        names: &Names<'_>,
        is_only_workspace: bool,
        needs: &mut Vec<String>,
    ) -> Result<(Vec<String>, Map<String, Value>), String> {
        let (folder, code) = (&self.folder, &self.code);
        let files = nearby_files(folder).filter(|it| {
            name_of(it).trim_end_matches(".json").ends_with(".tfvars")
                && !is_backend_file(folder, it)
        });
        let (mut automatic, others): (Vec<_>, Vec<_>) =
            files.partition(|it| is_automatic(folder, it));
        automatic.sort_by_key(|it| name_of(it).contains(".auto."));
        let others = Vec::from_iter(others.iter().map(|it| relative(folder, it)));
        let (mut chosen, mut rest): (Vec<_>, Vec<_>) =
            others.iter().cloned().partition(|it| names.is_own(it, &others));

        let mut values = Map::new();
        for file in &automatic {
            values.extend(read_values(file)?);
        }
        let required = &code.names("variable") - &code.variables_with("default");
        let is_only_choice =
            matches!(&others[..], [only] if is_only_workspace && !names.is_foreign(only));
        if is_only_choice && required.iter().any(|it| !values.contains_key(it)) {
            chosen.append(&mut rest);
        }
        let mut given = Map::new();
        for file in &chosen {
            given.extend(read_values(&folder.join(file))?);
        }
        // One with another name that sets only the same variables is for an environment that has no state.
        let adds = |file: &String| {
            let own = || read_values(&folder.join(file)).unwrap_or_default();
            let has_name = words(file).iter().any(|it| names.own.contains(it) && *it != "default");
            !names.is_foreign(file) && (has_name || own().keys().any(|it| !given.contains_key(it)))
        };
        rest.retain(|it| chosen.is_empty() || adds(it));
        if !rest.is_empty() {
            let rest = rest.join(", ");
            needs.push(format!(
                "add to variable_files whichever of these it is applied with: {rest}"
            ));
        }
        values.extend(given);
        let missing = Vec::from_iter(required.into_iter().filter(|it| !values.contains_key(it)));
        if !missing.is_empty() {
            needs.push(format!("no file gives a value for {}", missing.join(", ")));
        }
        Ok((chosen, values))
    }
}

/// Those in the folder, and up to two folders down where there is no other code.
fn nearby_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let within = |path: PathBuf| {
        let inner = files_in(&path);
        let is_module = inner.iter().any(|it| is_code(it));
        if path.is_dir() {
            Vec::from_iter(inner.into_iter().filter(|_| !is_module))
        } else {
            vec![path]
        }
    };
    files_in(folder).into_iter().flat_map(within).flat_map(within).filter(|it| it.is_file())
}

fn is_automatic(folder: &Path, file: &Path) -> bool {
    let name = name_of(file);
    file.parent() == Some(folder)
        && (name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars"))
}

fn is_backend_file(folder: &Path, file: &Path) -> bool {
    let path = relative(folder, file);
    let has_settings = [".hcl", ".conf", ".config", ".tfvars"].iter().any(|it| path.ends_with(it));
    path.ends_with(".tfbackend") || (path.contains("backend") && has_settings)
}

fn relative(folder: &Path, file: &Path) -> String {
    file.strip_prefix(folder).unwrap_or(file).display().to_string()
}
