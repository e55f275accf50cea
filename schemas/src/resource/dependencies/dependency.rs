//! A reference to another resource.

use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::resource::reader::{Fields, Node, deserialize_with_reader};
use crate::{AccountName, Kind, ResourceId, ResourceKey, StackId, StackRef};

/// Another resource, as a document names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    kind: Kind,
    name: String,
    /// The dependant's account if absent.
    account: Option<AccountName>,
}

/// A resource in one account. Only a user can be in several.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceRef {
    pub key: ResourceKey,
    pub account: AccountName,
}

impl Dependency {
    pub fn seen_from(&self, dependant: &AccountName) -> ResourceRef {
        let account = self.account.as_ref().unwrap_or(dependant).clone();
        let own = self.kind.has_account().then(|| account.clone());
        let key = ResourceId { kind: self.kind, account: own, name: self.name.clone() }.key();
        ResourceRef { key, account }
    }

    /// A bare name is a module's.
    pub(super) fn read(node: &Node) -> Option<Self> {
        if node.value().is_string() {
            let name = Kind::Module.read_name(node)?;
            return Some(Self { kind: Kind::Module, name, account: None });
        }
        Self::from_fields(&node.fields(&[Kind::NAMES, &["account", "region"]].concat())?)
    }

    pub(super) fn from_fields(fields: &Fields) -> Option<Self> {
        let account = fields.optional("account").and_then(|name| name.account());
        let (kind, name) = fields.one_of(Kind::NAMES)?;
        let kind: Kind = kind.parse().ok()?;
        let region = fields.optional("region").and_then(|region| match kind {
            Kind::Module if region.value() == "same" => {
                region.refuse("only a module with `regions` has a same region")
            }
            Kind::Module => region.parse(),
            _ => region.refuse("only a module has regions"),
        });
        let id =
            ResourceId { kind, account, name: kind.read_name(&name)? }.in_region(region.as_ref());
        Some(Self { kind, name: id.name, account: id.account })
    }

    pub(super) fn label(&self) -> String {
        let Self { kind, name, account } = self.clone();
        ResourceId { kind, account, name: name.to_ascii_lowercase() }.to_string()
    }

    pub(super) fn to_json(&self) -> Value {
        let mut fields = json!({self.kind.as_str(): self.name});
        if let Some(account) = &self.account {
            fields["account"] = json!(account);
        }
        fields
    }

    /// The schema of a dependency's fields, plus the required fields `more`.
    pub(super) fn schema(more: &[&str]) -> Value {
        let names = Kind::NAMES.iter().chain(&["account", "region"]).chain(more);
        let properties: BTreeMap<_, _> = names.map(|it| (it, json!({"type": "string"}))).collect();
        json!({
            "type": "object",
            "properties": properties,
            "required": more,
            "oneOf": Kind::ALL.map(|kind| json!({"required": [kind]})),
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
    /// The stack that holds the resource. `None` for a record, whose key does not name its zone.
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
