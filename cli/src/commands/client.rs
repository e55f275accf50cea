//! Sends a command to a fleet: directly to its ledger, or through its API.

use anyhow::Result;
use serde::de::DeserializeOwned;
use tfleet_dispatcher::{Commands, Principal, Receipt};
use tfleet_schemas::{Command, Request};

use super::context::Context;
use super::submit;
use crate::output;
use crate::remote::Remote;

pub(super) enum FleetClient<'a> {
    Direct(Box<Commands>, Box<Principal>),
    Remote(&'a Context, &'a Remote),
}

impl Context {
    /// Sends a command that is answered at once, with no run, and returns the answer.
    pub(super) async fn ask<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        self.client(command.changes_stops() || matches!(command, Command::ApproveLabels { .. }))
            .await?
            .ask(command)
            .await
    }

    /// A client for several commands. `read_bucket` is for commands that need the bucket.
    pub(super) async fn client(&self, read_bucket: bool) -> Result<FleetClient<'_>> {
        if let Some(remote) = &self.remote {
            return Ok(FleetClient::Remote(self, remote));
        }
        let ledger = self.ledger().await?;
        let bucket = if read_bucket { self.optional_bucket().await? } else { None };
        Ok(FleetClient::Direct(
            Commands::new(ledger, bucket).into(),
            self.config.access.trusted(&self.actor).into(),
        ))
    }
}

impl FleetClient<'_> {
    pub(super) async fn ask<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        let answer = match self {
            Self::Direct(commands, who) => commands.execute(&command, who).await?,
            Self::Remote(context, remote) => {
                let event = submit::event(context, Request::Command(command));
                remote.post::<Receipt>("/events", &event).await?.accepted.answer.unwrap_or_default()
            }
        };
        answer["warning"].as_str().into_iter().for_each(output::warning);
        Ok(serde_json::from_value(answer)?)
    }
}
