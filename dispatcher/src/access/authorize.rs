//! Whether a principal may send a change, or approve or reject a plan.

use std::collections::BTreeSet;

use tfleet_ledger::{Known, StoredPlan};
use tfleet_schemas::{
    AccountName, ChangeRequest, DnsName, Event, Kind, Origin, Problem, Resource, ResourceRef,
    Scope, StackRef,
};

use super::grant::{Right, RoleGrant};
use super::principal::{Forbidden, Principal};

impl Principal {
    /// The authorization errors for an event's changes. Empty if the principal may send them all.
    pub(crate) fn authorize_event(
        &self,
        event: &Event,
        requests: &[ChangeRequest],
        known: &Known,
    ) -> Vec<Problem> {
        let skips_safeguard = event.overridefreeze.is_some() || event.immediate;
        let (right, manner) = match skips_safeguard {
            true => (Right::Administer, " with `overridefreeze` or `immediate`"),
            false if event.dryrun => (Right::Plan, ""),
            false => (Right::Publish, ""),
        };
        let authorization_error = |(index, request): (usize, &ChangeRequest)| {
            let why = match self.missing_grant(right, request, known) {
                Some(what) => self.lacks(right, &format!("sending {what}{manner}")),
                None => {
                    let (right, what) = self.forbidden_source(request)?;
                    self.lacks(right, &what)
                }
            };
            Some(Problem::new(event.pointer(index), why))
        };
        requests.iter().enumerate().filter_map(authorization_error).collect()
    }

    fn missing_grant(
        &self,
        right: Right,
        request: &ChangeRequest,
        known: &Known,
    ) -> Option<String> {
        let (kind, name) = (request.id.kind, &request.id.name);
        let parts = || request.placements.values().flatten();
        let grants: Vec<_> = self.with(right).filter(|it| it.has_resource(kind, name)).collect();

        let Some(accounts) = accounts(request, known).or_else(|| {
            let is_unlimited = grants.iter().any(|grant| grant.has_every_account());
            is_unlimited.then(|| request.placements.keys().map(|it| it.account.clone()).collect())
        }) else {
            return Some(format!("{kind} {name} to every account"));
        };
        if grants.is_empty() && accounts.is_empty() {
            return Some(format!("{kind} {name}"));
        }
        accounts.iter().find_map(|account| {
            let grants: Vec<_> = grants.iter().filter(|grant| grant.has_account(account)).collect();
            let is_foreign = |domain: &&DnsName| !grants.iter().any(|it| it.has_domain(domain));
            // A variable could resolve to any domain name.
            let is_open_ended = kind.family() == Kind::Route53Zone.family()
                && parts().any(|part| matches!(part, Resource::Template(_)));
            if grants.is_empty() {
                Some(format!("{kind} {name} to {account}"))
            } else if is_open_ended && !grants.iter().any(|grant| grant.has_every_domain()) {
                Some(format!("{kind} {name} with any domain"))
            } else {
                let domain = parts().flat_map(domains).find(is_foreign)?;
                Some(format!("{kind} {name} with the domain {domain}"))
            }
        })
    }

    /// Something that the resource reads and the sender may not, with the right that it takes.
    fn forbidden_source(&self, request: &ChangeRequest) -> Option<(Right, String)> {
        let needs = &request.version.controls.needs;
        let has = |right, account: &AccountName, kind| {
            self.with(right).any(|it| it.has_account(account) && it.has_family_of(kind))
        };
        // The worker refuses an untrusted module that does, so that the rest is still planned.
        let reads_store = !self.is_untrusted(request)
            && needs.origins().any(|origin| matches!(origin, Origin::Stored(_)));
        request.placements.keys().find_map(|StackRef { account, .. }| {
            // Whoever may publish a module in an account can read that account's secrets anyway.
            let publishes = |it: &RoleGrant| it.has_account(account) && it.has_code();
            if reads_store && !self.with(Right::Publish).any(publishes) {
                return Some((
                    Right::Publish,
                    format!("the modules of {account}, to read from Vault or Consul"),
                ));
            }
            let mut needed = needs.resources(account).into_iter();
            needed
                .find(|it| !has(Right::View, &it.account, it.key.kind()))
                .map(|it| (Right::View, it.to_string()))
        })
    }

