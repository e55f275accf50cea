//! Routes for events and commands. A command's route builds an event and sends it, so commands and
//! events are checked and stored by the same code.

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
    Accepted, Command, Event, EventKey, Headers, MAX_EVENT_BYTES, PlanId, Received, Reply,
    ReplyBody, RolloutId, Scope, StackResult,
};
use tokio::time::{Instant, sleep};

use super::caller::Call;
use super::limits::StreamPermit;
use super::openapi::{Document, Documented, Payload, RouteInfo, response};
use super::problem::{Problem, Result};
use super::request::{self, SMALL_BODY};
use super::table::{Parameters, Table};
use crate::service::Transport;

const POLL: Duration = Duration::from_millis(50);

/// An event's acceptance, and its results so far.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[serde(flatten)]
    pub accepted: Accepted,
    /// Names the event, as its results do.
    pub change_id: EventKey,
    /// The latest result of each stack that has one.
    pub results: Vec<StackResult>,
    /// Whether every stack has the result that `until` asks for.
    pub done: bool,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitOptions {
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfAccount {
    account: tfleet_schemas::AccountName,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfChange {
    pub(super) change_id: tfleet_schemas::ChangeId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfGroup {
    group_id: tfleet_schemas::GroupId,
}

/// A command's response, which the OpenAPI document describes as a `T`.
struct CommandResponse<T>(Option<Value>, PhantomData<fn() -> T>);

impl Table {
    pub(super) fn events(&mut self, about: RouteInfo) {
        let payload = Payload { schema: self.document.schema::<Event>(), limit: MAX_EVENT_BYTES };
        self.add(about, Some(payload), async |call, options, body: Bytes| {
            let mut headers = Headers::default();
            for (name, value) in &call.headers {
                headers.add(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            }
            send(&call, &headers, &body, options).await
        });
    }

    /// Adds a command's route. Its id is the command's type. `P` is the part of the data that is in
    /// the path.
    pub(super) fn command<P: Parameters + Serialize, T: JsonSchema + 'static>(
        &mut self,
        about @ (_, name, _): RouteInfo,
    ) {
        let payload = self.data_of(about);
        self.add(about, Some(payload), move |call, of_path: P, body: Bytes| async move {
            let event = command_event(&call, name, json!(of_path), &body)?;
            let receipt = send(
                &call,
                &Headers::default(),
                event.as_bytes(),
                WaitOptions { wait: Seconds(0), until: Until::First },
            )
            .await?;
            Ok(CommandResponse::<T>(receipt.accepted.answer, PhantomData))
        });
    }

    pub(super) fn command_with_results(&mut self, about @ (_, name, _): RouteInfo) {
        let payload = self.data_of(about);
        self.add(about, Some(payload), move |call, options, body: Bytes| async move {
            send(
                &call,
                &Headers::default(),
                command_event(&call, name, json!({}), &body)?.as_bytes(),
                options,
            )
            .await
        });
    }

    /// The schema of the command's `data`, without the fields that are in the path.
    fn data_of(&mut self, (path, name, _): RouteInfo) -> Payload {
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

pub(super) async fn receipt(
    call: Call,
    OfEvent { source, id, wait, until }: OfEvent,
) -> Result<Receipt> {
    let (key, options) = (Event::key_of(&source, &id), WaitOptions { wait, until });
    let _permit = options.stream_permit(&call)?;
    let receipt = read(&call, &key, until).await?;
    let receipt =
        receipt.ok_or_else(|| Problem::not_found("no such event is known: send it again"))?;
    await_results(&call, &key, receipt, options).await
}

async fn send(
    call: &Call,
    headers: &Headers,
    body: &[u8],
    options: WaitOptions,
) -> Result<Receipt> {
    let received = Received::read_with(headers, body).map_err(Problem::bad_request)?;
    let _permit = options.stream_permit(call)?;
    let traceparent = call.header("traceparent");
    let transport =
        Transport { who: call.who.clone(), reply_to: None, traceparent, retries_storage: false };
    let replies = call.dispatcher().receive(&received, transport).await?;
    call.dispatcher().stored.notify_one();
    let receipt = Receipt::of(received.key(), replies, options.until)?.visible_to(call)?;
    await_results(call, &received.key(), receipt, options).await
}

/// The event is already stored, so a timeout or a Redis outage returns the receipt so far, not an
/// error.
async fn await_results(
    call: &Call,
    event: &EventKey,
    mut receipt: Receipt,
    options: WaitOptions,
) -> Result<Receipt> {
    let (deadline, mut seen) = (Instant::now() + Duration::from_secs(options.wait.0), None);
    while !receipt.done && Instant::now() < deadline && call.is_still_authenticated().await {
        sleep(POLL).await;
        let Ok(progress) = call.dispatcher().ledger.progress(event).await else { break };
        if seen.replace(progress) != Some(progress) {
            let Ok(Some(newer)) = read(call, event, options.until).await else { break };
            receipt = newer;
        }
    }
    Ok(receipt)
}

async fn read(call: &Call, event: &EventKey, until: Until) -> Result<Option<Receipt>> {
    let sender = call.who.verified_name().filter(|_| !call.who.sees_all_of(&Scope::Fleet));
    match call
        .dispatcher()
        .ledger
        .find_event(event, &EventOrigin { sender, ..EventOrigin::default() })
        .await?
    {
        KnownEvent::New | KnownEvent::OtherContent => Ok(None),
        KnownEvent::OtherSender => Err(Problem::forbidden("the event is another sender's")),
        KnownEvent::Replies(replies) => {
            Receipt::of(event.clone(), replies, until)?.visible_to(call).map(Some)
        }
    }
}

fn command_event(call: &Call, name: &str, of_path: Value, body: &[u8]) -> Result<String> {
    let mut data: Map<String, Value> = request::parse(body)?;
    for (field, value) in of_path.as_object().into_iter().flatten() {
        if data.insert(field.clone(), value.clone()).is_some() {
            return Err(Problem::bad_request(format!(
                "`{field}` is in the path, and not in the body"
            )));
        }
    }
    // The id covers the request too, so that reusing a key for another request does not return the
    // first one's response.
    let repeatable =
        call.header("idempotency-key").map(|key| EventKey::of(&(&call.who.name, key, name, &data)));
    let id = repeatable.map_or_else(|| uuid::Uuid::now_v7().to_string(), |id| id.to_string());
    let event = json!({"specversion": "1.0", "source": "tfleet-api", "id": id, "actor": call.who.name, "type": name, "data": data});
    Ok(event.to_string())
}

impl Receipt {
    fn of(change_id: EventKey, replies: Vec<Reply>, until: Until) -> Result<Self> {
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
        Ok(Self { accepted, change_id, results, done })
    }

    /// Checks that the caller may see every stack. The sender check is not enough: an event from an
    /// open queue has no sender, and a sender's grants can shrink.
    fn visible_to(self, call: &Call) -> Result<Self> {
        match self.accepted.stacks.iter().all(|stack| call.who.sees(stack)) {
            true => Ok(self),
            false => Err(Problem::forbidden("the event concerns stacks that you may not see")),
        }
    }
}

impl WaitOptions {
    fn stream_permit(self, call: &Call) -> Result<Option<StreamPermit>> {
        (self.wait.0 > 0).then(|| call.stream_permit()).transpose()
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
        json!({"200": with("Every stack has its result."), "202": with("The event is stored, and more results will follow.")})
    }
}

impl<T> IntoResponse for CommandResponse<T> {
    fn into_response(self) -> Response {
        Json(self.0).into_response()
    }
}

impl<T: JsonSchema + 'static> Documented for CommandResponse<T> {
    fn responses(document: &mut Document) -> Value {
        json!({"200": response("Done.", "application/json", document.schema::<T>())})
    }
}
