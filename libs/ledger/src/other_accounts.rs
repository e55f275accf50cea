//! The other accounts in which modules act. A deletion names none, and neither does a command, so
//! workers note them here for the dispatcher to authorize by.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{AccountName, StackRef, to_json};

use crate::codec::{decode, parse};
use crate::{Error, Ledger, keys};

const KEY: &str = "other_accounts";

pub type OtherAccounts = BTreeMap<StackRef, BTreeSet<AccountName>>;

impl Ledger {
    pub async fn set_other_accounts(
        &self,
        stack: &StackRef,
        accounts: &BTreeSet<AccountName>,
    ) -> Result<(), Error> {
        let (mut write, key, stack) = (redis::pipe(), keys::single(KEY), stack.to_string());
        match accounts.is_empty() {
            true => write.hdel(key, stack).ignore(),
            false => write.hset(key, stack, to_json(accounts)).ignore(),
        };
        self.query(&write).await
    }

    pub async fn other_accounts(&self) -> Result<OtherAccounts, Error> {
        let (all,): (BTreeMap<String, String>,) =
            self.query(redis::pipe().hgetall(keys::single(KEY))).await?;
        all.iter().map(|(stack, accounts)| Ok((parse(stack)?, decode(accounts)?))).collect()
    }
}
