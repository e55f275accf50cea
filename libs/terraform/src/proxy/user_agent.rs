//! Has a pooled provider name the run in the user agent of its calls to AWS.
//!
//! A provider's environment and configuration outlive the run, so neither can name it. Its
//! `provider_meta` comes with each call, and terraform itself sends none with a deletion.

use bytes::Bytes;
use prost::Message;
use prost::encoding::message::encode;

use super::schema::attributes;

const ATTRIBUTE: &str = "user_agent";

/// The value of `provider_meta`. The default adds nothing.
#[derive(Debug, Clone, Default)]
pub(super) struct UserAgent(Option<DynamicValue>);

#[derive(Clone, Message)]
struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    msgpack: Vec<u8>,
}

impl UserAgent {
    /// `schema` is that of `provider_meta`. A provider refuses a value that lacks any attribute.
    pub(super) fn new(schema: Bytes, products: &[String]) -> Self {
        let fits =
            attributes(schema).is_some_and(|all| all.iter().map(|it| &it.name).eq([ATTRIBUTE]));
        let list = products.iter().map(String::as_str).collect();
        let (value, mut msgpack) = (rmpv::Value::Map(vec![(ATTRIBUTE.into(), list)]), Vec::new());
        let is_encoded = rmpv::encode::write_value(&mut msgpack, &value).is_ok();
        Self((fits && is_encoded && !products.is_empty()).then_some(DynamicValue { msgpack }))
    }

    /// Appends it to a request. Of a field that a message has twice, the later value counts.
    pub(super) fn add_to(&self, method: &str, request: Bytes) -> Bytes {
        let (field, value) = match (method, &self.0) {
            ("ReadResource", Some(value)) => (4, value),
            ("ApplyResourceChange", Some(value)) => (6, value),
            _ => return request,
        };
        let mut request = Vec::from(request);
        encode(field, value, &mut request);
        request.into()
    }
}
