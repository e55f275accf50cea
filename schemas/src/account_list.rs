//! What is remembered of accounts: an organization's, in the bucket, and a fleet's, in the ledger.
//! Both are stored formats.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Account, AccountId, AccountName, AccountSource, Digest, HeldLabels, Labels, Moment, Region,
    SetAside,
};

/// One account, as AWS Organizations gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedAccount {
    pub id: AccountId,
    pub name: String,
    pub set_aside: Option<SetAside>,
    /// Its tags and `ou`. Absent if it was being moved between units during the listing.
    pub labels: Option<Labels>,
}

/// The last good listing of an organization, with the names and labels that are in force.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OrganizationList {
    pub listed_at: Option<Moment>,
    /// The digest of the settings that chose the members.
    pub selection: Option<Digest>,
    /// A dispatcher refreshes the list, and only a dispatcher may take new labels unasked.
    pub has_fleet: bool,
    pub members: BTreeMap<AccountId, Member>,
    /// Every name that an account has had. The organization can give none of them to another, who
    /// would get the grants for that name.
    pub names: BTreeMap<AccountName, AccountId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Fixed when the id was first seen. It is usable only while `names` has it for this id.
    pub name: AccountName,
    pub labels: Labels,
    pub held_labels: Option<HeldLabels>,
    pub set_aside: Option<SetAside>,
    pub is_retired: bool,
}

/// The accounts, under the names that the ledger has them by.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetAccounts {
    pub accounts: Vec<AccountSummary>,
    /// Names that a rollout or a set may still bring work for, each with its account's id if that is known.
    pub retired: BTreeMap<AccountName, Option<AccountId>>,
    /// Why the organization's list is out of date, if it is.
    pub listing_error: Option<String>,
}

/// An account, as it is shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccountSummary {
    pub name: AccountName,
    /// Absent, like `region`, if only the ledger's stacks tell of the account.
    pub id: Option<AccountId>,
    pub region: Option<Region>,
    /// What `regions: all` means.
    #[serde(default)]
    pub regions: BTreeSet<Region>,
    pub labels: Labels,
    #[serde(default)]
    pub source: AccountSource,
    pub set_aside: Option<SetAside>,
    pub held_labels: Option<HeldLabels>,
    /// Earlier names that no other account has now.
    #[serde(default)]
    pub former_names: BTreeSet<AccountName>,
}

impl OrganizationList {
    /// Puts an account's held labels in force, if they are still the ones that were shown.
    pub fn approve(&mut self, id: &AccountId, labels_id: &Digest) -> bool {
        let Some(member) = self.members.get_mut(id) else { return false };
        let held = member.held_labels.take_if(|held| held.labels_id == *labels_id);
        held.map(|held| member.labels = held.labels).is_some()
    }

    /// Leaves an account out for as long as it stays set aside. Its name stays taken.
    pub fn retire(&mut self, id: &AccountId) {
        self.members.get_mut(id).into_iter().for_each(|member| member.is_retired = true);
    }
}

impl AccountSummary {
    pub fn of((name, account): (&AccountName, &Account)) -> Self {
        Self {
            name: name.clone(),
            id: Some(account.id.clone()),
            region: Some(account.region.clone()),
            regions: account.regions().into_iter().cloned().collect(),
            labels: account.labels.clone(),
            source: account.source,
            set_aside: account.set_aside,
            held_labels: account.held_labels.clone(),
            former_names: account.former_names.clone(),
        }
    }

    /// An account of which nothing is known but that it has stacks.
    pub fn unknown(name: AccountName) -> Self {
        Self {
            name,
            id: None,
            region: None,
            regions: BTreeSet::new(),
            labels: Labels::default(),
            source: AccountSource::Configuration,
            set_aside: Some(SetAside::Missing),
            held_labels: None,
            former_names: BTreeSet::new(),
        }
    }

    /// The account with all that selecting it needs, and none of its other settings.
    pub fn account(&self) -> Option<Account> {
        let mut account = Account::new(self.id.as_ref()?, self.region.as_ref()?);
        account.regions = self.regions.iter().cloned().collect();
        (account.labels, account.source) = (self.labels.clone(), self.source);
        (account.set_aside, account.held_labels) = (self.set_aside, self.held_labels.clone());
        account.former_names.clone_from(&self.former_names);
        Some(account)
    }

    /// An account in use would get its resources back from the next selector or event.
    pub fn check_retirable(&self) -> Result<(), String> {
        let remedy = match self.source {
            _ if self.set_aside.is_some() => return Ok(()),
            AccountSource::Configuration => "remove its table from the configuration",
            AccountSource::Organization => "close it, or move it out of organization.units",
            AccountSource::Both => {
                "close it, or remove its table and move it out of organization.units"
            }
        };
        Err(format!(
            "{} is in use, and only an account that is set aside can be retired: {remedy}",
            self.name
        ))
    }

    /// The account's id and the change in words, if it has held labels with this id.
    pub fn check_approvable(&self, labels_id: &Digest) -> Result<(AccountId, String), String> {
        let name = &self.name;
        match (&self.id, &self.held_labels) {
            (Some(id), Some(held)) if held.labels_id == *labels_id => {
                Ok((id.clone(), self.labels.difference_to(&held.labels)))
            }
            (_, Some(_)) => {
                Err(format!("{name} has other labels by now: see `tfleet account list`"))
            }
            (_, None) => Err(format!("no labels of {name} await approval")),
        }
    }

    pub fn take_held_labels(&mut self) {
        self.held_labels.take().into_iter().for_each(|held| self.labels = held.labels);
    }

    /// What an operator has to decide about the account, and how.
    pub fn warning(&self) -> Option<String> {
        let name = &self.name;
        if let Some(why) = self.set_aside {
            let remedy = match why {
                SetAside::NotActive => String::new(),
                SetAside::NameTaken => "; give it a name in an [accounts.NAME] table".to_owned(),
                _ => format!("; `tfleet account retire {name}` lets go of it"),
            };
            return Some(why.describe(name) + &remedy);
        }
        let HeldLabels { labels_id, labels, causes } = self.held_labels.as_ref()?;
        Some(format!(
            "new labels of {name} ({}) would {}: they await `tfleet account approve {name} {labels_id}`",
            self.labels.difference_to(labels),
            causes.join(", and ")
        ))
    }
}

impl FleetAccounts {
    pub fn get(&self, name: &AccountName) -> Option<&AccountSummary> {
        self.accounts.iter().find(|account| account.name == *name)
    }
}
