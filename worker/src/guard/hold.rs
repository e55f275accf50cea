//! Why a change does not go ahead.

use tfleet_schemas::{Reason, Status};

use super::change::Owner;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Held {
    pub(crate) hold: Hold,
    /// The change's own resource, or the resource whose held change it has to wait for.
    pub(crate) because_of: Owner,
}

/// If an event's changes are held for several reasons, its result gives the first in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    Reserved,
    Protected,
    DeletionDenied,
    PolicyDenied,
    PolicyError,
    InDoubt,
    MissingFromState,
    AppliedElsewhere,
    DiffersFromReview,
    TrustNeedsApproval,
    LargeChange,
    LargeLoss,
    NoLongerMatches,
    ChangeNeedsApproval,
    UpgradeNeedsApproval,
    DeletionNeedsApproval,
    StateChangedElsewhere,
    Frozen,
    /// The run was not asked to repair this drift.
    Drift,
    NotConverging,
    PlanRejected,
    Cancelled,
}

impl Hold {
    pub(crate) fn can_be_approved(self) -> bool {
        self.meaning().0 == Status::AwaitingApproval
    }

    /// Whether the hold follows from the change and the account's settings, and from nothing that has
    /// happened to one stack.
    pub(crate) fn is_routine(self) -> bool {
        use Hold::{
            ChangeNeedsApproval, DeletionNeedsApproval, NoLongerMatches, UpgradeNeedsApproval,
        };
        matches!(
            self,
            ChangeNeedsApproval | DeletionNeedsApproval | NoLongerMatches | UpgradeNeedsApproval
        )
    }

    /// Whether the hold comes from something that has happened to the stack, which no review shows.
    pub(super) fn is_doubt(self) -> bool {
        use Hold::{AppliedElsewhere, InDoubt, MissingFromState, StateChangedElsewhere};
        matches!(self, InDoubt | MissingFromState | AppliedElsewhere | StateChangedElsewhere)
    }

    /// A change that was rejected or cancelled is no longer proposed.
    pub(crate) fn is_proposed(self) -> bool {
        self.meaning().0 != Status::Cancelled
    }

    pub(crate) fn meaning(self) -> (Status, Reason, &'static str) {
        use Status::{AwaitingApproval, Blocked, Cancelled, Drifted, Waiting};
        match self {
            Self::Reserved => (
                Blocked,
                Reason::Protected,
                "tfleet's own access or the account's rules rest on this, so tfleet does not change it",
            ),
            Self::Protected => (Blocked, Reason::Protected, "the resource is protected"),
            Self::DeletionDenied => {
                (Blocked, Reason::DeletionDenied, "the account denies deletions")
            }
            Self::PolicyDenied => (Blocked, Reason::PolicyDenied, "the policy refuses"),
            Self::PolicyError => (Blocked, Reason::PolicyFailed, "the policy gave no answer"),
            Self::InDoubt => (
                AwaitingApproval,
                Reason::MayExist,
                "a run was cut short while it was creating objects, and they may exist. Approve \
                 only if they do not, or once you have deleted them",
            ),
            Self::MissingFromState => (
                AwaitingApproval,
                Reason::StateChangedElsewhere,
                "objects that tfleet applied are missing from the state, and may still exist. \
                 Restore the state with `tfleet state list` and `tfleet state restore`, or from \
                 the bucket's own versions. Approve only if they are gone",
            ),
            Self::AppliedElsewhere => (
                AwaitingApproval,
                Reason::StateChangedElsewhere,
                "another tool or a `tfleet state` command has changed the state since tfleet fetched \
                 the source, so tfleet's files may be out of date. Send the module again, or approve",
            ),
            Self::TrustNeedsApproval => (
                AwaitingApproval,
                Reason::TrustNeedsApproval,
                "new trust in anyone outside the fleet's accounts needs approval",
            ),
            Self::DiffersFromReview => (
                AwaitingApproval,
                Reason::DiffersFromReview,
                "this is not a plan that was reviewed, so it needs approval",
            ),
            Self::LargeLoss => (
                AwaitingApproval,
                Reason::LargeChange,
                "the loss of so much of a set needs approval",
            ),
            Self::LargeChange => (
                AwaitingApproval,
                Reason::LargeChange,
                "a change to so much of a zone needs approval",
            ),
            Self::NoLongerMatches => (
                AwaitingApproval,
                Reason::DeletionNeedsApproval,
                "the account no longer matches the resource's selector, and a removal for that needs approval",
            ),
            Self::ChangeNeedsApproval => {
                (AwaitingApproval, Reason::ChangeNeedsApproval, "every change needs approval")
            }
            Self::UpgradeNeedsApproval => {
                (AwaitingApproval, Reason::UpgradeNeedsApproval, "an upgrade needs approval")
            }
            Self::DeletionNeedsApproval => {
                (AwaitingApproval, Reason::DeletionNeedsApproval, "deletions need approval")
            }
            Self::StateChangedElsewhere => (
                AwaitingApproval,
                Reason::StateChangedElsewhere,
                "the state was changed outside tfleet, so deletions need approval",
            ),
            Self::Frozen => (Waiting, Reason::Frozen, "holds"),
            Self::Drift => (
                Waiting,
                Reason::MissingDependency,
                "this needs an object of another resource that has changed in AWS, and waits for \
                 `tfleet reconcile --repair`",
            ),
            Self::NotConverging => (
                Drifted,
                Reason::NotConverging,
                "repairs do not last, and stop until the resource is sent again",
            ),
            Self::PlanRejected => (
                Cancelled,
                Reason::PlanRejected,
                "not approved, and left alone until the resource is sent again",
            ),
            Self::Cancelled => (
                Cancelled,
                Reason::CancelledOnRequest,
                "cancelled, and left alone until the resource is sent again",
            ),
        }
    }
}
