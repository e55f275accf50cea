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

impl From<&AccountId> for AccountName {
    fn from(id: &AccountId) -> Self {
        Self(id.0.clone())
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

    /// The host name of a service's endpoint in this region.
    pub fn host(&self, service: &str, uses_fips: bool) -> String {
        let domain = match self.partition() {
            "aws-cn" => "amazonaws.com.cn",
            "aws-eusc" => "amazonaws.eu",
            "aws-iso" => "c2s.ic.gov",
            "aws-iso-b" => "sc2s.sgov.gov",
            "aws-iso-e" => "cloud.adc-e.uk",
            "aws-iso-f" => "csp.hci.ic.gov",
            _ => "amazonaws.com",
        };
        // In GovCloud, EC2's one endpoint meets FIPS.
        let has_own = uses_fips && (service, self.partition()) != ("ec2", "aws-us-gov");
        format!("{service}{}.{self}.{domain}", if has_own { "-fips" } else { "" })
    }

    /// Whether an account lacks the region until it opts in. That holds for each one that AWS has
    /// opened in its commercial partition since March 2019.
    pub fn is_opt_in(&self) -> bool {
        #[rustfmt::skip]
        const OLDER: [&str; 17] = [
            "ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1", "ap-southeast-1",
            "ap-southeast-2", "ca-central-1", "eu-central-1", "eu-north-1", "eu-west-1", "eu-west-2",
            "eu-west-3", "sa-east-1", "us-east-1", "us-east-2", "us-west-1", "us-west-2",
        ];
        self.partition() == "aws" && !OLDER.contains(&self.as_str())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_follows_the_partition_and_fips() {
        for (region, service, uses_fips, host) in [
            ("eu-west-2", "s3", false, "s3.eu-west-2.amazonaws.com"),
            ("cn-north-1", "s3", false, "s3.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", "ec2", false, "ec2.eusc-de-east-1.amazonaws.eu"),
            ("us-isob-east-1", "ec2", false, "ec2.us-isob-east-1.sc2s.sgov.gov"),
            ("us-east-1", "ec2", true, "ec2-fips.us-east-1.amazonaws.com"),
            ("us-gov-west-1", "ec2", true, "ec2.us-gov-west-1.amazonaws.com"),
            ("us-gov-west-1", "s3", true, "s3-fips.us-gov-west-1.amazonaws.com"),
        ] {
            assert_eq!(region.parse::<Region>().unwrap().host(service, uses_fips), host);
        }
    }
}
