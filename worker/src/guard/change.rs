//! A planned change: one effect on AWS or on the state, with its owner and its cause.

use std::sync::Arc;

use serde_json::Value;
use tfleet_schemas::{Action, Address, Change, Digest, ResourceKey};
use tfleet_terraform::OUTPUT;

/// The type in the address of a module's step.
pub(crate) const STEP: &str = "step";
/// The types in the addresses of the changes that weaken a resource's safeguards.
pub(crate) const PROTECT: &str = "protect";
pub(crate) const EXPIRES: &str = "expires";

/// The resource that a change belongs to. `None` owns the objects that no resource ever declared.
pub(crate) type Owner = Option<ResourceKey>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PlannedChange {
    pub(crate) change: Change,
    pub(crate) owner: Owner,
    pub(crate) cause: Cause,
    /// It is judged like a deletion. Deletions, replacements and forgets are, and so is an update
    /// that interrupts a machine.
    pub(crate) is_destructive: bool,
    /// The object is the resource itself, and not a grant or a record that the resource has.
    /// `protect` covers only these, unless the whole resource is to go.
    pub(crate) is_primary: bool,
    /// tfleet's own access or the account's rules rest on the object, so no event may change it.
    pub(crate) is_reserved: bool,
    /// It lets in somebody from outside the fleet.
    pub(crate) widens_trust: bool,
    /// It counts towards the account's `large_change_percent`.
    pub(crate) is_counted: bool,
    /// The digest of the configuration and the variables behind it. An approval covers this too,
    /// since a plan does not show values that are known only after the apply.
    pub(crate) inputs: Option<Digest>,
    /// The same as values, for comparing the change with another account's.
    pub(crate) declared: Option<Arc<Value>>,
    /// While this change is held, the changes that wait for one of these keys are held too.
    pub(crate) blocks: Vec<ConflictKey>,
    pub(crate) waits_for: Vec<ConflictKey>,
}

/// Why a change is planned. The guard's rules each name the causes that they apply to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A new version of a resource, a deletion included, or a new value of one of its inputs.
    Event,
    /// An operator's `import`, `replace`, `state rm` or `state mv`.
    Operator,
    /// The object has changed in AWS, and this run was asked to put it right.
    Repair,
    /// The object has changed in AWS, and this run was not asked to put it right.
    Drift,
    /// Nothing declares the object.
    Undeclared,
    /// tfleet applied the object, the state no longer has it, and it cannot be looked for in AWS.
    MissingFromState,
    /// A run that was cut short asked for the object, and never saw the answer.
    InDoubt,
    /// An `expires` that was accepted before it passed.
    Expiry,
    /// A resource that names an access key in order to end it.
    Retirement,
    /// A run that died made the object, and saved no state for it.
    Recovery,
    /// A step that follows an apply.
    PostApply,
    /// The state is brought up to date, and nothing changes in AWS.
    Refresh,
    /// An operator puts an earlier state back.
    Restore,
}

/// Something that a held change keeps other changes from having.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConflictKey {
    /// The object as it will be after its change.
    Object(Address),
    /// All the changes of one resource.
    Resource(Owner),
    /// A name or a quota. Each family has its own.
    Named(&'static str, String),
}

impl Cause {
    /// The causes that people review. Approvals, the policy and freezes apply to these.
    pub(super) const REVIEWED: &[Self] = &[
        Self::Event,
        Self::Operator,
        Self::Repair,
        Self::Undeclared,
        Self::MissingFromState,
        Self::InDoubt,
    ];
}

impl PlannedChange {
    pub(crate) fn new(change: Change, owner: Owner, cause: Cause) -> Self {
        let is_object = change.address.resource_type() != OUTPUT;
        Self {
            is_destructive: is_object
                && (change.action.destroys() || change.action == Action::Forget),
            is_primary: false,
            is_reserved: false,
            widens_trust: false,
            is_counted: false,
            inputs: None,
            declared: None,
            blocks: vec![ConflictKey::Object(change.address.clone())],
            waits_for: Vec::new(),
            change,
            owner,
            cause,
        }
    }

    /// The write of a state in which no object is added, changed or removed.
    pub(crate) fn state_write(cause: Cause) -> Self {
        Self::new(state_write(), None, cause)
    }

    pub(crate) fn address(&self) -> &Address {
        &self.change.address
    }

    /// Whether results, held plans and the policy show it.
    pub(crate) fn is_shown(&self) -> bool {
        !matches!(self.cause, Cause::Drift | Cause::PostApply | Cause::Refresh | Cause::Restore)
    }

    /// Whether approvals, the policy and freezes apply to it.
    pub(crate) fn is_reviewed(&self) -> bool {
        Cause::REVIEWED.contains(&self.cause)
    }

    /// Whether it lifts `protect` or brings an expiry forward. `declared` then has its attributes.
    pub(crate) fn is_safeguard(&self) -> bool {
        [PROTECT, EXPIRES].contains(&self.address().resource_type())
    }

    pub(crate) fn is_state_only(&self) -> bool {
        is_state_only(&self.change)
    }
}

/// Whether a change only moves an object, changes an output, adds a step or weakens a safeguard.
pub(crate) fn is_state_only(change: &Change) -> bool {
    change.action == Action::Move
        || [OUTPUT, STEP, PROTECT, EXPIRES].contains(&change.address.resource_type())
}

/// What [`PlannedChange::state_write`] changes.
pub(crate) fn state_write() -> Change {
    Change { address: Address::new("terraform", "state"), action: Action::Update }
}
