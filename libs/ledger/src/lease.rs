//! Taking, renewing and ending leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{Desired, Digest, EventKey, PlanId, ResourceKey, RunId, StackRef, Work};

use crate::codec::{Fields, decode, decode_values, field, millis, parse};
use crate::{Error, HeldPlan, Ledger, PlanState, Waiter, keys, script};

/// A run's lock on its work. Only Redis knows whether it still holds.
#[derive(Debug, Clone)]
pub struct Lease {
    pub work: Work,
    pub run: RunId,
    pub ttl: Duration,
}

/// The ledger's view of some work, at the moment that it was leased.
#[derive(Debug, Default)]
pub struct Claim {
    /// For a dry run, with the event's resources laid over it.
    pub desired: Desired,
    pub waiters: BTreeMap<EventKey, Waiter>,
    /// The waiters that ask for a drift check.
    pub checks: BTreeMap<EventKey, Waiter>,
    /// The work is due for those checks alone. If not, they wait for another run.
    pub is_check: bool,
    pub plans: BTreeMap<PlanId, (PlanState, HeldPlan)>,
    /// Resources whose version in `desired` has been cancelled.
    pub withheld: BTreeSet<ResourceKey>,
    /// The run before this one was cancelled and never concluded, which is all that is left to do.
    pub cancelled: bool,
    /// Someone has overridden the freeze that held the last run.
    pub thawed: bool,
    /// Tries since the work was last done, this one included.
    pub attempts: u32,
    /// The run before this one, if it never concluded.
    pub lapsed_run: Option<RunId>,
    /// The edition of the state that the last run left.
    pub state: Option<Digest>,
    /// How long the work has been put off, time after time.
    pub postponed_for: Duration,
    /// How long the newest state has existed only on some worker's disk.
    pub unsaved_for: Option<Duration>,
    /// There is news of a zone that the stack follows, or of a resource that it needs.
    pub nudged: bool,
    /// How long the work was due before it was claimed.
    pub queued_for: Duration,
}

type Claimed = (u64, Fields, Fields, Fields, Fields, Vec<(String, String, String)>, Vec<String>);

impl Ledger {
    /// Leases work that is on offer. `None` means that the job was a repeat: another run has the
    /// work or has done it.
    pub async fn claim(&self, lease: &Lease) -> Result<Option<Claim>, Error> {
        let args = json!({
            "work": lease.work.to_string(),
            "stack": lease.work.stack.to_string(),
            "run": lease.run,
            "ttl": millis(lease.ttl),
            "worker": self.process(),
        });
        let claimed: Option<Claimed> = self.invoke(&script::CLAIM, args).await?;
        let Some((now, state, mut desired, overlay, waiters, plans, withheld)) = claimed else {
            return Ok(None);
        };
        desired.extend(overlay);
        let age = |then: u64| Duration::from_millis(now.saturating_sub(then));
        let plans =
            plans.iter().map(|(id, state, plan)| Ok((parse(id)?, (parse(state)?, decode(plan)?))));
        let waiters = decode_values::<EventKey, Waiter>(&waiters)?.into_iter();
        let (checks, waiters) = waiters.partition(|(_, waiter)| waiter.check.is_some());
        Ok(Some(Claim {
            desired: decode_values(&desired)?,
            waiters,
            checks,
            is_check: state.get("checking") == state.get("generation"),
            withheld: withheld.iter().map(|key| parse(key)).collect::<Result<_, _>>()?,
            cancelled: state.contains_key("cancel"),
            thawed: state.contains_key("thawed"),
            plans: plans.collect::<Result<_, Error>>()?,
            attempts: field(&state, "attempts")?.unwrap_or(1),
            lapsed_run: field(&state, "lapsed_run")?,
            state: field(&state, "state")?,
            postponed_for: field(&state, "postponed_at")?.map(age).unwrap_or_default(),
            unsaved_for: field(&state, "unsaved_at")?.map(age),
            queued_for: field(&state, "due_at")?.map(age).unwrap_or_default(),
            nudged: state.contains_key("nudged"),
        }))
    }

    /// Leases a stack for maintenance, whether or not it has work, unless it is leased already.
    /// With the lease comes [`Claim::unsaved_for`].
    pub async fn lock(
        &self,
        stack: &StackRef,
        run: RunId,
        ttl: Duration,
    ) -> Result<Option<(Lease, Option<Duration>)>, Error> {
        let mut set = redis::pipe();
        set.cmd("SET")
            .arg(keys::of("lease", stack))
            .arg(run.as_str())
            .arg("NX")
            .arg("PX")
            .arg(millis(ttl));
        set.hget(keys::of("work", stack), "unsaved_at").cmd("TIME");
        let (taken, unsaved_at, (seconds, _)): (bool, Option<u64>, (u64, u64)) =
            self.query(&set).await?;
        let unsaved_for =
            unsaved_at.map(|then| Duration::from_millis((seconds * 1000).saturating_sub(then)));
        Ok(taken.then(|| (Lease { work: stack.clone().into(), run, ttl }, unsaved_for)))
    }

    /// Gives `false` if the lease has lapsed.
    pub async fn renew(&self, lease: &Lease) -> Result<bool, Error> {
        self.set_time_left(lease, lease.ttl).await
    }

    /// Ends a lease without a conclusion. Claimed work becomes due again, as after a crash.
    pub async fn unlock(&self, lease: &Lease) -> Result<(), Error> {
        self.set_time_left(lease, Duration::ZERO).await.map(drop)
    }

    /// Warns other workers that the bucket's state is out of date, or with `None` ends the warning.
    pub async fn flag_unsaved(&self, lease: &Lease, note: Option<&str>) -> Result<bool, Error> {
        let args = json!({"work": lease.work.to_string(), "run": lease.run, "note": note});
        self.invoke(&script::FLAG_UNSAVED, args).await
    }

    async fn set_time_left(&self, lease: &Lease, ttl: Duration) -> Result<bool, Error> {
        let args = json!({"work": lease.work.to_string(), "run": lease.run, "ttl": millis(ttl)});
        self.invoke(&script::RENEW, args).await
    }
}
