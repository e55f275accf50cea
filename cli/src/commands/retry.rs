//! `retry`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use tfleet_dispatcher::answers::Statuses;
use tfleet_schemas::{
    AccountName, Command, InvalidText, Kind, Mode, ResourceId, StackId, StackRef,
};
use tfleet_worker::Aws;

use super::context::Context;
use super::modules::refresh_or_retry;
use crate::args::StackCommand;
use crate::bad_input::BadInput;
use crate::exit::Exit;

const MANIFESTS_AT_ONCE: usize = 16;

pub(super) async fn retry(
    context: &Context,
    StackCommand { of, waiting }: &StackCommand,
) -> Result<Exit> {
    let name = &of.name;
    let stack = if name.contains('/') {
        let stack: StackRef = name.parse().map_err(|why: InvalidText| BadInput(why.to_string()))?;
        context.check_account(&stack.account)?;
        stack
    } else {
        match &stacks_named(context, name).await?[..] {
            [only] => only.clone(),
            [] => bail!(BadInput(format!("no stack is named {name}: `tfleet status` lists them"))),
            several => {
                let stacks = Vec::from_iter(several.iter().map(ToString::to_string)).join(", ");
                bail!(BadInput(format!("{name} could be any of these, so name one: {stacks}")))
            }
        }
    };
    refresh_or_retry(context, stack, Mode::Retry, waiting).await
}

/// The stacks that `tfleet run` has under that name or, if there are none, those of the fleet. A
/// stack counts even if nothing in it was ever applied.
async fn stacks_named(context: &Context, name: &str) -> Result<Vec<StackRef>> {
    let scope = context.scope(None)?;
    if context.remote.is_none() {
        let workspace = &context.workspace(&Aws::load().await).await?;
        let accounts = context.config.required_accounts()?.keys();
        let stacks = accounts.flat_map(|account| candidates(account, name));
        let local = stream::iter(stacks.filter(|stack| scope.includes(stack)))
            .map(async |stack| workspace.is_local(&stack).await.map(|it| it.then_some(stack)))
            .buffered(MANIFESTS_AT_ONCE);
        let local: Vec<_> = local.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        if !local.is_empty() {
            return Ok(local);
        }
    }
    let Statuses { stacks, .. } = context.ask(Command::Status { scope }).await?;
    let stacks = stacks.into_iter().map(|status| status.stack);
    Ok(stacks.filter(|stack| candidates(&stack.account, name).contains(stack)).collect())
}

fn candidates(account: &AccountName, name: &str) -> BTreeSet<StackRef> {
    let id = |kind| ResourceId { kind, account: Some(account.clone()), name: name.to_owned() };
    let is_named = |stack: &StackRef| stack.stack != StackId::iam() || name == stack.stack.as_str();
    Kind::ALL.into_iter().filter_map(|kind| id(kind).stack()).filter(is_named).collect()
}
