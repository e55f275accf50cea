//! Takes a new listing into the stored list: it fixes names, and holds labels that lift a protection.

use std::collections::BTreeSet;

use tfleet_schemas::{
    AccountId, AccountName, Accounts, Digest, HeldLabels, Labels, ListedAccount, Member, Moment,
    OrganizationList, SetAside,
};

use super::AccountSettings;

const MAX_NAME_CHARS: usize = 64;

/// The resources with secrets that an account with these labels gets unasked.
pub type SecretsFor<'a> = &'a (dyn Fn(&Labels) -> BTreeSet<String> + Sync);

#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "it holds a closure")]
pub enum Lister<'a> {
    /// With `None`, the fleet's selectors are not known yet.
    Dispatcher(Option<SecretsFor<'a>>),
    /// It knows nothing of a fleet's selectors, and its configuration may lack the fleet's freezes.
    CommandLine,
}

impl AccountSettings {
    /// A command line that chooses other accounts than a fleet does keeps its listing to itself.
    pub fn may_store(&self, list: &OrganizationList, lister: Lister<'_>) -> bool {
        matches!(lister, Lister::Dispatcher(_))
            || !list.has_fleet
            || list.selection == Some(self.selection())
    }

    /// `listing` has the oldest account first, and was begun at `at`.
    pub fn take_listing(
        &self,
        list: &mut OrganizationList,
        (listing, at): (&[ListedAccount], Moment),
        lister: Lister<'_>,
    ) -> Result<(), String> {
        (list.listed_at, list.selection) = (Some(at), Some(self.selection()));
        list.has_fleet |= matches!(lister, Lister::Dispatcher(_));
        for (name, account) in &*self.tables {
            // A command line's configuration takes no name from one of a fleet's accounts.
            if matches!(lister, Lister::Dispatcher(_))
                || !list.has_fleet
                || !list.names.contains_key(name)
            {
                list.names.insert(name.clone(), account.id.clone());
            }
        }
        let ids: BTreeSet<_> = listing.iter().map(|it| &it.id).collect();
        for (_, member) in list.members.iter_mut().filter(|(id, _)| !ids.contains(id)) {
            (member.set_aside, member.held_labels) = (Some(SetAside::Missing), None);
        }
        listing.iter().for_each(|listed| take_account(list, listed));

        let has_fleet = list.has_fleet;
        for ListedAccount { id, labels, .. } in listing {
            let Some((member, labels)) = list.members.get_mut(id).zip(labels.as_ref()) else {
                continue;
            };
            member.held_labels = None;
            if member.labels == *labels {
                continue;
            }
            let mut causes = self.lifted((id, &member.name), [&member.labels, labels], lister)?;
            if causes.is_empty() && has_fleet && !matches!(lister, Lister::Dispatcher(Some(_))) {
                causes.push("take effect before a dispatcher has checked them".to_owned());
            }
            if causes.is_empty() {
                member.labels = labels.clone();
            } else {
                let labels_id = Digest::of(&(id, &member.labels, labels));
                member.held_labels = Some(HeldLabels { labels_id, labels: labels.clone(), causes });
            }
        }
        Ok(())
    }

    /// The protections that an account loses if the organization's labels change. Each completes
    /// "they would".
    fn lifted(
        &self,
        (id, listed_name): (&AccountId, &AccountName),
        labels: [&Labels; 2],
        lister: Lister<'_>,
    ) -> Result<Vec<String>, String> {
        let (name, configured) = match self.tables.iter().find(|(_, it)| it.id == *id) {
            Some((name, account)) => (name, account.clone()),
            None => (listed_name, self.defaults.account(id, listed_name)?),
        };
        let [before, after] = labels.map(|labels| super::beneath(labels, &configured.labels));
        let freezes = |labels: &Labels| {
            let mut accounts = Accounts::from([(name.clone(), configured.clone())]);
            accounts.values_mut().for_each(|account| account.labels = labels.clone());
            crate::inherit(&mut accounts, &self.drift, &self.freezes);
            Vec::from_iter(accounts.into_values().flat_map(|account| account.freezes))
        };
        let kept = freezes(&after);
        let lifted = freezes(&before).into_iter().filter(|freeze| !kept.contains(freeze));
        let mut causes =
            Vec::from_iter(lifted.map(|it| format!("lift the freeze {:?}", it.name())));

        if let Lister::Dispatcher(Some(secrets_for)) = lister {
            let new = &secrets_for(&after) - &secrets_for(&before);
            causes.extend(new.iter().map(|resource| format!("bring the secrets of {resource}")));
        }
        let wave = |it| self.waves.iter().position(|wave| wave.select(it)).unwrap_or(usize::MAX);
        if wave(&after) < wave(&before) {
            causes.push("move it to an earlier wave of rollouts".to_owned());
        }
        let protected = self.organization.as_ref().and_then(|it| it.protected_labels.as_ref());
        let changed: BTreeSet<_> = (before.0.keys().chain(after.0.keys()))
            .filter(|label| before.0.get(*label) != after.0.get(*label))
            .collect();
        causes.extend(changed.into_iter().filter_map(|label| match protected {
            Some(all) => {
                all.contains(label).then(|| format!("change the protected label {label:?}"))
            }
            None => self.has_policy.then(|| format!("change {label:?}, which the policy can read")),
        }));
        Ok(causes)
    }
}

fn take_account(list: &mut OrganizationList, listed: &ListedAccount) {
    let ListedAccount { id, set_aside, labels, .. } = listed;
    match (list.members.get_mut(id), labels) {
        (Some(member), _) => {
            member.is_retired &= set_aside.is_some() || member.set_aside.is_none();
            member.set_aside = *set_aside;
        }
        (None, Some(labels)) => {
            let name = name_of(listed);
            // An id is the name of an account whose own name is taken.
            let owner = name.as_str().parse().unwrap_or_else(|_| id.clone());
            list.names.entry(name.clone()).or_insert(owner);
            let (labels, set_aside) = (labels.clone(), *set_aside);
            let member = Member { name, labels, held_labels: None, set_aside, is_retired: false };
            list.members.insert(id.clone(), member);
        }
        // Its unit is not known, and so neither is whether it is wanted.
        (None, None) => {}
    }
}

fn name_of(listed: &ListedAccount) -> AccountName {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let name: String = listed.name.chars().map(plain).take(MAX_NAME_CHARS).collect();
    name.parse().unwrap_or_else(|_| (&listed.id).into())
}
