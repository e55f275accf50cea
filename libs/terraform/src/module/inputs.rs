//! What a module is run with, besides its files.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tfleet_schemas::{AccountId, WorkspaceName};

use super::confinement::Confinement;
use super::lock_file::ProviderVersions;
use crate::Environment;

#[derive(Default, Clone)]
pub struct Inputs {
    pub variables: BTreeMap<String, Value>,
    /// The variables that terraform is to treat as sensitive, whatever the module says.
    pub sensitive: BTreeSet<String>,
    pub variable_files: Vec<String>,
    pub environment: Environment,
    /// The accounts in which it may act: its own, and those that it names.
    pub accounts: BTreeSet<AccountId>,
    /// Absent if the code is to run unconfined.
    pub confinement: Option<Confinement>,
    pub workspace: Option<WorkspaceName>,
    pub variables_as_environment: bool,
    /// The versions that the last release had.
    pub providers: ProviderVersions,
    /// The code is new, and may need other versions.
    pub may_change_providers: bool,
    /// For the providers' registries, by host.
    pub tokens: BTreeMap<String, String>,
}

impl Inputs {
    /// As Terragrunt passes them: text as it is, and any other value as an expression.
    pub(super) fn variable_environment(&self) -> Environment {
        let given =
            self.variables.iter().filter(|(_, it)| self.variables_as_environment && !it.is_null());
        given.fold(Environment::default(), |all, (name, value)| {
            let text = value.as_str().map_or_else(
                || value.to_string().replace("${", "$${").replace("%{", "%%{"),
                str::to_owned,
            );
            all.with(&format!("TF_VAR_{name}"), text)
        })
    }
}

/// Names only, since values may be secrets.
impl std::fmt::Debug for Inputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}
