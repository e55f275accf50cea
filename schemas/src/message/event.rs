//! Events: what publishers send.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::binding::Attributes;
use super::{Command, Headers, SpecVersion, SyncAttributes};
use crate::resource::{check_size, parse_placed};
use crate::{
    ChangeRequest, Deletion, Digest, Problem, Resource, ValidationContext, parse_deletion,
};

/// Half of RabbitMQ's default limit, and several times a zone of 10,000 records.
pub const MAX_EVENT_BYTES: usize = 8 << 20;
const MAX_ATTRIBUTE_BYTES: usize = 1024;

const PUT: &str = "tfleet.resource.put";
const DELETE: &str = "tfleet.resource.delete";

/// Identifies an event: the digest of its `source` and `id`.
pub type EventKey = Digest;

/// A change to desired state or a command, as a CloudEvent in structured JSON.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Event {
    specversion: SpecVersion,
    /// With `source`, identifies the event. Sent again, it is answered again and not run again.
    pub id: String,
    pub source: String,
    /// Plan the change without storing or applying it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dryrun: bool,
    /// On whose behalf it is sent, for the history. `source` if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// Why the change must go ahead during a freeze.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overridefreeze: Option<String>,
    /// Go to all accounts at once, and not in waves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub immediate: bool,
    /// The sender's trace, as W3C Trace Context has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub set: SyncAttributes,
    #[serde(flatten)]
    pub request: Request,
    /// A JSON Pointer to the document of each change request. One document can stand for many.
    #[serde(skip)]
    origins: Vec<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(tag = "type", content = "data")]
pub enum Request {
    /// Stores the resources: all of them, or none.
    #[serde(rename = "tfleet.resource.put")]
    Put(
        #[serde(serialize_with = "Resource::serialize_documents")]
        #[schemars(with = "PutData")]
        Vec<Resource>,
    ),
    #[serde(rename = "tfleet.resource.delete")]
    Delete(Deletion),
    #[serde(untagged)]
    Command(Command),
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the two shapes that `parse_resources` reads")]
enum PutData {
    One(Box<Resource>),
    Several(Vec<Resource>),
}

impl Request {
    /// Whether it alters desired state.
    pub fn is_change(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Delete(_) | Self::Command(Command::Undo { .. }))
    }

    pub fn requests(&self) -> Vec<ChangeRequest> {
        match self {
            Self::Put(resources) => resources.iter().map(ChangeRequest::from).collect(),
            Self::Delete(deletion) => deletion
                .copies()
                .into_iter()
                .map(|id| ChangeRequest::deleting(id, deletion))
                .collect(),
            Self::Command(_) => Vec::new(),
        }
    }

    /// The same, with [`crate::Version::existing_states`].
    pub fn dry_run_requests(&self) -> Vec<ChangeRequest> {
        let (mut requests, Self::Put(resources)) = (self.requests(), self) else {
            return self.requests();
        };
        let states = resources.iter().filter_map(|it| Some((it.id().key(), it.existing_state()?)));
        let states = std::collections::BTreeMap::from_iter(states);
        for ChangeRequest { version, placements, .. } in &mut requests {
            let needed =
                placements.keys().flat_map(|it| version.controls.needs.resources(&it.account));
            version.existing_states = needed
                .filter_map(|it| Some((it.key.clone(), (*states.get(&it.key)?).clone())))
                .collect();
        }
        requests
    }
}

impl Event {
    pub fn new(source: String, id: String, request: Request) -> Self {
        Self {
            specversion: SpecVersion::V1,
            id,
            source,
            dryrun: false,
            actor: None,
            overridefreeze: None,
            immediate: false,
            traceparent: None,
            set: SyncAttributes::default(),
            request,
            origins: Vec::new(),
        }
    }

    pub fn key(&self) -> EventKey {
        key(&self.source, &self.id)
    }

    pub fn key_of(source: &str, id: &str) -> EventKey {
        key(source, id)
    }

    pub fn actor(&self) -> &str {
        self.actor.as_ref().unwrap_or(&self.source)
    }

    /// A JSON Pointer to the resource at `index` of [`Request::requests`].
    pub fn pointer(&self, index: usize) -> &str {
        self.origins.get(index).map_or("", String::as_str)
    }

