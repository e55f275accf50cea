//! Secrets from files: `url_file = "/run/secrets/url"` in place of `url`.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Value;

use crate::keys::SECRETS;
use crate::sources::Sources;

/// Replaces each `KEY_file` by its `KEY`.
pub(crate) struct Reader<'a> {
    pub(crate) folder: &'a Path,
    /// Whether the environment sets a key. `KEY` there overrides `KEY_file` in the file, and the
    /// reverse.
    pub(crate) is_overridden: &'a dyn Fn(&[String]) -> bool,
    pub(crate) sources: Sources,
    /// The error for each table whose secret cannot be read. It is reported only when the table is
    /// used: a worker does not need the dispatcher's secrets.
    pub(crate) unreadable: BTreeMap<String, String>,
}

impl Reader<'_> {
    pub(crate) fn fill(&mut self, document: &mut Value) -> Result<(), String> {
        SECRETS.iter().try_for_each(|pattern| self.descend(document, pattern, &[]))
    }

    fn descend(
        &mut self,
        value: &mut Value,
        pattern: &[&str],
        at: &[String],
    ) -> Result<(), String> {
        let Some(table) = value.as_table_mut() else { return Ok(()) };
        let key_path = |name: &str| [at, &[name.to_owned()]].concat();
        let [key] = *pattern else {
            let mut inner =
                table.iter_mut().filter(|(name, _)| pattern[0] == "*" || pattern[0] == *name);
            return inner
                .try_for_each(|(name, value)| self.descend(value, &pattern[1..], &key_path(name)));
        };
        let file_key = format!("{key}_file");
        let Some(path) = table.remove(&file_key) else { return Ok(()) };
        let name = key_path(&file_key).join(".");
        let path = self
            .folder
            .join(path.as_str().ok_or_else(|| format!("{name} must be text in quotes"))?);
        if table.contains_key(key) {
            match [key, &file_key].map(|key| (self.is_overridden)(&key_path(key))) {
                [true, false] => return Ok(()),
                [false, true] => {}
                _ => return Err(format!("{name} and {} are both set", key_path(key).join("."))),
            }
        }
        let secret = self.read(&path).unwrap_or_else(|cause| {
            self.unreadable
                .insert(at[0].clone(), format!("cannot read {name} {}: {cause}", path.display()));
            String::new()
        });
        table.insert(key.to_owned(), secret.into());
        Ok(())
    }

    fn read(&mut self, path: &Path) -> Result<String, String> {
        let text = self.sources.read(path).map_err(|cause| cause.to_string())?;
        match text.trim() {
            "" => Err("the file is empty".into()),
            _ if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err("the file is not valid UTF-8".into())
            }
            secret => Ok(secret.to_owned()),
        }
    }
}
