//! The arguments of the commands that operate a fleet.

use super::modules::AtAddress;
use clap::Subcommand;
use humantime_serde::re::humantime::parse_duration;
use tfleet_schemas::{
    Command, HistoryQuery, InvalidText, LogSource, Moment, PlanId, RolloutId, Scope, StackRef,
    StateAddress,
};

use super::changes::WaitOptions;

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// An account, or one stack such as prod/iam
    #[arg(value_name = "ACCOUNT[/STACK]")]
    pub(crate) scope: Option<Scope>,
    /// The whole fleet
    #[arg(long, conflicts_with = "scope")]
    pub(crate) all: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReasonArg {
    /// The reason, shown in the history and in the results of waiting events
    #[arg(long, value_name = "TEXT", value_parser = Command::check_reason)]
    pub(crate) reason: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Control {
    #[command(flatten)]
    pub(crate) target: Target,
    #[command(flatten)]
    pub(crate) why: ReasonArg,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Decision {
    /// A plan's id or a group's. To reject, also a change's
    #[arg(value_name = "ID", required = true)]
    pub(crate) ids: Vec<PlanId>,
    #[command(flatten)]
    pub(crate) why: ReasonArg,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Reconcile {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Repair drift, with the same approvals as any other change
    #[arg(long)]
    pub(crate) repair: bool,
    /// Exit with 4 if a stack has drifted
    #[arg(long, conflicts_with = "no_wait")]
    pub(crate) fail_on_drift: bool,
    #[command(flatten)]
    pub(crate) waiting: WaitOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Logs {
    /// A stack, for its latest run, or a run's id
    #[arg(value_name = "ACCOUNT/STACK|RUN_ID")]
    pub(crate) of: LogSource,
    /// Keep printing until the run has ended, or the stack has no more work
    #[arg(long, short)]
    pub(crate) follow: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct History {
    /// An account, or one stack such as prod/iam [default: the whole fleet]
    #[arg(value_name = "ACCOUNT[/STACK]")]
    pub(crate) scope: Option<Scope>,
    /// A date, a time, or how long ago, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = time_or_age)]
    pub(crate) since: Option<Moment>,
    #[arg(long, value_name = "WHEN", value_parser = time_or_age)]
    pub(crate) before: Option<Moment>,
    /// How many of the newest entries to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = HistoryQuery::default_limit())]
    pub(crate) limit: usize,
}

fn time_or_age(text: &str) -> Result<Moment, InvalidText> {
    let ago =
        parse_duration(text).ok().and_then(|ago| tfleet_worker::now().0.checked_sub(ago).ok());
    ago.map_or_else(|| text.parse(), |then| Ok(Moment(then)))
}

#[derive(Debug, Subcommand)]
pub(crate) enum Rollout {
    /// List the rollouts in progress
    List,
    /// Try a halted rollout's failed stacks again, or end its wait between two waves
    Resume {
        rollout_id: RolloutId,
        /// Continue without the stacks that have failed or are waiting
        #[arg(long)]
        skip_failed: bool,
        /// End the wait between two waves
        #[arg(long, conflicts_with = "skip_failed")]
        skip_wait: bool,
        /// Do nothing unless the rollout is still at this wave
        #[arg(long, value_name = "N")]
        wave: Option<usize>,
        #[command(flatten)]
        why: ReasonArg,
    },
    /// End a rollout, so that it changes nothing more in any account
    Abandon {
        rollout_id: RolloutId,
        #[command(flatten)]
        why: ReasonArg,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Dead {
    /// List the dead letters, oldest first
    List,
    /// Print a dead letter's body
    Show { id: String },
    /// Send dead letters to the dispatcher again
    Replay(DeadLetterIds),
    /// Discard dead letters
    Drop(DeadLetterIds),
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct DeadLetterIds {
    pub(crate) id: Option<String>,
    #[arg(long)]
    all: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum State {
    /// List the saved versions, newest first
    List {
        #[arg(value_name = "ACCOUNT/STACK")]
        stack: StackRef,
    },
    /// Print the current state or a saved version, secrets included
    Show {
        #[arg(value_name = "ACCOUNT/STACK")]
        stack: StackRef,
        version: Option<String>,
    },
    /// Print the terraform JSON that the state is meant to match, with all ids looked up
    Config {
        #[arg(value_name = "ACCOUNT/STACK")]
        stack: StackRef,
    },
    /// Make a saved version the current state, under the stack's lease
    Restore {
        #[arg(value_name = "ACCOUNT/STACK")]
        stack: StackRef,
        version: String,
    },
    /// Forget a module's objects at an address, and leave them in the cloud
    Rm(AtAddress),
    /// Give a module's objects another address
    Mv {
        #[command(flatten)]
        from: AtAddress,
        to: StateAddress,
    },
}
