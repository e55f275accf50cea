//! `state` and `rebuild`.

use anyhow::{Result, bail};
use bytes::Bytes;
use serde_json::{Value, json};
use tfleet_bucket::{SavedVersion, StackFiles};
use tfleet_dispatcher::wire::Rebuilt;
use tfleet_schemas::{Reason, StackRef, StateOperation};
use tfleet_worker::{Aws, Maintenance};

use super::context::Context;
use super::modules::operate;
use crate::args::{AtAddress, State};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, count};
use crate::remote::Remote;

const RESTORED: &str =
    "restored: the stack's next run checks everything, and deletes nothing without approval";

pub(super) async fn state(context: &Context, command: State) -> Result<Exit> {
    let stack = match &command {
        State::List { stack }
        | State::Config { stack }
        | State::Show { stack, .. }
        | State::Restore { stack, .. } => stack,
        State::Rm(AtAddress { change, address }) => {
            return operate(context, change, StateOperation::Remove { address: address.clone() })
                .await;
        }
        State::Mv { from: AtAddress { change, address }, to } => {
            return operate(
                context,
                change,
                StateOperation::Move { from: address.clone(), to: to.clone() },
            )
            .await;
        }
    };
    context.check_account(&stack.account)?;
    if let Some(remote) = &context.remote {
        return through_api(context, remote, stack, &command).await.map(|()| Exit::Success);
    }
    let workspace = context.workspace(&Aws::load().await).await?;
    let files = workspace.files(stack)?;

    match &command {
        State::List { .. } => list(context, stack, files.versions().await?),
        State::Show { version, .. } => {
            let files =
                if version.is_some() { files } else { workspace.files_with_state(stack).await? };
            output::bytes(&read(&files, stack, version.as_deref()).await?)
        }
        State::Config { .. } => {
            let configuration = workspace.configuration(stack, &context.config.terraform).await?;
            let configuration =
                configuration.ok_or_else(|| BadInput(format!("{stack} has never been run")))?;
            output::line(serde_json::to_string_pretty(
                &configuration.to_json(&Default::default()),
            )?);
        }
        State::Restore { version, .. } => {
            let maintenance = Maintenance::new(workspace, context.ledger().await?);
            match maintenance.restore_version(stack, version, &context.actor).await {
                Err(failure) if failure.reason == Reason::NotFound => {
                    bail!(BadInput(failure.message))
                }
                restored => restored?,
            }
            output::note(RESTORED);
        }
        State::Rm(_) | State::Mv { .. } => unreachable!("these are sent as events"),
    }
    Ok(Exit::Success)
}

async fn through_api(
    context: &Context,
    remote: &Remote,
    stack: &StackRef,
    command: &State,
) -> Result<()> {
    let name = &stack.to_string();
    match command {
        State::List { .. } => {
            let oldest_first = remote.list("/state/versions", &[("stack", name)]).await?;
            list(context, stack, oldest_first.into_iter().rev().collect());
        }
        State::Show { .. } => bail!(BadInput(
            "a state holds secrets, so the API does not give it out: unset api.url, and read it from the bucket".into()
        )),
        State::Config { .. } => {
            output::line(format_args!("{:#}", remote.get::<Value>("/state/config", &[("stack", name)]).await?));
        }
        State::Restore { version, .. } => {
            remote.post::<Value>("/state/restore", &json!({"stack": name, "version": version})).await?;
            output::note(RESTORED);
        }
        State::Rm(_) | State::Mv { .. } => unreachable!("these are sent as events"),
    }
    Ok(())
}

fn list(context: &Context, stack: &StackRef, versions: Vec<SavedVersion>) {
    match versions {
        versions if context.json => versions.iter().for_each(output::json),
        versions if versions.is_empty() => {
            output::note(format_args!("{stack} has no saved versions"))
        }
        versions => {
            output::table(["VERSION", "SAVED", "SERIAL", "BYTES"], versions.into_iter().map(row))
        }
    }
}

async fn read(files: &StackFiles, stack: &StackRef, version: Option<&str>) -> Result<Bytes> {
    let (found, missing) = match version {
        Some(version) => (
            files.read_version(version).await?,
            format!("version {version}: see `tfleet state list {stack}`"),
        ),
        None => (
            files.read_state().await?.map(|state| state.value),
            format!("state at {}", files.state_url()),
        ),
    };
    Ok(found.ok_or_else(|| BadInput(format!("{stack} has no {missing}")))?)
}

fn row(SavedVersion { version, saved, serial, bytes }: SavedVersion) -> [String; 4] {
    [version, format!("{saved:.0}"), serial.to_string(), bytes.to_string()]
}

pub(super) async fn rebuild(context: &Context) -> Result<Exit> {
    let rebuilt = match &context.remote {
        Some(remote) => remote.post("/rebuild", &json!({})).await?,
        None => {
            let workspace = context.workspace(&Aws::load().await).await?;
            let rebuilt = Maintenance::new(workspace, context.ledger().await?).rebuild().await?;
            Rebuilt {
                stacks: rebuilt.stacks,
                skipped: rebuilt.skipped.iter().map(ToString::to_string).collect(),
            }
        }
    };
    match context.json {
        true => output::json(&json!({"stacks": rebuilt.stacks, "skipped": rebuilt.skipped.len()})),
        false => output::line(format_args!("rebuilt from {}", count(rebuilt.stacks, "manifest"))),
    }
    if !rebuilt.skipped.is_empty() {
        bail!(rebuilt.skipped.join("\n"));
    }
    Ok(Exit::Success)
}
