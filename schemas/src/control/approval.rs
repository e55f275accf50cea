//! Which changes need approval.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Kind, Moment, ResourceKey};

/// Which changes need approval, from the least strict setting to the strictest.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Never,
    Deletions,
    Changes,
}

/// Approves all changes to one resource in advance, until a date.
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
    pub(crate) fn covers(&self, resource: &ResourceKey, now: Moment) -> bool {
        let normalised = match self.kind {
            Kind::Route53Zone => self.name.parse().map(|name: crate::DnsName| name.to_string()),
            _ => Ok(self.name.to_ascii_lowercase()),
        };
        now < self.ends
            && resource.kind() == self.kind
            && normalised.is_ok_and(|name| {
                name == self.kind.without_region(resource.name()) || name == resource.name()
            })
    }
}
