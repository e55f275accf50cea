//! One terraform resource, and the thing in AWS that it stands for.

use std::collections::BTreeSet;

use tfleet_schemas::{Address, Digest, ResourceKey};

use crate::expression::Expression;

/// One `resource` block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// The resource that it was rendered from.
    pub owner: ResourceKey,
    pub identity: Identity,
    /// Whether its owner asks to take it over, should it exist already.
    pub adopt: bool,
    pub(crate) body: Expression,
}

impl Object {
    /// The digest of the rendered body.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.body)
    }

    /// The objects that this one refers to directly. They are all in the same configuration.
    pub fn dependencies(&self) -> impl Iterator<Item = &Address> {
        BTreeSet::from_iter(self.body.references()).into_iter()
    }
}

/// What it takes to find an object in AWS. None of it is escaped for terraform.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    Zone {
        domain: String,
    },
    /// `name` is full and in lower case, with no final dot. A wildcard is `*`, and other odd bytes
    /// are Route 53's octal escapes.
    Record {
        zone: Address,
        name: String,
        record_type: String,
    },
    User {
        name: String,
    },
    Group {
        name: String,
    },
    Membership {
        user: String,
        group: String,
    },
    UserPolicy {
        user: String,
        name: String,
    },
    GroupPolicy {
        group: String,
        name: String,
    },
    UserAttachment {
        user: String,
        policy_arn: String,
    },
    GroupAttachment {
        group: String,
        policy_arn: String,
    },
}
