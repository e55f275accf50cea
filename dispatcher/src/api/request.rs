//! Reading a request's peer address, headers and body.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::ConnectInfo;
use axum::http::header::{self, AsHeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures::StreamExt;

use super::problem::{Problem, Result};

/// The size limit of every body except an event.
pub(super) const SMALL_BODY: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_secs(30);

pub(super) fn peer(parts: &Parts) -> IpAddr {
    let ConnectInfo::<SocketAddr>(address) =
        parts.extensions.get().expect("it is served with addresses");
    address.ip()
}

/// A header's text. A repeated header counts as absent, since the client may have forged one copy.
pub(super) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    let value = values.next().filter(|_| values.next().is_none())?;
    std::str::from_utf8(value.as_bytes()).ok()
}

/// Requiring JSON's media type also blocks cross-site form posts, which cannot set it.
pub(super) async fn read_json(headers: &HeaderMap, body: Body, limit: usize) -> Result<Bytes> {
    let declared = text(headers, header::CONTENT_TYPE).unwrap_or_default();
    let declared = declared.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if !matches!(declared.as_str(), "application/json" | "application/cloudevents+json") {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Type must be application/json",
        ));
    }
    let too_large =
        || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body has over {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let read = async {
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            whole.extend(chunk.map_err(Problem::bad_request)?);
            if whole.len() > limit {
                return Err(too_large());
            }
        }
        Ok(whole.into())
    };
    let too_slow =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {BODY_TIME:?}"));
    tokio::time::timeout(BODY_TIME, read).await.map_err(too_slow)?
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|why| Problem::bad_request(format!("the body cannot be read: {why}")))
}
