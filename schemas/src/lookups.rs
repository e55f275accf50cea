//! What a run has looked up in AWS in order to render a stack. The manifest keeps it, so that the
//! next run makes the same choices.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::resource::is_default;
use crate::{AccountId, Address, Cidr, HealthCheck, KeyStage, Region, ResourceKey, VpcId, ZoneVpc};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookups {
    pub network: Option<Network>,
    /// The last name servers seen for each [`crate::ZoneRef::topic`] that the stack delegates to.
    pub name_servers: BTreeMap<String, Vec<String>>,
    /// The VPCs that a private zone has declared, now or before.
    pub own_vpcs: BTreeSet<VpcId>,
    /// The zone's other VPCs, associated by an attachment or by hand. They are left in place.
    pub other_vpcs: Vec<ZoneVpc>,
    /// The health checks that tfleet made and that a record names as `health_check_id`, by that id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub named_health_checks: BTreeMap<String, (Address, HealthCheck)>,
    pub retired_keys: BTreeMap<ResourceKey, KeyStage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub iam: IamLookups,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct IamLookups {
    /// IAM's own spelling of names, and of policies' ARNs, under keys such as `group/admins`. IAM
    /// ignores letter case, and the provider does not.
    pub spellings: BTreeMap<String, String>,
    /// For each user and role that was adopted.
    pub tags: BTreeMap<ResourceKey, TagKeys>,
    /// For each user whose password tfleet has made, or is to make.
    pub passwords: BTreeMap<ResourceKey, PasswordRules>,
    /// For each user, group and role that was adopted with either.
    pub kept: BTreeMap<ResourceKey, KeptSettings>,
}

/// What no resource declares, and what an object that is made again has to get back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptSettings {
    pub path: Option<String>,
    pub boundary: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TagKeys {
    /// Declared now or before.
    pub own: BTreeSet<String>,
    /// Set by somebody else, and left in place.
    pub other: BTreeSet<String>,
}

/// What the account's password policy means for a new password.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordRules {
    pub minimum_length: u64,
    /// Users may change their own passwords with no grant of their own.
    pub allows_change: bool,
}

/// Everything that a `tgw_attachment` describes, by id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub region: Region,
    pub vpc_account: AccountId,
    pub vpc: String,
    pub cidr: Cidr,
    pub subnets: Vec<String>,
    /// The VPC's routes point to the first gateway.
    pub gateways: Vec<Gateway>,
    pub route_tables: Vec<String>,
    pub peers: Vec<Peer>,
    /// The default security groups that get an ingress rule for the VPC, with their regions.
    pub default_groups: BTreeMap<String, Region>,
    /// The ids of the groups that `ingress` names.
    pub named_groups: BTreeMap<String, String>,
    pub zones: Vec<String>,
    /// Present if the attachment was adopted: the keys of its tags that somebody else has set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_tags: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gateway {
    pub id: String,
    pub default_association: bool,
    pub default_propagation: bool,
    /// The default table for associations, if the resource names it or once did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named_association: Option<String>,
    /// The same for propagations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named_propagation: Option<String>,
    /// Somebody else's share lets the VPC's account use it, so the resource needs none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_shared: bool,
}

/// A return route, in the route table of a peered gateway in another region.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub region: Region,
    pub table: String,
    pub attachment: String,
}
