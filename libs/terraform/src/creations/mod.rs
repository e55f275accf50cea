//! What an apply has created and terraform has not yet saved.
//!
//! Terraform saves its state every 20 seconds at best. So each creation is recorded before the
//! provider is asked for it, and again with the object once the provider has answered. After a
//! crash, the answered ones are added to the state, and only the others are in doubt.

mod planned;
mod tracker;
mod wire;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_schemas::Address;

pub use self::tracker::{CreationTracker, SaveCreations};
use self::wire::Object;
pub(crate) use self::wire::is_creation;
use crate::{Error, State};

/// One run's record. Its objects hold secrets, as a state does.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Creations(BTreeMap<Address, Creation>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Creation {
    /// The state's entry for the resource, with only this instance. The instance has no
    /// `attributes` until the provider has answered.
    resource: Value,
    /// The id of the object that it replaces, which is empty if that has none.
    replaces: Option<String>,
    /// The tags that it was to have.
    pub tags: BTreeMap<String, String>,
}

impl Creations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops the creations that a state has.
    pub fn missing_from(mut self, state: &State) -> Self {
        self.0.retain(|address, creation| !creation.is_in(address, state));
        self
    }

    /// The creations whose answer was never seen.
    pub fn in_doubt(&mut self) -> impl Iterator<Item = (&Address, &mut Creation)> {
        self.0.iter_mut().filter(|(_, creation)| !creation.is_answered())
    }

    /// The state with the objects that the provider reported, and their addresses.
    pub fn added_to(&self, state: &State) -> Result<(State, Vec<Address>), Error> {
        let answered = self.0.iter().filter(|(_, creation)| creation.is_answered());
        let (addresses, objects): (Vec<_>, Vec<_>) =
            answered.map(|(address, it)| (address.clone(), &it.resource)).unzip();
        Ok((
            if addresses.is_empty() { state.clone() } else { state.with_objects(&objects)? },
            addresses,
        ))
    }
}

impl Creation {
    pub fn replaces(&self) -> Option<&str> {
        self.replaces.as_deref()
    }

    /// Says which object it made. Terraform's next refresh reads the other attributes.
    pub fn identify(&mut self, id: &str) {
        self.instance()["attributes"] = json!({"id": id});
    }

    fn answer(&mut self, Object { attributes, private }: Object) {
        (self.instance()["attributes"], self.instance()["private"]) = (attributes, private.into());
    }

    fn instance(&mut self) -> &mut Value {
        &mut self.resource["instances"][0]
    }

    fn resource_type(&self) -> &str {
        self.resource["type"].as_str().unwrap_or_default()
    }

    fn is_answered(&self) -> bool {
        self.resource["instances"][0]["attributes"].is_object()
    }

    fn is_in(&self, address: &Address, state: &State) -> bool {
        state.current_id(address).is_some_and(|id| Some(id) != self.replaces())
    }
}

impl std::fmt::Debug for Creations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl std::fmt::Debug for Creation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Creation").finish_non_exhaustive()
    }
}
