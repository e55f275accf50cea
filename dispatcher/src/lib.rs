//! Turns events into desired state and jobs.
//!
//! All durable state is in the ledger, so several dispatchers may run. RabbitMQ delivers events to
//! one of them, and the ledger hands each piece of due work to one.

mod access;
mod api;
mod caveats;
mod clock;
mod commands;
mod conflicts;
mod dashboard;
mod document;
mod drift;
mod fan_out;
mod former_names;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod reviews;
mod rollout;
mod scope;
mod search;
mod selectors;
mod service;
mod sets;
mod settings;
mod status_cache;
mod synthetic;
mod versions;
mod webhook;

pub use crate::access::{AccessSettings, Forbidden, Principal, Token};
pub use crate::api::{Receipt, router, wire};
pub use crate::commands::{
    AccountList, Cancellation, ChangeSummary, CommandError, Commands, Decided, PlanGroup,
    RolloutSummary, answers,
};
pub use crate::rollout::RolloutSettings;
pub use crate::service::{Dispatcher, Rules};
pub use crate::settings::{Http, Settings};
pub use crate::webhook::Webhook;
