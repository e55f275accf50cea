//! `state` and `rebuild`.

use anyhow::{Result, bail};
use bytes::Bytes;
use serde_json::json;
use tfleet_bucket::{SavedVersion, StackFiles};
use tfleet_schemas::StackRef;
use tfleet_worker::{Aws, Maintenance};

use super::Context;
use crate::args::State;
use crate::exit::{BadInput, Exit};
use crate::output::{self, count};

pub(super) async fn state(context: &Context, command: State) -> Result<Exit> {
    let (State::List { stack }
    | State::Config { stack }
    | State::Show { stack, .. }
    | State::Restore { stack, .. }) = &command;
    context.check_account(&stack.account)?;
    let site = context.site(&Aws::load().await)?;
    let files = site.files(stack)?;

    match &command {
        State::List { .. } => match files.versions().await? {
            versions if context.json => versions.iter().for_each(output::json),
            versions if versions.is_empty() => {
                output::note(format_args!("{stack} has no saved versions"))
            }
            versions => output::table(
                ["VERSION", "SAVED", "SERIAL", "BYTES"],
                versions.into_iter().map(row),
            ),
        },
        State::Show { version, .. } => {
            output::bytes(&read(&files, stack, version.as_deref()).await?)
        }
        State::Config { .. } => {
            let configuration = site.configuration(stack, &context.config.terraform).await?;
            let configuration =
                configuration.ok_or_else(|| BadInput(format!("{stack} has never been run")))?;
            output::line(serde_json::to_string_pretty(
                &configuration.to_json(&Default::default()),
            )?);
        }
        State::Restore { version, .. } => {
            let old = tfleet_terraform::State::parse(read(&files, stack, Some(version)).await?)?;
            Maintenance::new(site, context.ledger().await?).restore_state(stack, &old).await?;
            output::note(
                "restored: the stack's next run checks everything, and deletes nothing without approval",
            );
        }
    }
    Ok(Exit::Success)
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
    let site = context.site(&Aws::load().await)?;
    let rebuilt = Maintenance::new(site, context.ledger().await?).rebuild().await?;
    match context.json {
        true => output::json(&json!({"stacks": rebuilt.stacks, "skipped": rebuilt.skipped.len()})),
        false => output::line(format_args!("rebuilt from {}", count(rebuilt.stacks, "manifest"))),
    }
    if !rebuilt.skipped.is_empty() {
        bail!(rebuilt.skipped.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    }
    Ok(Exit::Success)
}