    /// What a put has.
    pub fn resources(&self) -> &[Resource] {
        if let Request::Put(resources) = &self.request { resources } else { &[] }
    }

    /// A put of some of the resources, each with its pointer.
    pub fn with_only(&self, is_kept: impl Fn(&Resource) -> bool) -> Self {
        let kept = self.resources().iter().enumerate().filter(|(_, it)| is_kept(it));
        let kept = kept.map(|(index, it)| (self.pointer(index).to_owned(), it.clone()));
        let (origins, resources) = kept.unzip();
        Self { origins, ..self.with_request(Request::Put(resources)) }
    }

    /// The whole that `parts` make, under this event's id. It has the attributes of the last part,
    /// and no pointers, since a reply cannot point into another event.
    pub fn joined(&self, parts: Vec<Self>) -> Result<Self, String> {
        let whole = parts.last().unwrap_or(self).with_request(Request::Put(Vec::new()));
        let (mut all, mut keys) = (Vec::new(), std::collections::BTreeSet::new());
        for part in parts {
            let Request::Put(resources) = part.request else { continue };
            if let Some(twice) = resources.iter().find(|it| !keys.insert(it.id().key())) {
                return Err(format!("duplicate resource: {} is in two parts", twice.id()));
            }
            all.extend(resources);
        }
        Ok(Self {
            id: self.id.clone(),
            source: self.source.clone(),
            request: Request::Put(all),
            ..whole
        })
    }

    /// Another request, under this event's id and attributes.
    pub fn with_request(&self, request: Request) -> Self {
        Self {
            dryrun: self.dryrun,
            actor: self.actor.clone(),
            overridefreeze: self.overridefreeze.clone(),
            immediate: self.immediate,
            traceparent: self.traceparent.clone(),
            set: self.set.clone(),
            ..Self::new(self.source.clone(), self.id.clone(), request)
        }
    }
}

fn key(source: &str, id: &str) -> EventKey {
    Digest::of(&(source, id))
}

/// Why a message cannot even be rejected: there is no event to name in the reply.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the body is not a JSON object: {0}")]
    Json(serde_json::Error),
    #[error("`{0}` must be text of 1 to {MAX_ATTRIBUTE_BYTES} bytes")]
    Identity(&'static str),
}

/// A message that is known to be an event, but not yet to be a valid one.
#[derive(Debug)]
pub struct Received<'a> {
    pub id: String,
    pub source: String,
    attributes: Attributes<'a>,
    /// Why nothing more of it can be read.
    fault: Option<String>,
}

impl<'a> Received<'a> {
    /// Reads an event in structured mode.
    pub fn read(body: &'a [u8]) -> Result<Self, Unreadable> {
        Self::read_with(&Headers::default(), body)
    }

    pub fn read_with(headers: &Headers, body: &'a [u8]) -> Result<Self, Unreadable> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let (attributes, contradiction) = headers.combine(body).map_err(Unreadable::Json)?;
        let size = |name: &str| {
            check_size(&mut serde_json::Deserializer::from_str(attributes.get(name)?.get()))
                .err()
                .map(|why| format!("`{name}` cannot be read: {why}"))
        };
        let fault = match (body.len(), contradiction) {
            (bytes, _) if bytes > MAX_EVENT_BYTES => {
                Some(format!("the event has {bytes} bytes; the limit is {MAX_EVENT_BYTES}"))
            }
            (_, Some(name)) => Some(format!("the header for `{name}` contradicts the event")),
            _ => ["data", "type", "overridefreeze"]
                .into_iter()
                .chain(SyncAttributes::NAMES)
                .find_map(size),
        };
        let identity = |name| {
            text(&attributes, name)
                .filter(|value| (1..=MAX_ATTRIBUTE_BYTES).contains(&value.len()))
                .ok_or(Unreadable::Identity(name))
        };
        Ok(Self { id: identity("id")?, source: identity("source")?, attributes, fault })
    }

    pub fn key(&self) -> EventKey {
        key(&self.source, &self.id)
    }

    /// The event in structured mode, as it came.
    pub fn to_json(&self) -> String {
        crate::to_json(&self.attributes)
    }

