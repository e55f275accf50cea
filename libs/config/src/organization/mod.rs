//! Works out the accounts from the configuration and from an organization's list. No I/O and no clock.

mod listing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tfleet_schemas::{
    Account, AccountId, AccountName, AccountSource, Accounts, Digest, Drift, Freeze, Labels,
    Member, OrganizationList, RoleArn, SetAside,
};

pub use self::listing::{Lister, SecretsFor};
use crate::AccountDefaults;

/// The `[organization]` table of the configuration.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Organization {
    pub assume_role: Option<RoleArn>,
    pub external_id: Option<String>,
    /// Only these units, and those beneath them.
    pub units: Option<Vec<String>>,
    #[serde(with = "humantime_serde")]
    pub refresh: Duration,
    /// The labels of which any change needs approval. With a policy, the default is all of them.
    pub protected_labels: Option<Vec<String>>,
}

impl Default for Organization {
    fn default() -> Self {
        let refresh = Duration::from_mins(5);
        Self { assume_role: None, external_id: None, units: None, refresh, protected_labels: None }
    }
}

/// All of the configuration that decides what the accounts are.
#[derive(Debug, Clone, Default)]
pub struct AccountSettings {
    /// The `[accounts.NAME]` tables, with the defaults.
    pub tables: Arc<Accounts>,
    pub defaults: AccountDefaults,
    pub organization: Option<Organization>,
    pub drift: Drift,
    pub freezes: Vec<Freeze>,
    pub waves: Vec<Labels>,
    /// A policy is given each account's labels, and may decide by any of them.
    pub has_policy: bool,
}

impl AccountSettings {
    pub fn check(&self) -> Result<(), String> {
        let Some(Organization { units, refresh, .. }) = &self.organization else {
            return match self.tables.is_empty() {
                true => Ok(()),
                false => crate::check_accounts(&self.tables, &self.freezes, &self.waves),
            };
        };
        if let Some(unit) = units.iter().flatten().find(|unit| !unit.starts_with('/')) {
            return Err(format!("organization.units: {unit:?} is not a path such as /Workloads"));
        } else if units.as_ref().is_some_and(Vec::is_empty) {
            return Err("organization.units is empty: leave it out to have every unit".into());
        } else if *refresh < Duration::from_millis(100) {
            return Err("organization.refresh must be at least 100ms".into());
        }
        self.sample().map_err(|why| format!("[organization] needs a region: {why}"))?;
        // Anyone who can tag an account could otherwise make the configuration invalid.
        crate::check_accounts(&self.tables, &[], &[])
    }

    /// An account of the organization, whichever.
    pub fn sample(&self) -> Result<Account, String> {
        let id = "0".repeat(12).parse::<AccountId>().map_err(|error| error.to_string())?;
        self.defaults.account(&id, &(&id).into())
    }

    /// The digest of the settings that a listing depends on.
    pub fn selection(&self) -> Digest {
        let asked = self.organization.as_ref().map(|it| (&it.assume_role, &it.units));
        let asked = asked.map(|(role, units)| (role.as_ref().map(RoleArn::as_str), units));
        Digest::of(&(asked, self.table_names()))
    }

    /// The accounts. `list` counts only with an `[organization]` table.
    pub fn resolve(&self, list: &OrganizationList) -> Result<Accounts, String> {
        let (mut accounts, names) = (Accounts::clone(&self.tables), self.table_names());
        for (id, member) in list.members.iter().filter(|_| self.organization.is_some()) {
            let (name, mut account) = match names.get(id) {
                Some(&name) => (name.clone(), self.tables[name].clone()),
                None => self.without_table(id, member, list)?,
            };
            let has_table = names.contains_key(id);
            // A table keeps an account that has left the organization, as it would any other.
            let listed = member.set_aside.filter(|it| !has_table || *it != SetAside::Missing);
            account.set_aside = listed.or(account.set_aside);
            account.source = match (has_table, member.set_aside) {
                (false, _) => AccountSource::Organization,
                (true, Some(SetAside::Missing)) => AccountSource::Configuration,
                (true, _) => AccountSource::Both,
            };
            account.held_labels = member.held_labels.clone().map(|mut held| {
                held.labels = beneath(&held.labels, &account.labels);
                held
            });
            account.labels = beneath(&member.labels, &account.labels);
            match member.is_retired && account.set_aside.is_some() {
                true => accounts.remove(&name),
                false => accounts.insert(name, account),
            };
        }
        crate::inherit(&mut accounts, &self.drift, &self.freezes);
        Ok(accounts)
    }

    /// An account whose name is taken goes by its id.
    fn without_table(
        &self,
        id: &AccountId,
        Member { name, .. }: &Member,
        list: &OrganizationList,
    ) -> Result<(AccountName, Account), String> {
        let is_free = list.names.get(name) == Some(id) && !self.tables.contains_key(name);
        let name = if is_free { name.clone() } else { id.into() };
        let mut account = self.defaults.account(id, &name)?;
        account.set_aside = (!is_free).then_some(SetAside::NameTaken);
        Ok((name, account))
    }

    fn table_names(&self) -> BTreeMap<&AccountId, &AccountName> {
        self.tables.iter().map(|(name, account)| (&account.id, name)).collect()
    }
}

/// The organization's labels, with the configured ones over them.
fn beneath(listed: &Labels, configured: &Labels) -> Labels {
    Labels(listed.0.clone().into_iter().chain(configured.0.clone()).collect())
}
