//! Converting between tfleet's types and what Redis stores.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tfleet_schemas::{Moment, to_json};

use crate::Error;

/// A Redis hash.
pub(crate) type Fields = BTreeMap<String, String>;

pub(crate) fn decode<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::Unreadable(error.to_string()))
}

pub(crate) fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|error: T::Err| Error::Unreadable(error.to_string()))
}

/// Rounded up, since Redis refuses a time to live of zero.
pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros().div_ceil(1000)).unwrap_or(u64::MAX)
}

pub(crate) fn moment(millis: i64) -> Result<Moment, Error> {
    let moment = jiff::Timestamp::from_millisecond(millis).map(Moment);
    moment.map_err(|error| Error::Unreadable(error.to_string()))
}

/// Each as a JSON string, which a script can store without decoding it.
pub(crate) fn encode_each<'a, T: Serialize + 'a>(
    values: impl IntoIterator<Item = &'a T>,
) -> Vec<String> {
    values.into_iter().map(to_json).collect()
}

/// The next reply of a pipeline whose replies differ in type.
pub(crate) fn take<T: redis::FromRedisValue>(
    replies: &mut impl Iterator<Item = redis::Value>,
) -> Result<T, Error> {
    Ok(redis::from_redis_value(replies.next().unwrap_or_default())
        .map_err(redis::RedisError::from)?)
}

/// Each value as a JSON string, which a script can store without decoding it.
pub(crate) fn encode_values<K: Ord, V: Serialize>(map: &BTreeMap<K, V>) -> BTreeMap<&K, String> {
    map.iter().map(|(key, value)| (key, to_json(value))).collect()
}

pub(crate) fn decode_values<K, V>(fields: &Fields) -> Result<BTreeMap<K, V>, Error>
where
    K: Ord + std::str::FromStr<Err: std::fmt::Display>,
    V: serde::de::DeserializeOwned,
{
    fields.iter().map(|(key, value)| Ok((parse(key)?, decode(value)?))).collect()
}

pub(crate) fn field<T: std::str::FromStr<Err: std::fmt::Display>>(
    fields: &Fields,
    name: &str,
) -> Result<Option<T>, Error> {
    fields.get(name).map(|text| parse(text)).transpose()
}
