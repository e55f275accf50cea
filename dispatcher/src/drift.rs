//! Turns schedules into drift checks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_schemas::{Check, Coverage, Drift, Mode, Moment, ResourceKey, StackRef};

/// The schedules that concern one stack.
pub(crate) struct Schedules<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) account: &'a Drift,
    pub(crate) own: &'a BTreeMap<ResourceKey, Drift>,
}

impl Schedules<'_> {
    /// The checks whose schedules fired between `planned` and `now`. Several missed times make one
    /// check.
    pub(crate) fn due(&self, planned: Option<Moment>, now: Moment) -> Vec<Check> {
        let Some(since) = planned.map(|at| Moment(at.0 - Duration::from_millis(1))) else {
            return Vec::new();
        };
        let check = |mode| {
            let has_ticked =
                |drift: &Drift| drift.next(mode, self.stack, since).is_some_and(|at| at <= now);
            let (mut due, mut not_due) = (BTreeSet::new(), BTreeSet::new());
            for (key, drift) in self.of_resources(mode) {
                if has_ticked(&drift) { &mut due } else { &mut not_due }.insert(key.clone());
            }
            let coverage = match has_ticked(self.account) {
                true => Coverage::AllBut(not_due),
                false if due.is_empty() => return None,
                false => Coverage::Only(due),
            };
            Some(Check { mode, coverage, scheduled: true })
        };
        [Mode::Report, Mode::Repair].into_iter().filter_map(check).collect()
    }

    pub(crate) fn next(&self, now: Moment) -> Option<Moment> {
        let ticks = [Mode::Report, Mode::Repair].into_iter().flat_map(|mode| {
            let all = self.of_resources(mode).map(|(_, it)| it).chain([self.account.clone()]);
            all.filter_map(move |drift| drift.next(mode, self.stack, now))
        });
        ticks.min()
    }

    /// The resources with their own schedule for `mode`. A resource's schedule replaces the
    /// account's.
    fn of_resources(&self, mode: Mode) -> impl Iterator<Item = (&ResourceKey, Drift)> {
        let own = self.own.iter().filter(move |(_, drift)| drift.schedule(mode).is_some());
        own.map(|(key, drift)| (key, drift.or(self.account)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Evaluates the schedules at each of `times`, and returns the checks that are due each time.
    fn queued(account: Value, own: Value, times: &[&str]) -> Vec<Vec<(Mode, Coverage)>> {
        let (account, own) =
            (&serde_json::from_value(account).unwrap(), &serde_json::from_value(own).unwrap());
        let schedules = Schedules { stack: &"prod/iam".parse().unwrap(), account, own };
        let mut planned = None;
        let wake = |time: &&str| {
            let now = time.parse().unwrap();
            let checks = schedules.due(planned, now);
            planned = schedules.next(now);
            checks.into_iter().map(|check| (check.mode, check.coverage)).collect()
        };
        times.iter().map(wake).collect()
    }

    fn counts(cron: &str, times: &[&str]) -> Vec<usize> {
        let account = json!({"repair": cron, "time_zone": "America/New_York", "spread": "0s"});
        queued(account, json!({}), times).iter().map(Vec::len).collect()
    }

    #[test]
    fn ticks_that_were_missed_make_one_check_and_those_before_the_first_wake_make_none() {
        let times =
            ["2027-01-01T12:00Z", "2027-01-09T12:00Z", "2027-01-09T12:01Z", "2027-01-10T07:00Z"];
        assert_eq!(counts("0 2 * * *", &times), [0, 1, 0, 1]);
    }

    #[test]
    fn a_nightly_check_runs_once_when_daylight_saving_starts_or_ends() {
        let spring = ["2027-03-14T06:59Z", "2027-03-14T07:00Z", "2027-03-14T07:30Z"];
        assert_eq!(counts("30 2 * * *", &spring), [0, 1, 0]);
        let autumn =
            ["2027-11-07T05:00Z", "2027-11-07T05:30Z", "2027-11-07T06:30Z", "2027-11-08T06:30Z"];
        assert_eq!(counts("30 1 * * *", &autumn), [0, 1, 0, 1]);
    }

    #[test]
    fn a_resource_s_own_schedule_replaces_its_account_s() {
        let account = json!({"repair": "0 0 * * *", "spread": "0s"});
        let own =
            json!({"iam_user/ann": {"repair": "0 * * * *"}, "iam_user/bob": {"repair": "never"}});
        let just = |name: &str| BTreeSet::from([format!("iam_user/{name}").parse().unwrap()]);
        assert_eq!(
            queued(account, own, &["2027-01-01T22:30Z", "2027-01-01T23:00Z", "2027-01-02"])[1..],
            [
                [(Mode::Repair, Coverage::Only(just("ann")))],
                [(Mode::Repair, Coverage::AllBut(just("bob")))]
            ]
        );
    }
}
