//! Change freezes: periods in which nothing is applied.

use jiff::tz::TimeZone;
use serde::Deserialize;

use super::{Cron, Labels, ZoneName};
use crate::{AccountName, Moment};

/// One `[[freezes]]` table of the configuration.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "FreezeTable")]
pub struct Freeze {
    name: String,
    window: Window,
    accounts: Vec<AccountName>,
    pub(crate) labels: Labels,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Window {
    Once { from: Moment, until: Moment },
    Recurring { from: Cron, until: Cron, zone: TimeZone },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FreezeTable {
    name: String,
    from: String,
    until: String,
    time_zone: Option<ZoneName>,
    #[serde(default)]
    accounts: Vec<AccountName>,
    #[serde(default)]
    labels: Labels,
}

impl TryFrom<FreezeTable> for Freeze {
    type Error = Box<dyn std::error::Error>;

    fn try_from(table: FreezeTable) -> Result<Self, Self::Error> {
        let FreezeTable { name, from, until, time_zone, accounts, labels } = table;
        let zone = ZoneName::or_utc(time_zone.as_ref());
        let window = match (Cron::looks_like(&from), Cron::looks_like(&until)) {
            (true, true) => Window::Recurring { from: from.parse()?, until: until.parse()?, zone },
            (false, false) => {
                match (Moment::in_zone(&from, &zone)?, Moment::in_zone(&until, &zone)?) {
                    (from, until) if from < until => Window::Once { from, until },
                    _ => return Err("`until` must come after `from`".into()),
                }
            }
            _ => return Err("`from` and `until` must be two times, or two cron schedules".into()),
        };
        Ok(Self { name, window, accounts, labels })
    }
}

/// An active freeze.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frozen {
    pub until: Moment,
    pub name: String,
}

impl Freeze {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The accounts that the freeze lists by name.
    pub fn accounts(&self) -> &[AccountName] {
        &self.accounts
    }

    pub(crate) fn at(&self, now: Moment) -> Option<Frozen> {
        let (from, until) = match &self.window {
            Window::Once { from, until } => (*from, *until),
            Window::Recurring { from, until, zone } => {
                let began = from.latest(now, zone)?;
                (began, until.next(began, zone)?)
            }
        };
        (from..until).contains(&now).then(|| Frozen { until, name: self.name.clone() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn freeze(from: &str, until: &str) -> Result<Freeze, String> {
        let table =
            json!({"name": "n", "from": from, "until": until, "time_zone": "Europe/Berlin"});
        serde_json::from_value(table).map_err(|error| error.to_string())
    }

    fn end(freeze: &Freeze, now: &str) -> Option<String> {
        freeze.at(now.parse().unwrap()).map(|frozen| frozen.until.to_string())
    }

    #[test]
    fn a_weekend_ends_at_its_local_time_although_the_clocks_change_within_it() {
        let weekend = freeze("0 16 * * FRI", "0 8 * * MON").unwrap();
        assert_eq!(end(&weekend, "2027-03-26T14:59:59.9Z"), None);
        for now in ["2027-03-26T15:00:00Z", "2027-03-29T05:59:59Z"] {
            assert_eq!(end(&weekend, now).unwrap(), "2027-03-29T06:00:00Z");
        }
        assert_eq!(end(&weekend, "2027-03-29T06:00:00Z"), None);
    }

    #[test]
    fn dates_and_times_without_an_offset_are_in_the_freeze_s_zone() {
        let once = freeze("2026/12/20", "2027-01-04 08:00").unwrap();
        assert_eq!(end(&once, "2026-12-19T22:59:59Z"), None);
        assert_eq!(end(&once, "2026-12-19T23:00:00Z").unwrap(), "2027-01-04T07:00:00Z");
    }

    #[test]
    fn an_empty_or_mixed_window_is_refused() {
        assert!(freeze("2027-01-04", "2026-12-20").unwrap_err().contains("must come after"));
        assert!(freeze("0 16 * * FRI", "2027-01-04").unwrap_err().contains("two cron schedules"));
    }
}
