//! Choosing accounts by their labels.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reader::{self, MAX_FANNED_OUT_BYTES, Node};
use super::size::ENTRY_BYTES;
use crate::{AccountName, Labels};

const MAX_LABELS: usize = 50;
const MAX_VALUES: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selector {
    /// In place of `account`: every account that has these labels. A list of values means any of them.
    #[schemars(with = "ConditionsSchema")]
    accounts: Conditions,
    /// Leaves out the accounts that have these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<ConditionsSchema>")]
    except_accounts: Option<Conditions>,
}

/// The values that each label may have.
type Conditions = BTreeMap<String, Vec<String>>;
pub(super) type ConditionsSchema = BTreeMap<String, OneOrSeveral>;

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "it only describes the two shapes that `read_conditions` reads")]
pub(super) enum OneOrSeveral {
    One(String),
    Several(Vec<String>),
}

impl Selector {
    pub(super) const FIELDS: [&str; 2] = ["accounts", "except_accounts"];

    pub fn matches(&self, labels: &Labels) -> bool {
        let has_all = |conditions: &Conditions| {
            conditions.iter().all(|(name, values)| values.iter().any(|it| labels.has(name, it)))
        };
        has_all(&self.accounts) && !self.except_accounts.as_ref().is_some_and(has_all)
    }

    /// The selector of a mapping that was accepted earlier, if it has one.
    pub(super) fn of(mapping: &Value) -> Option<Self> {
        reader::read_stored(mapping, |node| Some(Self::read(node))).ok()?
    }

    /// The selector of a mapping, if it has one in place of an `account`.
    pub(super) fn read(node: &Node) -> Option<Self> {
        let [accounts, except] = Self::FIELDS.map(|field| node.member(field));
        let has_exceptions = !except.value().is_null();
        if !node.selects() {
            return has_exceptions
                .then(|| except.refuse("except_accounts needs accounts beside it"))?;
        } else if !node.value()["account"].is_null() {
            return accounts.refuse("give either account or accounts");
        }
        let except_accounts = if has_exceptions { Some(read_conditions(&except)?) } else { None };
        if except_accounts.as_ref().is_some_and(Conditions::is_empty) {
            return except.refuse("with no labels, except_accounts would leave out every account");
        }
        Some(Self { accounts: read_conditions(&accounts)?, except_accounts })
    }

    /// The accounts that the mapping selects, less those that are set aside. If all of them are, it
    /// gives those: a closed account is no typo, and a document has to have a copy to count for its set.
    pub(super) fn selection(node: &Node) -> Vec<AccountName> {
        let select = || {
            let (selector, field) = (Self::read(node)?, node.member("accounts"));
            // The read has failed by now, and going through every account would only be slow.
            if node.has_given_up() {
                return None;
            }
            let accounts = node.accounts().or_else(|| {
                field.refuse("selecting by label needs a configuration that has the accounts")
            })?;
            let matching = accounts.iter().filter(|(_, it)| selector.matches(&it.labels));
            let (active, set_aside): (Vec<_>, Vec<_>) =
                matching.partition(|(_, it)| it.set_aside.is_none());
            let selected = if active.is_empty() { set_aside } else { active };
            let selected: Vec<_> = selected.into_iter().map(|(name, _)| name.clone()).collect();
            match node.count_copies(selected.len() * (ENTRY_BYTES + node.value().to_string().len())) {
                // A typo in a label would otherwise remove a user from every account.
                _ if selected.is_empty() => field.refuse(format!("no account has the labels {selector}")),
                0..=MAX_FANNED_OUT_BYTES => Some(selected),
                _ => field.refuse(format!(
                    "with a copy for each selected account, the event takes over {MAX_FANNED_OUT_BYTES} bytes"
                )),
            }
        };
        select().unwrap_or_default()
    }
}

fn read_conditions(node: &Node) -> Option<Conditions> {
    let values = |node: &Node| match node.value() {
        Value::Array(values) if values.is_empty() => node.refuse("the list has no values"),
        Value::Array(_) => node.items("values", MAX_VALUES)?.iter().map(Node::text).collect(),
        _ => Some(vec![node.text()?]),
    };
    let labels = node.entries_up_to("labels", MAX_LABELS)?;
    labels.iter().map(|(name, node)| Some(((*name).to_owned(), values(node)?))).collect()
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |conditions: &Conditions| {
            let each =
                conditions.iter().map(|(name, values)| format!("{name}={}", values.join(" or ")));
            Vec::from_iter(each).join(", ")
        };
        f.write_str(&show(&self.accounts))?;
        self.except_accounts.iter().try_for_each(|it| write!(f, ", except {}", show(it)))
    }
}
