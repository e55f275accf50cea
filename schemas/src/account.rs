//! The AWS accounts that a fleet manages.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AccountId, AccountName, Approval, Digest, Drift, Freeze, Frozen, Kind, Labels, ManagedPolicy,
    Moment, PolicyName, Region, ResourceKey, RoleArn, StandingApproval, StoredValue,
};

/// The configured accounts, by the names that resources use for them.
pub type Accounts = BTreeMap<AccountName, Account>;

/// One `[accounts.NAME]` table of the configuration.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub id: AccountId,
    pub region: Region,
    /// What `regions: all` means here. See [`Self::regions`].
    #[serde(default)]
    pub(crate) regions: Vec<Region>,
    /// Why nothing runs in the account, if that is so.
    #[serde(skip)]
    pub set_aside: Option<SetAside>,
    #[serde(skip)]
    pub source: AccountSource,
    #[serde(skip)]
    pub held_labels: Option<HeldLabels>,
    /// Earlier names that no other account has now. Manifests may still refer to them.
    #[serde(skip)]
    pub former_names: BTreeSet<AccountName>,
    pub assume_role: Option<RoleArn>,
    /// A role that can only read, for dry runs, drift reports and code that is not yet approved.
    pub plan_role: Option<RoleArn>,
    /// These three are passed to STS with each role.
    pub external_id: Option<String>,
    pub source_identity: Option<String>,
    #[serde(default)]
    pub session_tags: BTreeMap<String, String>,
    /// Access keys in Vault or Consul, used instead of the worker's own credentials.
    pub credentials_from: Option<StoredValue>,
    #[serde(default)]
    pub deletion: DeletionPolicy,
    pub(crate) approval: Option<Approval>,
    /// Lets a resource's own `approval` be less strict than the account's.
    #[serde(default)]
    pub(crate) allow_waivers: bool,
    #[serde(default)]
    pub(crate) standing_approvals: Vec<StandingApproval>,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub drift: Drift,
    /// The fleet's freezes that apply to this account.
    #[serde(skip)]
    pub freezes: Vec<Freeze>,
    #[serde(default = "positive::<2>")]
    pub max_concurrent_runs: NonZeroU32,
    #[serde(default)]
    pub disabled_kinds: Vec<Kind>,
    /// The prefixes under which a module may name a state. `{id}` and `{name}` are filled in.
    #[serde(default)]
    pub allowed_states: Vec<String>,
    #[serde(default)]
    pub default_tags: BTreeMap<String, String>,
    /// People sign in through SSO, so IAM users cannot be created here.
    #[serde(default)]
    pub sso: bool,
    #[serde(default)]
    pub mandatory_policies: Vec<ManagedPolicy>,
    pub permissions_boundary: Option<ManagedPolicy>,
    console_url: Option<String>,
    /// Route 53 calls a second, shared by the whole fleet. AWS allows an account 10.
    #[serde(default = "positive::<8>")]
    pub route53_rate: NonZeroU32,
    /// The account's quota of inbound rules in one security group.
    #[serde(default = "positive::<60>")]
    pub rules_per_security_group: NonZeroU32,
    /// A run that changes this share of a zone's record sets needs approval. Zero is no limit.
    #[serde(default = "number::<30>")]
    pub large_change_percent: u32,
    /// The smallest zone, in record sets, to which `large_change_percent` applies.
    #[serde(default = "number::<10>")]
    pub large_change_minimum: u32,
}

const fn number<const N: u32>() -> u32 {
    N
}

const fn positive<const N: u32>() -> NonZeroU32 {
    const { NonZeroU32::new(N).expect("the default is not zero") }
}

impl Account {
    /// An account with every default.
    pub fn new(id: &AccountId, region: &Region) -> Self {
        serde_json::from_value(serde_json::json!({"id": id, "region": region}))
            .expect("only the id and the region are required")
    }

    /// The regions that `regions: all` means: those of `regions`, each once, or else `region`.
    pub fn regions(&self) -> BTreeSet<&Region> {
        match self.regions.as_slice() {
            [] => [&self.region].into(),
            listed => listed.iter().collect(),
        }
    }

