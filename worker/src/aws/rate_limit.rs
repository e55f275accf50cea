//! An account's allowance at Route 53: one budget of calls, and one of changes to record sets.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ledger::Ledger;
use tfleet_schemas::Account;
use tfleet_terraform::RateLimit;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How much unused time may be spent at once. At the default rate that is 44 of Route 53's 50 calls.
const CALLS_BURST: Duration = Duration::from_millis(5500);
/// Route 53's own buckets, which a higher rate does not enlarge.
const LARGEST_BURSTS: (u32, u32) = (50, 1500);
const CHANGES_BURST: Duration = Duration::from_secs(15);
/// Route 53 allows ten times as many changes as calls.
const CHANGES_A_CALL: u32 = 10;
/// The calls that the provider makes to read an object, and at most to change one.
const PROVIDER_CALLS: (u32, u32) = (2, 8);

#[derive(Debug, Clone)]
pub(super) struct RateLimiter {
    pub(super) calls: Budget,
    pub(super) changes: Budget,
}

#[derive(Debug, Clone)]
pub(super) struct Budget {
    name: String,
    each: Duration,
    burst: Duration,
    /// Where a fleet keeps it.
    ledger: Option<Ledger>,
    /// When all that is reserved will have been spent, with no ledger or while Redis is unreachable.
    spent_until: Arc<Mutex<Instant>>,
}

impl RateLimiter {
    pub(super) fn new(account: &Account, ledger: Option<Ledger>) -> Self {
        let budget = |name, each: Duration, burst: Duration, largest: u32| {
            let burst = burst.min(each * largest);
            let spent_until = Arc::new(Instant::now().into());
            Budget { name, each, burst, ledger: ledger.clone(), spent_until }
        };
        let call = Duration::from_secs(1) / account.route53_rate.get();
        Self {
            calls: budget(account.id.to_string(), call, CALLS_BURST, LARGEST_BURSTS.0),
            changes: budget(
                format!("{}/changes", account.id),
                call / CHANGES_A_CALL,
                CHANGES_BURST,
                LARGEST_BURSTS.1,
            ),
        }
    }

    /// Paces one run's provider. A run reserves for one object at a time, so that a large zone
    /// takes turns with a small one.
    pub(super) fn rate_limit(&self) -> RateLimit {
        let queue = Arc::new(Mutex::new(self.calls.clone()));
        Arc::new(move |resource_type, changes| {
            let queue = resource_type.starts_with("aws_route53_").then(|| queue.clone());
            Box::pin(async move {
                if let Some(queue) = queue {
                    let calls = if changes { PROVIDER_CALLS.1 } else { PROVIDER_CALLS.0 };
                    queue.lock().await.spend(calls).await;
                }
            })
        })
    }
}

impl Budget {
    pub(super) async fn spend(&self, count: u32) {
        let cost = self.each * count;
        if let Some(ledger) = &self.ledger
            && let Ok(wait) = ledger.reserve(&self.name, cost, self.burst).await
        {
            return tokio::time::sleep(wait).await;
        }
        let now = Instant::now();
        let spent_until = reserve(&mut *self.spent_until.lock().await, cost, now);
        tokio::time::sleep(spent_until.saturating_duration_since(now + self.burst)).await;
    }
}

/// The ledger's script does the same for a fleet.
fn reserve(spent_until: &mut Instant, cost: Duration, now: Instant) -> Instant {
    *spent_until = now.max(*spent_until) + cost;
    *spent_until
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::account;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_idleness_saves_up_no_more_than_that() {
        let limiter = RateLimiter::new(&account(json!({"route53_rate": 5})), None);
        let seconds = async |budget: &Budget, count| {
            let started = Instant::now();
            budget.spend(count).await;
            started.elapsed().as_secs()
        };
        assert_eq!([seconds(&limiter.calls, 27).await, seconds(&limiter.calls, 6).await], [0, 1]);
        tokio::time::sleep(Duration::from_secs(100)).await;
        assert_eq!(
            [seconds(&limiter.calls, 38).await, seconds(&limiter.changes, 1000).await],
            [2, 5]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn no_burst_is_larger_than_route_53_s_own() {
        let limiter = RateLimiter::new(&account(json!({"route53_rate": 10})), None);
        let started = Instant::now();
        limiter.calls.spend(50).await;
        assert_eq!(started.elapsed(), Duration::ZERO);
        limiter.calls.spend(1).await;
        assert_eq!(started.elapsed(), Duration::from_millis(100));
    }
}
