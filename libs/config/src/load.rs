//! Combines the file, the environment and the secrets into the caller's struct of tables.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use tfleet_schemas::Digest;
use toml::{Table, Value};

use crate::defaults::{self, AccountDefaults};
use crate::environment::Overrides;
use crate::errors::{Error, File, UNQUOTED, explain};
use crate::keys::READ_AT_START;
use crate::metadata::Metadata;
use crate::sources::Sources;
use crate::{normalise, secrets};

const DEFAULT_FILE: &str = "tfleet.toml";

/// Reads `path`, or else `./tfleet.toml` if there is one, and the process's environment.
pub fn load<T: DeserializeOwned>(path: Option<&Path>) -> Result<(T, Metadata), Error> {
    let (file, mut sources) = (path.unwrap_or(Path::new(DEFAULT_FILE)), Sources::default());
    let text = match sources.read(file) {
        Ok(text) => text,
        Err(error) if path.is_none() && error.kind() == ErrorKind::NotFound => String::new(),
        Err(error) => return Err(Error(format!("cannot read {}: {error}", file.display()))),
    };
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let (tables, mut metadata) = parse(file, &text, variables)?;
    metadata.sources.extend(sources);
    Ok((tables, metadata))
}

/// Like [`load`], given the text of the file at `path` and the environment's variables.
pub fn parse<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<(T, Metadata), Error> {
    let file = File { path, text };
    file.check_encoding()?;
    let mut table: Table = text.parse().map_err(|error| file.syntax_error(&error))?;
    normalise::resolve_paths(&mut table, path);
    let mut overrides = Overrides::new(variables, &table);
    // Each round either returns or changes the type of one variable.
    loop {
        let mut document = Value::Table(overrides.apply_to(table.clone()));
        normalise::dates_and_keywords("", &mut document);
        let written = document.as_table().cloned().unwrap_or_default();
        let account_defaults = AccountDefaults::spread(&mut document).map_err(|why| {
            Error(format!("{}: {why}", file.locate(&[defaults::TABLE.into(), "id".into()])))
        })?;
        let mut secrets = secrets::Reader {
            folder: &path.with_file_name(""),
            is_overridden: &|key| overrides.variable(key).is_some(),
            sources: Sources::default(),
            unreadable: BTreeMap::new(),
        };
        secrets.fill(&mut document).map_err(Error)?;
        let secrets::Reader { sources, unreadable, .. } = secrets;
        let digests = READ_AT_START.map(|table| Digest::of(&document.get(table))).into();
        let folder = path.with_file_name(".");
        let metadata = Metadata { folder, account_defaults, sources, unreadable, digests };
        let error = match serde_path_to_error::deserialize(document) {
            Ok(tables) => return Ok((tables, metadata)),
            Err(error) => error,
        };
        let key = error.path().iter().map(ToString::to_string).collect();
        let key = metadata.account_defaults.origin(key, &written);
        if !overrides.retype(&key) {
            let cause = explain(&key, error.inner().message());
            return Err(Error(match overrides.variable(&key) {
                Some(variable) => format!("{variable}: {}", cause.trim_end_matches(UNQUOTED)),
                None => format!("{}: {cause}", file.locate(&key)),
            }));
        }
    }
}
