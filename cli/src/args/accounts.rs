//! The arguments of `account`, and what other commands need to know of accounts.

use clap::Subcommand;
use tfleet_schemas::{AccountName, Digest, Scope};

use super::{Command, Delete, ReasonArg, RetireKey};

#[derive(Debug, Subcommand)]
pub(crate) enum AccountCommand {
    /// List the accounts, with their labels and where they come from
    List {
        /// Ask AWS Organizations now, and not a fleet or the stored list
        #[arg(long)]
        refresh: bool,
    },
    /// Let go of an account that is set aside. Its states stay, and nothing changes in AWS
    Retire {
        name: AccountName,
        #[command(flatten)]
        why: ReasonArg,
    },
    /// Approve new labels that lift a freeze or another protection
    Approve {
        name: AccountName,
        /// As `tfleet account list` shows it
        labels_id: Digest,
        #[command(flatten)]
        why: ReasonArg,
    },
}

impl Command {
    /// Whether it needs nothing of a fleet.
    pub(crate) fn works_alone(&self) -> bool {
        match self {
            Self::Delete(Delete { local, .. })
            | Self::RetireKey(RetireKey { local, .. })
            | Self::Doctor { local } => *local,
            Self::Convert(_)
            | Self::Export(_)
            | Self::Render(_)
            | Self::Run(_)
            | Self::Validate(_) => true,
            _ => false,
        }
    }

    /// Whether RabbitMQ and Redis are all that it needs.
    pub(crate) fn needs_no_bucket(&self) -> bool {
        matches!(
            self,
            Self::Approve { .. }
                | Self::Delete(_)
                | Self::Find(_)
                | Self::Get(_)
                | Self::Plan { .. }
                | Self::Reject(_)
                | Self::Rollout(_)
                | Self::Submit(_)
                | Self::Undo(_)
        ) || self.target().is_some()
    }

    /// The scope that it takes as an argument, if it takes one.
    pub(crate) fn target(&self) -> Option<&Option<Scope>> {
        match self {
            Self::Cancel(it) | Self::Override(it) | Self::Pause(it) | Self::Resume(it) => {
                Some(&it.target.scope)
            }
            Self::Reconcile(it) => Some(&it.target.scope),
            Self::History(it) => Some(&it.scope),
            Self::Status(it) => Some(&it.scope),
            _ => None,
        }
    }
}
