//! Deciding which work becomes a job, and finding work that was dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{AccountName, Work};

use crate::codec::{millis, parse};
use crate::{Error, Ledger, script};

/// The most items that one script handles, since Redis serves nobody else meanwhile.
pub(crate) const BATCH: usize = 500;
/// How many waiting drift checks are looked at for one that can start.
const CHECKS_SCANNED: usize = 50;

impl Ledger {
    /// Marks due work as offered, at most `limit` at a time in each account. The caller publishes a
    /// job for each; if it dies first, [`Self::overdue_offers`] gives them again.
    pub async fn dispatch(&self, limit: impl Fn(&AccountName) -> u32) -> Result<Vec<Work>, Error> {
        let args = json!({"batch": BATCH, "checks": CHECKS_SCANNED});
        let ready: Vec<String> = self.invoke(&script::READY, args).await?;
        if ready.is_empty() {
            return Ok(Vec::new());
        }
        let limits = ready.iter().map(|account| Ok((account.as_str(), limit(&parse(account)?))));
        let limits: BTreeMap<_, _> = limits.collect::<Result<_, Error>>()?;
        works(&self.invoke::<Vec<String>>(&script::DISPATCH, json!({"limits": limits})).await?)
    }

    /// Ends each run whose lease has lapsed as lost, and makes its work due again.
    pub async fn reclaim(&self) -> Result<Vec<Work>, Error> {
        let args = json!({"batch": BATCH, "lost": self.lost_run()});
        works(&self.invoke::<Vec<String>>(&script::RECLAIM, args).await?)
    }

    /// Enqueues the stacks whose timers have run out. Each timer fires `again` until a run resets it.
    pub async fn fire_timers(&self, again: Duration) -> Result<(), Error> {
        self.invoke(&script::TIMERS, json!({"again": millis(again), "batch": BATCH})).await
    }

    /// Takes `cost` out of the named budget, which may be overdrawn by `burst`. Gives how long
    /// to wait before spending it.
    pub async fn reserve(
        &self,
        budget: &str,
        cost: Duration,
        burst: Duration,
    ) -> Result<Duration, Error> {
        let args = json!({"budget": budget, "cost": millis(cost), "burst": millis(burst)});
        self.invoke(&script::RESERVE, args).await.map(Duration::from_millis)
    }

    /// Work that was offered more than `patience` ago and that no worker has claimed.
    pub async fn overdue_offers(&self, patience: Duration) -> Result<Vec<Work>, Error> {
        works(&self.overdue("offered", patience).await?)
    }

    pub(crate) async fn overdue(
        &self,
        set: &str,
        patience: Duration,
    ) -> Result<Vec<String>, Error> {
        let args = json!({"set": set, "patience": millis(patience), "batch": BATCH});
        self.invoke(&script::OVERDUE, args).await
    }
}

fn works(names: &[String]) -> Result<Vec<Work>, Error> {
    names.iter().map(|name| parse(name)).collect()
}
