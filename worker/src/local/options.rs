//! The flags of `tfleet run`.

use std::collections::BTreeMap;

use tfleet_schemas::{Mode, StackRef, Status};

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalOptions<'a> {
    /// Stands where a fleet's logs and results have the event's id.
    pub event_id: &'a str,
    pub actor: &'a str,
    pub dry_run: bool,
    pub prune: bool,
    /// More of the stack's resources follow in a later run, so nothing is taken to be undeclared.
    pub is_partial: bool,
    pub allow_deletion: bool,
    /// The reason for overriding a freeze.
    pub override_freeze: Option<&'a str>,
    /// Give every result a `diff`.
    pub describe: bool,
    /// The results of the stacks that ran before.
    pub earlier: Option<&'a BTreeMap<StackRef, Status>>,
    /// Refresh a module, or retry what has failed, in place of applying any file.
    pub operation: Option<Mode>,
}
