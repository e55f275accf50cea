//! A stack's whole terraform configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_schemas::{Address, ResourceKey};

use crate::expression::Expression;
use crate::{Identity, Object, Target};

pub const PROVIDER_SOURCE: &str = "hashicorp/aws";
pub const PROVIDER_VERSION: &str = "~> 6.46";

/// The objects and outputs of one stack.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Configuration {
    target: Target,
    objects: BTreeMap<Address, Object>,
    outputs: BTreeMap<&'static str, Expression>,
}

impl Configuration {
    pub fn objects(&self) -> &BTreeMap<Address, Object> {
        &self.objects
    }

    /// The content of `main.tf.json`, with neither backend nor credentials. `imports` maps
    /// addresses to the provider's import ids.
    pub fn to_json(&self, imports: &BTreeMap<Address, String>) -> Value {
        self.document(&self.objects.iter().collect(), imports)
    }

    /// The same, cut down to `only` and what those depend on. Addresses that the configuration
    /// lacks are passed over, since they are being deleted.
    ///
    /// Terraform plans to delete whatever else is in its state, so this needs either `-target` or
    /// a state that is cut down to match.
    pub fn to_json_of(
        &self,
        only: &BTreeSet<Address>,
        imports: &BTreeMap<Address, String>,
    ) -> Value {
        let mut included = BTreeMap::new();
        let mut pending: Vec<_> = only.iter().collect();
        while let Some(address) = pending.pop() {
            if let Some(object) = self.objects.get(address)
                && included.insert(address, object).is_none()
            {
                pending.extend(object.dependencies());
            }
        }
        self.document(&included, imports)
    }

    pub(crate) fn new(target: Target) -> Self {
        Self { target, objects: BTreeMap::new(), outputs: BTreeMap::new() }
    }

    pub(crate) fn section(&mut self, owner: ResourceKey) -> Section<'_> {
        Section { configuration: self, owner, adopt: false }
    }

    // A section appears only once something is put in it: terraform refuses an empty one.
    fn document(
        &self,
        objects: &BTreeMap<&Address, &Object>,
        imports: &BTreeMap<Address, String>,
    ) -> Value {
        let mut document = json!({
            "terraform": {
                "required_providers": {"aws": {"source": PROVIDER_SOURCE, "version": PROVIDER_VERSION}},
            },
            "provider": {"aws": provider(&self.target)},
        });
        for (address, object) in objects {
            document["resource"][address.resource_type()][address.local_name()] =
                json!(object.body);
        }
        for (name, value) in &self.outputs {
            if value.references().iter().all(|address| objects.contains_key(address)) {
                document["output"][name] = json!({"value": value});
            }
        }
        let imports: Vec<_> = imports
            .iter()
            .filter(|(address, _)| objects.contains_key(address))
            .map(|(address, id)| json!({"to": address, "id": Expression::text(id)}))
            .collect();
        if !imports.is_empty() {
            document["import"] = imports.into();
        }
        document
    }
}

fn provider(target: &Target) -> Expression {
    Expression::block([
        ("region", Expression::text(&target.region)),
        ("allowed_account_ids", Expression::List(vec![Expression::text(&target.account_id)])),
        ("max_retries", Expression::Number(target.max_retries.into())),
        // AWS opens regions sooner than the provider learns of them. Credentials validation stays
        // on: it is the STS call that tells the provider which account it is in.
        ("skip_region_validation", Expression::Bool(true)),
    ])
}

/// The part of a configuration that one resource owns.
pub(crate) struct Section<'a> {
    configuration: &'a mut Configuration,
    owner: ResourceKey,
    /// Applies to the objects that are added from now on.
    pub(crate) adopt: bool,
}

impl Section<'_> {
    pub(crate) fn object(
        &mut self,
        address: Address,
        identity: Identity,
        arguments: impl IntoIterator<Item = (&'static str, Expression)>,
    ) {
        let body = Expression::block(arguments);
        let object = Object { owner: self.owner.clone(), identity, adopt: self.adopt, body };
        self.configuration.objects.insert(address, object);
    }

    pub(crate) fn output(&mut self, name: &'static str, value: Expression) {
        self.configuration.outputs.insert(name, value);
    }
}
