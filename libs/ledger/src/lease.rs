//! Taking, renewing and ending leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{
    Check, Coverage, Desired, Digest, EventKey, Mode, PlanId, Reason, ResourceKey, RunId, StackRef,
    Status, Verdict,
};

use crate::codec::{Fields, decode, millis, parse};
use crate::{
    Error, FrozenVersions, Health, HeldPlan, Lease, Ledger, OwnedChanges, PlanState,
    StoppedVersion, SyntheticResult, Waiter, keys, script,
};

/// The ledger's view of some work, at the moment that it was leased.
#[derive(Debug, Default)]
pub struct Claim {
    /// For a dry run, with the event's resources laid over it.
    pub desired: Desired,
    /// The resources that are missing from `desired` because their entries cannot be read, and why.
    pub unreadable: BTreeMap<ResourceKey, String>,
    pub waiters: BTreeMap<EventKey, Waiter>,
    /// The waiters that ask for a drift check.
    pub checks: BTreeMap<EventKey, Waiter>,
    /// The work is due for those checks alone. If not, the checks wait for another run.
    pub is_check: bool,
    /// Each is pending, approved, rejected or expired. A cancelled plan counts as rejected.
    pub plans: BTreeMap<PlanId, (PlanState, HeldPlan)>,
    /// Resources whose version in `desired` has been cancelled.
    pub cancelled_versions: BTreeSet<ResourceKey>,
    /// The stopped versions by their stamps, which the manifest may have although `desired` does not.
    pub stopped: BTreeMap<ResourceKey, StoppedVersion>,
    /// The run before this one was cancelled and then lost, so this one only has to clean up.
    pub cancelled: bool,
    /// Present if someone has overridden a freeze. It has the resources whose versions in `desired`
    /// the freeze was holding at that moment. `None` among them stands for undeclared objects.
    pub freeze_override: Option<BTreeSet<Option<ResourceKey>>>,
    /// Tries since the work was last done, this one included.
    pub attempts: u32,
    /// The changes that the earlier of those tries made.
    pub made: OwnedChanges,
    pub health: Health,
    /// The run before this one, if it was lost.
    pub lapsed_run: Option<RunId>,
    /// The digest of the state's version, as the last run left it.
    pub state: Option<Digest>,
    /// How long the work has been postponed, run after run.
    pub postponed_for: Duration,
    /// How long the newest state has existed only on some worker's disk.
    pub unsaved_for: Option<Duration>,
    /// A resource that the stack needs has changed, or a zone that the stack delegates to.
    pub dependency_changed: bool,
    /// How long the work was due before it was claimed.
    pub queued_for: Duration,
}

type Claimed =
    (u64, Fields, Fields, Fields, Fields, Vec<(String, String, String)>, Vec<String>, String);

impl Ledger {
    /// Leases work that is on offer. `None` means that the job was a repeat: another run has the
    /// work or has done it.
    ///
    /// A value that cannot be read never fails the claim, since the work could then neither end nor
    /// be cancelled. Such an entry is listed in [`Claim::unreadable`], and such an event is answered
    /// as failed. Such a plan is left out, so its changes are held again under a new id.
    pub async fn claim(&self, lease: &Lease) -> Result<Option<Claim>, Error> {
        let why = "the event was cancelled earlier";
        let verdict = Verdict::new(Status::Cancelled, Reason::CancelledOnRequest, why);
        let args = json!({
            "work": lease.work.to_string(),
            "stack": lease.work.stack.to_string(),
            "run": lease.run,
            "ttl": millis(lease.ttl),
            "worker": self.process(),
            "lost": self.lost_run(),
            "cancelled": self.encode_result(&SyntheticResult { run: uuid::Uuid::now_v7().into(), verdict }),
        });
        let claimed: Option<Claimed> = self.invoke(&script::CLAIM, args).await?;
        let Some((now, state, mut entries, overlay, waiters, plans, cancelled_versions, stopped)) =
            claimed
        else {
            return Ok(None);
        };
        let age = |name| {
            let then: u64 = readable(&state, name)?;
            Some(Duration::from_millis(now.saturating_sub(then)))
        };
        let plans = plans.iter().filter_map(|(id, state, plan)| {
            Some((id.parse().ok()?, (state.parse().ok()?, decode(plan).ok()?)))
        });
        let mut claim = Claim {
            is_check: state.get("checking") == state.get("generation"),
            cancelled_versions: cancelled_versions
                .iter()
                .filter_map(|key| key.parse().ok())
                .collect(),
            stopped: decode(&stopped).unwrap_or_default(),
            cancelled: state.contains_key("cancel"),
            plans: plans.collect(),
            attempts: readable(&state, "attempts").unwrap_or(1),
            made: state.get("made").and_then(|json| decode(json).ok()).unwrap_or_default(),
            health: Health::read(&state),
            lapsed_run: readable(&state, "lapsed_run"),
            state: readable(&state, "state"),
            postponed_for: age("postponed_at").unwrap_or_default(),
            unsaved_for: age("unsaved_at"),
            queued_for: age("due_at").unwrap_or_default(),
            dependency_changed: state.contains_key("nudged"),
            ..Claim::default()
        };

        entries.extend(overlay);
        for (key, entry) in &entries {
            // The event that stored an unreadable key has an unreadable waiter too.
            let Ok(key) = key.parse() else { continue };
            match decode(entry) {
                Ok(entry) => drop(claim.desired.insert(key, entry)),
                Err(error) => drop(claim.unreadable.insert(key, error.to_string())),
            }
        }
        claim.freeze_override = freeze_override(&state, &claim.desired);

        let mut unreadable = Vec::new();
        for (event, waiter) in &waiters {
            match parse(event).and_then(|key| Ok((key, decode::<Waiter>(waiter)?))) {
                Ok((key, waiter)) if waiter.check.is_some() => {
                    drop(claim.checks.insert(key, waiter))
                }
                Ok((key, waiter)) => drop(claim.waiters.insert(key, waiter)),
                Err(error) => unreadable.push((event, error)),
            }
        }
        if let Some((_, error)) = unreadable.first() {
            self.fail_waiters(lease, unreadable.iter().map(|it| it.0).collect(), error).await?;
            // A run with no check would apply changes, so a report stands in for an unreadable check.
            if claim.is_check && claim.checks.is_empty() {
                let check = Check { mode: Mode::Report, coverage: Coverage::ALL, scheduled: true };
                let key = Digest::of(&check);
                claim.checks.insert(key, Waiter { check: Some(check), ..Waiter::default() });
            }
        }
        Ok(Some(claim))
    }

