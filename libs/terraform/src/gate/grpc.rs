//! As much of gRPC as a proxy of unary calls needs.

use std::convert::Infallible;

use bytes::{BufMut, Bytes, BytesMut};
use futures::stream;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

pub(super) const MEDIA_TYPE: &str = "application/grpc";
/// A flag for compression, which plugins do not use, and the message's length.
const HEADER_BYTES: usize = 5;
const ENCODED: &AsciiSet = &CONTROLS.add(b'%');

/// One protobuf message, or why there is none.
pub(super) type Answer = Result<Bytes, Status>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Status {
    pub(super) code: u16,
    pub(super) message: String,
}

impl Status {
    pub(super) const UNIMPLEMENTED: u16 = 12;

    pub(super) fn refused(message: &str) -> Self {
        Self { code: 9, message: message.to_owned() }
    }

    pub(super) fn unimplemented() -> Self {
        Self { code: Self::UNIMPLEMENTED, message: "not served by the provider gate".to_owned() }
    }

    pub(super) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self { code: 14, message: cause.to_string() }
    }
}

pub(super) fn frame(message: &[u8]) -> Bytes {
    let mut framed = BytesMut::with_capacity(HEADER_BYTES + message.len());
    framed.put_u8(0);
    framed.put_u32(u32::try_from(message.len()).unwrap_or(u32::MAX));
    framed.put_slice(message);
    framed.freeze()
}

fn unframe(framed: &Bytes) -> Answer {
    match framed.first_chunk::<HEADER_BYTES>() {
        Some([0, ..]) => Ok(framed.slice(HEADER_BYTES..)),
        _ => Err(Status::unavailable("the message is missing or compressed")),
    }
}

pub(super) async fn read_request(body: Incoming) -> Answer {
    unframe(&body.collect().await.map_err(Status::unavailable)?.to_bytes())
}

pub(super) async fn read_response(response: Response<Incoming>) -> Answer {
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(Status::unavailable)?;
    // A call that fails at once has its status among the headers.
    let fields = body.trailers().unwrap_or(&head.headers);
    let code = fields.get("grpc-status").and_then(|code| code.to_str().ok()?.parse().ok());
    match code {
        Some(0) => unframe(&body.to_bytes()),
        Some(code) => {
            let message = fields.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
            Err(Status { code, message: percent_decode(message).decode_utf8_lossy().into_owned() })
        }
        None => Err(Status::unavailable("the provider's answer was cut short")),
    }
}

pub(super) fn response(answer: Answer) -> Response<BoxBody<Bytes, Infallible>> {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", answer.as_ref().map_or_else(|status| status.code, |_| 0).into());
    if let Err(status) = &answer
        && let Ok(message) = utf8_percent_encode(&status.message, ENCODED).to_string().parse()
    {
        trailers.insert("grpc-message", message);
    }
    let data = answer.ok().map(|message| Frame::data(frame(&message)));
    let frames = data.into_iter().chain([Frame::trailers(trailers)]).map(Ok);

    let mut response = Response::new(BodyExt::boxed(StreamBody::new(stream::iter(frames))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
}
