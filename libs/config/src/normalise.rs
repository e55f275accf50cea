//! Rewrites values into the one form that the tables' types read.

use std::path::Path;

use toml::{Table, Value};

use crate::keys::{KEYWORDS, PATHS, USER_TABLES};

/// Resolves relative paths against the file's folder. A bare program name is left for `PATH`.
pub(crate) fn resolve_paths(table: &mut Table, file: &Path) {
    for (section, key) in PATHS {
        if let Some(Value::String(path)) =
            table.get_mut(section).and_then(|section| section.get_mut(key))
            && (key != "binary" || path.contains('/'))
        {
            let expanded = path
                .strip_prefix("~/")
                .zip(std::env::home_dir())
                .map(|(rest, home)| home.join(rest));
            *path = expanded
                .unwrap_or_else(|| file.with_file_name("").join(&path))
                .display()
                .to_string();
        }
    }
}

/// Lets a date be written without quotes, as TOML has it, and a keyword in any letter case.
pub(crate) fn dates_and_keywords(key: &str, value: &mut Value) {
    match value {
        Value::Datetime(date) => *value = date.to_string().into(),
        Value::String(word) if KEYWORDS.contains(&key) => word.make_ascii_lowercase(),
        Value::Array(items) => items.iter_mut().for_each(|item| dates_and_keywords(key, item)),
        Value::Table(table) if !USER_TABLES.contains(&key) => {
            table.iter_mut().for_each(|(key, value)| dates_and_keywords(key, value));
        }
        _ => {}
    }
}
