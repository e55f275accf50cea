//! The arguments of the commands for one module or cluster.

use std::path::PathBuf;

use tfleet_schemas::StateAddress;

use super::changes::{SendOptions, WaitOptions};

#[derive(Debug, clap::Args)]
pub(crate) struct Named {
    /// A module's or a cluster's name, or its stack, such as prod/module/shop
    pub(crate) name: String,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Outputs {
    #[command(flatten)]
    pub(crate) of: Named,
    /// Print only this output; a string is printed without quotes
    pub(crate) output: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Graph {
    #[command(flatten)]
    pub(crate) of: Named,
    /// Draw the graph as SVG in this file, instead of printing DOT
    #[arg(long, value_name = "FILE")]
    pub(crate) svg: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct StackCommand {
    #[command(flatten)]
    pub(crate) of: Named,
    #[command(flatten)]
    pub(crate) waiting: WaitOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ModuleChange {
    #[command(flatten)]
    pub(crate) of: Named,
    #[command(flatten)]
    pub(crate) sending: SendOptions,
    /// For a stack that `tfleet run` has applied: approve whatever needs approval
    #[arg(long, visible_alias = "allow-deletion")]
    pub(crate) approve: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct AtAddress {
    #[command(flatten)]
    pub(crate) change: ModuleChange,
    /// Such as aws_vpc.main or module.net.aws_subnet.a[0]
    pub(crate) address: StateAddress,
}
