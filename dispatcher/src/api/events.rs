//! Events in. A route for a command only spells that command as an event, so that there is one way in.

use std::marker::PhantomData;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tfleet_ledger::{EventOrigin, KnownEvent};
use tfleet_schemas::{
    Accepted, Command, Event, EventKey, MAX_EVENT_BYTES, PlanId, Received, Reply, ReplyBody,
    RolloutId, Scope, StackResult,
};
use tokio::time::{Instant, sleep};

use super::caller::Call;
use super::limits::{self, SMALL_BODY};
use super::openapi::{Document, Documented, response};
use super::problem::{Problem, Result};
use super::table::{About, Parameters, Payload, Table};
use crate::intake::Envelope;

const POLL: Duration = Duration::from_millis(50);

/// An event's acceptance, and what has come of it so far.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[serde(flatten)]
    pub accepted: Accepted,
    /// The latest of each stack that has one.
    pub results: Vec<StackResult>,
    /// Whether every stack has the result that `until` asks for.
    pub done: bool,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Patience {
    #[serde(default)]
    wait: Seconds,
    #[serde(default)]
    until: Until,
}

/// How many seconds to wait for results.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u64")]
#[schemars(inline, extend("maximum" = Seconds::MAX))]
struct Seconds(u64);

/// Which result of each stack to wait for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    #[default]
    First,
    Final,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfEvent {
    source: String,
    id: String,
    #[serde(default)]
    wait: Seconds,
    #[serde(default)]
    until: Until,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfPlan {
    pub(super) plan_id: PlanId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfRollout {
    rollout_id: RolloutId,
}

/// A command's answer, which is known to be a `T`.
struct Answer<T>(Option<Value>, PhantomData<fn() -> T>);

impl Table {
    pub(super) fn events(&mut self, about: About) {
        let payload = Payload { schema: self.document.schema::<Event>(), limit: MAX_EVENT_BYTES };
        self.add(about, Some(payload), async |call, patience, body: Bytes| {
            send(&call, &body, patience).await
        });
    }

    /// The route's id is the command's type, and `P` the part of its data that is in the path.
    pub(super) fn command<P: Parameters + Serialize, T: JsonSchema + 'static>(
        &mut self,
        about @ (_, name, _): About,
    ) {
        let payload = self.data_of(about);
        self.add(about, Some(payload), move |call, of_path: P, body: Bytes| async move {
            let event = spell(&call, name, json!(of_path), &body)?;
            let receipt =
                send(&call, event.as_bytes(), Patience { wait: Seconds(0), until: Until::First })
                    .await?;
            Ok(Answer::<T>(receipt.accepted.answer, PhantomData))
        });
    }

    pub(super) fn command_with_results(&mut self, about @ (_, name, _): About) {
        let payload = self.data_of(about);
        self.add(about, Some(payload), move |call, patience, body: Bytes| async move {
            send(&call, spell(&call, name, json!({}), &body)?.as_bytes(), patience).await
        });
    }

    /// The command's `data`, less what the path gives.
    fn data_of(&mut self, (path, name, _): About) -> Payload {
        let commands = self.document.inline::<Command>();
        let mut variants =
            commands["oneOf"].as_array().into_iter().flatten().map(|it| &it["properties"]);
        let variant = variants.find(|it| it["type"]["const"] == name);
        let mut schema = variant.expect("the route names a command")["data"].clone();
        let is_in_body = |field: &str| !path.contains(&format!("{{{field}}}"));
        if let Some(fields) = schema["properties"].as_object_mut() {
            fields.retain(|field, _| is_in_body(field));
        }
        if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
            required.retain(|field| field.as_str().is_some_and(is_in_body));
        }
        Payload { schema, limit: SMALL_BODY }
    }
}

pub(super) async fn recall(
    call: Call,
    OfEvent { source, id, wait, until }: OfEvent,
) -> Result<Receipt> {
    let (key, patience) = (Event::key_of(&source, &id), Patience { wait, until });
    let _seat = patience.seat(&call)?;
    let receipt = read(&call, &key, until).await?;
    let receipt =
        receipt.ok_or_else(|| Problem::not_found("no such event is known: send it again"))?;
    await_results(&call, &key, receipt, patience).await
}

async fn send(call: &Call, body: &[u8], patience: Patience) -> Result<Receipt> {
    let received = Received::read(body).map_err(Problem::bad_request)?;
    let _seat = patience.seat(call)?;
    let traceparent = call.header("traceparent");
    let arrival =
        Envelope { who: call.who.clone(), reply_to: None, traceparent, is_patient: false };
    let replies = call.fleet().receive(&received, arrival).await?;
    call.fleet().stored.notify_one();
    let receipt = Receipt::of(replies, patience.until)?.for_eyes_of(call)?;
    await_results(call, &received.key(), receipt, patience).await
}

