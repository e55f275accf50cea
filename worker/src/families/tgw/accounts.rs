//! The two accounts of an attachment.

use tfleet_schemas::Network;

use crate::aws::AccountClient;
use crate::context::RunContext;
use crate::error::Failure;

/// The two may be the same account.
#[derive(Debug, Clone, Copy)]
pub(super) struct AccountPair<'a> {
    /// The account of the gateway, and of the stack.
    pub(super) hub: &'a AccountClient,
    /// The account of the attached VPC.
    pub(super) spoke: &'a AccountClient,
    pub(super) vpc: &'a str,
}

impl<'a> AccountPair<'a> {
    /// The accounts of the objects that were rendered with `network`.
    pub(super) fn of(cx: &RunContext<'a>, network: Option<&'a Network>) -> Result<Self, Failure> {
        let Some(network) = network else {
            return Ok(Self { hub: cx.aws, spoke: cx.aws, vpc: "" });
        };
        let spoke = cx.aws_of(cx.workspace.name_of(&network.vpc_account)?)?;
        Ok(Self { hub: cx.aws, spoke, vpc: &network.vpc })
    }
}
