//! The provider processes that no run is using.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tfleet_schemas::Digest;
use tokio::time::Instant;

use super::provider::Provider;
use crate::{DataDir, Environment, Error, Settings};

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) binary: PathBuf,
    data: Arc<DataDir>,
    size: usize,
    max_idle: Duration,
    max_runs: u32,
    /// Least recently used first, each with the time at which it is to be ended.
    idle: Mutex<VecDeque<(Instant, PooledProvider)>>,
    /// Each process holds a clone, so its count is the number of processes.
    process_count: Arc<()>,
}

/// A process, which is killed when this is dropped even if calls to it are in flight.
#[derive(Debug)]
pub(super) struct PooledProvider {
    pub(super) provider: Arc<Provider>,
    _counted: Arc<()>,
}

impl Drop for PooledProvider {
    fn drop(&mut self) {
        self.provider.kill();
    }
}

impl Pool {
    pub(super) fn new(settings: &Settings, binary: &Path, data: Arc<DataDir>) -> Arc<Self> {
        Arc::new(Self {
            binary: binary.to_owned(),
            data,
            size: settings.pool_size,
            max_idle: settings.pool_idle,
            max_runs: settings.pool_max_runs,
            idle: Mutex::default(),
            process_count: Arc::default(),
        })
    }

    /// A process with these credentials, for the caller alone, reserved for `configuration` if given.
    pub(super) async fn take(
        &self,
        credentials: &Environment,
        configuration: Option<&Digest>,
    ) -> Result<PooledProvider, Error> {
        let environment = credentials.digest();
        let suits = |provider: &Provider| {
            provider.environment == environment
                && configuration.is_none_or(|wanted| provider.reserve(wanted))
        };
        let counted = {
            let mut idle = self.idle();
            idle.retain(|(_, pooled)| pooled.provider.is_reusable());
            let found = idle.iter().rposition(|(_, pooled)| suits(&pooled.provider));
            if let Some((_, pooled)) = found.and_then(|index| idle.remove(index)) {
                return Ok(pooled);
            }
            let counted = self.process_count.clone();
            self.shrink(&mut idle);
            counted
        };
        let provider = Provider::start(&self.binary, credentials, &self.data).await?;
        if let Some(wanted) = configuration {
            provider.reserve(wanted);
        }
        Ok(PooledProvider { provider: Arc::new(provider), _counted: counted })
    }

    pub(super) fn give_back(self: &Arc<Self>, pooled: PooledProvider) {
        let runs = pooled.provider.runs.fetch_add(1, Ordering::Relaxed) + 1;
        if runs >= self.max_runs || !pooled.provider.is_reusable() {
            return;
        }
        let end = Instant::now() + self.max_idle;
        let mut idle = self.idle();
        idle.push_back((end, pooled));
        self.shrink(&mut idle);
        tokio::spawn(end_idle(Arc::downgrade(self), end));
    }

    fn shrink(&self, idle: &mut VecDeque<(Instant, PooledProvider)>) {
        let processes = Arc::strong_count(&self.process_count) - 1;
        let excess = processes.saturating_sub(self.size).min(idle.len());
        idle.drain(..excess);
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<(Instant, PooledProvider)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn end_idle(pool: Weak<Pool>, at: Instant) {
    tokio::time::sleep_until(at).await;
    if let Some(pool) = pool.upgrade() {
        pool.idle().retain(|(end, _)| *end > at);
    }
}
