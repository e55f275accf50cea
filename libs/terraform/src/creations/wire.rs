//! The parts of the provider's `ApplyResourceChange` call that describe a creation.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::Message;
use rmpv::Value as Packed;
use serde_json::{Value, json};

/// MessagePack's null.
const NULL: &[u8] = &[0xc0];
/// In rmpv's count, which takes two for each level. A record has to stay readable as JSON.
const MAX_DEPTH: usize = 200;

#[derive(Message)]
struct Request {
    #[prost(message, optional, tag = "2")]
    prior_state: Option<DynamicValue>,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    new_state: Option<DynamicValue>,
    #[prost(bytes = "bytes", tag = "2")]
    private: Bytes,
}

#[derive(Message)]
struct DynamicValue {
    #[prost(bytes = "bytes", tag = "1")]
    msgpack: Bytes,
}

/// An object as the state holds it.
pub(super) struct Object {
    pub(super) attributes: Value,
    pub(super) private: String,
}

pub(crate) fn is_creation(request: Bytes) -> bool {
    Request::decode(request).is_ok_and(|it| it.prior_state.is_none_or(|it| it.msgpack == NULL))
}

/// The outer `None` is a response that cannot be read, and the inner one says that nothing was made.
pub(super) fn created(response: Bytes) -> Option<Option<Object>> {
    let Response { new_state, private } = Response::decode(response).ok()?;
    let Some(packed) = new_state.map(|it| it.msgpack).filter(|it| it != NULL) else {
        return Some(None);
    };
    let attributes = rmpv::decode::read_value_with_max_depth(&mut &packed[..], MAX_DEPTH).ok()?;
    Some(Some(Object {
        attributes: to_json(&attributes),
        private: BASE64_STANDARD.encode(private),
    }))
}

/// Terraform's two encodings of a value differ only in how they give a dynamic value its type.
fn to_json(packed: &Packed) -> Value {
    match packed {
        Packed::Boolean(flag) => json!(flag),
        Packed::Integer(number) => number.as_i64().map_or(json!(number.as_u64()), Value::from),
        Packed::F32(_) | Packed::F64(_) => json!(packed.as_f64()),
        Packed::String(text) => json!(text.as_str()),
        Packed::Array(items) => match &items[..] {
            [Packed::Binary(kind), value] => {
                json!({"type": serde_json::from_slice::<Value>(kind).ok(), "value": to_json(value)})
            }
            _ => items.iter().map(to_json).collect(),
        },
        Packed::Map(members) => members
            .iter()
            .map(|(name, it)| (name.as_str().unwrap_or_default(), to_json(it)))
            .collect(),
        // An extension is an unknown value, which terraform stores as null.
        Packed::Nil | Packed::Binary(_) | Packed::Ext(..) => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dynamic_value_keeps_its_type_and_an_unknown_one_is_null() {
        let dynamic = Packed::Array(vec![Packed::Binary(br#""number""#.into()), 1.5.into()]);
        let packed =
            Packed::Map(vec![("a".into(), dynamic), ("b".into(), Packed::Ext(0, vec![0]))]);
        assert_eq!(to_json(&packed), json!({"a": {"type": "number", "value": 1.5}, "b": null}));
    }
}
