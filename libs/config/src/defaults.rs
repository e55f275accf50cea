//! `[account_defaults]`: the keys that an account has unless its own table sets them.

use tfleet_schemas::{Account, AccountId, AccountName};
use toml::{Table, Value};

pub(crate) const TABLE: &str = "account_defaults";
/// In an account's own table, only these keys have placeholders.
const ROLES: [&str; 2] = ["assume_role", "plan_role"];
const SAMPLE_ID: &str = "000000000000";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct AccountDefaults(Table);

impl AccountDefaults {
    /// Gives each account's table the defaults. In their own place it leaves a sample account, so
    /// that they are checked even if no table uses them.
    pub(crate) fn spread(document: &mut Value) -> Result<Self, String> {
        let own = document.get(TABLE).and_then(Value::as_table).cloned();
        let defaults = Self(own.clone().unwrap_or_default());
        if defaults.0.contains_key("id") {
            return Err(format!("{TABLE} cannot have an id: each account has its own"));
        }
        let accounts = document.get_mut("accounts").and_then(Value::as_table_mut);
        for (name, table) in accounts.into_iter().flatten() {
            table.as_table_mut().into_iter().for_each(|table| defaults.complete(name, table));
        }
        if own.is_some() {
            let mut sample = defaults.table(SAMPLE_ID, "sample");
            sample.entry("region").or_insert("us-east-1".into());
            document[TABLE] = sample.into();
        }
        Ok(defaults)
    }

    /// Where an error at `key` is to be reported: in the defaults, if the account took it from them.
    pub(crate) fn origin(&self, key: Vec<String>, written: &Table) -> Vec<String> {
        let [accounts, name, own, ..] = key.as_slice() else { return key };
        let table = written.get(accounts).and_then(|it| it.get(name));
        match accounts == "accounts" && table.is_some_and(|it| it.get(own).is_none()) {
            true if self.0.contains_key(own) => [&[TABLE.to_owned()], &key[2..]].concat(),
            _ => key,
        }
    }

    /// An account that has no table.
    pub fn account(&self, id: &AccountId, name: &AccountName) -> Result<Account, String> {
        let table = self.table(id.as_str(), name.as_str());
        table.try_into().map_err(|error| format!("{TABLE}: {}", error.message()))
    }

    fn table(&self, id: &str, name: &str) -> Table {
        let mut table = Table::from_iter([("id".to_owned(), id.into())]);
        self.complete(name, &mut table);
        table
    }

    fn complete(&self, name: &str, own: &mut Table) {
        let id = own.get("id").and_then(Value::as_str).filter(|it| it.parse::<AccountId>().is_ok());
        let id = &id.unwrap_or(SAMPLE_ID).to_owned();
        let roles = own.iter_mut().filter(|(key, _)| ROLES.contains(&key.as_str()));
        roles.for_each(|(_, role)| fill(role, id, name));
        for (key, mut default) in self.0.clone() {
            fill(&mut default, id, name);
            match (own.get_mut(&key), default) {
                (None, default) => _ = own.insert(key, default),
                (Some(Value::Table(labels)), Value::Table(more)) if key == "labels" => {
                    more.into_iter().for_each(|(label, it)| _ = labels.entry(label).or_insert(it));
                }
                (Some(_), _) => {}
            }
        }
    }
}

fn fill(value: &mut Value, id: &str, name: &str) {
    match value {
        Value::String(text) => *text = text.replace("{id}", id).replace("{name}", name),
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, id, name)),
        Value::Table(table) => table.iter_mut().for_each(|(_, value)| fill(value, id, name)),
        _ => {}
    }
}
