//! Tags, by IAM's rules, which are the strictest.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::Node;
use crate::Account;

const MAX_TAGS: usize = 50;
const MAX_KEY_CHARACTERS: usize = 128;
const MAX_VALUE_CHARACTERS: usize = 256;

pub(super) fn read(node: &Node) -> Option<BTreeMap<String, String>> {
    let entries = node.entries_up_to("tags", MAX_TAGS)?;
    let mut folded_keys = BTreeSet::new();
    let tags = entries.into_iter().filter_map(|(key, value)| {
        if let Err(cause) = check_key(key) {
            value.report(cause);
        } else if !folded_keys.insert(key.to_lowercase()) {
            value.report(format!("duplicate: IAM ignores the case of the tag key {key:?}"));
        }
        Some((key.to_owned(), value.checked_text(check_value)?))
    });
    Some(tags.collect())
}

pub(super) fn check_with_defaults(
    tags: &BTreeMap<String, String>,
    account: &Account,
) -> Result<(), String> {
    let keys = tags.keys().chain(account.default_tags.keys()).map(|key| key.to_lowercase());
    match BTreeSet::from_iter(keys).len() {
        ..=MAX_TAGS => Ok(()),
        count => {
            Err(format!("with the account's own there are {count} tags; the limit is {MAX_TAGS}"))
        }
    }
}

fn check_key(key: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_alphanumeric() || " _.:/=+-@".contains(c);
    if !(1..=MAX_KEY_CHARACTERS).contains(&key.chars().count()) || !key.chars().all(allowed) {
        Err(format!(
            "{key:?} is not a tag key: use 1 to {MAX_KEY_CHARACTERS} letters, digits, spaces or _.:/=+-@"
        ))
    } else if let Some(("aws" | "tfleet", _)) = key.to_lowercase().split_once(':') {
        Err(format!("the tag key {key:?} is reserved"))
    } else {
        Ok(())
    }
}

fn check_value(value: &str) -> Result<String, String> {
    if value.chars().count() > MAX_VALUE_CHARACTERS {
        Err(format!("a tag's value has at most {MAX_VALUE_CHARACTERS} characters"))
    } else if value.contains(char::is_control) {
        Err("a tag's value cannot have a line break or other control character".to_owned())
    } else {
        Ok(value.to_owned())
    }
}
