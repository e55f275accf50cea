//! The little that tfleet reads and changes in terraform's state.

mod addresses;
mod edit;
mod identities;
mod objects;
mod shared;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tfleet_schemas::{Address, Digest};

use crate::Error;
use crate::shallow::shallow;

const FORMAT: u32 = 4;

/// A state file, kept byte for byte. Its `Debug` shows none of it, since state holds secrets.
#[derive(Clone)]
pub struct State {
    bytes: Bytes,
    serial: u64,
    lineage: String,
    /// The version of the CLI that wrote it.
    written_by: String,
    fingerprint: Digest,
    instances_digest: Digest,
    /// Every managed instance, by its full address.
    instances: BTreeSet<Address>,
    /// The id of each instance that is not deposed. It is empty if the instance has none.
    ids: BTreeMap<Address, String>,
    objects: BTreeMap<Address, Object>,
    outputs: BTreeMap<String, Value>,
    sensitive_outputs: BTreeMap<String, Value>,
    providers: BTreeSet<String>,
}

/// The first instance of a resource. tfleet's own have only one.
#[derive(Clone)]
struct Object {
    id: Option<String>,
    instance: Instance,
    is_only: bool,
}

#[derive(Deserialize)]
struct File<R = Box<RawValue>> {
    version: u32,
    serial: u64,
    lineage: String,
    #[serde(default)]
    terraform_version: String,
    #[serde(default)]
    outputs: BTreeMap<String, Output>,
    #[serde(default = "Vec::new")]
    resources: Vec<R>,
}

#[derive(Deserialize)]
struct Output {
    #[serde(deserialize_with = "shallow")]
    value: Value,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
pub(crate) struct Name {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
}

/// It repeats the fields of [`Name`], since serde cannot flatten beside a raw value.
#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    #[serde(default)]
    provider: String,
    instances: Vec<Instance>,
}

#[derive(Clone, Deserialize)]
struct Instance {
    #[serde(default)]
    schema_version: u64,
    index_key: Option<Value>,
    deposed: Option<String>,
    status: Option<String>,
    attributes: Option<Box<RawValue>>,
    #[serde(default)]
    dependencies: Vec<Address>,
}

impl Name {
    pub(crate) fn address(self) -> Address {
        let module = self.module.map(|module| module + ".").unwrap_or_default();
        let mode = if self.mode == "data" { "data." } else { "" };
        format!("{module}{mode}{}.{}", self.r#type, self.name).into()
    }
}

impl Instance {
    fn id(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Attributes {
            id: String,
        }
        Some(serde_json::from_str::<Attributes>(self.attributes.as_ref()?.get()).ok()?.id)
    }

    fn attribute<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let attributes: BTreeMap<&str, &RawValue> =
            serde_json::from_str(self.attributes.as_ref()?.get()).ok()?;
        serde_json::from_str(attributes.get(name)?.get()).ok()
    }
}

/// serde's own messages quote the values that they refuse.
pub(crate) fn unreadable(error: serde_json::Error) -> Error {
    Error::State(format!("see line {}", error.line()))
}

