//! The provider processes that no run is using.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tfleet_schemas::Digest;
use tokio::time::Instant;

use super::provider::Provider;
use super::validations::Validations;
use crate::{DataDir, Environment, Error, Settings};

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) binary: PathBuf,
    pub(super) validations: Validations,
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
            validations: Validations::default(),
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
        let pooled = match self.take_idle(credentials, configuration) {
            Some(pooled) => pooled,
            None => {
                let counted = self.process_count.clone();
                self.shrink(&mut self.idle());
                let provider = Provider::start(&self.binary, credentials, &self.data).await?;
                PooledProvider { provider: Arc::new(provider), _counted: counted }
            }
        };
        if let Some(wanted) = configuration {
            pooled.provider.reserve(wanted);
        }
        pooled.provider.set_access(true)?;
        Ok(pooled)
    }

    /// One that last served the same account, or else the longest idle of those that can pass to it.
    fn take_idle(
        &self,
        credentials: &Environment,
        configuration: Option<&Digest>,
    ) -> Option<PooledProvider> {
        let (environment, token) = (credentials.digest(), credentials.token());
        let mut idle = self.idle();
        idle.retain(|(_, pooled)| pooled.provider.is_reusable());
        let own = idle.iter().rposition(|(_, PooledProvider { provider, .. })| {
            (&provider.environment, provider.token()) == (&environment, token)
                && configuration.is_none_or(|wanted| provider.reserve(wanted))
        });
        let index = own.or_else(|| {
            let token = token?;
            idle.iter_mut().position(|(_, PooledProvider { provider, .. })| {
                provider.environment == environment
                    && Arc::get_mut(provider).is_some_and(|it| it.hand_over(token))
            })
        });
        Some(idle.remove(index?)?.1)
    }

    pub(super) fn give_back(self: &Arc<Self>, pooled: PooledProvider) {
        let runs = pooled.provider.runs.fetch_add(1, Ordering::Relaxed) + 1;
        let is_fit = runs < self.max_runs && pooled.provider.is_reusable();
        if !is_fit || pooled.provider.set_access(false).is_err() {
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
