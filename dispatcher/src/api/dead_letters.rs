//! Dead letters. They can come from any sender and contain anything, so only an admin of the whole
//! fleet may use these routes.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_broker::{Broker, DeadLetter};
use tfleet_schemas::Scope;
use tokio::sync::MutexGuard;

use super::caller::Call;
use super::openapi::{Document, Documented, response};
use super::page::{Page, Paging};
use super::problem::{Problem, Result};
use crate::access::Right;

const OCTETS: &str = "application/octet-stream";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetterEntry {
    /// Dead letters with the same body have the same id.
    pub id: String,
    pub reason: String,
    pub bytes: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    pub count: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfLetter {
    id: String,
}

/// Either `id`, or `all`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    id: Option<String>,
    #[serde(default)]
    all: bool,
}

pub(super) struct Octets(Vec<u8>);

pub(super) async fn list(call: Call, paging: Paging) -> Result<Json<Page<DeadLetterEntry>>> {
    let batch = DeadLetterBatch::fetch(&call, None).await?;
    let mut copies = BTreeMap::<_, usize>::new();
    let numbered = batch.chosen().map(DeadLetterEntry::from).map(|letter| {
        (*copies.entry(letter.id.clone()).and_modify(|copy| *copy += 1).or_default(), letter)
    });
    let Page { items, next } = paging.page(numbered, |(copy, it)| format!("{}-{copy:09}", it.id));
    batch.close().await?;
    Ok(Json(Page { items: items.into_iter().map(|(_, letter)| letter).collect(), next }))
}

pub(super) async fn show(call: Call, OfLetter { id }: OfLetter) -> Result<Octets> {
    let batch = DeadLetterBatch::fetch(&call, Some(id)).await?;
    let body = batch.chosen().take(1).flat_map(DeadLetter::body).copied().collect();
    batch.close().await.map(|_| Octets(body))
}

/// Each dead letter is processed here, as its original publisher. Publishing it again would lose
/// that publisher's `user_id`.
pub(super) async fn replay(call: Call, which: Selection) -> Result<Json<Counted>> {
    let (batch, dispatcher) =
        (DeadLetterBatch::fetch(&call, which.id()?).await?, call.dispatcher());
    for delivery in Vec::from_iter(batch.chosen().map(DeadLetter::delivery)) {
        let replies = dispatcher.take(delivery).await.map_err(Problem::unavailable)?;
        dispatcher.reply(delivery, replies).await.map_err(Problem::unavailable)?;
        delivery.ack().await?;
    }
    batch.close().await.map(Json)
}

pub(super) async fn discard(call: Call, which: Selection) -> Result<Json<Counted>> {
    let batch = DeadLetterBatch::fetch(&call, which.id()?).await?;
    for letter in Vec::from_iter(batch.chosen()) {
        letter.discard().await?;
    }
    batch.close().await.map(Json)
}

/// Fetched dead letters. RabbitMQ hides them from other requests until the batch is closed.
struct DeadLetterBatch<'a> {
    broker: &'a Broker,
    letters: Vec<DeadLetter>,
    id: Option<String>,
    _lock: MutexGuard<'a, ()>,
}

impl<'a> DeadLetterBatch<'a> {
    /// Fetches the dead letters. It is an error if `id` is given and none has it.
    async fn fetch(call: &'a Call, id: Option<String>) -> Result<Self> {
        call.who.require(Right::Administer, &Scope::Fleet)?;
        let (broker, _lock) = (&call.dispatcher().broker, call.api.dead_letters.lock().await);
        let batch = Self { broker, letters: broker.dead_letters().await?, id, _lock };
        let Some(id) = batch.id.clone().filter(|_| batch.chosen().next().is_none()) else {
            return Ok(batch);
        };
        batch.close().await?;
        Err(Problem::not_found(format!("no dead letter has the id {id}: see `tfleet dead list`")))
    }

    fn chosen(&self) -> impl Iterator<Item = &DeadLetter> {
        self.letters.iter().filter(|letter| self.id.as_ref().is_none_or(|id| letter.id() == *id))
    }

    async fn close(self) -> Result<Counted> {
        let count = self.chosen().count();
        self.broker.requeue(self.letters).await?;
        Ok(Counted { count })
    }
}

impl Selection {
    fn id(self) -> Result<Option<String>> {
        match self.all == self.id.is_none() {
            true => Ok(self.id),
            false => Err(Problem::bad_request("give either `id`, or `all` as true")),
        }
    }
}

impl From<&DeadLetter> for DeadLetterEntry {
    fn from(letter: &DeadLetter) -> Self {
        Self { id: letter.id(), reason: letter.reason(), bytes: letter.body().len() }
    }
}

impl IntoResponse for Octets {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, OCTETS)], self.0).into_response()
    }
}

impl Documented for Octets {
    fn responses(_: &mut Document) -> Value {
        json!({"200": response("The body, as it was published.", OCTETS, json!({}))})
    }
}
