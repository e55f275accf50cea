//! Renews a lease, and knows without asking Redis when it can no longer be relied on.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tfleet_ledger::{Lease, Ledger};
use tfleet_terraform::LeaseCheck;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Built without fencing, a worker never admits that its lease has lapsed.
const FENCED: bool = !cfg!(feature = "unfenced");

#[derive(Debug)]
pub(crate) struct LeaseGuard {
    ledger: Ledger,
    lease: Lease,
    /// On this machine's monotonic clock. A deadline that has passed is never extended.
    deadline: watch::Receiver<Instant>,
    _renewal: AbortOnDropHandle<()>,
}

impl LeaseGuard {
    /// `requested` is when the lease was asked for: Redis started its clock some time after that.
    pub(crate) fn start(ledger: Ledger, lease: Lease, requested: Instant) -> Self {
        let (extend, deadline) = watch::channel(requested + trusted(lease.ttl));
        let renewal = tokio::spawn(renew(ledger.clone(), lease.clone(), extend).in_current_span());
        Self { ledger, lease, deadline, _renewal: AbortOnDropHandle::new(renewal) }
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn lease_check(&self) -> LeaseCheck {
        let deadline = self.deadline.clone();
        Arc::new(move || !FENCED || Instant::now() < *deadline.borrow())
    }

    /// Does `work` for as long as the lease lasts. When it lapses the future is dropped, which kills
    /// terraform and its providers: they could save no state, so there is nothing to wait for.
    pub(crate) async fn hold<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lapsed(), if FENCED => None,
            done = work => Some(done),
        }
    }

    /// Like [`Self::hold`], for work that can still record what it has made. When the lease lapses,
    /// the work is interrupted, and is dropped only after `grace`.
    pub(crate) async fn hold_gently<T>(
        &self,
        work: impl Future<Output = T>,
        interrupt: &CancellationToken,
        grace: Duration,
    ) -> Option<T> {
        let mut work = pin!(work);
        let done = self.hold(&mut work).await;
        if done.is_none() && !grace.is_zero() {
            interrupt.cancel();
            let _ = tokio::time::timeout(grace, work).await;
        }
        done
    }

    async fn lapsed(&self) {
        let mut deadline = self.deadline.clone();
        loop {
            let at = *deadline.borrow_and_update();
            if at <= Instant::now() {
                return;
            }
            tokio::select! { () = tokio::time::sleep_until(at) => {}, Ok(()) = deadline.changed() => {} }
        }
    }
}

/// The rest of the lease is left for clocks that differ in rate, and for terraform to die in.
fn trusted(ttl: Duration) -> Duration {
    ttl - ttl / 8
}

async fn renew(ledger: Ledger, lease: Lease, deadline: watch::Sender<Instant>) {
    let mut pause = lease.ttl / 4;
    loop {
        tokio::time::sleep(pause).await;
        let requested = Instant::now();
        if requested >= *deadline.borrow() {
            return;
        }
        pause = match ledger.renew(&lease).await {
            Ok(true) => {
                deadline.send_modify(|at| {
                    if Instant::now() < *at {
                        *at = requested + trusted(lease.ttl);
                    }
                });
                lease.ttl / 4
            }
            Ok(false) => return deadline.send_modify(|at| *at = requested),
            Err(error) => {
                tracing::warn!(%error, "cannot renew the lease");
                lease.ttl / 16
            }
        };
    }
}
