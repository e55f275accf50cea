//! `undo`.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{Result, bail};
use console::style;
use tfleet_dispatcher::answers::{UndoPreview, UndoneResource};
use tfleet_schemas::{Command, Request};

use super::context::Context;
use super::{get, submit};
use crate::args::{SendOptions, Undo, WaitOptions};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, cell, count};

const RESOURCES_SHOWN: usize = 10;

pub(super) async fn undo(context: &Context, args: &Undo) -> Result<Exit> {
    let Undo { change_id, reason, yes, sending } = args;
    let preview: UndoPreview =
        context.ask(Command::ShowUndo { change_id: change_id.clone() }).await?;
    // Someone who may not send it may still be allowed to plan it.
    if let Some(refusal) = preview.refusal.as_ref().filter(|_| !sending.dry_run) {
        bail!(BadInput(refusal.clone()));
    }
    if !context.json {
        print(&preview);
    }
    preview.warnings.iter().for_each(output::warning);
    let request =
        || Request::Command(Command::Undo { change_id: change_id.clone(), reason: reason.clone() });
    if !(*yes || sending.dry_run) && stdin().is_terminal() && stderr().is_terminal() {
        let waiting = WaitOptions { no_wait: false, ..sending.waiting };
        let planning = SendOptions { dry_run: true, waiting, ..sending.clone() };
        submit::send(context, request(), &planning).await?;
        if !is_confirmed().await? {
            output::note("nothing was sent");
            return Ok(Exit::Failed);
        }
    }
    submit::send(context, request(), sending).await
}

fn print(UndoPreview { actor, at, resources, total, .. }: &UndoPreview) {
    output::line(format_args!("Undoing what {} sent at {at:.0}:", cell(actor)));
    for UndoneResource { id, action, lines } in resources.iter().take(RESOURCES_SHOWN) {
        output::line(style(format!("{action} {id}")).bold());
        get::print_lines(lines);
    }
    if *total > RESOURCES_SHOWN {
        output::line(format_args!("and {}", count(total - RESOURCES_SHOWN, "more resource")));
    }
    output::line("");
}

async fn is_confirmed() -> Result<bool> {
    write!(stderr(), "Send this? [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| stdin().lines().next()).await?.transpose()?;
    Ok(answer.is_some_and(|it| matches!(it.trim().to_lowercase().as_str(), "y" | "yes")))
}