    /// Whether it only asks for something, and changes nothing.
    pub fn is_question(&self) -> bool {
        text(&self.attributes, "type")
            .is_some_and(|name| Command::QUESTIONS.contains(&name.as_str()))
    }

    pub fn traceparent(&self) -> Option<String> {
        text(&self.attributes, "traceparent")
    }

    /// The digest of what the event asks for. It leaves out how the JSON is laid out, and the
    /// attributes that a sender may change when it sends the same event again, such as `time`.
    pub fn content(&self) -> Digest {
        let value = |name: &str| {
            let raw = self.attributes.get(name).filter(|_| self.fault.is_none())?.get();
            Some(serde_json::from_str(raw).unwrap_or_else(|_| Value::from(raw)))
        };
        let overrides_freeze = value("overridefreeze").is_some_and(|reason| !reason.is_null());
        let flags = (self.flag("dryrun").ok(), self.flag("immediate").ok(), overrides_freeze);
        let content = Digest::of(&(value("type"), value("data"), flags));
        let set = SyncAttributes::NAMES.map(|name| value(name).filter(|it| !it.is_null()));
        if set.iter().all(Option::is_none) { content } else { Digest::of(&(content, set)) }
    }

    pub fn validate(&self, context: ValidationContext<'_>) -> Result<Event, Vec<Problem>> {
        let whole = |message: String| vec![Problem::new("", message)];
        let (name, data) = self.check_envelope().map_err(whole)?;
        let mut origins = Vec::new();
        let request = match name.as_str() {
            PUT => {
                let resources;
                (origins, resources) = parse_placed(&data, context)?.into_iter().unzip();
                Request::Put(resources)
            }
            DELETE => Request::Delete(parse_deletion(&data, context)?),
            other => Request::Command(Command::read(other, &data, context, &[PUT, DELETE])?),
        };
        let event = Event { origins, ..Event::new(self.source.clone(), self.id.clone(), request) };
        self.with_options(event).map_err(whole)
    }

    fn with_options(&self, event: Event) -> Result<Event, String> {
        let dryrun = self.flag("dryrun")?;
        if dryrun && !event.request.is_change() {
            return Err("a command has no dry run".into());
        }
        let (actor, overridefreeze) =
            (self.optional_text("actor")?, self.optional_text("overridefreeze")?);
        let set = SyncAttributes::read(&self.attributes, dryrun)?;
        let is_for_put = set.sync.is_some() && !matches!(event.request, Request::Put(_));
        if is_for_put || (set.reviewed.is_some() && matches!(event.request, Request::Command(_))) {
            return Err("only a put takes `sync`, and no command takes `reviewed`".into());
        }
        Ok(Event {
            dryrun,
            set,
            actor,
            overridefreeze,
            immediate: self.flag("immediate")?,
            ..event
        })
    }

    /// Gives `type` and `data`.
    fn check_envelope(&self) -> Result<(String, Value), String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if text(&self.attributes, "specversion").as_deref() != Some("1.0") {
            return Err("the event's `specversion` must be \"1.0\"".into());
        }
        // CloudEvents lets unknown attributes pass, but this typo would apply what was only to be planned.
        let misspelt = |name: &&String| {
            *name != "dryrun" && name.replace(['_', '-'], "").eq_ignore_ascii_case("dryrun")
        };
        if let Some(name) = self.attributes.keys().find(misspelt) {
            return Err(format!("the attribute `{name:.40}` is spelt `dryrun`"));
        }
        let name = text(&self.attributes, "type").ok_or("the event has no `type`")?;
        let data = self.attributes.get("data").ok_or("the event has no `data`")?;
        let data = serde_json::from_str(data.get());
        Ok((name, data.map_err(|error| format!("`data` cannot be read: {error}"))?))
    }

    fn flag(&self, name: &str) -> Result<bool, String> {
        match self.attributes.get(name).map(|value| value.get()) {
            None | Some("false" | "\"false\"" | "null") => Ok(false),
            Some("true" | "\"true\"") => Ok(true),
            Some(_) => Err(format!("the event's `{name}` must be true or false")),
        }
    }

    fn optional_text(&self, name: &str) -> Result<Option<String>, String> {
        if self.attributes.get(name).is_none_or(|value| value.get() == "null") {
            return Ok(None);
        }
        let value = text(&self.attributes, name)
            .filter(|text| !text.trim().is_empty() && text.len() <= MAX_ATTRIBUTE_BYTES);
        value.map(Some).ok_or_else(|| {
            format!("the event's `{name}` must be text of 1 to {MAX_ATTRIBUTE_BYTES} bytes")
        })
    }
}

