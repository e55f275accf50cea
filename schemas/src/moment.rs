//! Points in time, as people type them.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InvalidText;

/// A date, meaning 00:00 UTC on that day, or an RFC 3339 time.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Moment(#[schemars(with = "String")] pub Timestamp);

impl Moment {
    /// When the ledger accepted the version that has this stamp. `tfleet run`'s versions have no time.
    pub fn of_stamp(stamp: u64) -> Option<Self> {
        Timestamp::from_microsecond(stamp.cast_signed()).ok().filter(|_| stamp > 0).map(Self)
    }
}

impl FromStr for Moment {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let text = text.trim();
        let midnight = || TimeZone::UTC.to_timestamp(date(text)?.into()).ok();
        let moment = text.parse().ok().or_else(midnight);
        moment.map(Self).ok_or_else(|| {
            InvalidText(match text.parse::<jiff::civil::DateTime>() {
                Ok(_) => format!("{text:?} has no time zone: add Z or an offset such as +01:00"),
                Err(_) => format!("{text:?} is not a date with its year first, such as 2027-03-01"),
            })
        })
    }
}

impl Moment {
    /// Reads a date, or a time with no offset, as one in `zone`.
    pub(crate) fn in_zone(text: &str, zone: &TimeZone) -> Result<Self, InvalidText> {
        let text = text.trim();
        let local = || zone.to_timestamp(date(text).map(Into::into).or(text.parse().ok())?).ok();
        text.parse().ok().or_else(local).map_or_else(|| text.parse(), |at| Ok(Self(at)))
    }
}

/// The year must come first: with the year last, day and month are ambiguous.
fn date(text: &str) -> Option<Date> {
    let [year, month, day] = text.split(['-', '/', '.']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let year = year.parse().ok().filter(|_| year.len() == 4)?;
    Date::new(year, month.parse().ok()?, day.parse().ok()?).ok()
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_clear_spelling_is_the_same_moment() {
        for text in ["2027-03-01", "2027/3/1", "2027-03-01t00:00:00z", "2027-03-01 01:00:00+01:00"]
        {
            assert_eq!(text.parse::<Moment>().unwrap().to_string(), "2027-03-01T00:00:00Z");
        }
    }

    #[test]
    fn an_ambiguous_spelling_says_what_it_lacks() {
        let error = |text: &str| text.parse::<Moment>().unwrap_err().to_string();
        assert!(error("2027-03-01T09:00").contains("no time zone"));
        assert!(error("01/03/2027").contains("year first"));
        assert!(error("27-03-01").contains("year first"));
        assert!(error("2027-02-30").contains("not a date"));
    }
}
