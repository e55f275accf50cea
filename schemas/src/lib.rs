//! The messages and resources of tfleet, as validated types.
//!
//! Nothing here does I/O or reads a clock. Text is parsed once, at the edge, into types that cannot
//! hold a wrong value.

mod account;
mod address;
mod control;
mod desired;
mod digest;
mod dns;
mod findings;
mod history;
mod message;
mod moment;
mod network;
mod problem;
mod redactor;
mod resource;
mod secret;
mod stack;
mod text;

pub use account::{Account, AccountId, AccountName, Accounts, DeletionPolicy, Region, RoleArn};
pub use address::Address;
pub use control::*;
pub use desired::{ChangeRequest, Conflict, Desired, Entry, Version};
pub use digest::{Digest, to_json};
pub use dns::{DnsName, RecordType, txt};
pub use findings::{Gateway, KeyStage, Lookups, Network, Peer};
pub use history::{AuditAction, AuditEntry, HistoryEntry, LogLine};
pub use message::*;
pub use moment::Moment;
pub use network::{Cidr, GatewayId, GatewayTableId, RouteTableId, SubnetId, VpcId, ZoneId};
pub use problem::{Problem, suggest};
pub use redactor::Redactor;
pub use resource::*;
pub use secret::Secret;
pub use stack::{Scope, StackId, StackRef};
pub use text::InvalidText;
