//! An account's allowance of calls to Route 53.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ledger::Ledger;
use tfleet_schemas::{Account, AccountId};
use tfleet_terraform::RateLimit;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How much unused time may be spent at once. Route 53 itself allows five seconds' worth.
const BURST: Duration = Duration::from_secs(3);
/// The calls that the provider makes to read an object and to change one.
const PROVIDER_CALLS: (u32, u32) = (2, 5);

#[derive(Debug, Clone)]
pub(super) struct RateLimiter {
    account: AccountId,
    call: Duration,
    /// Where a fleet keeps it.
    ledger: Option<Ledger>,
    /// When the calls reserved so far will have been made, with no ledger or while Redis
    /// is unreachable.
    spent_until: Arc<Mutex<Instant>>,
}

impl RateLimiter {
    pub(super) fn new(account: &Account, ledger: Option<Ledger>) -> Self {
        let call = Duration::from_secs(1) / account.route53_rate.get();
        Self {
            account: account.id.clone(),
            call,
            ledger,
            spent_until: Arc::new(Instant::now().into()),
        }
    }

    pub(super) async fn acquire(&self, calls: u32) {
        let cost = self.call * calls;
        if let Some(ledger) = &self.ledger
            && let Ok(wait) = ledger.reserve(&self.account, cost, BURST).await
        {
            return tokio::time::sleep(wait).await;
        }
        let wait = reserve(&mut *self.spent_until.lock().await, cost, Instant::now());
        tokio::time::sleep(wait).await;
    }

    /// Paces one run's provider. A run reserves for one object at a time, so that a large zone
    /// takes turns with a small one.
    pub(super) fn rate_limit(&self) -> RateLimit {
        let queue = Arc::new(Mutex::new(self.clone()));
        Arc::new(move |resource_type, changes| {
            let queue = resource_type.starts_with("aws_route53_").then(|| queue.clone());
            Box::pin(async move {
                if let Some(queue) = queue {
                    queue
                        .lock()
                        .await
                        .acquire(if changes { PROVIDER_CALLS.1 } else { PROVIDER_CALLS.0 })
                        .await;
                }
            })
        })
    }
}

/// Gives how long to wait. The ledger's script does the same for a fleet.
fn reserve(spent_until: &mut Instant, cost: Duration, now: Instant) -> Duration {
    *spent_until = now.max(*spent_until) + cost;
    spent_until.saturating_duration_since(now + BURST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_idleness_saves_up_no_more_than_that() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut spent_until = start;
        let mut wait =
            |cost, at| reserve(&mut spent_until, seconds(cost), start + seconds(at)).as_secs();
        assert_eq!([wait(3, 0), wait(1, 0), wait(1, 1), wait(5, 100)], [0, 1, 1, 2]);
    }
}
