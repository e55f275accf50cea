//! The OpenAPI document.

use axum::Json;
use axum::http::Method;
use axum::response::IntoResponse;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::BASE;
use super::problem::{self, Problem};

const PROBLEMS: [(u16, &str); 6] = [
    (400, "A parameter or the body cannot be read."),
    (401, "The caller is not authenticated."),
    (403, "The caller may not do that."),
    (404, "Not found."),
    (429, "Too many requests or streams. See `Retry-After`."),
    (503, "Redis, RabbitMQ, the bucket or every worker is unreachable."),
];
const PROBLEMS_WITH_A_BODY: [(u16, &str); 5] = [
    (408, "The body came too slowly."),
    (409, "The request conflicts with the current state."),
    (413, "The body is too large."),
    (415, "The body is not declared as JSON."),
    (422, "The request is invalid, and nothing was done."),
];

/// A route's path, its `operationId`, and what it does.
pub(super) type RouteInfo = (&'static str, &'static str, &'static str);

/// What a route takes as its body.
pub(super) struct Payload {
    pub(super) schema: Value,
    pub(super) limit: usize,
}

pub(super) struct Document {
    generator: SchemaGenerator,
    paths: Value,
}

/// A handler's response, which can describe itself.
pub(super) trait Documented: IntoResponse + 'static {
    /// OpenAPI's responses, by status.
    fn responses(document: &mut Document) -> Value;
}

impl<T: Serialize + JsonSchema + 'static> Documented for Json<T> {
    fn responses(document: &mut Document) -> Value {
        json!({"200": response("Done.", "application/json", document.schema::<T>())})
    }
}

impl Default for Document {
    fn default() -> Self {
        Self { generator: generator(SchemaSettings::draft2020_12()), paths: json!({}) }
    }
}

impl Document {
    pub(super) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().into()
    }

    /// The schema itself, where [`Self::schema`] would give a reference to it.
    pub(super) fn inline<T: JsonSchema>(&mut self) -> Value {
        T::json_schema(&mut self.generator).into()
    }

    pub(super) fn describe<P: JsonSchema, R: Documented>(
        &mut self,
        method: &Method,
        (path, id, summary): RouteInfo,
        payload: Option<Payload>,
    ) {
        let (path, mut responses) = (path.replace("{*", "{"), R::responses(self));
        let problems =
            PROBLEMS.iter().chain(PROBLEMS_WITH_A_BODY.iter().filter(|_| payload.is_some()));
        for (status, meaning) in problems {
            responses[status.to_string()] =
                response(meaning, problem::CONTENT_TYPE, self.schema::<Problem>());
        }
        let parameters = parameters(&path, &self.inline::<P>());
        let mut operation = json!({"operationId": id, "summary": summary, "parameters": parameters, "responses": responses});
        if let Some(Payload { schema, limit }) = payload {
            operation["requestBody"] = json!({
                "required": true,
                "description": format!("At most {limit} bytes."),
                "content": {"application/json": {"schema": schema}},
            });
        }
        self.paths[format!("{BASE}{path}")][method.as_str().to_ascii_lowercase()] = operation;
    }

    pub(super) fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "tfleet", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0"}},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": self.generator.take_definitions(true),
            },
        })
    }
}

pub(super) fn generator(settings: SchemaSettings) -> SchemaGenerator {
    settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator()
}

pub(super) fn response(description: &str, media_type: &str, schema: Value) -> Value {
    json!({"description": description, "content": {media_type: {"schema": schema}}})
}

fn parameters(path: &str, of_struct: &Value) -> Vec<Value> {
    let parameter = |(name, schema): (&String, &Value)| {
        json!({
            "name": name,
            "in": if path.contains(&format!("{{{name}}}")) { "path" } else { "query" },
            "required": of_struct["required"].as_array().is_some_and(|all| all.contains(&json!(name))),
            "description": schema["description"].as_str().unwrap_or_default(),
            "schema": without_null(schema),
        })
    };
    of_struct["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

/// A query has no way to say null: an optional parameter is just left out.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema["anyOf"].get(0).unwrap_or(schema).clone();
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    schema
}
