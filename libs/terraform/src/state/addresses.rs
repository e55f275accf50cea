//! `state rm` and `state mv`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfleet_schemas::{Address, StateAddress};

use super::{Name, State, elements, full_address};
use crate::{Error, type_and_name};

impl State {
    /// The instances at an address, or under it if it is a module's or a whole resource's.
    pub fn instances_at(&self, address: &StateAddress) -> impl Iterator<Item = &Address> {
        self.instances.iter().filter(move |it| rest_after(it, address).is_some())
    }

    /// The new address of each instance that a move takes along.
    pub fn moves(
        &self,
        from: &StateAddress,
        to: &StateAddress,
    ) -> Result<BTreeMap<Address, Address>, Error> {
        let mut moves = BTreeMap::new();
        for old in self.instances_at(from) {
            let new = Address::from(format!("{to}{}", rest_after(old, from).unwrap_or_default()));
            let Some((resource, key)) =
                split(&new).filter(|_| type_and_name(old).0 == type_and_name(&new).0)
            else {
                return Err(Error::Module(format!("{old} cannot become {new}")));
            };
            let has_other_keys = |it: &Address| {
                split(it).is_some_and(|(own, own_key)| {
                    own == resource
                        && std::mem::discriminant(&own_key) != std::mem::discriminant(&key)
                        && rest_after(it, from).is_none()
                })
            };
            if self.instances.contains(&new)
                || (self.contains(&resource.to_owned().into())
                    && self.instances.iter().any(has_other_keys))
            {
                return Err(Error::Module(format!(
                    "the state has {new} already, or that resource with keys of another type"
                )));
            }
            moves.insert(old.clone(), new);
        }
        Ok(moves)
    }

    /// The next write of this state. Each of the instances gets its new address or, with none, is forgotten.
    pub fn readdressed(&self, changes: &BTreeMap<Address, Option<Address>>) -> Result<Self, Error> {
        let edited = self.edited(|file| {
            let mut resources = BTreeMap::<Address, Value>::new();
            for resource in elements(&mut file["resources"]) {
                let mut instances = resource["instances"].take();
                let Ok(address) = serde_json::from_value(resource.clone()).map(Name::address)
                else {
                    continue;
                };
                for instance in elements(&mut instances) {
                    let (mut own, mut header) = (address.clone(), resource.clone());
                    match changes.get(&full_address(&address, instance.get("index_key"))) {
                        Some(None) => continue,
                        Some(Some(new)) => own = rename(&mut header, instance, new),
                        None => {}
                    }
                    header["instances"] = json!([]);
                    if let Value::Array(all) =
                        &mut resources.entry(own).or_insert(header)["instances"]
                    {
                        all.push(instance.take());
                    }
                }
            }
            // It is null if it is nested too deep to be read.
            if file["resources"].is_array() {
                file["resources"] = resources.into_values().collect();
            }
        })?;
        edited.succeeding(self)
    }
}

/// Gives the address of the instance's new resource.
fn rename(resource: &mut Value, instance: &mut Value, to: &Address) -> Address {
    let ((address, key), (kind, name)) = (split(to).unwrap_or_default(), type_and_name(to));
    let module = address.strip_suffix(&format!(".{kind}.{name}"));
    (resource["name"], resource["module"], instance["index_key"]) =
        (name.into(), module.into(), key);
    for object in [resource, instance].into_iter().filter_map(Value::as_object_mut) {
        object.retain(|key, it| {
            !(it.is_null() && ["module", "index_key"].contains(&key.as_str())) && key != "each"
        });
    }
    address.to_owned().into()
}

/// An instance's resource, and its key.
fn split(instance: &Address) -> Option<(&str, Value)> {
    let (text, (kind, name)) = (instance.as_str(), type_and_name(instance));
    let own = format!("{kind}.{name}");
    text.match_indices(&own).find_map(|(at, _)| match text.split_at(at + own.len()) {
        (resource, "") => Some((resource, Value::Null)),
        (resource, key) => {
            Some((resource, serde_json::from_str(key.strip_prefix('[')?.strip_suffix(']')?).ok()?))
        }
    })
}

fn rest_after<'a>(instance: &'a Address, prefix: &StateAddress) -> Option<&'a str> {
    let rest = instance.as_str().strip_prefix(prefix.as_str())?;
    (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state() -> State {
        let resource = |module: Option<&str>, name, keys: Value| {
            let instances = keys.as_array().unwrap().iter().map(|key| json!({"index_key": key}));
            json!({"module": module, "mode": "managed", "type": "t", "name": name, "instances": Vec::from_iter(instances)})
        };
        let resources = [
            resource(None, "a", json!([0, 1])),
            resource(None, "ab", json!([null])),
            resource(Some("module.m"), "c", json!(["x.y"])),
        ];
        State::parse(
            json!({"version": 4, "serial": 1, "lineage": "l", "resources": resources})
                .to_string()
                .into(),
        )
        .unwrap()
    }

    fn moved(from: &str, to: &str) -> Result<String, Error> {
        let moves = state().moves(&from.parse().unwrap(), &to.parse().unwrap())?;
        let after =
            state().readdressed(&moves.into_iter().map(|(from, to)| (from, Some(to))).collect())?;
        Ok(Vec::from_iter(after.instances().iter().map(Address::as_str)).join(" "))
    }

    #[test]
    fn an_instance_a_resource_or_a_module_moves_and_nothing_else_does() {
        assert_eq!(
            moved("t.a", "module.n.t.b").unwrap(),
            r#"module.m.t.c["x.y"] module.n.t.b[0] module.n.t.b[1] t.ab"#
        );
        assert_eq!(moved("t.ab", "t.a[2]").unwrap(), r#"module.m.t.c["x.y"] t.a[0] t.a[1] t.a[2]"#);
        assert_eq!(
            moved("module.m", "module.n[0]").unwrap(),
            r#"module.n[0].t.c["x.y"] t.a[0] t.a[1] t.ab"#
        );
    }

    #[test]
    fn a_move_changes_no_type_and_overwrites_nothing() {
        for (from, to) in [("t.ab", "u.ab"), ("t.ab", "t.a[1]"), ("t.ab", "t.a"), ("t.a", "t.b[0]")]
        {
            assert!(moved(from, to).is_err(), "{from} {to}");
        }
    }
}