impl State {
    pub fn parse(bytes: Bytes) -> Result<Self, Error> {
        let file: File<Resource> = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if file.version != FORMAT {
            return Err(Error::State(format!("it has format {}", file.version)));
        }

        let (mut objects, mut ids, mut providers) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        let (mut instances, mut every_identity) = (BTreeSet::new(), BTreeSet::new());
        for Resource { module, mode, r#type, name, provider, instances: own } in file.resources {
            let (is_managed, is_only) = (mode != "data", own.len() == 1);
            let (address, mut first) = (Name { module, mode, r#type, name }.address(), None);
            for instance in own {
                let id = instance.id();
                if is_managed {
                    let full = full_address(&address, instance.index_key.as_ref());
                    let Instance { deposed, status, .. } = &instance;
                    if deposed.is_none() {
                        ids.insert(full.clone(), id.clone().unwrap_or_default());
                    }
                    every_identity.insert((
                        full.clone(),
                        deposed.clone(),
                        id.clone(),
                        status.clone(),
                    ));
                    instances.insert(full);
                }
                first.get_or_insert(Object { id, instance, is_only });
            }
            if let Some(object) = first {
                objects.insert(address, object);
                providers.insert(provider);
            }
        }
        let identities: Vec<_> = objects
            .iter()
            .map(|(address, object)| (address, &object.id, &object.instance.status))
            .collect();
        let (sensitive, outputs): (Vec<_>, Vec<_>) =
            file.outputs.into_iter().partition(|(_, it)| it.sensitive);
        let values = |all: Vec<(String, Output)>| {
            all.into_iter().map(|(name, it)| (name, it.value)).collect()
        };
        Ok(Self {
            serial: file.serial,
            lineage: file.lineage,
            written_by: file.terraform_version,
            fingerprint: Digest::of(&identities),
            instances_digest: Digest::of(&every_identity),
            instances,
            ids,
            outputs: values(outputs),
            sensitive_outputs: values(sensitive),
            objects,
            providers,
            bytes,
        })
    }

    /// A state that has never been written and holds nothing.
    pub fn empty() -> Self {
        let lineage = uuid::Uuid::new_v4().to_string();
        let file = json!({
            "version": FORMAT, "terraform_version": "1.5.0", "serial": 0, "lineage": lineage,
            "outputs": {}, "resources": [],
        });
        let (objects, outputs, sensitive_outputs, providers) = Default::default();
        let fingerprint = Digest::of(&json!([]));
        Self {
            bytes: file.to_string().into(),
            serial: 0,
            lineage,
            written_by: String::new(),
            instances_digest: fingerprint.clone(),
            instances: BTreeSet::new(),
            ids: BTreeMap::new(),
            fingerprint,
            objects,
            outputs,
            sensitive_outputs,
            providers,
        }
    }

    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Tells this write of the state from every other.
    pub fn version_digest(&self) -> Digest {
        Digest::of(&(&self.lineage, self.serial, &self.fingerprint))
    }

    /// Changes when the first instance of a resource is added, removed, exchanged or tainted, but
    /// not with a refresh. Manifests store it.
    pub fn fingerprint(&self) -> &Digest {
        &self.fingerprint
    }

    /// The same for every managed instance, deposed ones included.
    pub fn instances_digest(&self) -> &Digest {
        &self.instances_digest
    }

    /// The managed instances, each with its `count` or `for_each` key.
    pub fn instances(&self) -> &BTreeSet<Address> {
        &self.instances
    }

    /// The resources, data sources included, without their instances' keys.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.objects.keys()
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.objects.contains_key(address)
    }

    pub fn id_of(&self, address: &Address) -> Option<&str> {
        self.objects.get(address)?.id.as_deref()
    }

    /// The id of the object at an instance's address. It is empty if the object has none.
    pub(crate) fn current_id(&self, instance: &Address) -> Option<&str> {
        self.ids.get(instance).map(String::as_str)
    }

    /// `None` if it is absent, null or of another type.
    pub fn attribute<T: DeserializeOwned>(&self, address: &Address, name: &str) -> Option<T> {
        self.objects.get(address)?.instance.attribute(name)
    }

    /// All attributes of an object that is its resource's only one, is sound, and has that version of
    /// the provider's schema.
    pub fn attributes<T: DeserializeOwned>(
        &self,
        address: &Address,
        schema_version: u64,
    ) -> Option<T> {
        let Object { instance, is_only, .. } = self.objects.get(address)?;
        let Instance { index_key: None, deposed: None, status: None, attributes, .. } = instance
        else {
            return None;
        };
        let attributes = attributes
            .as_ref()
            .filter(|_| *is_only && instance.schema_version == schema_version)?;
        serde_json::from_str(attributes.get()).ok()
    }

    /// The objects that terraform deletes only after this one.
    pub fn dependencies(&self, address: &Address) -> &[Address] {
        self.objects.get(address).map_or(&[], |it| &it.instance.dependencies)
    }

    /// Whether any object belongs to the provider of that alias, which is then needed to delete it.
    pub fn uses_provider(&self, alias: &str) -> bool {
        self.providers
            .iter()
            .any(|provider| provider.rsplit_once("].").is_some_and(|(_, own)| own == alias))
    }

    /// Without the sensitive ones.
    pub fn outputs(&self) -> &BTreeMap<String, Value> {
        &self.outputs
    }

    /// With the sensitive ones, and with whether each is.
    pub fn all_outputs(&self) -> BTreeMap<String, (Value, bool)> {
        let sides = [(&self.outputs, false), (&self.sensitive_outputs, true)];
        let all = sides.into_iter().flat_map(|(side, sensitive)| {
            side.iter().map(move |(name, value)| (name.clone(), (value.clone(), sensitive)))
        });
        all.collect()
    }

    pub(crate) fn providers(&self) -> &BTreeSet<String> {
        &self.providers
    }

    /// The next write of this state, having forgotten everything.
    pub fn emptied(&self) -> Result<Self, Error> {
        let edited =
            self.edited(|file| (file["resources"], file["outputs"]) = (json!([]), json!({})))?;
        edited.succeeding(self)
    }

    pub fn has_tainted(&self) -> bool {
        self.objects.values().any(|object| object.instance.status.as_deref() == Some("tainted"))
    }

    /// This state's contents as the write that follows `previous`.
    pub fn succeeding(&self, previous: &Self) -> Result<Self, Error> {
        self.with_member("serial", &json!(previous.serial.max(self.serial) + 1))
    }

    /// The next write of this state, with no object marked for replacement.
    pub fn untainted(&self) -> Result<Self, Error> {
        let edited = self.edited(|file| {
            let instances =
                elements(&mut file["resources"]).flat_map(|each| elements(&mut each["instances"]));
            instances
                .filter_map(Value::as_object_mut)
                .for_each(|instance| drop(instance.remove("status")));
        })?;
        edited.succeeding(self)
    }

    /// The next write of this state, having forgotten some objects.
    pub fn without(&self, gone: &BTreeSet<Address>) -> Result<Self, Error> {
        let is_gone = |resource: &Value| {
            let part = |name: &str| resource[name].as_str().unwrap_or_default();
            let in_root = part("module").is_empty() && part("mode") == "managed";
            in_root && gone.contains(&Address::new(part("type"), part("name")))
        };
        let edited = self.edited(|file| {
            if let Some(resources) = file["resources"].as_array_mut() {
                resources.retain(|resource| !is_gone(resource));
                if resources.is_empty() {
                    file["outputs"] = json!({});
                }
            }
        })?;
        edited.succeeding(self)
    }

    /// The bytes for a CLI whose registry is `host`. OpenTofu and Terraform each record their own
    /// registry as a provider's origin, and Terraform cannot use OpenTofu's.
    pub(crate) fn bytes_for(&self, host: &str, other_host: &str) -> Result<Bytes, Error> {
        let origin = |host| format!("provider[\"{host}/hashicorp/");
        let rename = |file: &mut Value| {
            for resource in elements(&mut file["resources"]) {
                if let Some(Value::String(provider)) = resource.get_mut("provider") {
                    *provider = provider.replace(&origin(other_host), &origin(host));
                }
            }
        };
        let mentioned =
            std::str::from_utf8(&self.bytes).is_ok_and(|text| text.contains(other_host));
        Ok(if mentioned { self.edited(rename)?.bytes } else { self.bytes() })
    }

    /// Every word of every address: the types among them are what the provider's schema must cover.
    pub(crate) fn possible_types(&self) -> BTreeSet<&str> {
        self.addresses().flat_map(|address| address.as_str().split('.')).collect()
    }
}

fn full_address(resource: &Address, key: Option<&Value>) -> Address {
    let key = key.filter(|key| !key.is_null()).map(|key| format!("[{key}]"));
    format!("{resource}{}", key.unwrap_or_default()).into()
}

fn elements(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    value.as_array_mut().into_iter().flatten()
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("State").field("serial", &self.serial).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(instance: Value) -> State {
        let file = json!({
            "version": 4, "serial": 7, "lineage": "l",
            "outputs": {"shown": {"value": 1}, "hidden": {"value": "s3cret", "sensitive": true}},
            "resources": [{
                "mode": "managed", "type": "aws_iam_user", "name": "bot", "instances": [instance],
                "provider": "provider[\"theirs/hashicorp/aws\"]",
            }],
        });
        State::parse(file.to_string().into()).unwrap()
    }

    #[test]
    fn sensitive_outputs_are_left_out() {
        assert_eq!(state(json!({})).outputs(), &BTreeMap::from([("shown".to_owned(), json!(1))]));
    }

    #[test]
    fn the_fingerprint_follows_objects_and_not_their_attributes() {
        let user = |id, path| state(json!({"attributes": {"id": id, "path": path}}));
        assert_eq!(user("a", "/").fingerprint(), user("a", "/x/").fingerprint());
        assert_ne!(user("a", "/").fingerprint(), user("b", "/").fingerprint());
        let empty = State::empty();
        assert_eq!(empty.fingerprint(), empty.succeeding(&empty).unwrap().fingerprint());
    }

    #[test]
    fn every_instance_of_a_resource_counts_towards_the_digest_of_instances() {
        let with = |keys: &[&str]| {
            let instance = |key| json!({"index_key": key, "attributes": {"id": key}});
            let instances: Vec<_> = keys.iter().map(instance).collect();
            let resource =
                json!({"mode": "managed", "type": "t", "name": "n", "instances": instances});
            let file = json!({"version": 4, "serial": 1, "lineage": "l", "resources": [resource]});
            State::parse(file.to_string().into()).unwrap()
        };
        assert_ne!(with(&["a"]).instances_digest(), with(&["a", "b"]).instances_digest());
        let addresses: Vec<_> =
            with(&["a", "b"]).instances().iter().map(Address::to_string).collect();
        assert_eq!(addresses, [r#"t.n["a"]"#, r#"t.n["b"]"#]);
    }

    #[test]
    fn untainting_is_a_new_write_that_keeps_the_object() {
        let tainted = state(json!({"status": "tainted", "attributes": {"id": "a"}}));
        let clean = tainted.untainted().unwrap();
        assert_eq!((tainted.has_tainted(), clean.has_tainted(), clean.serial()), (true, false, 8));
        assert_eq!(clean.id_of(&Address::new("aws_iam_user", "bot")), Some("a"));
    }

    #[test]
    fn the_provider_s_origin_is_renamed_and_users_text_is_not() {
        let text = "provider[\"theirs/hashicorp/aws\"]";
        let served =
            state(json!({"attributes": {"note": text}})).bytes_for("ours", "theirs").unwrap();
        let resource = &serde_json::from_slice::<Value>(&served).unwrap()["resources"][0];
        assert_eq!(resource["provider"], "provider[\"ours/hashicorp/aws\"]");
        assert_eq!(resource["instances"][0]["attributes"]["note"], text);
    }

    #[test]
    fn a_value_of_any_depth_survives_an_edit() {
        let deep = "[".repeat(500) + &"]".repeat(500);
        let file = format!(
            r#"{{"version": 4, "serial": 1, "lineage": "l", "outputs": {{"a": {{"value": {deep}}}}}}}"#
        );
        let state = State::parse(file.into()).unwrap();
        let next = state.succeeding(&state).unwrap();
        assert!(next.outputs()["a"].as_str().unwrap().starts_with("(nested more than"));
        assert!(next.serial() == 2 && String::from_utf8_lossy(&next.bytes()).contains(&deep));
    }

    #[test]
    fn an_error_does_not_quote_the_state() {
        let error = State::parse(r#"{"version": "s3cret"}"#.into()).unwrap_err();
        assert_eq!(error.to_string(), "the state is not terraform state of format 4: see line 1");
    }
}
