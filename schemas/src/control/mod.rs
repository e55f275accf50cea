//! Approvals, drift checks, freezes and their schedules.

mod approval;
mod drift;
mod freeze;
mod labels;
mod schedule;

pub use self::approval::{Approval, StandingApproval};
pub use self::drift::{Check, Coverage, Drift, Mode};
pub use self::freeze::{Freeze, Frozen};
pub use self::labels::Labels;
pub use self::schedule::{Cron, Interval, Schedule, ZoneName};
