//! The AWS accounts that a fleet manages.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::text::text_type;

/// The configured accounts, by the names that resources use for them.
pub type Accounts = BTreeMap<AccountName, Account>;

/// One `[accounts.NAME]` table of the configuration.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub id: AccountId,
    pub region: Region,
    pub assume_role: Option<RoleArn>,
    #[serde(default)]
    pub deletion: DeletionPolicy,
    #[serde(default = "default_concurrent_runs")]
    pub max_concurrent_runs: NonZeroU32,
}

fn default_concurrent_runs() -> NonZeroU32 {
    const { NonZeroU32::new(2).expect("two is not zero") }
}

/// What happens to a plan that deletes or replaces something.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeletionPolicy {
    #[default]
    Approve,
    Allow,
    Deny,
}

text_type! {
    /// The name of an account in tfleet's configuration.
    // It is one word of a routing key and one segment of a ledger key, so it has no `.` or `/`.
    AccountName, |text| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if (1..=64).contains(&text.len()) && text.chars().all(allowed) {
            Ok(text.to_owned())
        } else {
            Err(format!("{text:?} is not an account name: use 1 to 64 letters, digits, `-` or `_`"))
        }
    }
}

text_type! {
    /// An AWS account's twelve digits.
    AccountId, |text| {
        if text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            Ok(text.to_owned())
        } else {
            Err(format!("{text:?} is not an AWS account id, which has twelve digits"))
        }
    }
}

text_type! {
    /// An AWS region, such as `eu-west-2`.
    Region, |text| {
        let region = text.to_ascii_lowercase();
        let word = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric());
        let parts: Vec<_> = region.split('-').collect();
        if parts.len() >= 3 && parts.into_iter().all(word) {
            Ok(region)
        } else {
            Err(format!("{text:?} is not an AWS region such as eu-west-2"))
        }
    }
}

impl Region {
    /// The partition, as the second field of an ARN spells it.
    pub fn partition(&self) -> &'static str {
        const PREFIXES: [(&str, &str); 7] = [
            ("cn-", "aws-cn"),
            ("eu-isoe-", "aws-iso-e"),
            ("eusc-", "aws-eusc"),
            ("us-gov-", "aws-us-gov"),
            ("us-iso-", "aws-iso"),
            ("us-isob-", "aws-iso-b"),
            ("us-isof-", "aws-iso-f"),
        ];
        PREFIXES
            .iter()
            .find(|(prefix, _)| self.0.starts_with(prefix))
            .map_or("aws", |found| found.1)
    }
}

text_type! {
    /// The ARN of an IAM role.
    RoleArn, |text| match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, role]
            if account.parse::<AccountId>().is_ok() && role.starts_with("role/") => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is not a role ARN such as arn:aws:iam::111111111111:role/tfleet")),
    }
}