/// Once the event is stored, neither the time running out nor Redis being away is an error.
async fn await_results(
    call: &Call,
    event: &EventKey,
    mut receipt: Receipt,
    patience: Patience,
) -> Result<Receipt> {
    let (deadline, mut seen) = (Instant::now() + Duration::from_secs(patience.wait.0), None);
    while !receipt.done && Instant::now() < deadline && call.still_holds() {
        sleep(POLL).await;
        let Ok(progress) = call.fleet().ledger.progress(event).await else { break };
        if seen.replace(progress) != Some(progress) {
            let Ok(Some(newer)) = read(call, event, patience.until).await else { break };
            receipt = newer;
        }
    }
    Ok(receipt)
}

async fn read(call: &Call, event: &EventKey, until: Until) -> Result<Option<Receipt>> {
    let sender = call.who.verified_name().filter(|_| !call.who.sees_all_of(&Scope::Fleet));
    match call
        .fleet()
        .ledger
        .recall(event, &EventOrigin { sender, ..EventOrigin::default() })
        .await?
    {
        KnownEvent::New => Ok(None),
        KnownEvent::Foreign => Err(Problem::forbidden("the event is another sender's")),
        KnownEvent::Replies(replies) => Receipt::of(replies, until)?.for_eyes_of(call).map(Some),
    }
}

fn spell(call: &Call, name: &str, of_path: Value, body: &[u8]) -> Result<String> {
    let mut data: Map<String, Value> = limits::parse(body)?;
    for (field, value) in of_path.as_object().into_iter().flatten() {
        if data.insert(field.clone(), value.clone()).is_some() {
            return Err(Problem::bad_request(format!(
                "`{field}` is in the path, and not in the body"
            )));
        }
    }
    // One key for two different requests must not give the second the first one's answer.
    let repeatable =
        call.header("idempotency-key").map(|key| EventKey::of(&(&call.who.name, key, name, &data)));
    let id = repeatable.map_or_else(|| uuid::Uuid::now_v7().to_string(), |id| id.to_string());
    let event = json!({"specversion": "1.0", "source": "tfleet-api", "id": id, "actor": call.who.name, "type": name, "data": data});
    Ok(event.to_string())
}

impl Receipt {
    fn of(replies: Vec<Reply>, until: Until) -> Result<Self> {
        let (mut accepted, mut results) = (None, Vec::new());
        for reply in replies {
            match reply.body {
                ReplyBody::Accepted(it) => accepted = Some(it),
                ReplyBody::Rejected(rejected) => return Err(rejected.into()),
                ReplyBody::Result(result) => results.push(*result),
            }
        }
        let accepted =
            accepted.ok_or_else(|| Problem::not_found("only a part of the event is known"))?;
        let counts =
            |it: &&StackResult| until == Until::First || it.outcome.verdict.status.is_final();
        let done = results.iter().filter(counts).count() >= accepted.stacks.len();
        Ok(Self { accepted, results, done })
    }

    /// An event that came over an open queue is nobody's, and a sender's grants can shrink.
    fn for_eyes_of(self, call: &Call) -> Result<Self> {
        match self.accepted.stacks.iter().all(|stack| call.who.sees(stack)) {
            true => Ok(self),
            false => Err(Problem::forbidden("the event concerns stacks that you may not see")),
        }
    }
}

impl Patience {
    fn seat(self, call: &Call) -> Result<Option<limits::Seat>> {
        (self.wait.0 > 0).then(|| call.seat()).transpose()
    }
}

impl Seconds {
    const MAX: u64 = 300;
}

impl TryFrom<u64> for Seconds {
    type Error = String;

    fn try_from(seconds: u64) -> std::result::Result<Self, String> {
        (seconds <= Self::MAX)
            .then_some(Self(seconds))
            .ok_or_else(|| format!("`wait` is at most {}", Self::MAX))
    }
}

impl IntoResponse for Receipt {
    fn into_response(self) -> Response {
        (if self.done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(self)).into_response()
    }
}

impl Documented for Receipt {
    fn responses(document: &mut Document) -> Value {
        let mut with = |meaning| response(meaning, "application/json", document.schema::<Self>());
        json!({"200": with("Every stack has its result."), "202": with("It is stored, and results are to come.")})
    }
}

impl<T> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        Json(self.0).into_response()
    }
}

impl<T: JsonSchema + 'static> Documented for Answer<T> {
    fn responses(document: &mut Document) -> Value {
        json!({"200": response("Done.", "application/json", document.schema::<T>())})
    }
}
