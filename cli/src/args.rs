//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use humantime_serde::re::humantime::parse_duration;
use tfleet_schemas::{AccessKeyId, AccountName, DnsName, Kind, PlanId, StackRef, UserName};

/// Terraform for hundreds of AWS accounts, driven by events
#[derive(Debug, Parser)]
#[command(
    name = "tfleet",
    version,
    after_help = "\
Examples:
  tfleet validate zones/                  Check files, offline
  tfleet run zones/ --dry-run             Plan them here, with no broker or Redis
  tfleet submit zones/                    Send them to a fleet and wait for the results

Exit status:
  2  bad input or usage
  1  failed or cancelled
  3  awaiting approval, waiting or blocked
  0  anything else"
)]
pub(crate) struct Args {
    /// The configuration file [default: ./tfleet.toml]
    #[arg(
        long,
        global = true,
        env = "TFLEET_CONFIG",
        value_name = "FILE",
        help_heading = "Global options"
    )]
    pub(crate) config: Option<PathBuf>,
    /// The account, where a file or an argument names none
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub(crate) account: Option<AccountName>,
    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Check resource files, offline
    #[command(
        after_help = "Examples:\n  tfleet validate resources/\n  tfleet validate --account prod example.org.yaml"
    )]
    Validate(Files),
    /// Print the terraform JSON of each stack, offline
    #[command(after_help = "Example:\n  tfleet render team.yaml | jq '.[\"prod/iam\"]'")]
    Render(Files),
    /// Rewrite zone files of octoDNS, BIND or the AWS CLI as tfleet's own YAML, offline
    #[command(
        after_help = "Examples:\n  tfleet convert --account prod db.example.org\n  tfleet convert --account prod --adopt octodns/ --out zones/"
    )]
    Convert(Convert),
    /// Write an account's Route 53 zones as resources that adopt them
    #[command(
        after_help = "Examples:\n  tfleet export --account prod example.org\n  tfleet export --account prod --out zones/ && tfleet submit zones/ --dry-run"
    )]
    Export(Export),
    /// Plan and apply in this process, with no broker or Redis
    #[command(
        after_help = "Examples:\n  tfleet run resources/ --dry-run\n  tfleet run team.yaml --prune --allow-deletion"
    )]
    Run(Run),
    /// Send resource files to a fleet as one event, and wait for each stack's first result
    #[command(
        after_help = "Examples:\n  tfleet submit resources/\n  tfleet submit --account prod --dry-run example.org.yaml"
    )]
    Submit(Submit),
    /// Delete a resource
    #[command(
        after_help = "Examples:\n  tfleet delete iam_user deploy-bot\n  tfleet delete route53_zone example.org --account prod --local --allow-deletion"
    )]
    Delete(Delete),
    /// Deactivate an access key, and then delete it
    #[command(
        after_help = "Example:\n  tfleet retire-key AKIAIOSFODNN7EXAMPLE --account prod --grace 24h"
    )]
    RetireKey(RetireKey),
    /// Print a user's first password and access keys, encrypted to its PGP key
    #[command(
        after_help = "Example:\n  tfleet credentials ann --account prod --json | jq -r .encrypted_password | base64 -d | gpg -d"
    )]
    Credentials { user: UserName },
    /// Turn events into desired state and jobs
    #[command(after_help = "Example:\n  TFLEET_HTTP_LISTEN=0.0.0.0:8640 tfleet dispatcher")]
    Dispatcher,
    /// Take jobs and run terraform
    #[command(after_help = "Example:\n  TFLEET_WORKER_CONCURRENCY=8 tfleet worker")]
    Worker,
    /// Show each stack of a fleet, with its last result
    #[command(after_help = "Example:\n  tfleet status --account prod --json")]
    Status {
        /// List the access that expires within this time
        #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = parse_duration)]
        expiring: Duration,
    },
    /// Let a held plan be applied
    #[command(after_help = "Example:\n  tfleet approve 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43")]
    Approve { plan_id: PlanId },
    /// Cancel a held plan, until its resources are sent again
    #[command(after_help = "Example:\n  tfleet reject 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43")]
    Reject { plan_id: PlanId },
    /// Look at messages that could not be read
    #[command(subcommand, after_help = "Examples:\n  tfleet dead list\n  tfleet dead replay --all")]
    Dead(Dead),
    /// Look at and restore a stack's earlier states
    #[command(
        subcommand,
        after_help = "Examples:\n  tfleet state list prod/iam\n  tfleet state restore prod/iam 20270301T120000.000Z-7"
    )]
    State(State),
    /// Refill the ledger from the manifests, after Redis has lost data
    #[command(after_help = "Example:\n  tfleet rebuild && tfleet status")]
    Rebuild,
    /// Check the configuration, terraform, the services and each account's credentials
    #[command(after_help = "Examples:\n  tfleet doctor\n  tfleet doctor --local --account prod")]
    Doctor {
        /// Check only what `tfleet run` needs
        #[arg(long)]
        local: bool,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tfleet completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// The `credential_process` of the AWS profiles that a run writes for its providers
    #[command(name = tfleet_worker::REDEEM_COMMAND, hide = true)]
    Redeem { tickets: PathBuf, profile: AccountName },
}

