//! The `[dispatcher]` and `[http]` tables of the configuration.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

/// The `[dispatcher]` table of the configuration.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How often to look for work that has become due. A new event triggers a look at once.
    #[serde(with = "humantime_serde")]
    pub tick: Duration,
    /// How often to look for lapsed leases, lost jobs and unsent results, and to retry after a
    /// failure.
    #[serde(with = "humantime_serde")]
    pub sweep: Duration,
    /// How long until an unconfirmed result is sent again, or an unclaimed job if the queue is
    /// empty.
    #[serde(with = "humantime_serde")]
    pub resend_after: Duration,
    /// How long until an unclaimed job is sent again if the queue has a backlog, which may contain
    /// it.
    #[serde(with = "humantime_serde")]
    pub backlog_resend_after: Duration,
    /// If a stack changes again before its run has ended, its next run waits until there has been
    /// no change for this long, or for `settle_max` in all.
    #[serde(with = "humantime_serde")]
    pub settle: Duration,
    #[serde(with = "humantime_serde")]
    pub settle_max: Duration,
    /// How soon to run a stack again if its run did not remove what has expired.
    #[serde(with = "humantime_serde")]
    pub expiry_retry: Duration,
    /// How often to sample the load, for the dashboard's charts.
    #[serde(with = "humantime_serde")]
    pub sample: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tick: Duration::from_millis(100),
            sweep: Duration::from_secs(1),
            resend_after: Duration::from_secs(5),
            backlog_resend_after: Duration::from_mins(5),
            settle: Duration::from_millis(250),
            settle_max: Duration::from_secs(5),
            expiry_retry: Duration::from_mins(5),
            sample: Duration::from_secs(5),
        }
    }
}

/// The `[http]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
    /// The URL at which browsers reach the dispatcher.
    pub public_url: Option<String>,
    /// Where the dispatcher keeps its own token.
    pub token_file: Option<PathBuf>,
    /// Requests a second, for each caller.
    pub(crate) rate: NonZeroU32,
    pub(crate) burst: NonZeroU32,
    /// How many streams and waits a caller may have open.
    pub(crate) streams: NonZeroU32,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8640).into(),
            public_url: None,
            token_file: None,
            rate: const { NonZeroU32::new(100).unwrap() },
            burst: const { NonZeroU32::new(500).unwrap() },
            streams: const { NonZeroU32::new(64).unwrap() },
        }
    }
}

impl Http {
    pub fn check(&self) -> Result<(), String> {
        let is_origin = |public_url: &str| {
            public_url.parse::<Url>().is_ok_and(|url| {
                url.origin().ascii_serialization().eq_ignore_ascii_case(public_url)
            })
        };
        match self.public_url().is_none_or(is_origin) {
            true => Ok(()),
            false => {
                Err("http.public_url must look like https://tfleet.example.org, with no path"
                    .into())
            }
        }
    }

    pub fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref().map(|url| url.trim_end_matches('/'))
    }
}
