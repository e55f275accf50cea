//! What is known of a configuration besides its values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tfleet_schemas::Digest;

use crate::defaults::AccountDefaults;
use crate::errors::Error;
use crate::keys::READ_AT_START;
use crate::sources::Sources;

#[derive(Debug, Default)]
pub struct Metadata {
    /// The folder of the configuration file, where relative paths start.
    pub folder: PathBuf,
    pub account_defaults: AccountDefaults,
    pub(crate) sources: Sources,
    /// The tables with a secret whose file cannot be read, and the error.
    pub(crate) unreadable: BTreeMap<String, String>,
    /// The digest of each table in [`READ_AT_START`].
    pub(crate) digests: Vec<Digest>,
}

impl Metadata {
    /// Fails if a secret of one of these tables could not be read.
    pub fn require(&self, tables: &[&str]) -> Result<(), Error> {
        let unreadable = tables.iter().find_map(|table| self.unreadable.get(*table));
        unreadable.map_or(Ok(()), |why| Err(Error(why.clone())))
    }

    /// The configuration's file, and those of its secrets.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.paths()
    }

    /// The tables that differ from those of `first` and that a service reads only at its start.
    pub fn needs_restart_after(&self, first: &Self) -> impl Iterator<Item = &'static str> {
        let digests = READ_AT_START.into_iter().zip(self.digests.iter().zip(&first.digests));
        digests.filter(|(_, (now, then))| now != then).map(|(table, _)| table)
    }
}
