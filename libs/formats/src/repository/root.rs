//! A root that plain terraform applies, with its workspaces and its variable files.

use std::path::{Path, PathBuf};

use serde_json::Map;

use super::code::{Code, files_in, is_code, name_of, read_values};
use super::draft::{Backend, Draft};

/// A root with one backend. Several files of backend settings make several.
pub(super) struct Root {
    folder: PathBuf,
    code: Code,
    pub(super) backend: Backend,
    /// The name of its file of backend settings, such as `prod`.
    environment: Option<String>,
}

/// The words of a file's path that say nothing of which environment it is for.
const FILLERS: [&str; 9] =
    ["backend", "conf", "config", "hcl", "json", "s3", "terraform", "tfbackend", "tfvars"];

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
        let root = |backend, environment| Self {
            folder: folder.to_owned(),
            code: code.clone(),
            backend,
            environment,
        };
        let alone = Backend::new(own.clone());
        let Some((kind, settings)) = own else { return Ok(vec![root(alone?, None)]) };
        let mut roots = Vec::new();
        for file in nearby_files(folder).filter(|it| is_backend_file(folder, it)) {
            let given = read_values(&file)?;
            if alone.is_err() || STATE_SETTINGS.iter().any(|it| given.contains_key(*it)) {
                let settings = settings.clone().into_iter().chain(given).collect();
                let backend = Backend::new(Some((kind.clone(), settings)))?;
                roots.push(root(backend, environment_of(folder, &file)));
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
                .draft(workspace, workspaces.len() == 1)
                .unwrap_or_else(|why| Draft::refused(&self.folder, why));
            draft.needs.extend(need.clone());
            draft
        };
        workspaces.iter().map(draft).collect()
    }

    fn draft(&self, workspace: &str, is_only: bool) -> Result<Draft, String> {
        let (folder, code) = (&self.folder, &self.code);
        let named = Vec::from_iter(
            self.environment
                .as_deref()
                .into_iter()
                .chain(Some(workspace).filter(|it| *it != "default")),
        );
        let mut draft = Draft {
            folder: folder.clone(),
            suffix: Some(named.join("-")).filter(|it| !it.is_empty()),
            ..Draft::default()
        };
        draft.set_state(&self.backend, workspace)?;

        let files = nearby_files(folder).filter(|it| {
            name_of(it).trim_end_matches(".json").ends_with(".tfvars")
                && !is_backend_file(folder, it)
        });
        let (mut automatic, others): (Vec<_>, Vec<_>) =
            files.partition(|it| is_automatic(folder, it));
        automatic.sort_by_key(|it| name_of(it).contains(".auto."));
        let is_own = |file: &&PathBuf| {
            environment_of(folder, file)
                .is_some_and(|it| it == workspace || named.contains(&it.as_str()))
        };
        let mut chosen = Vec::from_iter(others.iter().filter(is_own));

        let mut values = Map::new();
        for file in automatic.iter().chain(chosen.iter().copied()) {
            values.extend(read_values(file)?);
        }
        let unset = |values: &Map<_, _>| {
            let required = &code.names("variable") - &code.variables_with("default");
            Vec::from_iter(required.into_iter().filter(|it| !values.contains_key(it)))
        };
        if let ([only], true) =
            (&others[..], chosen.is_empty() && is_only && !unset(&values).is_empty())
        {
            values.extend(read_values(only)?);
            chosen.push(only);
        }
        let relative =
            |file: &PathBuf| file.strip_prefix(folder).unwrap_or(file).display().to_string();
        if chosen.is_empty() && !others.is_empty() {
            let others = Vec::from_iter(others.iter().map(relative)).join(", ");
            draft.needs.push(format!(
                "add to variable_files whichever of these it is applied with: {others}"
            ));
        }
        if let missing @ [_, ..] = &unset(&values)[..] {
            draft.needs.push(format!("no file gives a value for {}", missing.join(", ")));
        }

        draft.set("source", folder);
        draft.set("workspace", workspace);
        draft.set("variable_files", Vec::from_iter(chosen.into_iter().map(relative)));
        draft.set("terraform_version", code.required_version());
        draft.accounts = code.accounts(&code.context(workspace, &values));
        draft.add_calls(code, folder);
        Ok(draft)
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
    let path = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
    let has_settings = [".hcl", ".conf", ".config", ".tfvars"].iter().any(|it| path.ends_with(it));
    path.ends_with(".tfbackend") || (path.contains("backend") && has_settings)
}

/// The `prod` of `prod.tfvars`, `env/prod.s3.tfbackend`, `backend-prod.hcl` and `prod/terraform.tfvars`.
fn environment_of(folder: &Path, file: &Path) -> Option<String> {
    let path = file.strip_prefix(folder).ok()?.to_str()?;
    let mut words = path
        .rsplit(['/', '.'])
        .map(|it| it.trim_start_matches("backend-").trim_end_matches("-backend"));
    words.find(|it| !FILLERS.contains(it)).map(str::to_owned)
}
