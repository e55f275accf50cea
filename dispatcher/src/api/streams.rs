//! Server-sent events. Each stream reads the ledger at its client's pace, so nothing is buffered
//! for a slow client, and the client misses nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_ledger::{Cursor, StoredResult};
use tfleet_schemas::{LogQuery, LogSource, Scope, to_json};

use super::caller::Call;
use super::openapi::{Document, Documented, response};
use super::problem::{Problem, Result};
use super::stacks::{self, FleetInfo, Overview};
use super::table::Nothing;
use crate::commands::{Outage, Part};
use crate::status_cache::Summaries;

pub(super) struct Events(Response);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfResults {
    scope: Option<Scope>,
    /// The last `id` that was received. A `Last-Event-ID` header takes precedence.
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfLog {
    of: LogSource,
    /// The last `id` that was received. A `Last-Event-ID` header takes precedence.
    after: Option<String>,
}

/// A stream's source of events, and its position in that source.
trait Follower: Send + 'static {
    /// How long to wait when there is nothing new.
    const POLL: Duration;

    /// The events since the last call, or `None` at the end. The position advances only on success.
    fn next_events(
        &mut self,
        call: &Call,
    ) -> impl Future<Output = Result<Option<Vec<Event>>>> + Send;
}

struct Results {
    scope: Scope,
    cursor: Cursor,
}

/// The query for the next lines, or `None` once the log has ended.
struct Log(Option<LogQuery>);

struct Changes {
    /// What the client has been shown.
    shown: Option<(FleetInfo, Arc<Summaries>)>,
    last_sent: Instant,
}

/// A client that hears nothing for several times as long knows that its dispatcher is stuck.
const HEARTBEAT: Duration = Duration::from_secs(2);

pub(super) async fn results(call: Call, OfResults { scope, after }: OfResults) -> Result<Events> {
    let (ledger, scope) = (&call.dispatcher().ledger, scope.unwrap_or(Scope::Fleet));
    call.who.require_some_of(&scope)?;
    let cursor = match last_id(&call, after) {
        Some(id) => id.parse().map_err(Problem::bad_request)?,
        None => ledger.feed_end().await?,
    };
    let mut first = vec![Event::default().id(cursor.to_string())];
    if !ledger.feed_reaches(cursor).await? {
        first.push(event("gap", &json!({})));
    }
    Events::open(call, first, Results { scope, cursor })
}

pub(super) async fn log(call: Call, OfLog { of, after }: OfLog) -> Result<Events> {
    let resume = |id: String| {
        let (run, skip) = id.split_once(':')?;
        Some(LogQuery {
            of: LogSource::Run(run.parse().ok()?),
            skip: skip.parse::<u32>().ok()? as usize,
        })
    };
    let query = last_id(&call, after).map_or(Some(LogQuery { of, skip: 0 }), resume);
    let mut log =
        Log(Some(query.ok_or_else(|| Problem::bad_request("that is not the id of a line"))?));
    let first = log.next_events(&call).await?.unwrap_or_default();
    Events::open(call, first, log)
}

pub(super) async fn changes(call: Call, _: Nothing) -> Result<Events> {
    let mut changes = Changes { shown: None, last_sent: Instant::now() };
    let first = changes.next_events(&call).await?.unwrap_or_default();
    Events::open(call, first, changes)
}

impl Follower for Results {
    const POLL: Duration = Duration::from_millis(100);

    async fn next_events(&mut self, call: &Call) -> Result<Option<Vec<Event>>> {
        let ledger = &call.dispatcher().ledger;
        let batch = ledger.feed(self.cursor, StoredResult::BATCH).await?;
        let Some(end) = batch.last().map(|entry| entry.cursor) else {
            return Ok(Some(Vec::new()));
        };
        let is_wanted = |stack: &_| self.scope.includes(stack) && call.who.sees(stack);
        let wanted = batch.into_iter().filter(|entry| is_wanted(entry.result.stack()));
        let (cursors, results): (Vec<_>, Vec<_>) = wanted.map(|it| (it.cursor, it.result)).unzip();

        let replies = ledger.outgoing_replies(&results).await?.into_iter().zip(&cursors);
        let mut events: Vec<_> =
            replies.map(|(it, cursor)| event("result", &it.reply).id(cursor.to_string())).collect();
        // An event with only an id moves the client's position past the results that were filtered
        // out.
        events.extend((cursors.last() != Some(&end)).then(|| Event::default().id(end.to_string())));
        self.cursor = end;
        Ok(Some(events))
    }
}

