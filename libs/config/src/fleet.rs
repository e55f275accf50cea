//! Reconciles the accounts that a configuration gives with those that a fleet's ledger has.
//!
//! The ledger files all work under names. So every process uses the ledger's name for an id, whatever
//! its own configuration says, until a dispatcher has renamed the account in the ledger.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{
    AccountId, AccountName, AccountSummary, Accounts, FleetAccounts, Renames, SetAside,
};

/// The configured accounts under the fleet's names, and the fleet's set-aside accounts that the
/// configuration lacks. A new account is left out while another still has its name.
pub fn follow_fleet(configured: &Accounts, fleet: &FleetAccounts) -> Accounts {
    let known = names_by_id(fleet);
    let taken: BTreeSet<_> = known.values().copied().collect();
    let former: BTreeMap<_, _> =
        fleet.accounts.iter().map(|it| (&it.name, &it.former_names)).collect();
    let aside = fleet.accounts.iter().filter(|it| it.set_aside.is_some());
    let mut accounts: Accounts =
        aside.filter_map(|it| Some((it.name.clone(), it.account()?))).collect();
    for (name, account) in configured {
        let mut account = account.clone();
        match known.get(&account.id) {
            Some(&known) => {
                account.former_names = former.get(known).copied().cloned().unwrap_or_default();
                accounts.insert(known.clone(), account);
            }
            None if taken.contains(name) => {}
            None => _ = accounts.insert(name.clone(), account),
        }
    }
    accounts
}

/// What the ledger has to rename. An account that has left the configuration, retired or not, gives way to
/// one that is configured with its name, and goes by its id from then on.
pub fn renames(configured: &Accounts, fleet: &FleetAccounts) -> Renames {
    let wanted: BTreeMap<_, _> = configured.iter().map(|(name, it)| (&it.id, name)).collect();
    let renamed = names_by_id(fleet).into_iter().filter_map(|(id, name)| {
        let displaced = || configured.contains_key(name).then(|| id.into());
        let new = wanted.get(id).map(|it| (*it).clone()).or_else(displaced)?;
        (new != *name).then(|| (name.clone(), new))
    });
    Renames(renamed.collect())
}

pub fn renamed(fleet: &FleetAccounts, Renames(renames): &Renames) -> FleetAccounts {
    let mut fleet = fleet.clone();
    for account in fleet.accounts.iter_mut().filter(|it| it.id.is_some()) {
        if let Some(new) = renames.get(&account.name) {
            account.former_names.insert(std::mem::replace(&mut account.name, new.clone()));
        }
    }
    let retired = std::mem::take(&mut fleet.retired).into_iter();
    fleet.retired =
        retired.map(|(name, id)| (renames.get(&name).cloned().unwrap_or(name), id)).collect();
    fleet
}

/// The fleet's next list. An account that is no longer configured is set aside if it is among `in_use`,
/// the names that may have work. It then stays until it is retired, whatever Redis loses.
pub fn next_list(
    configured: &Accounts,
    fleet: &FleetAccounts,
    in_use: &BTreeSet<AccountName>,
) -> FleetAccounts {
    let ids: BTreeSet<_> = configured.values().map(|it| &it.id).collect();
    let mut accounts = follow_fleet(configured, fleet);
    accounts.retain(|_, account| ids.contains(&account.id));
    let mut all: BTreeMap<_, _> =
        accounts.iter().map(|it| (it.0.clone(), AccountSummary::of(it))).collect();
    let aside = fleet.accounts.iter().filter(|it| it.set_aside.is_some()).map(|it| &it.name);
    for name in in_use.iter().chain(aside).filter(|name| !fleet.retired.contains_key(*name)) {
        all.entry(name.clone()).or_insert_with(|| {
            let known = fleet.get(name).cloned();
            let known = known.unwrap_or_else(|| AccountSummary::unknown(name.clone()));
            let set_aside = known.set_aside.or(Some(SetAside::Missing));
            AccountSummary { set_aside, held_labels: None, ..known }
        });
    }
    let names: BTreeSet<_> = all.keys().cloned().collect();
    all.values_mut().for_each(|it| it.former_names.retain(|name| !names.contains(name)));
    let mut retired = fleet.retired.clone();
    retired.retain(|name, _| !names.contains(name));
    FleetAccounts { accounts: all.into_values().collect(), retired, listing_error: None }
}