    /// The URL at which the account's users sign in.
    pub fn console_url(&self) -> String {
        let domain = match self.region.partition() {
            "aws-cn" => "amazonaws.cn",
            "aws-us-gov" => "amazonaws-us-gov.com",
            _ => "aws.amazon.com",
        };
        self.console_url
            .clone()
            .unwrap_or_else(|| format!("https://{}.signin.{domain}/console", self.id))
    }
}

/// Why an account is set aside. It keeps its name, labels, resources and states, but nothing runs in
/// it, and no selector adds to it or removes from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum SetAside {
    #[strum(to_string = "AWS has not activated it yet")]
    NotActive,
    #[strum(to_string = "AWS has suspended it")]
    Suspended,
    #[strum(to_string = "it is closed, or being closed")]
    Closed,
    #[strum(to_string = "neither the organization nor the configuration lists it any more")]
    Missing,
    #[strum(to_string = "another account has its name")]
    NameTaken,
}

impl SetAside {
    pub fn describe(self, name: &AccountName) -> String {
        format!("the account {name} is set aside, since {self}")
    }
}

/// Labels that the organization gives an account, and that await approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldLabels {
    /// What an approval names. It covers the labels from before and these.
    pub labels_id: Digest,
    pub labels: Labels,
    /// The protections that the change would lift.
    pub causes: Vec<String>,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AccountSource {
    #[default]
    Configuration,
    Organization,
    /// The organization lists it, and it has a table in the configuration.
    Both,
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

impl Account {
    /// One of its own policies, as if it had no path.
    pub fn own_policy(&self, name: &PolicyName) -> ManagedPolicy {
        ManagedPolicy::of_account(&self.id, &self.region, name)
    }

    /// What needs approval in this account, for a resource that does not set `approval`.
    pub fn approval(&self) -> Approval {
        self.approval.unwrap_or(match self.deletion {
            DeletionPolicy::Allow => Approval::Never,
            DeletionPolicy::Approve | DeletionPolicy::Deny => Approval::Deletions,
        })
    }

    /// What needs approval for one resource, whose own setting is `requested`. That can be less
    /// strict than the account's only with `allow_waivers`.
    pub fn approval_for(
        &self,
        resource: &ResourceKey,
        requested: Option<Approval>,
        now: Moment,
    ) -> Approval {
        match requested {
            _ if self.standing_approvals.iter().any(|it| it.covers(resource, now)) => {
                Approval::Never
            }
            Some(requested) if self.allow_waivers => requested,
            Some(requested) => requested.max(self.approval()),
            None => self.approval(),
        }
    }

    /// The account, under another's rules too: for a change that reaches both.
    pub fn and_rules_of(mut self, other: &Self) -> Self {
        self.approval = Some(self.approval().max(other.approval()));
        if other.deletion == DeletionPolicy::Deny {
            self.deletion = other.deletion;
        }
        self.allow_waivers &= other.allow_waivers;
        self.standing_approvals.retain(|it| other.standing_approvals.contains(it));
        self.freezes.extend(other.freezes.iter().cloned());
        self
    }

    /// The active freeze that ends last.
    pub fn frozen(&self, now: Moment) -> Option<Frozen> {
        self.freezes.iter().filter_map(|freeze| freeze.at(now)).max()
    }
}

impl Freeze {
    /// Whether the freeze applies to an account. With neither accounts nor labels, it applies to
    /// all. Labels that await approval can bring a freeze, and cannot lift one.
    pub fn concerns(&self, name: &AccountName, account: &Account) -> bool {
        let by_label = self.accounts().is_empty() || !self.labels.0.is_empty();
        let held = account.held_labels.iter().map(|held| &held.labels);
        let is_selected = held.chain([&account.labels]).any(|it| self.labels.select(it));
        self.accounts().contains(name) || (by_label && is_selected)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn approval(
        mut account: Value,
        resource: &str,
        requested: Option<Approval>,
        now: &str,
    ) -> Approval {
        (account["id"], account["region"]) = ("111111111111".into(), "eu-west-2".into());
        let account: Account = serde_json::from_value(account).unwrap();
        account.approval_for(&resource.parse().unwrap(), requested, now.parse().unwrap())
    }

    #[test]
    fn a_resource_may_be_stricter_than_its_account_and_less_strict_only_with_waivers() {
        let of =
            |account, requested| approval(account, "iam_user/ann", Some(requested), "2027-01-01");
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
