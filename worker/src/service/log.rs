//! A run's log: live in the ledger, and afterwards in the bucket.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tfleet_bucket::Bucket;
use tfleet_ledger::{Lease, Ledger};
use tfleet_schemas::LogLine;
use tfleet_terraform::Log;

use crate::clock::now;
use crate::error::Failure;

/// Past this many, only the worker's own lines are added.
const MAX_LINES: usize = 50_000;
/// The most lines in one call to the ledger.
const BATCH: usize = 1000;

pub(super) struct RunLog<'a> {
    ledger: &'a Ledger,
    lease: Lease,
    lines: Lines,
    sent: AtomicUsize,
}

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<LogLine>>>);

impl Lines {
    fn lock(&self) -> MutexGuard<'_, Vec<LogLine>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, text: &str) {
        let line = |text: &str| LogLine { at: now(), text: text.to_owned() };
        self.lock().extend(text.lines().map(line));
    }
}

impl<'a> RunLog<'a> {
    pub(super) fn new(ledger: &'a Ledger, lease: Lease) -> Self {
        Self { ledger, lease, lines: Lines::default(), sent: AtomicUsize::new(0) }
    }

    pub(super) fn write(&self, text: impl AsRef<str>) {
        self.lines.add(text.as_ref());
    }

    pub(super) fn for_terraform(&self) -> Log {
        let lines = self.lines.clone();
        Arc::new(move |text| {
            let count = lines.lock().len();
            if count <= MAX_LINES {
                lines.add(if count < MAX_LINES { text } else { "the rest is left out" });
            }
        })
    }

    /// Keeps sending new lines to the ledger, and calls `cancel` if the run has been cancelled.
    pub(super) async fn relay<T>(&self, period: Duration, cancel: impl Fn()) -> T {
        loop {
            tokio::time::sleep(period).await;
            // The lease's renewal already warns when Redis is unreachable.
            if self.send(true).await.unwrap_or(false) {
                cancel();
            }
        }
    }

    /// Ends the log, and saves it in the bucket `keep`, if one is given. If that fails, the ledger
    /// keeps the log for `retention.runs`.
    pub(super) async fn close(self, keep: Option<&Bucket>) -> Result<(), Failure> {
        let sent = self.send(false).await;
        if let Some(bucket) = keep {
            let lines = self.lines.lock().clone();
            bucket.save_log(&self.lease.run, &lines).await?;
        }
        sent?;
        Ok(self.ledger.expire_log(&self.lease.run).await?)
    }

    async fn send(&self, live: bool) -> Result<bool, tfleet_ledger::Error> {
        loop {
            let from = self.sent.load(Ordering::Relaxed);
            let new: Vec<_> = self.lines.lock()[from..].iter().take(BATCH).cloned().collect();
            let is_last = new.len() < BATCH;
            let cancelled =
                self.ledger.append_log(&self.lease, from, &new, live || !is_last).await?;
            self.sent.store(from + new.len(), Ordering::Relaxed);
            if is_last {
                return Ok(cancelled);
            }
        }
    }
}
