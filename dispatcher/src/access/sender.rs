//! Who a caller is, in a form that can be stored and given its present grants later.

use serde::{Deserialize, Serialize};

use super::ci::Job;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub(super) name: String,
    pub(super) identity: Identity,
    pub(super) on_behalf_of: Option<String>,
}

/// All that grants match on, besides the name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Identity {
    /// It has the dispatcher's own token, or the fleet's Redis.
    Trusted,
    /// A publisher on AMQP, with its `user_id`.
    Publisher(Option<String>),
    Token,
    Person {
        groups: Vec<String>,
        is_proxied: bool,
    },
    Job(Box<Job>),
}