fn text(attributes: &Attributes<'_>, name: &str) -> Option<String> {
    serde_json::from_str(attributes.get(name)?.get()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::to_json;

    fn validate(overrides: Value) -> Result<Event, Vec<Problem>> {
        let mut event = json!({
            "specversion": "1.0", "id": "1", "source": "portal", "type": DELETE,
            "data": {"kind": "iam_user", "name": "bot"},
        });
        event.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        Received::read(to_json(&event).as_bytes()).unwrap().validate(ValidationContext::default())
    }

    fn first_problem(overrides: Value) -> String {
        validate(overrides).unwrap_err().remove(0).message
    }

    #[test]
    fn an_event_that_tfleet_writes_is_read_back() {
        let event = validate(json!({"dryrun": true, "traceparent": "00-1"})).unwrap();
        let written = format!("\u{feff}{}", to_json(&event));
        let read = Received::read(written.as_bytes())
            .unwrap()
            .validate(ValidationContext::default())
            .unwrap();
        assert!(read.dryrun);
        assert_eq!(read.request.requests(), event.request.requests());
    }

    #[test]
    fn a_message_without_an_identity_is_unreadable() {
        for body in ["", "[]", "\u{0}", r#"{"id": "1"}"#, r#"{"id": 1, "source": "portal"}"#] {
            assert!(Received::read(body.as_bytes()).is_err(), "{body:?}");
        }
    }

    #[test]
    fn a_doubtful_dry_run_is_never_taken_for_a_real_one() {
        assert_eq!(
            first_problem(json!({"dry_run": true})),
            "the attribute `dry_run` is spelt `dryrun`"
        );
        assert_eq!(
            first_problem(json!({"dryRun": true})),
            "the attribute `dryRun` is spelt `dryrun`"
        );
        assert_eq!(
            first_problem(json!({"dryrun": "yes"})),
            "the event's `dryrun` must be true or false"
        );
    }

    #[test]
    fn a_command_is_never_carried_out_as_a_dry_run_and_an_override_needs_its_reason() {
        let pause = json!({"type": "tfleet.stack.pause", "data": {"scope": "*"}, "dryrun": true});
        assert_eq!(first_problem(pause), "a command has no dry run");
        assert!(first_problem(json!({"overridefreeze": true})).contains("must be text"));
    }

    #[test]
    fn an_event_past_a_limit_is_rejected() {
        assert!(
            first_problem(json!({"data": "x".repeat(MAX_EVENT_BYTES)})).contains("the limit is")
        );
        let nested = (0..200).fold(json!(0), |inner, _| json!([inner]));
        assert!(first_problem(json!({"data": nested})).contains("recursion limit"));
    }

    #[test]
    fn content_depends_on_what_is_asked_for_and_not_on_layout_or_time() {
        let content = |rest: &str| {
            let body = format!(r#"{{"source": "a", "id": "1", "type": "t", {rest}}}"#);
            Received::read(body.as_bytes()).unwrap().content()
        };
        let first = content(r#""data": {"a": 1, "b": 2}"#);
        assert_eq!(first, content(r#""time": "now", "dryrun": false, "data": {"b":2,"a":1}"#));
        assert_ne!(first, content(r#""data": {"a": 1, "b": 3}"#));
        assert_ne!(first, content(r#""data": {"a": 1, "b": 2}, "dryrun": true"#));
    }

    #[test]
    fn source_and_id_do_not_run_together() {
        let key = |body: &str| Received::read(body.as_bytes()).unwrap().key();
        assert_ne!(key(r#"{"source": "a", "id": "bc"}"#), key(r#"{"source": "ab", "id": "c"}"#));
    }
}
