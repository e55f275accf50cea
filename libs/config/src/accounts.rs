//! The settings that apply across accounts: drift schedules, freezes and rollout waves.

use std::collections::BTreeMap;

use tfleet_schemas::{Accounts, Drift, Freeze, Labels};

/// Gives each account the fleet's drift schedules as defaults, and the freezes that apply to it.
pub fn inherit(accounts: &mut Accounts, drift: &Drift, freezes: &[Freeze]) {
    for (name, account) in accounts {
        account.drift = account.drift.or(drift);
        let freezes = freezes.iter().filter(|freeze| freeze.concerns(name, account));
        account.freezes = freezes.cloned().collect();
    }
}

/// Checks that account ids are unique, and that every freeze and wave selects an account. A typo in
/// a name or a label would leave accounts unfrozen, or a rollout without its canaries.
pub fn check_accounts(
    accounts: &Accounts,
    freezes: &[Freeze],
    waves: &[Labels],
) -> Result<(), String> {
    let mut names = BTreeMap::new();
    for (name, account) in accounts {
        if let Some(first) = names.insert(&account.id, name) {
            let id = &account.id;
            return Err(format!(
                "accounts.{first} and accounts.{name} both have the id {id}, and so would share state"
            ));
        }
    }
    for freeze in freezes {
        let name = freeze.name();
        if let Some(unknown) = freeze.accounts().iter().find(|it| !accounts.contains_key(it)) {
            return Err(format!("the freeze {name:?} names the unknown account `{unknown}`"));
        } else if !accounts.iter().any(|(name, account)| freeze.concerns(name, account)) {
            return Err(format!("no account has the labels of the freeze {name:?}"));
        }
    }
    let mut waves = waves.iter();
    let empty = waves.find(|wave| !accounts.values().any(|account| wave.select(&account.labels)));
    empty.map_or(Ok(()), |wave| Err(format!("rollout.waves: no account has the labels {wave}")))
}
