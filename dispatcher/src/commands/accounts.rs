//! Listing accounts, retiring one, and approving its new labels.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Retirement, SingletonTask, StoredAccounts};
use tfleet_schemas::{
    AccountName, AccountSource, AccountSummary, AuditAction, AuditEntry, Digest, Labels, Scope,
    suggest,
};

use super::{Actor, Commands, Result, not_found, refuse};
use crate::access::Principal;

/// `tfleet status` and the dashboard name this many accounts, and count the rest.
const WARNINGS_SHOWN: usize = 5;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AccountList {
    pub accounts: Vec<AccountSummary>,
    /// Why the list may be out of date.
    pub listing_error: Option<String>,
}

impl Commands {
    /// Gives the resources with secrets that an account with some labels gets unasked. It is `None`
    /// until the ledger has been rebuilt, since that may lack selectors until then.
    pub async fn secrets_by_labels(
        &self,
    ) -> Result<Option<impl Fn(&Labels) -> BTreeSet<String> + Send + Sync + use<>>> {
        if !self.ledger.is_singleton_task_done(SingletonTask::Rebuild).await? {
            return Ok(None);
        }
        Ok(Some(crate::selectors::inputs_by_labels(&self.ledger).await?))
    }

    pub(super) async fn accounts_for(&self, who: &Principal) -> Result<AccountList> {
        let list = self.ledger.accounts().await?.list().cloned().unwrap_or_default();
        let accounts = list.accounts.into_iter().filter(|it| who.sees_account(&it.name)).collect();
        let listing_error = list.listing_error.filter(|_| who.sees_all_of(&Scope::Fleet));
        Ok(AccountList { accounts, listing_error })
    }

    pub(super) async fn account_warnings_for(&self, who: &Principal) -> Result<Vec<String>> {
        let is_seen = |scope: &str| match scope.parse() {
            Ok(Scope::Account(name)) => who.sees_account(&name),
            _ => who.sees_all_of(&Scope::Fleet),
        };
        let all = self.ledger.account_warnings().await?.into_iter();
        let mut warnings = Vec::from_iter(all.filter(|it| is_seen(&it.0)).map(|it| it.1));
        if warnings.len() > WARNINGS_SHOWN + 1 {
            let more = warnings.split_off(WARNINGS_SHOWN).len();
            warnings
                .push(format!("{more} more accounts need a decision: see `tfleet account list`"));
        }
        // A selector concerns accounts that nobody has named, and its warning may quote any.
        if who.sees_all_of(&Scope::Fleet) {
            let mut of_selectors = self.ledger.selector_warnings().await?.into_iter();
            warnings.extend(of_selectors.by_ref().take(WARNINGS_SHOWN));
            if let more @ 1.. = of_selectors.len() {
                warnings.push(format!("{more} more selectors are not followed: see the log"));
            }
        }
        Ok(warnings)
    }

    /// The states and manifests stay in the bucket, and nothing is changed in AWS.
    pub(super) async fn retire_account(
        &self,
        name: &AccountName,
        actor: Actor<'_>,
    ) -> Result<AccountSummary> {
        let scope = Scope::Account(name.clone());
        let audit = actor.audit_entry(AuditAction::RetireAccount, &scope);
        loop {
            let stored = self.ledger.accounts().await?;
            let account = match find(&stored, name) {
                Ok(account) => account,
                // A rollout or a set can bring work to a name that is not in the list.
                Err(_) if self.ledger.accounts_in_use().await?.contains(name) => {
                    AccountSummary::unknown(name.clone())
                }
                Err(error) => return Err(error),
            };
            account.check_retirable().or_else(refuse)?;
            if let Some(id) =
                account.id.as_ref().filter(|_| account.source != AccountSource::Configuration)
            {
                self.bucket()?.update_organization(|list| list.retire(id)).await?;
            }
            match self.ledger.retire_account(&stored, name, &audit).await? {
                Retirement::Done => return Ok(account),
                Retirement::ListChanged => {}
                Retirement::Running => {
                    return refuse(format!(
                        "{name} still has a run: try again when that has ended"
                    ));
                }
            }
        }
    }

    /// Every dispatcher and worker takes the labels from the bucket, once the ledger's list has changed.
    pub(super) async fn approve_labels(
        &self,
        name: &AccountName,
        labels_id: &Digest,
        actor: Actor<'_>,
    ) -> Result<AccountSummary> {
        let mut account = find(&self.ledger.accounts().await?, name)?;
        let (id, change) = account.check_approvable(labels_id).or_else(refuse)?;
        if !self.bucket()?.update_organization(|list| list.approve(&id, labels_id)).await? {
            return refuse(format!(
                "the labels of {name} have changed again: see `tfleet account list`"
            ));
        }
        let audit = actor.audit_entry(AuditAction::ApproveLabels, &Scope::Account(name.clone()));
        let detail = Vec::from_iter([change].into_iter().chain(audit.detail.clone())).join(": ");
        let audit = [AuditEntry { detail: Some(detail), ..audit }];
        account.take_held_labels();
        loop {
            let stored = self.ledger.accounts().await?;
            let mut list = stored.list().cloned().unwrap_or_default();
            let own = list.accounts.iter_mut().filter(|it| it.check_approvable(labels_id).is_ok());
            own.for_each(AccountSummary::take_held_labels);
            if self.ledger.store_accounts(&stored, &list, &audit).await? {
                return Ok(account);
            }
        }
    }
}

fn find(stored: &StoredAccounts, name: &AccountName) -> Result<AccountSummary> {
    let Some(list) = stored.list() else {
        return refuse("no dispatcher has listed the accounts yet: start one".to_owned());
    };
    let names = list.accounts.iter().map(|it| it.name.as_str());
    list.get(name).cloned().map_or_else(
        || {
            let hint = suggest(name.as_str(), names).map(|it| format!("did you mean `{it}`?"));
            let hint = hint.unwrap_or_else(|| "see `tfleet account list`".to_owned());
            not_found(format!("unknown account `{name}`: {hint}"))
        },
        Ok,
    )
}
