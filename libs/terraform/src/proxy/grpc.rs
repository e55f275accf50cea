//! As much of gRPC as a proxy needs: whole messages for the calls that it answers or inspects, and
//! streams for the calls that it forwards.

use std::convert::Infallible;

use bytes::{BufMut, Bytes, BytesMut};
use futures::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

pub(super) const MEDIA_TYPE: &str = "application/grpc";
/// A flag for compression, which plugins do not use, and the message's length.
const HEADER_BYTES: usize = 5;
const ENCODED: &AsciiSet = &CONTROLS.add(b'%');

/// One protobuf message, or the status of a call that failed.
pub(super) type Reply = Result<Bytes, Status>;
/// An error in it cancels the call.
pub(super) type RequestBody = UnsyncBoxBody<Bytes, Status>;
pub(super) type ResponseBody = UnsyncBoxBody<Bytes, Infallible>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(super) struct Status {
    pub(super) code: u16,
    pub(super) message: String,
}

impl Status {
    pub(super) const UNIMPLEMENTED: u16 = 12;
    const OK: Self = Self { code: 0, message: String::new() };

    pub(super) fn refused(message: &str) -> Self {
        Self { code: 9, message: message.to_owned() }
    }

    pub(super) fn unimplemented() -> Self {
        Self { code: Self::UNIMPLEMENTED, message: "not served by the provider proxy".to_owned() }
    }

    pub(super) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self { code: 14, message: cause.to_string() }
    }

    fn cut_short() -> Self {
        Self::unavailable("the provider's response was cut short")
    }

    /// It is in a response's trailers, or in its headers if the call failed at once.
    fn read(fields: &HeaderMap) -> Option<Self> {
        let code = fields.get("grpc-status")?.to_str().ok()?.parse().ok()?;
        let message = fields.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
        Some(Self { code, message: percent_decode(message).decode_utf8_lossy().into_owned() })
    }

    pub(super) fn trailers(&self) -> Frame<Bytes> {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", self.code.into());
        if !self.message.is_empty()
            && let Ok(message) = utf8_percent_encode(&self.message, ENCODED).to_string().parse()
        {
            trailers.insert("grpc-message", message);
        }
        Frame::trailers(trailers)
    }
}

pub(super) fn frame(message: &[u8]) -> Bytes {
    let mut framed = BytesMut::with_capacity(HEADER_BYTES + message.len());
    framed.put_u8(0);
    framed.put_u32(u32::try_from(message.len()).unwrap_or(u32::MAX));
    framed.put_slice(message);
    framed.freeze()
}

fn unframe(framed: &Bytes) -> Reply {
    match framed.first_chunk::<HEADER_BYTES>() {
        Some([0, ..]) => Ok(framed.slice(HEADER_BYTES..)),
        _ => Err(Status::unavailable("the message is missing or compressed")),
    }
}

/// The body of a request that is one message.
pub(super) fn request(message: &[u8]) -> RequestBody {
    Full::new(frame(message)).map_err(|never| match never {}).boxed_unsync()
}

pub(super) async fn read_request(body: Incoming) -> Reply {
    unframe(&body.collect().await.map_err(Status::unavailable)?.to_bytes())
}

pub(super) async fn read_response(response: Response<Incoming>) -> Reply {
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(Status::unavailable)?;
    match Status::read(body.trailers().unwrap_or(&head.headers)) {
        Some(Status { code: 0, .. }) => unframe(&body.to_bytes()),
        status => Err(status.unwrap_or_else(Status::cut_short)),
    }
}

/// A response of one message, or of none.
pub(super) fn response(reply: Reply) -> Response<ResponseBody> {
    let trailers = reply.as_ref().err().unwrap_or(&Status::OK).trailers();
    let data = reply.ok().map(|message| Frame::data(frame(&message)));
    with_body(StreamBody::new(stream::iter(data.into_iter().chain([trailers]).map(Ok))))
}

/// Passes a provider's response on as it arrives. `on_end` is called when the provider has ended
/// the call, and is not called if the provider or terraform disconnects first.
pub(super) fn relay(
    response: Response<Incoming>,
    on_end: impl FnOnce() + Send + 'static,
) -> Response<ResponseBody> {
    let (head, body) = response.into_parts();
    let start = Some((body, Status::read(&head.headers), on_end));
    let frames = stream::unfold(start, |open| async move {
        let (mut body, early_status, on_end) = open?;
        let last = match body.frame().await {
            Some(Ok(data)) if data.is_data() => {
                return Some((Ok(data), Some((body, early_status, on_end))));
            }
            Some(Ok(trailers)) => Ok(trailers),
            None => early_status.as_ref().map(Status::trailers).ok_or_else(Status::cut_short),
            Some(Err(error)) => Err(Status::unavailable(error)),
        };
        let last = last.inspect(|_| on_end()).unwrap_or_else(|status| status.trailers());
        Some((Ok(last), None))
    });
    with_body(StreamBody::new(frames))
}

pub(super) fn with_body(
    body: impl Body<Data = Bytes, Error = Infallible> + Send + 'static,
) -> Response<ResponseBody> {
    let mut response = Response::new(body.boxed_unsync());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    response
}
