//! The messages and resources of tfleet, as validated types.
//!
//! Nothing here does I/O or reads a clock. Text is parsed once, at the edge, into types that cannot
//! hold a wrong value.

mod account;
mod account_id;
mod account_list;
mod address;
mod commit;
mod conditions;
mod control;
mod desired;
mod digest;
mod dns;
mod graph;
mod history;
mod iam_name;
mod id;
mod lines;
mod lookups;
mod message;
mod moment;
mod network;
mod problem;
mod redactor;
mod rename;
mod resource;
mod secret;
mod stack;
mod store;
mod text;

pub use account::{Account, AccountSource, Accounts, DeletionPolicy, HeldLabels, SetAside};
pub use account_id::{AccountId, AccountName, Region, RoleArn};
pub use account_list::{AccountSummary, FleetAccounts, ListedAccount, Member, OrganizationList};
pub use address::Address;
pub use commit::CommitId;
pub use conditions::{ChangeDigests, Conditions, Review};
pub use control::*;
pub use desired::{ChangeRequest, Conflict, Desired, Entry, Selection, Version};
pub use digest::{Digest, to_json};
pub use dns::{DnsName, RecordType, txt};
pub use graph::Graph;
pub use history::{AuditAction, AuditEntry, HistoryEntry, LogLine};
pub use iam_name::{AccessKeyId, GroupName, ManagedPolicy, PolicyName, RoleName, UserName};
pub use id::{Kind, Label, ResourceId, ResourceKey};
pub use lines::{Mark, MarkedLine};
pub use lookups::{
    Gateway, IamLookups, KeptSettings, Lookups, Network, PasswordRules, Peer, TagKeys,
};
pub use message::*;
pub use moment::Moment;
pub use network::{Cidr, GatewayId, GatewayTableId, RouteTableId, SubnetId, VpcId, ZoneId};
pub use problem::{Problem, suggest};
pub use redactor::Redactor;
pub use rename::Renames;
pub use resource::*;
pub use secret::Secret;
pub use stack::{Scope, StackId, StackRef};
pub use store::{Store, StorePath, StoredValue};
pub use text::InvalidText;
