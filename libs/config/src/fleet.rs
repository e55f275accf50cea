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
    let known = by_id(fleet);
    let taken: BTreeSet<_> = known.values().map(|it| &it.name).collect();
    let aside = fleet.accounts.iter().filter(|it| it.set_aside.is_some());
    let mut accounts: Accounts =
        aside.filter_map(|it| Some((it.name.clone(), it.account()?))).collect();
    for (name, account) in configured {
        let mut account = account.clone();
        match known.get(&account.id) {
            Some(known) => {
                account.former_names.clone_from(&known.former_names);
                accounts.insert(known.name.clone(), account);
            }
            None if taken.contains(name) => {}
            None => _ = accounts.insert(name.clone(), account),
        }
    }
    accounts
}

/// What the ledger has to rename. An account that has left the configuration gives way to one that is
/// configured with its name, and goes by its id from then on.
pub fn renames(configured: &Accounts, fleet: &FleetAccounts) -> Renames {
    let wanted: BTreeMap<_, _> = configured.iter().map(|(name, it)| (&it.id, name)).collect();
    let renamed = by_id(fleet).into_iter().filter_map(|(id, AccountSummary { name, .. })| {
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
    fleet
}

/// The fleet's next list. An account that is no longer configured stays, set aside, for as long as it
/// is among `in_use`, the names that have stacks or pauses.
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
    for name in in_use.iter().filter(|name| !fleet.retired.contains(name)) {
        all.entry(name.clone()).or_insert_with(|| {
            let known = fleet.get(name).cloned();
            let known = known.unwrap_or_else(|| AccountSummary::unknown(name.clone()));
            let set_aside = known.set_aside.or(Some(SetAside::Missing));
            AccountSummary { set_aside, held_labels: None, ..known }
        });
    }
    let names: BTreeSet<_> = all.keys().cloned().collect();
    all.values_mut().for_each(|it| it.former_names.retain(|name| !names.contains(name)));
    let retired = &fleet.retired - &names;
    FleetAccounts { accounts: all.into_values().collect(), retired, listing_error: None }
}

fn by_id(fleet: &FleetAccounts) -> BTreeMap<&AccountId, &AccountSummary> {
    fleet.accounts.iter().filter_map(|it| Some((it.id.as_ref()?, it))).collect()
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
    fn an_account_that_has_left_is_set_aside_while_it_has_stacks_and_can_come_back() {
        let (both, one) = (configured(&[("dev", B), ("prod", A)]), configured(&[("prod", A)]));
        let before = fleet(&[("dev", B), ("prod", A)]);
        assert_eq!(next_list(&one, &before, &BTreeSet::new()), fleet(&[("prod", A)]));

        let in_use = ["dev".parse().unwrap()].into();
        let left = next_list(&one, &before, &in_use);
        assert_eq!(left.accounts[0].set_aside, Some(SetAside::Missing));
        assert_eq!(next_list(&both, &left, &in_use), before);
    }
}
