//! `dead`.

use anyhow::{Result, bail};
use serde_json::json;
use tfleet_broker::{Broker, DeadLetter};

use super::Context;
use crate::args::Dead;
use crate::exit::{BadInput, Exit};
use crate::output::{self, count, plain};

pub(super) async fn dead(context: &Context, command: Dead) -> Result<Exit> {
    let broker = context.broker("cli").await?;
    let done = act(context, &broker, command).await;
    // Closing makes sure of the acknowledgements, and returns the other letters to the queue.
    broker.close().await;
    done.map(|()| Exit::Success)
}

async fn act(context: &Context, broker: &Broker, command: Dead) -> Result<()> {
    let letters = broker.dead_letters().await?;
    match command {
        Dead::List if context.json => {
            for letter in &letters {
                output::json(
                    &json!({"id": letter.id(), "reason": letter.reason(), "bytes": letter.body().len()}),
                );
            }
        }
        Dead::List if letters.is_empty() => output::note("no dead letters"),
        Dead::List => {
            let row = |letter: &DeadLetter| {
                [letter.id(), letter.body().len().to_string(), plain(&letter.reason())]
            };
            output::table(["ID", "BYTES", "REASON"], letters.iter().map(row));
        }
        Dead::Show { id } => match choose(&letters, Some(&id))?[0].body() {
            body if console::user_attended() => output::line(plain(&String::from_utf8_lossy(body))),
            body => output::bytes(body),
        },
        Dead::Replay(which) => {
            let chosen = choose(&letters, which.id.as_deref())?;
            for letter in &chosen {
                broker.replay(letter).await?;
            }
            output::note(format_args!("replayed {}", count(chosen.len(), "message")));
        }
        Dead::Drop(which) => {
            let chosen = choose(&letters, which.id.as_deref())?;
            for letter in &chosen {
                letter.discard().await?;
            }
            output::note(format_args!("dropped {}", count(chosen.len(), "message")));
        }
    }
    Ok(())
}

/// All of the letters, or those with the id, of which there is then at least one.
fn choose<'a>(letters: &'a [DeadLetter], id: Option<&str>) -> Result<Vec<&'a DeadLetter>> {
    let chosen: Vec<_> =
        letters.iter().filter(|letter| id.is_none_or(|id| letter.id() == id)).collect();
    if let (Some(id), true) = (id, chosen.is_empty()) {
        bail!(BadInput(format!("no dead letter has the id {id}: see `tfleet dead list`")));
    }
    Ok(chosen)
}
