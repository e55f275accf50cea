//! Rate and stream limits, for each caller of one dispatcher.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::problem::{Problem, Result};
use crate::settings::Http;

/// With more callers than this, idle callers are forgotten.
const CALLERS: usize = 4096;

#[derive(Debug)]
pub(super) struct Limits {
    /// Each request adds `cost` to a caller's `paid_at`, which may be at most `credit` in the
    /// future.
    cost: Duration,
    credit: Duration,
    streams: usize,
    callers: Mutex<HashMap<String, Usage>>,
}

#[derive(Debug)]
struct Usage {
    /// When the caller's requests so far will have been paid for, at the configured rate.
    paid_at: Instant,
    permits: StreamPermit,
}

/// Counts as one of a caller's streams for as long as it is held.
pub(super) type StreamPermit = Arc<()>;

impl Limits {
    pub(super) fn new(http: &Http) -> Self {
        let cost = Duration::from_secs(1) / http.rate.get();
        Self {
            cost,
            credit: cost * http.burst.get(),
            streams: http.streams.get() as usize,
            callers: Mutex::default(),
        }
    }

    pub(super) fn charge(&self, caller: &str, now: Instant) -> Result<()> {
        self.with_usage(caller, now, |usage| {
            let paid_at = usage.paid_at.max(now) + self.cost;
            match (paid_at - now).checked_sub(self.credit).filter(|wait| !wait.is_zero()) {
                Some(wait) => Err(Problem::too_many("too many requests: see http.rate", wait)),
                None => {
                    usage.paid_at = paid_at;
                    Ok(())
                }
            }
        })
    }

    pub(super) fn stream_permit(&self, caller: &str) -> Result<StreamPermit> {
        self.with_usage(caller, Instant::now(), |usage| {
            match Arc::strong_count(&usage.permits) <= self.streams {
                true => Ok(usage.permits.clone()),
                false => Err(Problem::too_many(
                    "too many streams and waits: see http.streams",
                    Duration::ZERO,
                )),
            }
        })
    }

    fn with_usage<T>(&self, caller: &str, now: Instant, act: impl FnOnce(&mut Usage) -> T) -> T {
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        if callers.len() >= CALLERS && !callers.contains_key(caller) {
            callers.retain(|_, it| it.paid_at > now || Arc::strong_count(&it.permits) > 1);
        }
        act(callers
            .entry(caller.to_owned())
            .or_insert_with(|| Usage { paid_at: now, permits: StreamPermit::default() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits() -> Limits {
        Limits::new(&serde_json::from_str(r#"{"rate": 2, "burst": 3, "streams": 1}"#).unwrap())
    }

    #[test]
    fn a_caller_gets_its_burst_and_then_its_rate_whatever_others_do() {
        let (limits, start) = (limits(), Instant::now());
        let served = |caller, second| {
            (0..9)
                .filter(|_| limits.charge(caller, start + Duration::from_secs(second)).is_ok())
                .count()
        };
        assert_eq!([served("a", 0), served("b", 0), served("a", 1), served("a", 60)], [3, 3, 2, 3]);
    }

    #[test]
    fn a_stream_permit_is_free_again_once_its_stream_has_ended() {
        let limits = limits();
        let stream_permit = limits.stream_permit("a").unwrap();
        assert!(limits.stream_permit("a").is_err());
        drop(stream_permit);
        assert!(limits.stream_permit("a").is_ok());
    }
}
