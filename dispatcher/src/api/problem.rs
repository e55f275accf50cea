//! Errors, as problem details (RFC 9457).

use std::time::Duration;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{Refusal, Rejected, to_json};

use crate::access::Forbidden;
use crate::commands::CommandError;

pub(super) const CONTENT_TYPE: &str = "application/problem+json";

pub(super) type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ProblemDetails")]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: String,
    title: String,
    pub status: u16,
    pub detail: String,
    /// What is wrong with an event, and where in its `data`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<tfleet_schemas::Problem>,
    /// The path at which people sign in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sign_in: Option<Box<str>>,
    #[serde(skip)]
    retry_after_seconds: u32,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            r#type: "about:blank".to_owned(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: detail.to_string(),
            errors: Vec::new(),
            sign_in: None,
            retry_after_seconds: 0,
        }
    }

    pub(super) fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub(super) fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(super) fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(super) fn too_many(detail: impl ToString, wait: Duration) -> Self {
        let retry_after_seconds = wait.as_secs_f64().ceil().max(1.0) as u32;
        Self { retry_after_seconds, ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub(super) fn is_transient(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response =
            (status, [(header::CONTENT_TYPE, CONTENT_TYPE)], to_json(&self)).into_response();
        let headers = response.headers_mut();
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        } else if self.retry_after_seconds > 0 {
            headers.insert(header::RETRY_AFTER, self.retry_after_seconds.into());
        }
        response
    }
}

fn status_of(refusal: Refusal) -> StatusCode {
    match refusal {
        Refusal::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::Forbidden => StatusCode::FORBIDDEN,
        Refusal::NotFound => StatusCode::NOT_FOUND,
        Refusal::Conflict => StatusCode::CONFLICT,
        Refusal::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<Rejected> for Problem {
    fn from(Rejected { reason, errors, .. }: Rejected) -> Self {
        let first = errors.first().map(ToString::to_string).unwrap_or_default();
        Self { errors, ..Self::new(status_of(reason), first) }
    }
}

impl From<Forbidden> for Problem {
    fn from(error: Forbidden) -> Self {
        Self::forbidden(error)
    }
}

impl From<CommandError> for Problem {
    fn from(error: CommandError) -> Self {
        Self::new(status_of(error.refusal()), error)
    }
}

impl From<tfleet_ledger::Error> for Problem {
    fn from(error: tfleet_ledger::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<tfleet_broker::Error> for Problem {
    fn from(error: tfleet_broker::Error) -> Self {
        Self::unavailable(error)
    }
}
