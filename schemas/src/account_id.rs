//! What identifies an AWS account: its name, its id, a region and a role.

use crate::text::text_type;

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