    async fn fail_waiters(
        &self,
        lease: &Lease,
        events: Vec<&String>,
        error: &Error,
    ) -> Result<(), Error> {
        let verdict = Verdict::new(Status::Failed, Reason::Unreadable, error.to_string());
        let result = SyntheticResult { run: uuid::Uuid::now_v7().into(), verdict };
        let args = json!({
            "work": lease.work.to_string(),
            "run": lease.run,
            "events": events,
            "result": self.encode_result(&result),
        });
        self.invoke::<bool>(&script::FAIL_WAITERS, args).await.map(drop)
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

    /// Ends a lease without completing a run. Claimed work becomes due again, as after a crash.
    pub async fn unlock(&self, lease: &Lease) -> Result<(), Error> {
        self.set_time_left(lease, Duration::ZERO).await.map(drop)
    }

    /// Warns other workers that the bucket's state is out of date, or with `None` ends the warning.
    pub async fn flag_unsaved(&self, lease: &Lease, note: Option<&str>) -> Result<bool, Error> {
        let args = json!({"work": lease.work.to_string(), "run": lease.run, "note": note});
        self.invoke(&script::FLAG_UNSAVED, args).await
    }

    /// Stops counting the run among its account's concurrent runs. It keeps its lease.
    pub async fn yield_slot(&self, Lease { work, run, .. }: &Lease) -> Result<(), Error> {
        self.invoke(&script::YIELD_SLOT, json!({"work": work.to_string(), "run": run})).await
    }

    async fn set_time_left(&self, lease: &Lease, ttl: Duration) -> Result<bool, Error> {
        let args = json!({"work": lease.work.to_string(), "run": lease.run, "ttl": millis(ttl)});
        self.invoke(&script::RENEW, args).await
    }
}

fn readable<T: std::str::FromStr>(state: &Fields, name: &str) -> Option<T> {
    state.get(name)?.parse().ok()
}

/// The resources that an override lets through: those with no newer version than the one it saw.
fn freeze_override(state: &Fields, desired: &Desired) -> Option<BTreeSet<Option<ResourceKey>>> {
    let overridden_at: u64 = readable(state, "thawed")?;
    let versions = state.get("overridden").and_then(|json| decode::<FrozenVersions>(json).ok());
    // Format 1 did not list the frozen versions. They were all stored before the override.
    let versions = versions.unwrap_or_else(|| {
        let owners = desired.keys().cloned().map(Some).chain([None]);
        owners.map(|owner| (owner, overridden_at * 1000)).collect()
    });
    let is_current = |(owner, stamp): &(Option<ResourceKey>, u64)| {
        let entry = owner.as_ref().and_then(|key| desired.get(key));
        entry.is_none_or(|entry| entry.version.stamp <= *stamp)
    };
    Some(versions.into_iter().filter(is_current).map(|(owner, _)| owner).collect())
}