/// A retired account is among them, since work may still be filed under its name.
fn names_by_id(fleet: &FleetAccounts) -> BTreeMap<&AccountId, &AccountName> {
    let listed = fleet.accounts.iter().map(|it| (&it.name, &it.id));
    fleet.retired.iter().chain(listed).filter_map(|(name, id)| Some((id.as_ref()?, name))).collect()
}

#[cfg(test)]
mod tests {
    use tfleet_schemas::Account;

    use super::*;

    const A: &str = "111111111111";
    const B: &str = "222222222222";

    fn configured(pairs: &[(&str, &str)]) -> Accounts {
        let account = |id: &str| Account::new(&id.parse().unwrap(), &"eu-west-2".parse().unwrap());
        pairs.iter().map(|(name, id)| (name.parse().unwrap(), account(id))).collect()
    }

    fn fleet(pairs: &[(&str, &str)]) -> FleetAccounts {
        next_list(&configured(pairs), &FleetAccounts::default(), &BTreeSet::new())
    }

    fn shown(accounts: &Accounts) -> Vec<(&str, &str, Option<SetAside>)> {
        accounts.iter().map(|(name, it)| (name.as_str(), it.id.as_str(), it.set_aside)).collect()
    }

    #[test]
    fn until_the_ledger_has_renamed_an_account_its_old_name_means_it_and_no_other() {
        let (wanted, fleet) = (configured(&[("live", A), ("prod", B)]), fleet(&[("prod", A)]));
        assert_eq!(shown(&follow_fleet(&wanted, &fleet)), [("prod", A, None)]);

        let fleet = renamed(&fleet, &renames(&wanted, &fleet));
        assert_eq!(shown(&follow_fleet(&wanted, &fleet)), [("live", A, None), ("prod", B, None)]);
        let next = next_list(&wanted, &fleet, &BTreeSet::new());
        assert!(next.accounts.iter().all(|it| it.former_names.is_empty()));
    }

    #[test]
    fn a_name_that_gets_another_id_leaves_its_stacks_with_the_first() {
        let (wanted, fleet) = (configured(&[("prod", B)]), fleet(&[("prod", A)]));
        let fleet = renamed(&fleet, &renames(&wanted, &fleet));
        let next = next_list(&wanted, &fleet, &[A.parse().unwrap()].into());
        assert_eq!(
            shown(&follow_fleet(&wanted, &next)),
            [(A, A, Some(SetAside::Missing)), ("prod", B, None)]
        );
    }

    #[test]
    fn a_retired_account_s_work_goes_to_no_other_that_takes_its_name() {
        let retired = |name: &str| BTreeMap::from([(name.parse().unwrap(), A.parse().ok())]);
        let before = FleetAccounts { retired: retired("prod"), ..FleetAccounts::default() };
        let wanted = configured(&[("prod", B)]);
        assert_eq!(shown(&follow_fleet(&wanted, &before)), []);

        let moved = renamed(&before, &renames(&wanted, &before));
        let next = next_list(&wanted, &moved, &[A.parse().unwrap()].into());
        assert_eq!(next, FleetAccounts { retired: retired(A), ..fleet(&[("prod", B)]) });

        let back = configured(&[("old", A), ("prod", B)]);
        let moved = renamed(&next, &renames(&back, &next));
        assert_eq!(next_list(&back, &moved, &BTreeSet::new()), fleet(&[("old", A), ("prod", B)]));
    }

    #[test]
    fn an_account_that_has_left_with_stacks_stays_set_aside_and_can_come_back() {
        let (both, one) = (configured(&[("dev", B), ("prod", A)]), configured(&[("prod", A)]));
        let before = fleet(&[("dev", B), ("prod", A)]);
        assert_eq!(next_list(&one, &before, &BTreeSet::new()), fleet(&[("prod", A)]));

        let in_use = ["dev".parse().unwrap()].into();
        let left = next_list(&one, &before, &in_use);
        assert_eq!(left.accounts[0].set_aside, Some(SetAside::Missing));
        assert_eq!(next_list(&one, &left, &BTreeSet::new()), left);
        assert_eq!(next_list(&both, &left, &in_use), before);
    }
}
