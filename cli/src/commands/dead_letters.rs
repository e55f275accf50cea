//! `dead`.

use anyhow::{Result, bail};
use serde_json::json;
use tfleet_broker::{Broker, DeadLetter};
use tfleet_dispatcher::wire::{Counted, DeadLetterEntry};

use super::context::Context;
use crate::args::{Dead, DeadLetterIds};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, count, plain};
use crate::remote::Remote;

pub(super) async fn dead(context: &Context, command: Dead) -> Result<Exit> {
    if let Some(remote) = &context.remote {
        return through_api(context, remote, command).await.map(|()| Exit::Success);
    }
    let broker = context.broker("cli").await?;
    broker.check_version().await?;
    let done = through_broker(context, &broker, command).await;
    // Closing flushes the acknowledgements, and returns the other messages to the queue.
    broker.close().await;
    done.map(|()| Exit::Success)
}

async fn through_broker(context: &Context, broker: &Broker, command: Dead) -> Result<()> {
    let letters = broker.dead_letters().await?;
    match command {
        Dead::List => list(context, letters.iter().map(DeadLetterEntry::from).collect()),
        Dead::Show { id } => show(choose(&letters, Some(&id))?[0].body()),
        Dead::Replay(which) => {
            let chosen = choose(&letters, which.id.as_deref())?;
            for letter in &chosen {
                broker.replay(letter).await?;
            }
            print_count("replayed", Counted { count: chosen.len() });
        }
        Dead::Drop(which) => {
            let chosen = choose(&letters, which.id.as_deref())?;
            for letter in &chosen {
                letter.discard().await?;
            }
            print_count("dropped", Counted { count: chosen.len() });
        }
    }
    Ok(())
}

async fn through_api(context: &Context, remote: &Remote, command: Dead) -> Result<()> {
    let body = |which: DeadLetterIds| json!({"all": which.id.is_none(), "id": which.id});
    match command {
        Dead::List => list(context, remote.list("/dead", &[]).await?),
        Dead::Show { id } => show(&remote.bytes("/dead/body", &[("id", &id)]).await?),
        Dead::Replay(which) => {
            print_count("replayed", remote.post("/dead/replay", &body(which)).await?)
        }
        Dead::Drop(which) => print_count("dropped", remote.post("/dead/drop", &body(which)).await?),
    }
    Ok(())
}

fn list(context: &Context, letters: Vec<DeadLetterEntry>) {
    let row =
        |letter: DeadLetterEntry| [letter.id, letter.bytes.to_string(), plain(&letter.reason)];
    match letters {
        letters if context.json => letters.iter().for_each(output::json),
        letters if letters.is_empty() => output::note("no dead letters"),
        letters => output::table(["ID", "BYTES", "REASON"], letters.into_iter().map(row)),
    }
}

fn show(body: &[u8]) {
    match console::user_attended() {
        true => output::line(plain(&String::from_utf8_lossy(body))),
        false => output::bytes(body),
    }
}

fn print_count(verb: &str, done: Counted) {
    output::note(format_args!("{verb} {}", count(done.count, "message")));
}

/// All dead letters, or those with the id. It is an error if none has the id.
fn choose<'a>(letters: &'a [DeadLetter], id: Option<&str>) -> Result<Vec<&'a DeadLetter>> {
    let chosen: Vec<_> =
        letters.iter().filter(|letter| id.is_none_or(|id| letter.id() == id)).collect();
    if let (Some(id), true) = (id, chosen.is_empty()) {
        bail!(BadInput(format!("no dead letter has the id {id}: see `tfleet dead list`")));
    }
    Ok(chosen)
}
