//! The arguments of the commands that look stacks and resources up.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use humantime_serde::re::humantime::parse_duration;
use tfleet_schemas::{Kind, Scope, SearchQuery};

#[derive(Debug, clap::Args)]
pub(crate) struct Status {
    /// An account, or one stack such as prod/iam [default: the whole fleet]
    #[arg(value_name = "ACCOUNT[/STACK]")]
    pub(crate) scope: Option<Scope>,
    /// Only the stacks that are in one of these states
    #[arg(long, value_delimiter = ',')]
    pub(crate) status: Vec<StackState>,
    /// Only the accounts that have exactly this label; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub(crate) label: Vec<String>,
    /// Only the stacks of this family
    #[arg(long, value_parser = family)]
    pub(crate) kind: Option<String>,
    /// List the healthy and idle stacks too, however many there are
    #[arg(long)]
    pub(crate) all: bool,
    /// List the access that expires within this time
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = parse_duration)]
    pub(crate) expiring: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[value(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StackState {
    Failed,
    Blocked,
    AwaitingApproval,
    Drifted,
    Waiting,
    Cancelled,
    Running,
    Queued,
    Paused,
    Frozen,
    Healthy,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Find {
    /// A name, a host name, an address, an ARN or an id, or a part of one
    #[arg(value_parser = SearchQuery::check_text)]
    pub(crate) text: String,
    /// How many hits to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = SearchQuery::default_limit())]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=SearchQuery::MAX_LIMIT))]
    pub(crate) limit: usize,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Get {
    /// Such as route53_zone or iam_user
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// Print the newest version, even if it is not applied
    #[arg(long)]
    pub(crate) pending: bool,
    /// Show who changed what, newest first
    #[arg(long, conflicts_with = "pending")]
    pub(crate) versions: bool,
}

fn label(text: &str) -> Result<String, String> {
    text.contains('=').then(|| text.to_owned()).ok_or_else(|| "write it as KEY=VALUE".to_owned())
}

fn family(text: &str) -> Result<String, String> {
    let mut families = Kind::ALL.map(Kind::family).to_vec();
    families.sort_unstable();
    families.dedup();
    let found = families.contains(&text).then(|| text.to_owned());
    found.ok_or_else(|| format!("it is one of {}", families.join(", ")))
}
