//! Schedules: intervals and cron expressions.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use humantime_serde::re::humantime;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::text_type;
use crate::{InvalidText, Moment};

const LONGEST_INTERVAL: Duration = Duration::from_hours(366 * 24);

/// `never`, an interval such as `6h`, or five cron fields such as `30 2 * * MON-FRI`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Schedule {
    Never,
    Every(Interval),
    At(Cron),
}

impl Schedule {
    /// The first tick after `after`. Ticks are shifted by an amount that `seed` fixes: within the
    /// interval, or for a cron schedule within `spread`.
    pub fn next(
        &self,
        after: Moment,
        zone: &TimeZone,
        spread: Duration,
        seed: u32,
    ) -> Option<Moment> {
        let shift = |within: Duration| within.mul_f64(f64::from(seed) / 2f64.powi(32));
        match self {
            Self::Never => None,
            Self::Every(Interval(period)) => {
                let millis = |duration: Duration| i64::try_from(duration.as_millis()).ok();
                let (shift, period) = (millis(shift(*period))?, millis(*period)?);
                let passed = (after.0.as_millisecond() - shift).div_euclid(period);
                Timestamp::from_millisecond((passed + 1) * period + shift).ok().map(Moment)
            }
            Self::At(cron) => {
                let shift = Duration::from_secs(shift(spread).as_secs());
                let tick = cron.next(Moment(after.0.checked_sub(shift).ok()?), zone)?;
                tick.0.checked_add(shift).ok().map(Moment)
            }
        }
    }
}

impl FromStr for Schedule {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        match text.trim() {
            never if never.eq_ignore_ascii_case("never") => Ok(Self::Never),
            // An interval can have five words too: 45d is stored as `1month 14days 13h 26m 24s`.
            cron if Cron::looks_like(cron) && humantime::parse_duration(cron).is_err() => {
                cron.parse().map(Self::At)
            }
            interval => match interval.parse() {
                Ok(Interval(period)) if period < Duration::from_secs(1) => Err(InvalidText(
                    format!("{text:?} is less than a second: for no checks, say never"),
                )),
                Err(_) if humantime::parse_duration(interval).is_err() => {
                    Err(InvalidText(format!(
                        "{text:?} is neither never, an interval such as 6h, nor five cron fields"
                    )))
                }
                parsed => parsed.map(Self::Every),
            },
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.pad("never"),
            Self::Every(interval) => interval.fmt(f),
            Self::At(cron) => cron.fmt(f),
        }
    }
}

/// A length of time, such as `90s` or `6h`, of at most a year.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Interval(pub Duration);

impl FromStr for Interval {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        match humantime::parse_duration(text) {
            Ok(length) if length <= LONGEST_INTERVAL => Ok(Self(length)),
            Ok(_) => Err(InvalidText(format!("{text:?} is longer than a year"))),
            Err(_) => Err(InvalidText(format!("{text:?} is not a duration such as 90s or 6h"))),
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

crate::text::as_text!(Schedule, Interval);

text_type! {
    /// Minute, hour, day of the month, month and day of the week.
    Cron, |text| {
        let fields: Vec<_> = text.split_whitespace().collect();
        let pattern = fields.join(" ");
        let refuse = |why: &dyn fmt::Display| format!("{text:?} is not a cron schedule: {why}");
        if fields.len() != 5 && !pattern.starts_with('@') {
            return Err(refuse(&"it takes minute, hour, day, month and weekday"));
        }
        let cron = compile(&pattern).map_err(|cause| refuse(&cause))?;
        let first = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false);
        first.map(|_| pattern).map_err(|_| refuse(&"there is no such day"))
    }
}

/// With daylight saving, a fixed time that is skipped runs right after the change, and a fixed time
/// that is repeated runs once.
fn compile(pattern: &str) -> Result<croner::Cron, croner::CronError> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern)
}

impl Cron {
    /// Whether the text looks like a cron expression, valid or not.
    pub(super) fn looks_like(text: &str) -> bool {
        text.contains(['*', '@']) || text.split_whitespace().count() >= 5
    }

