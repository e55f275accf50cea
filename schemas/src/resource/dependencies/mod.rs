//! A resource's dependencies on other resources, and on values in Vault and Consul.

mod dependency;
mod origin;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::dependency::{Dependency, ResourceRef};
pub use self::origin::Origin;
use super::is_default;
use super::names::{read_environment_name, read_identifier};
use super::reader::{Fields, Node, read_set};
use crate::{AccountName, Kind};

const MAX_DEPENDENCIES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dependencies {
    /// Resources that are applied before this one, and deleted after it.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,
    /// Values from other resources' outputs, Vault or Consul. They set a module's variables, or in
    /// any other kind replace `{variable: NAME}`.
    #[serde(skip_serializing_if = "is_default")]
    pub variables_from: BTreeMap<String, Origin>,
    /// Environment variables for a module's or a cluster's terraform, from outputs, Vault or
    /// Consul.
    #[serde(skip_serializing_if = "is_default")]
    pub environment_from: BTreeMap<String, Origin>,
}

impl Dependencies {
    pub(super) const FIELDS: [&str; 3] = ["depends_on", "variables_from", "environment_from"];

    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.variables_from.values().chain(self.environment_from.values())
    }

    /// The resources that a resource of `account` depends on, for whatever reason.
    pub fn resources(&self, account: &AccountName) -> BTreeSet<ResourceRef> {
        let read = self.origins().filter_map(Origin::dependency);
        self.depends_on.iter().chain(read).map(|it| it.seen_from(account)).collect()
    }

    /// Each field may be in `spec` or beside it.
    pub(super) fn read(fields: &Fields, kind: Option<Kind>) -> Self {
        let field = |name| match (fields.optional(name), fields.within("spec", name)) {
            (Some(beside), Some(_)) => beside.refuse(format!("{name} is also given in spec")),
            (beside, within) => beside.or(within),
        };
        let origins = |field: Option<Node>, read_name: fn(&str) -> Result<String, String>| {
            let entries = field.and_then(|node| node.named("values", MAX_DEPENDENCIES, read_name));
            let entries = entries.into_iter().flatten();
            entries.filter_map(|(name, node)| Some((name, Origin::read(&node)?))).collect()
        };
        let environment = field("environment_from").filter(|node| {
            let is_allowed = kind.is_none_or(Kind::is_module);
            if !is_allowed {
                node.report("only a module or a cluster has an environment");
            }
            is_allowed || !node.is_input()
        });
        let listed =
            field("depends_on").and_then(|list| list.items("dependencies", MAX_DEPENDENCIES));
        Self {
            depends_on: read_set(&listed.unwrap_or_default(), Dependency::read, Dependency::label),
            variables_from: origins(field("variables_from"), read_identifier),
            environment_from: origins(environment, check_environment_from),
        }
    }
}

/// Terraform cannot be told that a variable from its environment is sensitive.
fn check_environment_from(text: &str) -> Result<String, String> {
    match text.strip_prefix("TF_VAR_") {
        Some(variable) => Err(format!("{text} is a variable: put {variable} in variables_from")),
        None => read_environment_name(text),
    }
}
