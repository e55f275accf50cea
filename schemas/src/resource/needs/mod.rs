//! What a resource needs of others, and of Vault and Consul.

mod graph;
mod origin;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

pub use self::graph::Graph;
pub use self::origin::{Origin, Store, StorePath, StoredValue};
use super::module::{read_environment_name, read_identifier};
use super::reader::{Fields, Node, deserialize_with_reader, read_set};
use super::{Kind, ResourceId, ResourceKey, is_default};
use crate::{AccountName, StackId, StackRef};

const MAX_NEEDS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dependencies {
    /// Resources that are applied before this one, and deleted after it.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,
    /// A module's variables. In any other kind, what `{variable: NAME}` stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub variables_from: BTreeMap<String, Origin>,
    /// The environment of a module's or a cluster's terraform.
    #[serde(skip_serializing_if = "is_default")]
    pub environment_from: BTreeMap<String, Origin>,
}

/// Another resource, as a document names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    kind: Kind,
    name: String,
    /// The dependant's own if absent.
    account: Option<AccountName>,
}

/// A resource in one account. Only a user can be in several.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceRef {
    pub key: ResourceKey,
    pub account: AccountName,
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

    /// Each field may stand in `spec` or beside it.
    pub(super) fn read(fields: &Fields, kind: Option<Kind>) -> Self {
        let field = |name| match (fields.optional(name), fields.within("spec", name)) {
            (Some(beside), Some(_)) => beside.refuse(format!("{name} is also given in spec")),
            (beside, within) => beside.or(within),
        };
        let origins = |field: Option<Node>, read_name: fn(&str) -> Result<String, String>| {
            let entries = field.and_then(|node| node.named("values", MAX_NEEDS, read_name));
            let entries = entries.into_iter().flatten();
            entries.filter_map(|(name, node)| Some((name, Origin::read(&node)?))).collect()
        };
        let environment = field("environment_from").and_then(|node| match kind {
            Some(kind) if !kind.is_module() => {
                node.refuse("only a module or a cluster has an environment")
            }
            _ => Some(node),
        });
        let listed = field("depends_on").and_then(|list| list.items("dependencies", MAX_NEEDS));
        Self {
            depends_on: read_set(&listed.unwrap_or_default(), Dependency::read, Dependency::label),
            variables_from: origins(field("variables_from"), read_identifier),
            environment_from: origins(environment, read_taken_name),
        }
    }
}

/// Terraform cannot be told that a variable from its environment is sensitive.
fn read_taken_name(text: &str) -> Result<String, String> {
    match text.strip_prefix("TF_VAR_") {
        Some(variable) => Err(format!("{text} is a variable: put {variable} in variables_from")),
        None => read_environment_name(text),
    }
}

impl Dependency {
    pub fn seen_from(&self, dependant: &AccountName) -> ResourceRef {
        let account = self.account.as_ref().unwrap_or(dependant).clone();
        let own = self.kind.has_account().then(|| account.clone());
        let key = ResourceId { kind: self.kind, account: own, name: self.name.clone() }.key();
        ResourceRef { key, account }
    }

    /// A bare name is a module's.
    fn read(node: &Node) -> Option<Self> {
        if node.value().is_string() {
            let name = Kind::Module.read_name(node)?;
            return Some(Self { kind: Kind::Module, name, account: None });
        }
        Self::among(&node.fields(&[&Kind::NAMES[..], &["account"]].concat())?)
    }

    fn among(fields: &Fields) -> Option<Self> {
        let account = fields.optional("account").and_then(|name| name.account());
        let (kind, name) = fields.one_of(&Kind::NAMES)?;
        let kind: Kind = kind.parse().ok()?;
        Some(Self { kind, name: kind.read_name(&name)?, account })
    }

    fn label(&self) -> String {
        let Self { kind, name, account } = self.clone();
        ResourceId { kind, account, name: name.to_ascii_lowercase() }.to_string()
    }

    fn to_json(&self) -> Value {
        let mut fields = json!({self.kind.as_str(): self.name});
        if let Some(account) = &self.account {
            fields["account"] = json!(account);
        }
        fields
    }

    /// The schema of its fields, and of `more`, which are required.
    fn schema(more: &[&str]) -> Value {
        let names = Kind::NAMES.iter().chain(&["account"]).chain(more);
        let properties: BTreeMap<_, _> = names.map(|it| (it, json!({"type": "string"}))).collect();
        json!({
            "type": "object",
            "properties": properties,
            "required": more,
            "oneOf": Kind::NAMES.map(|kind| json!({"required": [kind]})),
            "additionalProperties": false,
        })
    }
}

impl Serialize for Dependency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

deserialize_with_reader!(Dependency, Dependency::read);

impl JsonSchema for Dependency {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Dependency".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A module's name, or a kind with a name and optionally an account.",
            "anyOf": [{"type": "string"}, Self::schema(&[])],
        })
    }
}

impl ResourceRef {
    /// The stack that holds it, unless it is a record, whose identity does not tell its zone.
    pub fn stack(&self) -> Option<StackRef> {
        let (kind, account) = (self.key.kind(), self.account.clone());
        match kind {
            Kind::IamUser => Some(StackRef { account, stack: StackId::iam() }),
            _ => ResourceId { kind, account: Some(account), name: self.key.name().into() }.stack(),
        }
    }
}

impl fmt::Display for ResourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.key.kind(), self.key.name(), self.account)
    }
}
