//! Queries that are cheap enough to poll, however large the fleet.

use std::time::Duration;

use serde_json::json;
use tfleet_schemas::StackRef;

use crate::codec::parse;
use crate::{Error, Ledger, keys, script};

#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// Work that is due or offered, and not paused.
    pub backlog: u64,
    /// How long the oldest of that has been due.
    pub backlog_age: Duration,
    pub running: u64,
}

#[derive(Debug)]
pub struct Touched {
    pub stacks: Vec<StackRef>,
    /// How many stacks there are in all.
    pub total: usize,
    /// What to pass as `since` the next time.
    pub until: u64,
}

impl Ledger {
    pub async fn load(&self) -> Result<Load, Error> {
        let (backlog, age, running) = self.invoke(&script::LOAD, json!({})).await?;
        Ok(Load { backlog, backlog_age: Duration::from_millis(age), running })
    }

    /// The stacks whose status may have changed since an earlier call.
    pub async fn touched(&self, since: u64) -> Result<Touched, Error> {
        let mut read = redis::pipe();
        read.cmd("TIME").zrangebyscore(keys::single("touched"), since, "+inf");
        let ((seconds, micros), names, total): ((u64, u64), Vec<String>, usize) =
            self.query(read.scard(keys::single("stacks"))).await?;
        let stacks = names.iter().map(|name| parse(name)).collect::<Result<_, _>>()?;
        Ok(Touched { stacks, total, until: seconds * 1000 + micros / 1000 })
    }
}
