//! Showing terraform only a part of a state, and putting the whole together again.
//!
//! With `-target`, terraform still loads, validates and rewrites every object, so a change costs
//! time in proportion to its stack, and one invalid object stops all the others. Given only the
//! objects concerned, in both its configuration and its state, it does neither.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tfleet_schemas::{Address, to_json};

use crate::Error;
use crate::state::{Name, unreadable};

type Members = BTreeMap<String, Box<RawValue>>;

/// The objects and outputs that are hidden from terraform, which so leaves them unchanged.
#[derive(Debug, Default)]
pub struct Excluded<'a> {
    pub objects: BTreeSet<&'a Address>,
    pub outputs: BTreeSet<&'a str>,
}

/// What was taken out of a state, byte for byte.
#[derive(Default)]
pub(crate) struct ExcludedState {
    pub(crate) resources: BTreeMap<Address, Box<RawValue>>,
    pub(crate) outputs: Members,
}

/// A state file, parsed no further than its objects.
pub(crate) struct RawState {
    pub(crate) others: Members,
    pub(crate) contents: ExcludedState,
}

/// Returns the state that terraform is to see, and the excluded part.
pub(crate) fn split(
    state: Bytes,
    excluded: &Excluded<'_>,
) -> Result<(Bytes, ExcludedState), Error> {
    if excluded.objects.is_empty() && excluded.outputs.is_empty() {
        return Ok((state, ExcludedState::default()));
    }
    let mut file = RawState::parse(&state)?;
    let ExcludedState { resources, outputs } = &mut file.contents;
    let excluded = ExcludedState {
        resources: resources
            .extract_if(.., |address, _| excluded.objects.contains(address))
            .collect(),
        outputs: outputs
            .extract_if(.., |name, _| excluded.outputs.contains(name.as_str()))
            .collect(),
    };
    Ok((file.into_bytes()?, excluded))
}

impl ExcludedState {
    /// Adds the excluded part back to a state that terraform has written.
    pub(crate) fn rejoin(&self, part: Bytes) -> Result<Bytes, Error> {
        if self.resources.is_empty() && self.outputs.is_empty() {
            return Ok(part);
        }
        let mut file = RawState::parse(&part)?;
        file.contents.resources.extend(self.resources.clone());
        file.contents.outputs.extend(self.outputs.clone());
        file.into_bytes()
    }
}

impl RawState {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        fn take<T: DeserializeOwned + Default>(
            members: &mut Members,
            name: &str,
        ) -> Result<T, Error> {
            let raw = members.remove(name);
            raw.map_or_else(
                || Ok(T::default()),
                |raw| serde_json::from_str(raw.get()).map_err(unreadable),
            )
        }
        let mut others = serde_json::from_slice(bytes).map_err(unreadable)?;
        let named = |raw: Box<RawValue>| {
            Ok((serde_json::from_str::<Name>(raw.get()).map_err(unreadable)?.address(), raw))
        };
        let resources = take::<Vec<_>>(&mut others, "resources")?.into_iter().map(named);
        let contents = ExcludedState {
            resources: resources.collect::<Result<_, Error>>()?,
            outputs: take(&mut others, "outputs")?,
        };
        Ok(Self { others, contents })
    }

    pub(crate) fn into_bytes(mut self) -> Result<Bytes, Error> {
        let resources: Vec<_> = self.contents.resources.values().collect();
        self.others.insert("resources".to_owned(), to_raw_value(&resources).map_err(unreadable)?);
        self.others.insert(
            "outputs".to_owned(),
            to_raw_value(&self.contents.outputs).map_err(unreadable)?,
        );
        Ok(to_json(&self.others).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(serial: u64, objects: &[(&str, u32)], outputs: Value) -> Value {
        let object = |(name, size): &(&str, u32)| json!({"mode": "managed", "type": "t", "name": name, "instances": [{"attributes": {"size": size}}]});
        let resources: Vec<_> = objects.iter().map(object).collect();
        json!({"version": 4, "serial": serial, "lineage": "l", "resources": resources, "outputs": outputs})
    }

    #[test]
    fn excluded_objects_are_hidden_and_then_restored_unchanged() {
        let whole = state(1, &[("a", 1), ("b", 1), ("c", 1)], json!({"hidden": 1, "shown": 1}));
        let b = Address::new("t", "b");
        let excluded = Excluded { objects: [&b].into(), outputs: ["hidden"].into() };
        let parse = |bytes: Bytes| serde_json::from_slice::<Value>(&bytes).unwrap();

        let (part, excluded) = split(whole.to_string().into(), &excluded).unwrap();
        assert_eq!(parse(part), state(1, &[("a", 1), ("c", 1)], json!({"shown": 1})));

        let written = state(2, &[("a", 2), ("d", 2)], json!({}));
        assert_eq!(
            parse(excluded.rejoin(written.to_string().into()).unwrap()),
            state(2, &[("a", 2), ("b", 1), ("d", 2)], json!({"hidden": 1}))
        );
    }
}
