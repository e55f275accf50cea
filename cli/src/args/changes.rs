//! The arguments of the commands that read, write or change resources.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use humantime_serde::re::humantime::parse_duration;
use tfleet_schemas::{AccessKeyId, ChangeId, Command, DnsName, Kind};

#[derive(Debug, clap::Args)]
pub(crate) struct Files {
    /// Resource files or zone files (octoDNS, BIND, AWS CLI), folders of them, or - for standard input
    #[arg(required_unless_present = "octodns_config", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read the zones of this octoDNS configuration, in place of paths
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "zone", "default_ttl"])]
    pub(crate) octodns_config: Option<PathBuf>,
    /// The TTL of a zone file's records that have none [default: 3600 for octoDNS]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) default_ttl: Option<u32>,
    /// The zone of a zone file, or of all the octoDNS files together [default: its SOA, its $ORIGIN or its name]
    #[arg(long)]
    pub(crate) zone: Option<String>,
    /// Adopt the zone of a zone file, if it already exists in AWS
    #[arg(long)]
    pub(crate) adopt: bool,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required_unless_present("terraform")))]
pub(crate) struct Convert {
    #[command(flatten)]
    pub(crate) files: Files,
    /// Write a module for each terraform root, workspace and Terragrunt unit in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["paths", "octodns_config"], requires = "out")]
    pub(crate) terraform: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) destination: Destination,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The domains to export [default: all]
    #[arg(value_name = "ZONE")]
    pub(crate) zones: Vec<DnsName>,
    /// Export users, groups, roles and policies [default: of every account]
    #[arg(long, conflicts_with = "zones")]
    pub(crate) iam: bool,
    /// Export the attachments of the account's transit gateways [default: of every account]
    #[arg(long, conflicts_with = "zones")]
    pub(crate) tgw: bool,
    #[command(flatten)]
    pub(crate) destination: Destination,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Destination {
    /// Write a file for each resource in this folder [default: standard output]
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
    /// Delete the resources of these files' stacks that the files do not declare
    #[arg(long)]
    pub(crate) prune: bool,
    /// Approve whatever needs approval, but not what is denied or protected
    #[arg(long, visible_alias = "approve")]
    pub(crate) allow_deletion: bool,
    /// Apply during a freeze, and record this reason in the history
    #[arg(long, value_name = "REASON", value_parser = Command::check_reason)]
    pub(crate) override_freeze: Option<String>,
    /// How many stacks to run at once [default: worker.concurrency]
    #[arg(long, short, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Print the results as a pull request's comment
    #[arg(long)]
    pub(crate) markdown: bool,
}

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct SendOptions {
    /// Show the plan, and store and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Apply during a freeze, and record this reason in the history
    #[arg(long, value_name = "REASON", value_parser = Command::check_reason)]
    pub(crate) override_freeze: Option<String>,
    /// Apply to all accounts at once, without rollout waves
    #[arg(long)]
    pub(crate) immediate: bool,
    #[command(flatten)]
    pub(crate) waiting: WaitOptions,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct WaitOptions {
    /// Return once RabbitMQ or the API has the event
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// Stop waiting after this long, such as 10m; the event is still processed
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Delete {
    /// Such as route53_zone or iam_user
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// Delete it from the accounts with these labels, such as env=dev,env=qa,team=shop, or `all`
    #[arg(long, value_name = "LABELS", value_parser = labels)]
    pub(crate) accounts: Option<Conditions>,
    /// Leave out the accounts with these labels
    #[arg(long, value_name = "LABELS", value_parser = labels, requires = "accounts")]
    pub(crate) except_accounts: Option<Conditions>,
    /// Delete only a module's copies in these regions
    #[arg(long, value_name = "REGION", value_delimiter = ',')]
    pub(crate) regions: Vec<String>,
    /// Do nothing if a higher revision is known
    #[arg(long, value_name = "N")]
    pub(crate) revision: Option<u64>,
    /// Stop managing the resource, and leave it in AWS
    #[arg(long)]
    pub(crate) forget: bool,
    #[command(flatten)]
    pub(crate) sending: SendOptions,
    /// Delete in this process, with no fleet, like `tfleet run`
    #[arg(long, conflicts_with_all = ["no_wait", "timeout"])]
    pub(crate) local: bool,
    /// Approve the deletion, unless the account denies it
    #[arg(long, visible_alias = "approve", requires = "local")]
    pub(crate) allow_deletion: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Undo {
    pub(crate) change_id: ChangeId,
    /// The reason, shown in the history and in the resources' versions
    #[arg(long, value_name = "TEXT", value_parser = Command::check_reason)]
    pub(crate) reason: Option<String>,
    /// On a terminal, send it without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) sending: SendOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RetireKey {
    pub(crate) key_id: AccessKeyId,
    /// Leave the key inactive for this long before deleting it, such as 24h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) grace: Option<Duration>,
    /// Deactivate the key, but never delete it
    #[arg(long, conflicts_with = "grace")]
    pub(crate) keep: bool,
    #[command(flatten)]
    pub(crate) sending: SendOptions,
    /// Retire the key in this process, with no fleet, like `tfleet run`
    #[arg(long, conflicts_with_all = ["no_wait", "timeout"])]
    pub(crate) local: bool,
}

/// The values that each label may have.
type Conditions = std::collections::BTreeMap<String, Vec<String>>;

fn labels(text: &str) -> Result<Conditions, String> {
    let mut labels = Conditions::new();
    for pair in text.split(',').filter(|_| text != "all") {
        let (name, value) = pair.split_once('=').ok_or(format!("{pair:?} is not NAME=VALUE"))?;
        labels.entry(name.trim().to_owned()).or_default().push(value.trim().to_owned());
    }
    Ok(labels)
}
