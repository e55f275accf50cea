//! The arguments of `submit` and `ci`.

use std::path::PathBuf;
use std::time::Duration;

use humantime_serde::re::humantime::parse_duration;
use tfleet_schemas::Label;

use super::changes::{Files, SendOptions};

#[derive(Debug, clap::Args)]
pub(crate) struct Submit {
    #[command(flatten)]
    pub(crate) files: Files,
    #[command(flatten)]
    pub(crate) sending: SendOptions,
    #[command(flatten)]
    pub(crate) set: SetOptions,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sets and reviews")]
pub(crate) struct SetOptions {
    /// Send the files as the whole of this set, and delete what it no longer has
    #[arg(long, value_name = "NAME")]
    pub(crate) sync: Option<Label>,
    /// Claim for the set what another set or sender has
    #[arg(long, requires = "sync")]
    pub(crate) take_over: bool,
    /// Send the files of each module whose source is a folder of this checkout, as --sync does
    #[arg(long)]
    pub(crate) send_modules: bool,
    /// Also write the plans' digests to this review file
    #[arg(long, value_name = "FILE", requires = "dry_run", conflicts_with = "no_wait")]
    pub(crate) out: Option<PathBuf>,
    /// Apply only the plans that this review file has, and hold any other
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    pub(crate) reviewed: Option<PathBuf>,
    /// Print the results as a pull request's comment
    #[arg(long, conflicts_with = "no_wait")]
    pub(crate) markdown: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Ci {
    #[command(flatten)]
    pub(crate) files: Files,
    /// The set that the files are the whole of
    #[arg(long, value_name = "NAME")]
    pub(crate) sync: Label,
    /// Claim for the set what another set or sender has
    #[arg(long)]
    pub(crate) take_over: bool,
    /// The branch that is applied [default: the repository's default branch]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,
    /// Stop waiting for results after this long; the change is still processed
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "30m")]
    pub(crate) timeout: Duration,
}
