//! Drift checks: their timers, and their queue behind all other work.

use std::collections::BTreeMap;

use serde_json::json;
use tfleet_schemas::{
    Accepted, AuditEntry, Check, Digest, Drift, EventKey, Moment, ResourceKey, StackRef, to_json,
};

use crate::codec::{Fields, decode_values, encode_each, moment, parse, take};
use crate::control::names;
use crate::schedule::BATCH;
use crate::{Error, EventOrigin, Ledger, Waiter, keys, script};

/// A stack whose timer has run out, or whose schedules have changed.
#[derive(Debug)]
pub struct DriftTimer {
    pub stack: StackRef,
    /// When the stack's next check was planned for.
    pub planned: Option<Moment>,
    /// The schedules of those resources that have their own.
    pub own: BTreeMap<ResourceKey, Drift>,
    /// The stack has no resources left.
    pub is_empty: bool,
    version: Option<String>,
}

impl Ledger {
    /// Has every stack's timer set anew, since the configured schedules may have changed.
    pub async fn reset_drift_timers(&self) -> Result<(), Error> {
        let mut rewind = redis::pipe();
        rewind.cmd("ZUNIONSTORE").arg(keys::single("drift_timers")).arg(1);
        self.query(rewind.arg(keys::single("stacks")).arg("WEIGHTS").arg(0).ignore()).await
    }

    pub async fn due_drift_timers(&self, now: Moment) -> Result<Vec<DriftTimer>, Error> {
        let mut find = redis::pipe();
        let (timers, until) = (keys::single("drift_timers"), now.0.as_millisecond());
        find.zrangebyscore_limit(timers, "-inf", until, 0, BATCH.cast_signed());
        let (stacks,): (Vec<String>,) = self.query(&find).await?;
        if stacks.is_empty() {
            return Ok(Vec::new());
        }
        let mut read = redis::pipe();
        for stack in &stacks {
            let work = keys::of("work", stack);
            read.atomic().hget(&work, "drift_edition").hget(&work, "drift_at");
            read.hgetall(keys::of("drift", stack)).exists(keys::of("desired", stack));
        }
        let mut replies = self.query::<Vec<redis::Value>>(&read).await?.into_iter();
        let timer = |stack: &String| {
            Ok(DriftTimer {
                stack: parse(stack)?,
                version: take(&mut replies)?,
                planned: take::<Option<i64>>(&mut replies)?.map(moment).transpose()?,
                own: decode_values(&take::<Fields>(&mut replies)?)?,
                is_empty: !take::<bool>(&mut replies)?,
            })
        };
        stacks.iter().map(timer).collect()
    }

    /// Queues checks and sets the timer for the next. Of two dispatchers, only one does.
    pub async fn set_drift_timer(
        &self,
        timer: &DriftTimer,
        checks: Vec<Check>,
        next: Option<Moment>,
    ) -> Result<(), Error> {
        // A check that still waits from an earlier tick has the same key, and is not doubled.
        let waiter = |check| {
            (Digest::of(&check), to_json(&Waiter { check: Some(check), ..Waiter::default() }))
        };
        let args = json!({
            "stack": timer.stack.to_string(),
            "version": timer.version,
            "checks": checks.into_iter().map(waiter).collect::<BTreeMap<_, _>>(),
            "next": next.map(|at| at.0.as_millisecond().to_string()),
        });
        self.invoke::<bool>(&script::DRIFT_TIMER, args).await.map(drop)
    }

    /// Stores an event that asks for a check of the accepted stacks, unless it is known.
    pub async fn request_check(
        &self,
        (event, accepted): (&EventKey, &Accepted),
        check: Check,
        origin: &EventOrigin,
        audit: &AuditEntry,
    ) -> Result<bool, Error> {
        let waiter =
            Waiter { event_id: accepted.event_id.clone(), check: Some(check), ..Waiter::default() };
        let args = json!({
            "receipt": self.receipt(event, accepted, origin),
            "stacks": names(&accepted.stacks),
            "waiter": to_json(&waiter),
            "audit": encode_each([audit]),
        });
        self.invoke(&script::REQUEST_CHECK, args).await
    }
}
