//! One terraform resource, and the thing in AWS that it stands for.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfleet_schemas::{
    Address, Cidr, Digest, DnsName, HealthCheck, Region, ResourceKey, VpcId, to_json,
};

use crate::expression::{Expression, escape};
use crate::{DeclaredSet, Entity};

/// One `resource` block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// The resource that it was rendered from.
    pub owner: ResourceKey,
    pub identity: Identity,
    /// Whether its owner asks to take it over, should it exist already.
    pub adopt: bool,
    /// The object without which this one cannot exist.
    pub parent: Option<Address>,
    /// What has to be found before it can be planned. Until then its arguments mean nothing.
    pub awaits: Option<String>,
    pub(crate) arguments: BTreeMap<&'static str, Expression>,
    /// Objects that come first, although it reads nothing from them.
    pub(crate) after: Vec<Address>,
    /// Lifecycle settings that only make terraform's way safer. The digest leaves them out, so that a
    /// new one does not make every object pending.
    pub(crate) precautions: BTreeMap<&'static str, Expression>,
}

impl Object {
    pub fn digest(&self) -> Digest {
        Digest::of(&self.declaration())
    }

    /// What the digest is of.
    pub fn declared(&self) -> serde_json::Value {
        serde_json::json!(self.declaration())
    }

    /// An argument that is plain text.
    pub fn text(&self, argument: &str) -> Option<&str> {
        if let Expression::Text(text) = self.arguments.get(argument)? { Some(text) } else { None }
    }

    pub fn number(&self, argument: &str) -> Option<u64> {
        if let Expression::Number(it) = self.arguments.get(argument)? { Some(*it) } else { None }
    }

    pub fn tags(&self) -> BTreeMap<&str, &str> {
        let Some(Expression::Map(tags)) = self.arguments.get("tags") else {
            return BTreeMap::new();
        };
        let texts = tags.iter().filter_map(|(key, value)| match value {
            Expression::Text(value) => Some((key.as_str(), value.as_str())),
            _ => None,
        });
        texts.collect()
    }

    /// Whether terraform leaves an argument as AWS has it.
    pub fn ignores(&self, argument: &str) -> bool {
        self.ignored().contains(&Expression::Name(argument.to_owned()))
    }

    /// The objects whose attributes it reads. They are all in the same configuration.
    pub fn inputs(&self) -> impl Iterator<Item = &Address> {
        self.arguments.values().flat_map(Expression::references)
    }

    /// Its inputs, and the objects that only have to exist before it.
    pub fn dependencies(&self) -> impl Iterator<Item = &Address> {
        self.inputs().chain(&self.after)
    }

    pub(crate) fn part_of(&mut self, parent: &Address) -> &mut Self {
        self.parent = Some(parent.clone());
        self
    }

    pub(crate) fn after(&mut self, earlier: impl IntoIterator<Item = Address>) -> &mut Self {
        self.after.extend(earlier);
        self
    }

    pub(crate) fn ignoring(&mut self, attributes: &[&str]) -> &mut Self {
        self.arguments.insert(
            "lifecycle",
            Expression::block([("ignore_changes", Expression::names(attributes))]),
        );
        self
    }

    /// Has terraform leave more as it is, with no change to the digest. It follows [`Self::ignoring`].
    pub(crate) fn also_ignoring(&mut self, paths: impl IntoIterator<Item = String>) -> &mut Self {
        let all = self.ignored().iter().cloned().chain(paths.into_iter().map(Expression::Name));
        let all = Expression::List(all.collect());
        self.precautions.insert("ignore_changes", all);
        self
    }

    pub(crate) fn ignoring_tags<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k String>,
    ) -> &mut Self {
        self.also_ignoring(keys.into_iter().map(|key| format!("tags[{}]", escape(&to_json(key)))))
    }

    fn ignored(&self) -> &[Expression] {
        let declared = match self.arguments.get("lifecycle") {
            Some(Expression::Block(lifecycle)) => lifecycle.get("ignore_changes"),
            _ => None,
        };
        match self.precautions.get("ignore_changes").or(declared) {
            Some(Expression::List(paths)) => paths,
            _ => &[],
        }
    }

    /// Its entry in the `configuration` of a plan's JSON, without its address.
    pub fn as_planned(&self) -> Value {
        let arguments = self.arguments.iter().filter(|(name, _)| **name != "lifecycle");
        let expressions: Value = arguments.map(|(name, it)| (*name, it.as_planned())).collect();
        let mut block = json!({"provider_config_key": "aws", "expressions": expressions});
        if !self.after.is_empty() {
            block["depends_on"] = json!(self.after);
        }
        block
    }

    pub(crate) fn body(&self) -> Expression {
        let mut body = self.declaration();
        if let Expression::Block(arguments) = &mut body
            && let Some(Expression::Block(lifecycle)) = arguments.get_mut("lifecycle")
        {
            lifecycle.extend(self.precautions.clone());
        }
        body
    }

    fn declaration(&self) -> Expression {
        let after: Vec<_> =
            self.after.iter().map(|address| Expression::Name(address.to_string())).collect();
        let depends_on = (!after.is_empty()).then_some(("depends_on", Expression::List(after)));
        Expression::block(self.arguments.clone().into_iter().chain(depends_on))
    }

    /// The provider imports from its own region unless the id names another.
    pub(crate) fn import_id(&self, id: &str) -> String {
        match self.arguments.get("region") {
            Some(Expression::Text(region)) => format!("{id}@{region}"),
            _ => id.to_owned(),
        }
    }
}

/// What it takes to find an object in AWS. None of it is escaped for terraform.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    /// It is public if it has no VPCs.
    Zone {
        domain: DnsName,
        vpcs: Vec<VpcId>,
        /// With their regions, and with those that others have associated.
        associated: BTreeMap<VpcId, Region>,
    },
    Record(Box<DeclaredSet>),
    /// Its caller reference starts with this.
    HealthCheck {
        reference: String,
        check: Box<HealthCheck>,
    },
    Entity(Entity),
    Policy {
        arn: String,
    },
    Membership {
        user: String,
        group: String,
    },
    InlinePolicy {
        of: Entity,
        name: String,
    },
    Attachment {
        of: Entity,
        policy_arn: String,
    },
    Password {
        user: String,
    },
    AccessKey {
        user: String,
        label: String,
    },
    Network(Region, TgwPart),
}

/// One part of the connection between a stack's VPC and its gateways.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TgwPart {
    Share {
        name: String,
    },
    /// An account or a gateway in the share.
    Shared {
        entity: String,
    },
    Attachment {
        gateway: String,
    },
    Acceptance {
        gateway: String,
    },
    Association {
        gateway: String,
        table: String,
    },
    Propagation {
        table: String,
    },
    Route {
        table: String,
        to: Cidr,
    },
    PeerRoute {
        table: String,
        to: Cidr,
    },
    /// With no port it admits everything, and is in the gateway's account.
    Rule {
        group: String,
        from: Cidr,
        port: Option<(&'static str, u16)>,
    },
    ZoneAuthorization {
        zone: String,
    },
    ZoneAssociation {
        zone: String,
    },
}