impl Follower for Log {
    const POLL: Duration = Duration::from_millis(200);

    async fn next_events(&mut self, call: &Call) -> Result<Option<Vec<Event>>> {
        let Some(query) = &self.0 else { return Ok(None) };
        let page = call.dispatcher().commands.log_for(query, &call.who).await?;
        let (run, skip) = (&page.run_id, query.skip + page.lines.len());
        let lines = page.lines.iter().zip(query.skip + 1..).map(|(line, number)| {
            event("line", &json!({"run_id": run, "at": line.at, "text": line.text}))
                .id(format!("{run}:{number}"))
        });
        let events =
            lines.chain((!page.live).then(|| event("end", &json!({"run_id": run})))).collect();
        self.0 = page.live.then(|| LogQuery { of: LogSource::Run(run.clone()), skip });
        Ok(Some(events))
    }
}

impl Follower for Changes {
    const POLL: Duration = Duration::from_millis(250);

    async fn next_events(&mut self, call: &Call) -> Result<Option<Vec<Event>>> {
        let is_due = self.last_sent.elapsed() >= HEARTBEAT;
        let mut events = match self.news(call).await {
            Err(problem) if problem.is_transient() && is_due => {
                vec![event("outage", &Outage::new(Part::Redis))]
            }
            news => news?,
        };
        events.extend((events.is_empty() && is_due).then(|| event("heartbeat", &json!({}))));
        if !events.is_empty() {
            self.last_sent = Instant::now();
        }
        Ok(Some(events))
    }
}

impl Changes {
    async fn news(&mut self, call: &Call) -> Result<Vec<Event>> {
        let (mut fleet, all) =
            (stacks::fleet_info(call).await?, call.dispatcher().status_cache.current().await?);
        let (mut events, visible) = (Vec::new(), stacks::visible(call, &all, None)?);
        match &self.shown {
            Some((old_fleet, old))
                if Arc::ptr_eq(old, &all) || old.keys().all(|it| all.contains_key(it)) =>
            {
                events.extend((*old_fleet != fleet).then(|| event("fleet", &fleet)));
                if !Arc::ptr_eq(old, &all) {
                    let changed: Vec<_> = visible
                        .filter(|it| old.get(&it.stack).is_none_or(|old| **old != **it))
                        .collect();
                    events.extend((!changed.is_empty()).then(|| event("stacks", &changed)));
                }
            }
            _ => {
                let overview = Overview { fleet, stacks: visible.cloned().collect() };
                events.push(event("overview", &overview));
                fleet = overview.fleet;
            }
        }
        self.shown = Some((fleet, all.clone()));
        Ok(events)
    }
}

impl Events {
    /// The stream stays open while Redis is unreachable, because a browser does not reconnect after
    /// an error.
    fn open<F: Follower>(call: Call, first: Vec<Event>, follower: F) -> Result<Self> {
        let state = (call.stream_permit()?, call, follower);
        let rest = stream::unfold(state, |(stream_permit, call, mut follower)| async move {
            while call.is_still_authenticated().await {
                match follower.next_events(&call).await {
                    Ok(Some(events)) if !events.is_empty() => {
                        return Some((events, (stream_permit, call, follower)));
                    }
                    Ok(Some(_)) => {}
                    Err(problem) if problem.is_transient() => {}
                    Ok(None) | Err(_) => break,
                }
                tokio::time::sleep(F::POLL).await;
            }
            None
        });
        let events =
            stream::iter([first]).chain(rest).flat_map(stream::iter).map(Ok::<_, Infallible>);
        // nginx would hold events back to fill its buffer.
        let unbuffered = [("x-accel-buffering", "no")];
        Ok(Self((unbuffered, Sse::new(events).keep_alive(KeepAlive::default())).into_response()))
    }
}

fn event(name: &str, data: &impl Serialize) -> Event {
    Event::default().event(name).data(to_json(data))
}

fn last_id(call: &Call, after: Option<String>) -> Option<String> {
    call.header("last-event-id").filter(|id| !id.is_empty()).map(str::to_owned).or(after)
}

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Documented for Events {
    fn responses(_: &mut Document) -> Value {
        json!({"200": response("Server-sent events, each with JSON as its data.", "text/event-stream", json!({}))})
    }
}
