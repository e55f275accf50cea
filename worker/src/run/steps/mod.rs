//! The steps of a run, in the order in which it takes them.

mod apply;
mod plan;
mod prepare;

use std::collections::BTreeSet;

use tfleet_schemas::{Address, Change};

use crate::aws::Existing;

/// The plan that the session has saved.
#[derive(Debug, Default)]
pub(super) struct Plan {
    /// What was planned, or `None` for everything. If it is empty, terraform has not run.
    targets: Option<BTreeSet<Address>>,
    imports: Existing,
    /// Objects that exist and are not to be imported. Creating them is terraform's to refuse.
    foreign: BTreeSet<Address>,
    changes: Vec<Change>,
}

impl Plan {
    fn covers(&self, address: &Address) -> bool {
        self.targets.as_ref().is_none_or(|targets| targets.contains(address))
    }
}