    pub(super) fn next(&self, after: Moment, zone: &TimeZone) -> Option<Moment> {
        let found = compile(&self.0).ok()?.find_next_occurrence(&local(after, zone)?, false);
        Some(Moment(found.ok()?.timestamp()))
    }

    /// The last tick that is not after `at`.
    pub(super) fn latest(&self, at: Moment, zone: &TimeZone) -> Option<Moment> {
        let found = compile(&self.0).ok()?.find_previous_occurrence(&local(at, zone)?, true);
        Some(Moment(found.ok()?.timestamp()))
    }
}

fn local(moment: Moment, zone: &TimeZone) -> Option<jiff::ZonedDateTime> {
    Some(Timestamp::from_second(moment.0.as_second()).ok()?.to_zoned_datetime(zone.clone()))
}

text_type! {
    /// An IANA time zone, such as `Europe/London`.
    ZoneName, |text| {
        let zone = TimeZone::get(text.trim()).ok();
        zone.and_then(|zone| Some(zone.iana_name()?.to_owned()))
            .ok_or_else(|| format!("{text:?} is not a time zone such as Europe/London or UTC"))
    }
}

impl ZoneName {
    pub(super) fn or_utc(name: Option<&Self>) -> TimeZone {
        name.and_then(|name| TimeZone::get(&name.0).ok()).unwrap_or(TimeZone::UTC)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The next three ticks in London, as UTC.
    fn ticks(schedule: &str, after: &str) -> Vec<String> {
        let (schedule, zone): (Schedule, _) =
            (schedule.parse().unwrap(), TimeZone::get("Europe/London").unwrap());
        let next = |after: &Moment| schedule.next(*after, &zone, Duration::ZERO, 0);
        let ticks = std::iter::successors(after.parse().ok(), next).skip(1).take(3);
        ticks.map(|tick| tick.0.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_time_that_daylight_saving_skips_runs_right_after_the_change() {
        assert_eq!(ticks("30 1 * * *", "2027-03-27"), ["27 01:30", "28 01:00", "29 00:30"]);
    }

    #[test]
    fn a_time_that_daylight_saving_repeats_runs_once() {
        assert_eq!(ticks("30 1 * * *", "2027-10-30"), ["30 00:30", "31 00:30", "01 01:30"]);
        assert_eq!(ticks("30 1 * * *", "2027-10-31T01:10:00Z")[0], "01 01:30");
    }

    #[test]
    fn an_hourly_schedule_and_an_interval_ignore_daylight_saving() {
        for schedule in ["0 * * * *", "1h"] {
            let expected = ["31 00:00", "31 01:00", "31 02:00"];
            assert_eq!(ticks(schedule, "2027-10-30T23:00:00.5Z"), expected);
        }
    }

    #[test]
    fn seeds_spread_ticks_over_the_interval_or_the_spread() {
        for (schedule, minutes) in [("1h", [0, 15, 30, 45]), ("0 2 * * *", [0, 5, 10, 15])] {
            let (schedule, after): (Schedule, _) =
                (schedule.parse().unwrap(), "2027-01-01".parse().unwrap());
            let tick = |seed| schedule.next(after, &TimeZone::UTC, Duration::from_mins(20), seed);
            let minute = |quarter: u32| tick(quarter << 30).unwrap().0.as_second() / 60 % 60;
            assert_eq!((0..4).map(minute).collect::<BTreeSet<_>>(), minutes.into());
        }
    }

    #[test]
    fn bad_text_says_what_is_wrong_with_it() {
        for (text, expected) in [
            ("0 2 * *", "it takes minute, hour, day, month and weekday"),
            ("0 25 * * *", "is not a cron schedule"),
            ("0 0 30 2 *", "there is no such day"),
            ("0s", "say never"),
            ("2y", "longer than a year"),
            ("daily", "neither never"),
        ] {
            let error = text.parse::<Schedule>().unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn every_spelling_is_stored_alike() {
        let stored = |text: &str| text.parse::<Schedule>().unwrap().to_string();
        assert_eq!([" Never", "60m", "0  2 * * *\n"].map(stored), ["never", "1h", "0 2 * * *"]);
        assert_eq!("europe/london".parse::<ZoneName>().unwrap().as_str(), "Europe/London");
    }
}
