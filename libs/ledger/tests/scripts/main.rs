//! The ledger's scripts, on a real Redis. Each test starts a `redis-server` of its own.

#![expect(clippy::unwrap_used, reason = "a helper's panic is its test's failure")]

mod accounts;
mod cancelling;
mod checks;
mod durable;
mod events;
mod freezes;
mod groups;
mod pauses;
mod plans;
mod restoring;
mod rollouts;
mod runs;
mod scheduling;
