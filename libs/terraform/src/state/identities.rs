//! What people know a state's objects by.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use tfleet_schemas::{Address, Redactor};

use super::{File, Name, State};

/// Other providers have ids that are the secret itself, as `random_string` does.
const CLOUDS: [&str; 3] = ["aws_", "google_", "openstack_"];
const ATTRIBUTES: [&str; 12] = [
    "id",
    "arn",
    "name",
    "unique_id",
    "dns_name",
    "domain_name",
    "endpoint",
    "private_dns",
    "private_ip",
    "public_dns",
    "public_ip",
    "access_ip_v4",
];

#[derive(Deserialize)]
struct Resource {
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    index_key: Option<Value>,
    #[serde(default)]
    attributes: Value,
    #[serde(default)]
    sensitive_attributes: Vec<Value>,
}

impl State {
    /// The ids, ARNs, names and addresses of each wanted object. A value that is marked
    /// as sensitive, or that the redactor knows, is left out.
    pub fn identities(
        &self,
        redactor: &Redactor,
        is_wanted: impl Fn(&Address) -> bool,
    ) -> Vec<(Address, BTreeSet<String>)> {
        let file = serde_json::from_slice::<File>(&self.bytes);
        let resources = file.into_iter().flat_map(|file| file.resources).filter_map(|raw| {
            let name: Name = serde_json::from_str(raw.get()).ok()?;
            let is_cloud = CLOUDS.iter().any(|prefix| name.r#type.starts_with(prefix));
            let address = (is_cloud && name.mode == "managed").then(|| name.address());
            let address = address.filter(&is_wanted)?;
            Some((address, serde_json::from_str::<Resource>(raw.get()).ok()?.instances))
        });
        let mut found = Vec::new();
        for (address, instances) in resources {
            for Instance { index_key, attributes, sensitive_attributes } in instances {
                let own = Redactor::default();
                let marked = sensitive_attributes.iter().filter_map(|it| it[0]["value"].as_str());
                let marked = BTreeSet::from_iter(marked);
                // A provider makes an id or an ARN from a name, and marks only the name.
                marked.iter().for_each(|name| own.learn(&attributes[name]));
                let plain = ATTRIBUTES.iter().filter(|name| !marked.contains(*name));
                let values = plain.map(|name| &attributes[name]);
                let values = values.filter(|it| !own.would_hide(it) && !redactor.would_hide(it));
                let ids = values.filter_map(Value::as_str).filter(|it| !it.is_empty());
                let index = index_key.map(|key| format!("[{key}]")).unwrap_or_default();
                found.push((format!("{address}{index}").into(), ids.map(str::to_owned).collect()));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_known_by_its_ids_and_never_by_a_secret() {
        let resource = |kind: &str, instance: Value| json!({"mode": "managed", "type": kind, "name": "x", "instances": [instance]});
        let marked = json!([[{"type": "get_attr", "value": "name"}]]);
        let resources = [
            resource(
                "aws_instance",
                json!({"index_key": 0, "attributes": {"id": "i-1", "private_ip": "10.0.0.1", "user_data": "no"}}),
            ),
            resource(
                "aws_sqs_queue",
                json!({"attributes": {"name": "marked", "arn": "arn:marked", "id": "q/known"}, "sensitive_attributes": marked}),
            ),
            resource("random_string", json!({"attributes": {"id": "a-password"}})),
        ];
        let file = json!({"version": 4, "serial": 1, "lineage": "l", "resources": resources});
        let redactor = Redactor::default();
        redactor.learn_text("known");
        let found = State::parse(file.to_string().into()).unwrap().identities(&redactor, |_| true);
        assert_eq!(
            json!(found),
            json!([["aws_instance.x[0]", ["10.0.0.1", "i-1"]], ["aws_sqs_queue.x", []]])
        );
    }
}