impl Command {
    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Dispatcher | Self::Worker)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Files {
    /// Resource files or zone files (octoDNS, BIND, AWS CLI), folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// The zone of a zone file [default: its SOA, its $ORIGIN or its name]
    #[arg(long)]
    pub(crate) zone: Option<String>,
    /// Take over the zone of a zone file, if it exists
    #[arg(long)]
    pub(crate) adopt: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Convert {
    #[command(flatten)]
    pub(crate) files: Files,
    #[command(flatten)]
    pub(crate) destination: Destination,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The domains to export [default: all]
    #[arg(value_name = "ZONE")]
    pub(crate) zones: Vec<DnsName>,
    #[command(flatten)]
    pub(crate) destination: Destination,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Destination {
    /// Write a file for each resource there [default: standard output]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long, requires = "out")]
    pub(crate) force: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) files: Files,
    /// Show the plan and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Delete what the files' stacks hold and the files omit
    #[arg(long)]
    pub(crate) prune: bool,
    /// Approve deletions and replacements, unless the account denies them
    #[arg(long)]
    pub(crate) allow_deletion: bool,
    /// How many stacks to run at once [default: worker.concurrency]
    #[arg(long, short, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Submit {
    #[command(flatten)]
    pub(crate) files: Files,
    #[command(flatten)]
    pub(crate) sending: Sending,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Show the plan, and store and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Return once RabbitMQ has the event
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// Stop waiting after this long, such as 10m; the event goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Delete {
    /// Such as route53_zone or iam_user
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// Do nothing if a higher revision is known
    #[arg(long, value_name = "N")]
    pub(crate) revision: Option<u64>,
    /// Stop managing it, and leave it in AWS
    #[arg(long)]
    pub(crate) forget: bool,
    #[command(flatten)]
    pub(crate) sending: Sending,
    /// Delete in this process, as `tfleet run` applies
    #[arg(long, conflicts_with_all = ["no_wait", "timeout"])]
    pub(crate) local: bool,
    /// Approve the deletion, unless the account denies it
    #[arg(long, requires = "local")]
    pub(crate) allow_deletion: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RetireKey {
    pub(crate) key_id: AccessKeyId,
    /// Leave it inactive for this long before deleting it, such as 24h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) grace: Option<Duration>,
    /// Never delete it
    #[arg(long, conflicts_with = "grace")]
    pub(crate) keep: bool,
    #[command(flatten)]
    pub(crate) sending: Sending,
    /// Retire it in this process, as `tfleet run` applies
    #[arg(long, conflicts_with_all = ["no_wait", "timeout"])]
    pub(crate) local: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Dead {
    /// List them, oldest first
    List,
    /// Print one's body
    Show { id: String },
    /// Hand them to the dispatcher again
    Replay(Letters),
    /// Discard them
    Drop(Letters),
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Letters {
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
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_s_help_has_an_example() {
        Args::command().debug_assert();
        for command in Args::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                help.contains(&format!("tfleet {}", command.get_name())),
                "{}",
                command.get_name()
            );
        }
    }
}
