//! IAM's names. They keep their letter case, but IAM ignores it when it compares two.

use crate::text::text_type;
use crate::{AccountId, Region};

text_type! {
    /// The name of an IAM user.
    UserName, |text| iam_name(text, "user", 64)
}

text_type! {
    /// The name of an IAM group.
    GroupName, |text| iam_name(text, "group", 128)
}

text_type! {
    /// The name of an IAM role.
    RoleName, |text| iam_name(text, "role", 64)
}

text_type! {
    /// The name of an inline policy, or of one of an account's own managed policies.
    PolicyName, |text| iam_name(text, "policy", 128)
}

text_type! {
    /// The id of an access key.
    // The error does not quote the text, since the secret key is easily pasted here by mistake.
    AccessKeyId, |text| {
        let id = text.trim().to_ascii_uppercase();
        if id.starts_with('A') && (16..=32).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric()) {
            Ok(id)
        } else {
            Err("this is not an access key id such as AKIAIOSFODNN7EXAMPLE".to_owned())
        }
    }
}

text_type! {
    /// One of AWS's policies by its path and name, such as `ReadOnlyAccess` or
    /// `job-function/Billing`, or any managed policy by its ARN.
    ManagedPolicy, |text| {
        let (path, canonical) = match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _, "iam", "", "aws", policy] => {
                (policy.strip_prefix("policy/"), policy.trim_start_matches("policy/"))
            }
            ["arn", partition, "iam", "", owner, policy]
                if partition.starts_with("aws") && owner.parse::<AccountId>().is_ok() =>
            {
                (policy.strip_prefix("policy/"), text)
            }
            _ => (Some(text.trim_start_matches('/')), text.trim_start_matches('/')),
        };
        if path.is_some_and(|path| path.split('/').all(|segment| is_iam_name(segment, 128))) {
            Ok(canonical.to_owned())
        } else {
            Err(format!("{text:?} is neither an AWS policy such as ReadOnlyAccess nor a policy's ARN"))
        }
    }
}

impl ManagedPolicy {
    pub(crate) fn of_account(id: &AccountId, region: &Region, name: &PolicyName) -> Self {
        Self(format!("arn:{}:iam::{id}:policy/{name}", region.partition()))
    }

    /// Without its path.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn arn(&self, region: &Region) -> String {
        match self.owner() {
            Some(_) => self.0.clone(),
            None => format!("arn:{}:iam::aws:policy/{self}", region.partition()),
        }
    }

    /// The id of the account that holds the policy; `None` for one of AWS's.
    pub fn owner(&self) -> Option<&str> {
        self.0.split(':').nth(4)
    }

    /// The policy's identity: its owner and name, ignoring path and letter case.
    pub fn key(&self) -> String {
        let name = self.name().to_ascii_lowercase();
        match self.owner() {
            Some(owner) => format!("{owner}/{name}"),
            None => name,
        }
    }
}

fn iam_name(text: &str, what: &str, max: usize) -> Result<String, String> {
    if is_iam_name(text, max) {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "{text:?} is not an IAM {what} name: use 1 to {max} letters, digits or +=,.@_-"
        ))
    }
}

fn is_iam_name(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte))
}
