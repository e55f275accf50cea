//! What a dispatcher asks of any worker, because it takes reading or writing terraform's state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_schemas::{AccountName, ResourceKey, StackRef, to_json};

use crate::codec::{decode, millis};
use crate::{Error, Ledger, keys};

/// How long an outcome waits for the dispatcher that asked.
const KEEP: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "commission", rename_all = "snake_case")]
pub enum WorkerRequest {
    Rebuild,
    ListStates { stack: StackRef },
    ShowConfiguration { stack: StackRef },
    ShowModule { stack: StackRef },
    RestoreState { stack: StackRef, version: String },
    FetchCredentials { user: ResourceKey, account: Option<AccountName> },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerResponse {
    Done(Value),
    NotFound(String),
    Failed(String),
}

impl Ledger {
    /// Gives its id. It lapses unless a worker takes it within `patience`.
    pub async fn send_worker_request(
        &self,
        commission: &WorkerRequest,
        patience: Duration,
    ) -> Result<String, Error> {
        let (id, mut send) = (uuid::Uuid::now_v7().to_string(), redis::pipe());
        send.cmd("SET")
            .arg(keys::of("commission", &id))
            .arg(to_json(commission))
            .arg("PX")
            .arg(millis(patience));
        send.rpush(keys::single("commissions"), &id);
        send.cmd("PEXPIRE").arg(keys::single("commissions")).arg(millis(patience));
        self.query::<()>(&send).await.map(|()| id)
    }

    /// The oldest commission that has not lapsed, with its id. No other worker gets it.
    pub async fn take_worker_request(
        &self,
    ) -> Result<Option<(String, Result<WorkerRequest, Error>)>, Error> {
        while let (Some::<String>(id),) =
            self.query(redis::pipe().lpop(keys::single("commissions"), None)).await?
        {
            if let (Some::<String>(commission),) =
                self.query(redis::pipe().get_del(keys::of("commission", &id))).await?
            {
                return Ok(Some((id, decode(&commission))));
            }
        }
        Ok(None)
    }

    pub async fn answer_worker_request(
        &self,
        id: &str,
        outcome: &WorkerResponse,
    ) -> Result<(), Error> {
        let mut set = redis::pipe();
        set.cmd("SET")
            .arg(keys::of("outcome", id))
            .arg(to_json(outcome))
            .arg("PX")
            .arg(millis(KEEP));
        self.query(set.ignore()).await
    }

    pub async fn take_worker_response(&self, id: &str) -> Result<Option<WorkerResponse>, Error> {
        let (outcome,): (Option<String>,) =
            self.query(redis::pipe().get_del(keys::of("outcome", id))).await?;
        outcome.as_deref().map(decode).transpose()
    }
}
