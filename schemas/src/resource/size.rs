//! Limits on a document's shape, checked before it takes any memory.
//!
//! A mapping of five bytes takes 600 in memory, and each value has its whole path there. So the
//! number of bytes alone bounds nothing.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// What one more copy of a resource takes in the ledger, besides its own fields.
pub(super) const ENTRY_BYTES: usize = 300;

const MAX_VALUES: usize = 1_000_000;
const MAX_MAPPINGS: usize = 200_000;
const MAX_PATH_BYTES: usize = 2048;
const MAX_BYTES_OF_ALL_PATHS: usize = 64 << 20;

/// Takes JSON's text through serde_json's deserializer, or a value that is parsed already.
pub(crate) fn check_size<'de, D: Deserializer<'de>>(document: D) -> Result<(), String> {
    let place = Place { totals: &mut Totals::default(), path_bytes: 0 };
    place.deserialize(document).map_err(|error| error.to_string())
}

#[derive(Default)]
struct Totals {
    values: usize,
    mappings: usize,
    path_bytes: usize,
}

struct Place<'a> {
    totals: &'a mut Totals,
    path_bytes: usize,
}

impl Place<'_> {
    fn inner(&mut self, key_bytes: usize) -> Place<'_> {
        Place { totals: self.totals, path_bytes: self.path_bytes + 1 + key_bytes }
    }
}

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.totals.values += 1;
        self.totals.path_bytes += self.path_bytes;
        let Totals { values, mappings, path_bytes } = *self.totals;
        let limits = [
            (values, MAX_VALUES, "values"),
            (mappings, MAX_MAPPINGS, "mappings"),
            (self.path_bytes, MAX_PATH_BYTES, "bytes in the keys that lead to one value"),
            (path_bytes, MAX_BYTES_OF_ALL_PATHS, "bytes in the keys that lead to all its values"),
        ];
        match limits.into_iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => {
                Err(Error::custom(format!("it is past the limit of {limit} {what}")))
            }
            None => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! scalars {
    ($($method:ident($($kind:ty)?)),+) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.inner(1))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        self.totals.mappings += 1;
        while let Some(key) = members.next_key::<String>()? {
            members.next_value_seed(self.inner(key.len()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        check_size(&mut serde_json::Deserializer::from_str(text)).err().unwrap_or_default()
    }

    #[test]
    fn each_limit_is_named_and_what_is_within_them_passes() {
        let list = |item: &str, count| format!("[{}0]", format!("{item},").repeat(count));
        let under_key = |bytes, inner: &str| format!(r#"{{"{}": {inner}}}"#, "k".repeat(bytes));
        assert_eq!(refusal(&under_key(2000, &list("{}", 30_000))), "");
        assert!(refusal(&list("0", MAX_VALUES)).contains("1000000 values"));
        assert!(refusal(&list("{}", MAX_MAPPINGS + 1)).contains("200000 mappings"));
        assert!(refusal(&under_key(MAX_PATH_BYTES, "0")).contains("lead to one value"));
        assert!(refusal(&under_key(2000, &list("0", 40_000))).contains("lead to all"));
    }
}
