//! The command line.

mod accounts;
mod changes;
mod control;
mod help;
mod inspect;
mod modules;
mod submit;

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tfleet_schemas::{AccountName, PlanId, RunId, UserName};

pub(crate) use self::accounts::*;
pub(crate) use self::changes::*;
pub(crate) use self::control::*;
pub(crate) use self::inspect::*;
pub(crate) use self::modules::*;
pub(crate) use self::submit::*;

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
  4  drift, with `reconcile --fail-on-drift`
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
    pub(crate) account: Vec<AccountName>,
    /// Who is acting, for the history [default: the login name]
    #[arg(
        long,
        global = true,
        env = "TFLEET_ACTOR",
        value_name = "NAME",
        help_heading = "Global options"
    )]
    pub(crate) actor: Option<String>,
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
    /// Rewrite zone files, or a repository of terraform or Terragrunt, as tfleet's own YAML
    #[command(
        after_help = "Examples:\n  tfleet convert --account prod db.example.org\n  tfleet convert --account prod --adopt octodns/ --out zones/\n  tfleet convert --terraform live/ --out modules/"
    )]
    Convert(Convert),
    /// Write an account's zones, IAM or attachments as resources that adopt them
    #[command(
        after_help = "Examples:\n  tfleet export --account prod example.org\n  tfleet export --account prod --out zones/ && tfleet submit zones/ --dry-run\n  tfleet export --account prod --account staging --iam --out iam/"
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
    /// In a CI job: plan and comment on a pull request, and apply its merge
    #[command(after_help = "Example:\n  tfleet ci --sync infra fleet/")]
    Ci(Ci),
    /// Delete a resource
    #[command(
        after_help = "Examples:\n  tfleet delete iam_user deploy-bot\n  tfleet delete route53_zone example.org --account prod --local --allow-deletion"
    )]
    Delete(Delete),
    /// Send the versions from before a change, as a new change
    #[command(after_help = "Example:\n  tfleet undo 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43 --dry-run")]
    Undo(Undo),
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
    /// Print a module's outputs, except the sensitive ones
    #[command(
        after_help = "Examples:\n  tfleet output network\n  tfleet output prod/module/network vpc_id"
    )]
    Output(Outputs),
    /// Print the objects of a module or a cluster, with secrets masked
    #[command(after_help = "Example:\n  tfleet show network --account prod")]
    Show(Named),
    /// Print the graph of a module or a cluster as DOT, or draw it
    #[command(
        after_help = "Examples:\n  tfleet graph network | dot -Tpng > network.png\n  tfleet graph network --svg network.svg"
    )]
    Graph(Graph),
    /// Print a cluster's inventory, for Kubespray
    #[command(after_help = "Example:\n  tfleet inventory edge > hosts.ini")]
    Inventory(Named),
    /// Refresh the state and outputs of a module or a cluster, and change nothing else
    #[command(after_help = "Example:\n  tfleet refresh network")]
    Refresh(StackCommand),
    /// Try again what has failed in a stack: its changes, or a module's steps
    #[command(
        mut_arg("name", |name| name.help("A stack, such as prod/iam, or the name of a module, a cluster, a zone or an attachment")),
        after_help = "Examples:\n  tfleet retry prod/iam\n  tfleet retry shop"
    )]
    Retry(StackCommand),
    /// Roll a module or a cluster back to its previous version
    #[command(after_help = "Examples:\n  tfleet rollback shop --dry-run\n  tfleet rollback shop")]
    Rollback(ModuleChange),
    /// Add an existing object to a module's state
    #[command(after_help = "Example:\n  tfleet import network aws_vpc.main vpc-0a1b2c3d --dry-run")]
    Import {
        #[command(flatten)]
        at: AtAddress,
        /// The id that the provider imports by
        id: String,
    },
    /// Replace one of a module's objects
    #[command(after_help = "Example:\n  tfleet replace shop aws_instance.web")]
    Replace(AtAddress),
    /// Turn events into desired state and jobs
    #[command(after_help = "Example:\n  TFLEET_HTTP_LISTEN=0.0.0.0:8640 tfleet dispatcher")]
    Dispatcher,
    /// Take jobs and run terraform
    #[command(after_help = "Example:\n  TFLEET_WORKER_CONCURRENCY=8 tfleet worker")]
    Worker,
    /// Show each stack of a fleet, with its health, its last run and its last check
    #[command(
        after_help = "Examples:\n  tfleet status --account prod --json\n  tfleet status --label env=live --status failed"
    )]
    Status(Status),
    /// Find resources, record sets and objects by a name, a value or an id, in every account
    #[command(
        after_help = "Examples:\n  tfleet find www.example.org\n  tfleet find 192.0.2.66\n  tfleet find AKIAIOSFODNN7EXAMPLE"
    )]
    Find(Find),
    /// Print a resource as it is applied, or its versions
    #[command(
        after_help = "Examples:\n  tfleet get iam_user ann > ann.yaml\n  tfleet get route53_zone example.org --versions"
    )]
    Get(Get),
    /// Show a plan, or each group of a change's plans once, with secrets masked
    #[command(after_help = "Example:\n  tfleet plan 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43")]
    Plan {
        /// The id of a plan, a group or a change
        #[arg(value_name = "ID")]
        plan_id: PlanId,
        /// Print it as a pull request's comment
        #[arg(long)]
        markdown: bool,
    },
    /// Approve held plans, or groups of them
    #[command(after_help = "Example:\n  tfleet approve 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43")]
    Approve {
        #[command(flatten)]
        decision: Decision,
        /// Wait until the plans have been applied, and exit with 1 if one has not
        #[arg(long)]
        wait: bool,
    },
    /// Reject plans, groups or a change, until the resources are sent again
    #[command(after_help = "Example:\n  tfleet reject 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43")]
    Reject(Decision),
    /// Check for drift now, and wait for each stack's result
    #[command(
        after_help = "Examples:\n  tfleet reconcile --all\n  tfleet reconcile prod/route53/example.org --repair"
    )]
    Reconcile(Reconcile),
    /// Stop queued and running work, until its resources are sent again
    #[command(
        after_help = "Examples:\n  tfleet cancel prod/iam\n  tfleet cancel --all --reason 'bad release'"
    )]
    Cancel(Control),
    /// Stop new runs from starting; events are stored until `tfleet resume`
    #[command(
        after_help = "Examples:\n  tfleet pause prod --reason 'incident 4711'\n  tfleet pause --all"
    )]
    Pause(Control),
    /// End a pause
    #[command(after_help = "Example:\n  tfleet resume prod")]
    Resume(Control),
    /// Apply the changes that are waiting for a freeze to end
    #[command(
        mut_arg("reason", |reason| reason.required(true)),
        after_help = "Example:\n  tfleet override prod/iam --reason 'offboarding cannot wait'"
    )]
    Override(Control),
    /// List accounts, retire one, or approve its new labels
    #[command(
        subcommand,
        after_help = "Examples:\n  tfleet account list\n  tfleet account retire old-shop"
    )]
    Account(AccountCommand),
    /// List, resume and abandon rollouts
    #[command(
        subcommand,
        after_help = "Examples:\n  tfleet rollout list\n  tfleet rollout resume 3f2a9c0e7b1d4a6c8e5f0b2d9a7c1e43"
    )]
    Rollout(Rollout),
    /// Show how a run ended, and what it changed
    #[command(after_help = "Example:\n  tfleet outcome 01a3c2f4-9b1e-7d40-8c55-2f6e0b7a9d13")]
    Outcome { run_id: RunId },
    /// Print a run's log
    #[command(
        after_help = "Examples:\n  tfleet logs -f prod/iam\n  tfleet logs 01a3c2f4-9b1e-7d40-8c55-2f6e0b7a9d13"
    )]
    Logs(Logs),
    /// Show who sent, approved, cancelled or overrode what, and the results
    #[command(
        after_help = "Examples:\n  tfleet history prod/iam\n  tfleet history --since 24h --json"
    )]
    History(History),
    /// List, replay and drop dead letters: messages that could not be read
    #[command(subcommand, after_help = "Examples:\n  tfleet dead list\n  tfleet dead replay --all")]
    Dead(Dead),
    /// List, print and restore a stack's states, and remove or move a module's objects in one
    #[command(
        subcommand,
        after_help = "Examples:\n  tfleet state list prod/iam\n  tfleet state restore prod/iam 20270301T120000.000Z-7\n  tfleet state mv network aws_vpc.old aws_vpc.main"
    )]
    State(State),
    /// Rebuild the ledger from the manifests, after Redis has lost data
    #[command(after_help = "Example:\n  tfleet rebuild && tfleet status")]
    Rebuild,
    /// Check the configuration, terraform, the services and each account's credentials
    #[command(after_help = "Examples:\n  tfleet doctor\n  tfleet doctor --local --account prod")]
    Doctor {
        /// Check only what `tfleet run` needs
        #[arg(long)]
        local: bool,
    },
    /// Make a token for the API, and print the configuration that grants it access
    #[command(after_help = "Example:\n  tfleet token on-call > on-call.token")]
    Token { name: String },
    /// Print the dashboard's address, with a sign-in link if the dispatcher has made its own token
    #[command(after_help = "Example:\n  xdg-open \"$(tfleet dashboard)\"")]
    Dashboard,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tfleet completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// The `credential_process` of the AWS profiles that a run writes for its providers
    #[command(name = tfleet_worker::CREDENTIAL_PROCESS_COMMAND, hide = true)]
    CredentialProcess { tokens: PathBuf, profile: AccountName },
}

/// Exits with a message if the arguments are wrong, or ask for help.
pub(crate) fn parse() -> Args {
    let matches = help::grouped(Args::command()).get_matches();
    Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

impl Command {
    pub(crate) fn prints_markdown(&self) -> bool {
        match self {
            Self::Run(it) => it.markdown,
            Self::Submit(it) => it.set.markdown,
            Self::Plan { markdown, .. } => *markdown,
            _ => false,
        }
    }

    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Dispatcher | Self::Worker)
    }
}

#[cfg(test)]
mod tests {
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
