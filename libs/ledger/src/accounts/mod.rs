//! The fleet's list of accounts: which id each name stands for, and which accounts are set aside.

mod renaming;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_bucket::Bucket;
use tfleet_schemas::{
    AccountName, AuditEntry, FleetAccounts, Reason, Scope, Status, Verdict, to_json,
};

use crate::codec::{decode, encode_each, millis};
use crate::{Durable, Error, Ledger, PlanState, PlanTransition, SyntheticResult, keys, script};

const FOLDER: &str = "accounts";
const NAME: &str = "list";

/// The list as it was read. A write takes place only if it is still so.
#[derive(Debug, Clone)]
pub struct StoredAccounts {
    /// `None` until a dispatcher has stored the list in this Redis.
    pub version: Option<u64>,
    stored: Durable<FleetAccounts>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retirement {
    Done,
    ListChanged,
    /// A run that began before the account was set aside has yet to end.
    Running,
}

impl StoredAccounts {
    pub fn list(&self) -> Option<&FleetAccounts> {
        self.stored.value.as_ref()
    }
}

impl Ledger {
    /// Changes whenever the list does, and is cheap enough to poll.
    pub async fn accounts_version(&self) -> Result<Option<u64>, Error> {
        let (version,) = self.query(redis::pipe().get(keys::single("accounts_version"))).await?;
        Ok(version)
    }

    pub async fn accounts(&self) -> Result<StoredAccounts, Error> {
        // In this order the list is never older than the version says.
        let version = self.accounts_version().await?;
        let stored = self.durable(FOLDER, vec![NAME.to_owned()]).await?.remove(0);
        Ok(StoredAccounts { version, stored })
    }

    /// The bucket's copy of the list, for a ledger that has lost its own.
    pub async fn saved_accounts(bucket: &Bucket) -> Result<Option<FleetAccounts>, Error> {
        let copy = bucket.durable_copy(FOLDER, NAME).await?;
        copy.map_or(Ok(None), |copy| decode(&copy.json))
    }

    /// The names that have a stack, a pause or a part in a rollout.
    pub async fn accounts_in_use(&self) -> Result<BTreeSet<AccountName>, Error> {
        let (stacks, pauses) = (self.stacks(&Scope::Fleet).await?, self.pauses().await?);
        let paused = pauses.iter().filter_map(|pause| pause.scope.account().cloned());
        let staged = self.rollouts().await?.into_iter().flat_map(|it| it.waves).flatten();
        Ok(stacks.into_iter().chain(staged).map(|stack| stack.account).chain(paused).collect())
    }

    /// What operators have to decide about accounts. The key `*` is for the list as a whole.
    pub async fn account_warnings(&self) -> Result<BTreeMap<String, String>, Error> {
        let (all,) = self.query(redis::pipe().hgetall(keys::single("account_warnings"))).await?;
        Ok(all)
    }

    /// Why selectors have not gone to accounts that match them.
    pub async fn selector_warnings(&self) -> Result<BTreeSet<String>, Error> {
        let (all,) = self.query(redis::pipe().hvals(keys::single("selector_warnings"))).await?;
        Ok(all)
    }

    /// Sets or ends the warning of each of these selectors.
    pub async fn set_selector_warnings(
        &self,
        warnings: &BTreeMap<String, Option<String>>,
    ) -> Result<(), Error> {
        let (key, mut write) = (keys::single("selector_warnings"), redis::pipe());
        for (name, warning) in warnings {
            match warning {
                Some(text) => write.hset(&key, name, text).ignore(),
                None => write.hdel(&key, name).ignore(),
            };
        }
        self.query(&write).await
    }

    /// Stores the list. The events that wait in an account that it sets aside get their final results,
    /// and the work of an account that is back becomes due. Gives `false` if `before` is out of date.
    pub async fn store_accounts(
        &self,
        before: &StoredAccounts,
        list: &FleetAccounts,
        audit: &[AuditEntry],
    ) -> Result<bool, Error> {
        self.invoke(&script::STORE_ACCOUNTS, self.encode_accounts(before, list, audit)).await
    }

    /// Removes all that the ledger has of an account, and leaves it out of the list.
    pub async fn retire_account(
        &self,
        before: &StoredAccounts,
        name: &AccountName,
        audit: &AuditEntry,
    ) -> Result<Retirement, Error> {
        let mut list = before.list().cloned().unwrap_or_default();
        let id = list.get(name).and_then(|account| account.id.clone());
        list.accounts.retain(|account| account.name != *name);
        list.retired.entry(name.clone()).or_insert(id);
        let mut args = self.encode_accounts(before, &list, std::slice::from_ref(audit));
        args["account"] = json!(name);
        args["keep_plan"] = json!(millis(self.retention().plans));
        args["plan_end"] = to_json(&PlanTransition::by(PlanState::Cancelled, audit)).into();
        Ok(match self.invoke::<String>(&script::RETIRE_ACCOUNT, args).await?.as_str() {
            "done" => Retirement::Done,
            "running" => Retirement::Running,
            _ => Retirement::ListChanged,
        })
    }

    /// As `store_accounts` in the scripts takes it.
    fn encode_accounts(
        &self,
        before: &StoredAccounts,
        list: &FleetAccounts,
        audit: &[AuditEntry],
    ) -> Value {
        let result = |verdict| {
            let result = SyntheticResult { run: uuid::Uuid::now_v7().into(), verdict };
            self.encode_result(&result).to_string()
        };
        let aside = list.accounts.iter().filter_map(|it| Some((&it.name, it.set_aside?)));
        let aside = aside.map(|(name, why)| (name, result(Verdict::set_aside(name, why))));
        let retired = list.retired.keys().map(|name| {
            let message = format!("the account {name} is retired");
            (name, result(Verdict::new(Status::Superseded, Reason::AccountSetAside, message)))
        });
        let warnings =
            list.accounts.iter().filter_map(|it| Some((it.name.as_str(), it.warning()?)));
        let of_list = list.listing_error.iter().map(|error| ("*", error.clone()));
        let known = before.list().into_iter().flat_map(|it| &it.accounts);
        let known: BTreeMap<_, _> =
            known.map(|it| (&it.name, (&it.labels, &it.held_labels))).collect();
        let relabelled = list.accounts.iter().filter(|it| {
            known.get(&it.name).is_some_and(|known| *known != (&it.labels, &it.held_labels))
        });
        json!({
            "relabelled": relabelled.map(|it| (&it.name, true)).collect::<BTreeMap<_, _>>(),
            "durable": [before.stored.replace(Some(list))],
            "set_aside": aside.chain(retired).collect::<BTreeMap<_, _>>(),
            "warnings": warnings.chain(of_list).collect::<BTreeMap<_, _>>(),
            "audit": encode_each(audit),
        })
    }
}
