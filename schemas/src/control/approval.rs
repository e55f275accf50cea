//! Which changes wait for a person.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Account, DeletionPolicy, Kind, Moment, ResourceKey};

/// What needs approval, from the laxest to the strictest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Never,
    Deletions,
    Changes,
}

/// An approval of whatever one resource asks for, given in advance.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandingApproval {
    kind: Kind,
    name: String,
    #[serde(rename = "until", deserialize_with = "end_of_day")]
    ends: Moment,
}

fn end_of_day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Moment, D::Error> {
    let text = String::deserialize(deserializer)?;
    let Moment(given) = text.parse().map_err(de::Error::custom)?;
    let rest = SignedDuration::from_hours(if text.contains(':') { 0 } else { 24 });
    Ok(Moment(given.checked_add(rest).unwrap_or(jiff::Timestamp::MAX)))
}

impl StandingApproval {
    fn covers(&self, resource: &ResourceKey, now: Moment) -> bool {
        let spelt = match self.kind {
            Kind::Route53Zone => self.name.parse().map(|name: crate::DnsName| name.to_string()),
            _ => Ok(self.name.to_ascii_lowercase()),
        };
        now < self.ends
            && resource.kind() == self.kind
            && spelt.is_ok_and(|name| name == resource.name())
    }
}

impl Account {
    /// What needs approval here, for a resource with no wish of its own.
    pub fn approval(&self) -> Approval {
        self.approval.unwrap_or(match self.deletion {
            DeletionPolicy::Allow => Approval::Never,
            DeletionPolicy::Approve | DeletionPolicy::Deny => Approval::Deletions,
        })
    }

    /// The same for one resource. Whoever publishes it may be laxer only if the account says so.
    pub fn approval_for(
        &self,
        resource: &ResourceKey,
        wish: Option<Approval>,
        now: Moment,
    ) -> Approval {
        match wish {
            _ if self.standing_approvals.iter().any(|it| it.covers(resource, now)) => {
                Approval::Never
            }
            Some(wish) if self.allow_waivers => wish,
            Some(wish) => wish.max(self.approval()),
            None => self.approval(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn approval(mut account: Value, resource: &str, wish: Option<Approval>, now: &str) -> Approval {
        (account["id"], account["region"]) = ("111111111111".into(), "eu-west-2".into());
        let account: Account = serde_json::from_value(account).unwrap();
        account.approval_for(&resource.parse().unwrap(), wish, now.parse().unwrap())
    }

    #[test]
    fn a_resource_may_be_stricter_than_its_account_and_laxer_only_by_leave() {
        let of = |account, wish| approval(account, "iam_user/ann", Some(wish), "2027-01-01");
        assert_eq!(of(json!({"deletion": "allow"}), Approval::Changes), Approval::Changes);
        assert_eq!(of(json!({}), Approval::Never), Approval::Deletions);
        assert_eq!(of(json!({"allow_waivers": true}), Approval::Never), Approval::Never);
    }

    #[test]
    fn a_standing_approval_covers_its_own_resource_to_the_end_of_its_last_day() {
        let standing =
            json!({"kind": "route53_zone", "name": "Old.example.", "until": "2027-03-01"});
        let of = |key, now| approval(json!({"standing_approvals": [standing]}), key, None, now);
        let zone = "route53_zone/prod/old.example";
        assert_eq!(of(zone, "2027-03-01T23:59:59Z"), Approval::Never);
        assert_eq!(of(zone, "2027-03-02"), Approval::Deletions);
        assert_eq!(of("iam_user/old.example", "2027-01-01"), Approval::Deletions);
    }
}
