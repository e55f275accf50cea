//! An account's allowance of calls to Route 53.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ledger::Ledger;
use tfleet_schemas::{Account, AccountId};
use tfleet_terraform::Pace;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// How much unused time may be spent at once. Route 53 itself allows five seconds' worth.
const BURST: Duration = Duration::from_secs(3);
/// The calls that the provider makes to read an object and to change one.
const PROVIDER_CALLS: (u32, u32) = (2, 5);

#[derive(Debug, Clone)]
pub(super) struct Budget {
    account: AccountId,
    call: Duration,
    /// Where a fleet keeps it.
    ledger: Option<Ledger>,
    /// When the calls reserved so far will have been made, with no ledger or while it is away.
    spent_until: Arc<Mutex<Instant>>,
}

impl Budget {
    pub(super) fn new(account: &Account, ledger: Option<Ledger>) -> Self {
        let call = Duration::from_secs(1) / account.route53_rate.get();
        Self {
            account: account.id.clone(),
            call,
            ledger,
            spent_until: Arc::new(Instant::now().into()),
        }
    }

    pub(super) async fn spend(&self, calls: u32) {
        let cost = self.call * calls;
        if let Some(ledger) = &self.ledger
            && let Ok(wait) = ledger.reserve(&self.account, cost, BURST).await
        {
            return tokio::time::sleep(wait).await;
        }
        let mut spent_until = self.spent_until.lock().await;
        *spent_until = Instant::now().max(*spent_until) + cost;
        let wait = spent_until.saturating_duration_since(Instant::now() + BURST);
        drop(spent_until);
        tokio::time::sleep(wait).await;
    }

    /// Paces one run's provider. A run reserves for one object at a time, so that a large zone
    /// takes turns with a small one.
    pub(super) fn pace(&self) -> Pace {
        let queue = Arc::new(Mutex::new(self.clone()));
        Arc::new(move |resource_type, changes| {
            let queue = resource_type.starts_with("aws_route53_").then(|| queue.clone());
            Box::pin(async move {
                if let Some(queue) = queue {
                    queue
                        .lock()
                        .await
                        .spend(if changes { PROVIDER_CALLS.1 } else { PROVIDER_CALLS.0 })
                        .await;
                }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_keeps_to_the_rate() {
        let account = Account::new(&"111111111111".parse().unwrap(), &"eu-west-2".parse().unwrap());
        let (budget, start) = (Budget::new(&account, None), Instant::now());
        budget.spend(30).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        futures::future::join_all((0..20).map(|_| budget.spend(1))).await;
        assert_eq!(start.elapsed(), Duration::from_secs(2));
    }
}
