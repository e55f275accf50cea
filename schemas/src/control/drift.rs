//! Drift checks: finding what was changed in AWS outside tfleet.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Interval, Schedule, ZoneName};
use crate::{Digest, Moment, ResourceKey, StackRef};

const DEFAULT_SPREAD: Duration = Duration::from_mins(5);

/// When to check for drift. An absent field is taken from the account, or else from the fleet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drift {
    /// When to check for drift and report it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Schedule>,
    /// When to check for drift and repair it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Schedule>,
    /// The time zone of cron schedules. UTC if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<ZoneName>,
    /// The longest delay after a cron schedule's time. Each stack gets a fixed delay within it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Interval>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Report,
    /// For a module or a cluster: refresh the state, and change nothing in the cloud.
    Refresh,
    /// `tfleet retry`: try again whatever has failed, a module's `after_apply` steps included.
    #[serde(rename = "steps")]
    Retry,
    Repair,
}

/// A request to compare a stack with AWS.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub mode: Mode,
    pub coverage: Coverage,
    /// A scheduled check gives a result only if it finds something.
    pub scheduled: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Only(BTreeSet<ResourceKey>),
    AllBut(BTreeSet<ResourceKey>),
}

impl Coverage {
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// What either covers.
    pub fn union(self, other: &Self) -> Self {
        match (&self, other) {
            (Self::Only(one), Self::Only(other)) => Self::Only(one | other),
            (Self::AllBut(one), Self::AllBut(other)) => Self::AllBut(one & other),
            (Self::AllBut(left_out), Self::Only(keys))
            | (Self::Only(keys), Self::AllBut(left_out)) => Self::AllBut(left_out - keys),
        }
    }

    /// `None` stands for the objects that no resource declares.
    pub fn includes(&self, resource: Option<&ResourceKey>) -> bool {
        match self {
            Self::Only(keys) => resource.is_some_and(|key| keys.contains(key)),
            Self::AllBut(keys) => resource.is_none_or(|key| !keys.contains(key)),
        }
    }
}

impl Drift {
    /// These settings, with absent fields taken from `defaults`.
    pub fn or(&self, defaults: &Self) -> Self {
        let (own, defaults) = (self.clone(), defaults.clone());
        Self {
            report: own.report.or(defaults.report),
            repair: own.repair.or(defaults.repair),
            time_zone: own.time_zone.or(defaults.time_zone),
            spread: own.spread.or(defaults.spread),
        }
    }

    pub fn schedule(&self, mode: Mode) -> Option<&Schedule> {
        match mode {
            Mode::Report => self.report.as_ref(),
            Mode::Repair => self.repair.as_ref(),
            Mode::Refresh | Mode::Retry => None,
        }
    }

    /// The time of a stack's first check after `after`. Each stack has a fixed delay within the
    /// spread.
    pub fn next(&self, mode: Mode, stack: &StackRef, after: Moment) -> Option<Moment> {
        let seed = u32::from_str_radix(&Digest::of(stack).as_str()[..8], 16).ok()?;
        let spread = self.spread.map_or(DEFAULT_SPREAD, |Interval(spread)| spread);
        self.schedule(mode)?.next(after, &ZoneName::or_utc(self.time_zone.as_ref()), spread, seed)
    }
}
