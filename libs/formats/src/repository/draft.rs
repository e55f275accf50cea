//! A module in the making: one root in one workspace, or one Terragrunt unit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tfleet_schemas::{StateSpec, StateUrl};

use super::code::{Code, NamedAccounts, account_of};

#[derive(Debug, Default)]
pub(super) struct Draft {
    pub(super) folder: PathBuf,
    /// Tells it from the folder's other modules.
    pub(super) suffix: Option<String>,
    pub(super) spec: Map<String, Value>,
    pub(super) is_protected: bool,
    pub(super) accounts: NamedAccounts,
    /// The account of the role through which its backend is reached.
    pub(super) backend_account: Option<String>,
    /// The folders of the units that it comes after.
    pub(super) dependencies: BTreeSet<PathBuf>,
    /// By variable: a unit's folder, and its output.
    pub(super) outputs: BTreeMap<String, (PathBuf, String)>,
    /// The variables whose values are secret.
    pub(super) secrets: BTreeSet<String>,
    /// The sources of the modules that it calls.
    pub(super) calls: BTreeSet<String>,
    /// What a person has to see to.
    pub(super) needs: Vec<String>,
    /// Why no module can be written.
    pub(super) refusal: Option<String>,
}

/// An S3 backend.
#[derive(Debug, Clone)]
pub(super) struct Backend(Value);

impl Draft {
    pub(super) fn refused(folder: &Path, why: String) -> Self {
        Self { folder: folder.to_owned(), refusal: Some(why), ..Self::default() }
    }

    pub(super) fn set(&mut self, field: &str, value: impl serde::Serialize) {
        self.spec.insert(field.to_owned(), json!(value));
    }

    pub(super) fn set_state(&mut self, backend: &Backend, workspace: &str) -> Result<(), String> {
        let role = [&backend.0["assume_role"]["role_arn"], &backend.0["role_arn"]];
        self.backend_account = role.into_iter().find_map(|it| account_of(it.as_str()?));
        self.set("state", backend.state(workspace)?);
        Ok(())
    }

    /// Notes what `code`, which is in `folder`, calls from other sources at any depth.
    pub(super) fn add_calls(&mut self, code: &Code, folder: &Path) {
        let (mut open, mut seen) =
            (vec![(folder.to_owned(), Vec::from_iter(code.calls()))], BTreeSet::new());
        while let Some((folder, sources)) = open.pop() {
            for source in sources {
                let called =
                    folder.join(&source).canonicalize().ok().filter(|_| source.starts_with('.'));
                self.calls.insert(called.as_ref().map_or(source, |it| it.display().to_string()));
                if let Some(called) = called.filter(|it| seen.insert(it.clone())) {
                    open.push((
                        called.clone(),
                        Code::read(&called).unwrap_or_default().calls().collect(),
                    ));
                }
            }
        }
    }
}

impl Backend {
    /// The error says why tfleet cannot use the state where it is.
    pub(super) fn new(found: Option<(String, Map<String, Value>)>) -> Result<Self, String> {
        let (kind, settings) = found.unwrap_or(("local".to_owned(), Map::new()));
        if kind != "s3" {
            return Err(format!(
                "its backend is {kind}: move its state to S3 with `terraform init -migrate-state`"
            ));
        }
        if settings.contains_key("sse_customer_key") {
            return Err(
                "its state is encrypted with a key of its own, which tfleet cannot send".to_owned()
            );
        }
        let backend = Self(settings.into());
        backend.state("default").map(|_| backend)
    }

    pub(super) fn workspace_prefix(&self) -> &str {
        self.text("workspace_key_prefix").unwrap_or("env:")
    }

    pub(super) fn state(&self, workspace: &str) -> Result<StateSpec, String> {
        let why = "its backend's bucket or key is given elsewhere: put them in a .tfbackend file beside it";
        let (bucket, key) = self.text("bucket").zip(self.text("key")).ok_or(why)?;
        let folder = if workspace == "default" {
            String::new()
        } else {
            format!("{}/{workspace}/", self.workspace_prefix())
        };
        let key = key.trim_start_matches("./");
        Ok(StateSpec {
            url: Some(
                format!("s3://{bucket}/{folder}{key}")
                    .parse::<StateUrl>()
                    .map_err(|it| it.to_string())?,
            ),
            region: self.text("region").and_then(|it| it.parse().ok()),
            lock_table: self.text("dynamodb_table").or(self.text("lock_table")).map(str::to_owned),
            encrypt: self.0["encrypt"] == true || self.0["encrypt"] == "true",
            kms_key_id: self.text("kms_key_id").map(str::to_owned),
            ..StateSpec::default()
        })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str().filter(|it| !it.is_empty())
    }
}
