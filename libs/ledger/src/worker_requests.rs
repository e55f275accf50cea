//! Requests from a dispatcher to any worker, for work that reads or writes terraform's state.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_schemas::{AccountName, ResourceKey, StackRef, to_json};

use crate::codec::{decode, millis};
use crate::{Error, Ledger, keys};

/// How long a response waits for the dispatcher that asked.
const KEEP: Duration = Duration::from_mins(1);
const KEEP_TAKEN: Duration = Duration::from_mins(10);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "commission", rename_all = "snake_case")]
pub enum WorkerRequest {
    Rebuild,
    SaveStops,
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

/// A request as it is stored.
#[derive(Serialize, Deserialize)]
struct Signed<T> {
    /// Absent in a request of format 1.
    actor: Option<String>,
    #[serde(flatten)]
    request: T,
}

/// A request that one worker has taken, and has to respond to.
#[derive(Debug)]
pub struct TakenRequest {
    pub id: String,
    /// Who asked, for the history.
    pub actor: String,
    pub request: Result<WorkerRequest, Error>,
}

impl Ledger {
    /// Has a worker start on a request within `start`, and waits up to `finish` for its response. It
    /// gives up as soon as no response can come.
    pub async fn ask_worker(
        &self,
        request: &WorkerRequest,
        actor: &str,
        [start, finish]: [Duration; 2],
    ) -> Result<WorkerResponse, Error> {
        let failed = |why: &str| Ok(WorkerResponse::Failed(why.to_owned()));
        if self.workers().await?.iter().all(|worker| worker.draining) {
            return failed("this request needs a worker, and none is running");
        }
        let (id, sent) = (self.send_worker_request(request, actor, start).await?, Instant::now());
        while sent.elapsed() < finish {
            tokio::time::sleep(POLL).await;
            let workers = self.workers().await?;
            let mut read = redis::pipe();
            read.get(keys::of("taken", &id)).get_del(keys::of("outcome", &id));
            match self.query::<(Option<String>, Option<String>)>(&read).await? {
                (_, Some(response)) => return decode(&response),
                (Some(taker), _) if workers.iter().all(|it| it.id != taker) => {
                    return failed("the worker that had taken the request has gone");
                }
                (None, _) if sent.elapsed() > start + POLL => {
                    return failed(&format!("no worker has taken the request in {start:?}"));
                }
                _ => {}
            }
        }
        failed(&format!(
            "no worker has answered in {finish:?}; the request may still be carried out"
        ))
    }

    /// Gives the request's id. The request expires unless a worker takes it within `patience`.
    async fn send_worker_request(
        &self,
        request: &WorkerRequest,
        actor: &str,
        patience: Duration,
    ) -> Result<String, Error> {
        let (id, mut send) = (uuid::Uuid::now_v7().to_string(), redis::pipe());
        send.cmd("SET")
            .arg(keys::of("commission", &id))
            .arg(to_json(&Signed { actor: Some(actor.to_owned()), request }))
            .arg("PX")
            .arg(millis(patience));
        send.rpush(keys::single("commissions"), &id);
        send.cmd("PEXPIRE").arg(keys::single("commissions")).arg(millis(patience));
        self.query::<()>(&send).await.map(|()| id)
    }

    /// The oldest request that has not expired. No other worker gets it.
    pub async fn take_worker_request(&self) -> Result<Option<TakenRequest>, Error> {
        while let (Some::<String>(id),) =
            self.query(redis::pipe().lpop(keys::single("commissions"), None)).await?
        {
            if let (Some::<String>(stored),) =
                self.query(redis::pipe().get_del(keys::of("commission", &id))).await?
            {
                let mut mark = redis::pipe();
                mark.set_ex(keys::of("taken", &id), self.process(), KEEP_TAKEN.as_secs());
                self.query::<()>(&mark).await?;
                let signed = decode::<Signed<WorkerRequest>>(&stored);
                let actor = signed.as_ref().ok().and_then(|signed| signed.actor.clone());
                let actor = actor.unwrap_or_else(|| "api".to_owned());
                return Ok(Some(TakenRequest { id, actor, request: signed.map(|it| it.request) }));
            }
        }
        Ok(None)
    }

    pub async fn answer_worker_request(
        &self,
        id: &str,
        response: &WorkerResponse,
    ) -> Result<(), Error> {
        let mut set = redis::pipe();
        set.cmd("SET")
            .arg(keys::of("outcome", id))
            .arg(to_json(response))
            .arg("PX")
            .arg(millis(KEEP));
        self.query(set.pexpire(keys::of("taken", id), millis(KEEP) as i64)).await
    }
}
