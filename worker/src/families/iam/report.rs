//! IAM's credential report: who has a password, and when each access key was made.
//!
//! IAM makes a new one only once the last is four hours old.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_iam::error::ProvideErrorMetadata;
use jiff::Timestamp;
use serde::Deserialize;
use tfleet_schemas::{Moment, Reason};

use super::client::Iam;
use crate::aws::failure;
use crate::error::Failure;

const POLL: Duration = Duration::from_millis(500);
const MAX_POLLS: usize = 60;

pub(super) struct CredentialReport {
    pub(super) made_at: Option<Moment>,
    /// By the user's name in lower case.
    users: BTreeMap<String, Credentials>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Credentials {
    pub(super) has_password: bool,
    /// When each key was made, in seconds since the epoch, and in that order.
    pub(super) keys: Vec<i64>,
}

#[derive(Deserialize)]
struct Row {
    user: String,
    password_enabled: String,
    access_key_1_last_rotated: String,
    access_key_2_last_rotated: String,
}

impl CredentialReport {
    pub(super) async fn read(iam: &Iam) -> Result<Self, Failure> {
        const DOING: &str = "give its credential report";
        for poll in 0..MAX_POLLS {
            match iam.0.get_credential_report().send().await {
                Ok(report) => {
                    let made_at =
                        report.generated_time.and_then(|it| Timestamp::from_second(it.secs()).ok());
                    let users = parse(&report.content.unwrap_or_default().into_inner());
                    return Ok(Self { made_at: made_at.map(Moment), users });
                }
                Err(error) if error.code() == Some("ReportInProgress") => {}
                Err(error)
                    if matches!(error.code(), Some("ReportNotPresent" | "ReportExpired")) =>
                {
                    let started = iam.0.generate_credential_report().send().await;
                    started.map_err(|error| failure(DOING, &error))?;
                }
                Err(error) => return Err(failure(DOING, &error)),
            }
            tokio::time::sleep(if poll == 0 { Duration::ZERO } else { POLL }).await;
        }
        Err(Failure::permanent(Reason::Timeout, format!("IAM did not {DOING} in time")))
    }

    /// `None` for a user that is newer than the report.
    pub(super) fn of(&self, user: &str) -> Option<&Credentials> {
        self.users.get(&user.to_ascii_lowercase())
    }
}

/// A row that cannot be read is left out, and so its user is asked about.
fn parse(content: &[u8]) -> BTreeMap<String, Credentials> {
    let user = |row: Row| {
        let dates = [row.access_key_1_last_rotated, row.access_key_2_last_rotated];
        let mut keys = Vec::from_iter(dates.iter().filter_map(|it| seconds(it)));
        keys.sort_unstable();
        (
            row.user.to_ascii_lowercase(),
            Credentials { has_password: row.password_enabled == "true", keys },
        )
    };
    csv::Reader::from_reader(content).into_deserialize().flatten().map(user).collect()
}

pub(super) fn seconds(time: &str) -> Option<i64> {
    time.parse().ok().map(Timestamp::as_second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_a_comma_and_a_key_may_be_absent() {
        let users = parse(
            b"user,arn,password_enabled,access_key_1_last_rotated,access_key_2_last_rotated\n\
              \"Ann,B\",a,true,N/A,1970-01-01T00:01:00+00:00\n",
        );
        assert_eq!(users["ann,b"], Credentials { has_password: true, keys: vec![60] });
    }
}
