//! Where a process gets its accounts: the configuration, the organization's list in the bucket, and the
//! fleet's list in the ledger. `tfleet_config` has the decisions, and this module the reads and writes.

mod follower;
mod organization;
mod publisher;

pub(crate) use self::follower::Follower;
pub(crate) use self::organization::{for_command, list_organization};
pub(crate) use self::publisher::Publisher;
