//! The AsyncAPI document, which describes the AMQP interface.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use tfleet_broker::{EVENTS_EXCHANGE, RESULTS_EXCHANGE};
use tfleet_schemas::{Event, Reply, Status};

use super::openapi::generator;

pub(super) fn document() -> Value {
    let mut generator = generator(SchemaSettings::draft07());
    let (event, reply) = (generator.subschema_for::<Event>(), generator.subschema_for::<Reply>());
    let message = |summary, payload| {
        let traceparent =
            json!({"type": "string", "description": "In the W3C Trace Context format."});
        json!({"summary": summary, "headers": {"type": "object", "properties": {"traceparent": traceparent}}, "payload": payload})
    };
    let exchange = |name| json!({"amqp": {"is": "routingKey", "exchange": {"name": name, "type": "topic", "durable": true}}});
    let link = |path: &str| json!({"$ref": format!("#/{path}")});
    json!({
        "asyncapi": "3.0.0",
        "info": {"title": "tfleet", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0"}},
        "defaultContentType": "application/cloudevents+json",
        "channels": {
            "events": {
                "address": null,
                "description": "Any routing key will do. Under access control, set `user_id`.",
                "messages": {"event": link("components/messages/event")},
                "bindings": exchange(EVENTS_EXCHANGE),
            },
            "replies": {
                "address": null,
                "description": "The queue that an event names in `reply_to`. Replies carry its `correlation_id`.",
                "messages": {"reply": link("components/messages/reply")},
                "bindings": {"amqp": {"is": "queue", "queue": {}}},
            },
            "results": {
                "address": "{account}.{family}.{status}",
                "description": "Every `tfleet.result`, whoever sent its event.",
                "parameters": {
                    "account": {"description": "The account's name."},
                    "family": {"description": "The first segment of the stack."},
                    "status": {"enum": Status::ALL},
                },
                "messages": {"reply": link("components/messages/reply")},
                "bindings": exchange(RESULTS_EXCHANGE),
            },
        },
        "operations": {
            "takeEvent": {"action": "receive", "channel": link("channels/events"), "reply": {"channel": link("channels/replies")}},
            "announceResult": {"action": "send", "channel": link("channels/results")},
        },
        "components": {
            "messages": {
                "event": message("A change to desired state, or a command.", event),
                "reply": message("An acceptance, a rejection or a result.", reply),
            },
            "schemas": generator.take_definitions(true),
        },
    })
}
