//! Settings from `TFLEET_<TABLE>_<KEY>` and `TFLEET_ACCOUNTS_<NAME>_<KEY>`.

use std::collections::BTreeMap;

use toml::{Table, Value};

use crate::defaults;
use crate::keys::{ACCOUNT_KEYS, DRIFT_KEYS, LISTS, TABLES, WEBHOOK_KEYS};

/// The variables, by the path of the key that each sets.
pub(crate) struct Overrides(BTreeMap<Vec<String>, Override>);

struct Override {
    variable: String,
    value: Value,
}

impl Overrides {
    pub(crate) fn new(variables: impl Iterator<Item = (String, String)>, file: &Table) -> Self {
        let set = variables.filter(|(_, text)| !text.is_empty());
        Self(
            set.filter_map(|(variable, text)| {
                Some((key_of(&variable, file)?, Override { variable, value: text.into() }))
            })
            .collect(),
        )
    }

    pub(crate) fn apply_to(&self, mut file: Table) -> Table {
        for (key, Override { value, .. }) in &self.0 {
            let Some((last, tables)) = key.split_last() else { continue };
            let table = tables.iter().try_fold(&mut file, |table, name| {
                table.entry(name).or_insert(Table::new().into()).as_table_mut()
            });
            // If the file has something other than a table there, that is the error to report.
            if let Some(table) = table {
                table.insert(last.clone(), value.clone());
            }
        }
        file
    }

    /// Called when `key` refuses text: converts its variable to a number, a boolean or a list with
    /// commas. Returns `false` if there is no conversion to try.
    pub(crate) fn retype(&mut self, key: &[String]) -> bool {
        let Some(Override { value, .. }) = self.0.get_mut(key) else { return false };
        let Some(text) = value.as_str() else { return false };
        let is_list = key.last().is_some_and(|name| LISTS.contains(&name.as_str()));
        *value = match (text.parse::<i64>(), text.to_ascii_lowercase().parse::<bool>()) {
            _ if is_list => text.split(',').map(str::trim).collect::<Vec<_>>().into(),
            (Ok(number), _) => number.into(),
            (_, Ok(flag)) => flag.into(),
            _ => return false,
        };
        true
    }

    pub(crate) fn variable(&self, key: &[String]) -> Option<&str> {
        self.0.get(key).map(|found| found.variable.as_str())
    }
}

fn key_of(variable: &str, file: &Table) -> Option<Vec<String>> {
    let name = variable.strip_prefix("TFLEET_")?.to_ascii_lowercase();
    if let Some(key) = name.strip_prefix("account_defaults_") {
        let keys = key.strip_prefix("drift_").map_or(vec![key], |key| vec!["drift", key]);
        return Some([defaults::TABLE].into_iter().chain(keys).map(str::to_owned).collect());
    }
    let (table, key) = name.split_once('_')?;
    if table == "accounts" {
        let before = |ending: &str| key.strip_suffix(ending)?.strip_suffix('_');
        let drift = DRIFT_KEYS
            .iter()
            .find_map(|known| Some((before(&format!("drift_{known}"))?, vec!["drift", known])));
        let listed = || ACCOUNT_KEYS.iter().find_map(|known| Some((before(known)?, vec![*known])));
        let last_word = || key.rsplit_once('_').map(|(account, key)| (account, vec![key]));
        let (account, keys) = drift.or_else(listed).or_else(last_word)?;
        let mut named = file.get(table).and_then(Value::as_table).into_iter().flat_map(Table::keys);
        let known = named.find(|known| known.replace('-', "_").eq_ignore_ascii_case(account));
        let path = [table, known.map_or(account, String::as_str)].into_iter().chain(keys);
        return Some(path.map(str::to_owned).collect());
    }
    if let Some(path) = nested_key(table, key, file) {
        return Some(path);
    }
    // Kubernetes describes a service named tfleet-redis in variables such as TFLEET_REDIS_PORT.
    let is_service_link =
        ["port", "service_host", "service_port"].iter().any(|start| key.starts_with(start));
    (TABLES.contains(&table) && !is_service_link).then(|| vec![table.into(), key.into()])
}

/// A key of one of the tables within `[access]` and `[webhooks]`.
fn nested_key(table: &str, key: &str, file: &Table) -> Option<Vec<String>> {
    let as_in_file = |tables: Option<&Value>, name: &str| {
        let mut named = tables.and_then(Value::as_table).into_iter().flat_map(Table::keys);
        let known = named.find(|known| known.replace('-', "_").eq_ignore_ascii_case(name));
        known.map_or(name, String::as_str).to_owned()
    };
    match (table, key.split_once('_')?) {
        ("access", (inner @ ("oidc" | "proxy"), key)) => {
            Some(vec![table.into(), inner.into(), key.into()])
        }
        ("access", ("tokens", rest)) => {
            let (name, key) = rest.rsplit_once('_')?;
            let name = as_in_file(file.get(table).and_then(|access| access.get("tokens")), name);
            Some(vec![table.into(), "tokens".into(), name, key.into()])
        }
        ("webhooks", _) => {
            let before =
                |known: &&'static str| Some((key.strip_suffix(known)?.strip_suffix('_')?, *known));
            let (name, key) =
                WEBHOOK_KEYS.iter().find_map(before).or_else(|| key.rsplit_once('_'))?;
            Some(vec![table.into(), as_in_file(file.get(table), name), key.into()])
        }
        _ => None,
    }
}
