//! The RabbitMQ topology, confirmed publishing and consuming.
//!
//! A [`Broker`] connects on demand and reconnects after any failure, declaring the topology each
//! time. The operation that met the failure returns an error, and the caller retries it.

mod connection;
mod consume;
mod dead;
mod publish;
mod topology;
mod version;

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tfleet_schemas::Secret;

pub use connection::Broker;
pub use consume::{Delivery, Subscription};
pub use dead::DeadLetter;
pub use publish::VOUCHER_HEADER;
pub use topology::{EVENTS_EXCHANGE, Queue, RESULTS_EXCHANGE};

/// The `[broker]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub url: Secret,
    /// Other nodes of the same cluster, tried in turn.
    pub fallback_urls: Vec<Secret>,
    pub ca_file: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub heartbeat: Duration,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: Secret::new("amqp://guest:guest@127.0.0.1:5672/%2f"),
            fallback_urls: Vec::new(),
            ca_file: None,
            heartbeat: Duration::from_secs(10),
            timeout: Duration::from_secs(10),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "broker.url and broker.fallback_urls must look like amqp://user:password@host:5672/vhost"
    )]
    Url,
    #[error("cannot read broker.ca_file {}: {cause}", path.display())]
    CaFile { path: PathBuf, cause: std::io::Error },
    #[error(
        "cannot connect to RabbitMQ at {address} ({cause}): check that it runs and that broker.url is right"
    )]
    Connect { address: String, cause: String },
    #[error("RabbitMQ failed: {0}")]
    Amqp(#[from] lapin::Error),
    #[error("RabbitMQ did not answer within broker.timeout")]
    Timeout,
    #[error("RabbitMQ has a memory or disk alarm, and takes no messages")]
    Alarm,
    #[error("RabbitMQ is version {0}, which would lose dead letters: use version 4 or later")]
    TooOld(String),
    #[error("RabbitMQ did not accept a message for {0}")]
    NotAccepted(String),
    #[error("RabbitMQ ended the subscription")]
    Cancelled,
}
