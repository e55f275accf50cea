//! Single objects of a state: taking them out, putting them in, and finding their secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tfleet_schemas::{Address, Redactor};

use super::{File, Name, State, elements, full_address};
use crate::Error;

impl State {
    /// The state's entry for each of these instances, with only that instance.
    pub(crate) fn objects_at(&self, addresses: &BTreeSet<Address>) -> Vec<(Address, Value)> {
        let mut found = Vec::new();
        for (block, mut resource) in self.readable_resources() {
            for instance in elements(&mut resource["instances"].take()) {
                let address = full_address(&block, instance.get("index_key"));
                if addresses.contains(&address) && instance["deposed"].is_null() {
                    let mut own = resource.clone();
                    own["instances"] = json!([instance]);
                    found.push((address, own));
                }
            }
        }
        found
    }

    /// The next write of this state, with more objects. An object that was at the same address is
    /// deposed, so terraform plans to delete it if it still exists.
    pub(crate) fn with_objects(&self, objects: &[&Value]) -> Result<Self, Error> {
        let block =
            |it: &Value| ["module", "mode", "type", "name"].map(|part| it[part].to_string());
        let edited = self.edited(|file| {
            let Some(resources) = file["resources"].as_array_mut() else { return };
            let mut places = BTreeMap::from_iter(resources.iter().map(block).zip(0..));
            for &object in objects {
                let place = *places.entry(block(object)).or_insert(resources.len());
                let new = &object["instances"][0];
                let Some(known) = resources.get_mut(place) else {
                    resources.push(object.clone());
                    continue;
                };
                let is_replaced = |it: &&mut Value| {
                    it["index_key"] == new["index_key"] && it["deposed"].is_null()
                };
                for old in elements(&mut known["instances"]).filter(is_replaced) {
                    old["deposed"] = uuid::Uuid::new_v4().to_string()[..8].into();
                }
                known["instances"].as_array_mut().into_iter().for_each(|all| all.push(new.clone()));
            }
        })?;
        edited.succeeding(self)
    }

    /// Teaches a redactor the attributes that are marked sensitive, in the resources of some types.
    pub fn teach(&self, redactor: &Redactor, is_wanted: impl Fn(&str) -> bool) {
        for (_, resource) in self.readable_resources() {
            let is_wanted = resource["type"].as_str().is_some_and(&is_wanted);
            for instance in
                resource["instances"].as_array().filter(|_| is_wanted).into_iter().flatten()
            {
                let paths = instance["sensitive_attributes"].as_array().into_iter().flatten();
                for steps in paths.filter_map(Value::as_array) {
                    redactor.learn(steps.iter().fold(&instance["attributes"], step));
                }
            }
        }
    }

    fn readable_resources(&self) -> impl Iterator<Item = (Address, Value)> {
        let read = |raw: Box<RawValue>| {
            let name: Name = serde_json::from_str(raw.get()).ok()?;
            Some((name.address(), serde_json::from_str(raw.get()).ok()?))
        };
        let file = serde_json::from_slice::<File>(&self.bytes);
        file.into_iter().flat_map(|file| file.resources).filter_map(read)
    }
}

/// Follows one step of a path: an attribute's name, or a key with its type.
fn step<'a>(value: &'a Value, step: &Value) -> &'a Value {
    let key = step["value"].get("value").unwrap_or(&step["value"]);
    let next = match key.as_u64() {
        Some(index) => &value[index as usize],
        None => &value[key.as_str().unwrap_or_default()],
    };
    // An attribute of a dynamic type is stored with that type.
    let is_typed = next.as_object().is_some_and(|it| it.keys().eq(["type", "value"]));
    if is_typed { &next["value"] } else { next }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(instance: Value) -> Value {
        json!({"mode": "managed", "type": "t", "name": "n", "instances": [instance]})
    }

    #[test]
    fn an_object_joins_its_siblings_and_deposes_the_one_that_it_replaces() {
        let [old, sibling, new] = [(0, "old"), (1, "sibling"), (0, "new")]
            .map(|(key, id)| object(json!({"index_key": key, "attributes": {"id": id}})));
        let state = State::empty().with_objects(&[&old, &sibling, &new]).unwrap();
        let first = Address::from("t.n[0]".to_owned());
        assert_eq!((state.instances().len(), state.current_id(&first)), (2, Some("new")));
        assert_eq!(state.objects_at(&[first.clone()].into()), [(first, new)]);
        assert!(String::from_utf8_lossy(&state.bytes()).contains("deposed"));
    }

    #[test]
    fn a_marked_part_of_a_dynamic_attribute_is_a_secret_and_its_type_is_not() {
        let input =
            json!({"type": ["map", "string"], "value": {"key": "s3cret", "other": "shown"}});
        let path = json!([{"type": "get_attr", "value": "input"}, {"type": "index", "value": {"value": "key", "type": "string"}}]);
        let marked =
            object(json!({"attributes": {"input": input}, "sensitive_attributes": [path]}));
        let redactor = Redactor::default();
        State::empty().with_objects(&[&marked]).unwrap().teach(&redactor, |_| true);
        assert_eq!(redactor.redact("s3cret shown string"), "(sensitive) shown string");
    }
}