    pub(crate) fn may_send(&self, kind: Kind, name: &str, account: &AccountName) -> bool {
        self.with(Right::Publish).any(|it| it.has_account(account) && it.has_resource(kind, name))
    }

    /// Whether a request is for a module that the principal may not publish.
    pub(super) fn is_untrusted(&self, request: &ChangeRequest) -> bool {
        let may_publish = |account| self.may_send(Kind::Module, &request.id.name, &account);
        let parts = request.placements.iter().filter_map(|(it, part)| Some((it, part.as_ref()?)));
        let mut accounts = parts.flat_map(|(stack, part)| {
            part.other_accounts().into_iter().flatten().chain([stack.account.clone()])
        });
        request.id.kind == Kind::Module && !accounts.all(may_publish)
    }

    /// The names under which the resource takes an output of something that the sender may not
    /// publish. Only a run knows whether such an output is sensitive.
    pub(crate) fn without_secrets(&self, request: &ChangeRequest) -> BTreeSet<String> {
        let needs = &request.version.controls.needs;
        let may_publish = |ResourceRef { account, key }: ResourceRef| {
            self.may_send(key.kind(), key.name(), &account)
        };
        let is_untrusted = self.is_untrusted(request);
        let is_foreign = |origin: &Origin| {
            let mut accounts = request.placements.keys().map(|stack| &stack.account);
            origin
                .dependency()
                .is_some_and(|source| accounts.any(|it| !may_publish(source.seen_from(it))))
        };
        let origins = needs.variables_from.iter().chain(&needs.environment_from);
        origins
            .filter(|(_, origin)| is_untrusted || is_foreign(origin))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn require_over(&self, right: Right, plan: &StoredPlan) -> Result<(), Forbidden> {
        if right == Right::View || plan.requested_by.is_empty() {
            return self.require(right, &Scope::Stack(plan.stack.clone()));
        }
        let account = &plan.stack.account;
        let beyond = plan.requested_by.iter().find(|key| {
            !self
                .with(right)
                .any(|it| it.has_account(account) && it.has_resource(key.kind(), key.name()))
        });
        beyond.map_or(Ok(()), |key| {
            Err(Forbidden(
                self.lacks(right, &format!("{} {} in {account}", key.kind(), key.name())),
            ))
        })
    }

    /// The senders whose changes the caller may not approve.
    pub(crate) fn barred_senders(&self) -> Vec<String> {
        self.authors().into_iter().filter(|_| self.four_eyes).collect()
    }

    pub(crate) fn require_other_approver(&self, plan: &StoredPlan) -> Result<(), Forbidden> {
        let has_sent = |name: &String| plan.sent_by.iter().any(|it| it.eq_ignore_ascii_case(name));
        match self.authors().into_iter().find(has_sent).filter(|_| self.four_eyes) {
            Some(name) => {
                Err(Forbidden(format!("{name} sent this change, so someone else must approve it")))
            }
            None => Ok(()),
        }
    }
}

/// The accounts that a request changes, or `None` if it could change any account.
pub(super) fn accounts(request: &ChangeRequest, known: &Known) -> Option<BTreeSet<AccountName>> {
    // Sending a user without one of its current accounts deletes the user in that account.
    let before = known.resources.get(&request.id.key());
    let stacks = request.placements.keys().chain(before.iter().flat_map(|it| &it.stacks));
    let mut accounts: BTreeSet<_> = stacks.map(|stack| stack.account.clone()).collect();
    accounts.extend(request.id.account.clone());
    for part in request.placements.values().flatten() {
        accounts.extend(part.other_accounts()?);
    }
    accounts.extend(
        request
            .id
            .stack()
            .and_then(|it| known.other_accounts.get(&it))
            .into_iter()
            .flatten()
            .cloned(),
    );
    // A user that the ledger does not know may still be in any account's manifest.
    let is_gone = before.and_then(|it| it.version.as_ref()).is_some_and(|it| it.content.is_none());
    (is_gone || !accounts.is_empty()).then_some(accounts)
}

fn domains(resource: &Resource) -> impl Iterator<Item = &DnsName> {
    let zone = if let Resource::Route53Zone(zone) = resource { Some(zone.domain()) } else { None };
    zone.into_iter().chain(resource.records().iter().map(|set| &set.name))
}
