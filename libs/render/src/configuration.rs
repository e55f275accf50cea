//! A stack's whole terraform configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_schemas::{AccountId, Address, Redactor, ResourceKey};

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

    pub fn outputs(&self) -> BTreeSet<&'static str> {
        self.outputs.keys().copied().collect()
    }

    /// A configuration of just `wanted`, the outputs, and what those depend on. What is to be
    /// avoided is left out where only the order of work depends on it.
    pub fn subset(&self, wanted: &BTreeSet<Address>, avoid: impl Fn(&Address) -> bool) -> Self {
        let mut outputs = self.outputs.clone();
        outputs.retain(|_, value| !value.references().into_iter().any(&avoid));

        let mut objects = BTreeMap::new();
        let mut pending: Vec<_> =
            outputs.values().flat_map(Expression::references).chain(wanted).collect();
        while let Some(address) = pending.pop() {
            if let Some(object) =
                self.objects.get(address).filter(|_| !objects.contains_key(address))
            {
                let after: Vec<_> = object.after.iter().filter(|earlier| !avoid(earlier)).collect();
                objects.insert(
                    address.clone(),
                    Object { after: after.iter().copied().cloned().collect(), ..object.clone() },
                );
                pending.extend(object.inputs().chain(after));
            }
        }
        Self { target: self.target.clone(), objects, outputs }
    }

    /// Has terraform leave some objects as they are, although other objects read from them.
    pub fn ignore_changes(&mut self, is_ignored: impl Fn(&Address) -> bool) {
        let all = Expression::block([("ignore_changes", Expression::Name("all".to_owned()))]);
        for (_, object) in self.objects.iter_mut().filter(|(address, _)| is_ignored(address)) {
            object.arguments.insert("lifecycle", all.clone());
            object.precautions.remove("ignore_changes");
        }
    }

    /// Spells each record's values as they are spelt in `held`, or else as they were typed.
    /// `held` gives the values that a record set has, as the provider shows them.
    pub fn keep_spelling(&mut self, held: impl Fn(&Address) -> Vec<String>) {
        for (address, object) in &mut self.objects {
            if let (Identity::Record(declared), Some(values)) =
                (&object.identity, object.arguments.get_mut("records"))
            {
                *values = Expression::texts(declared.spelt_as(&held(address)));
            }
        }
    }

    /// Has terraform replace each health check that gains or loses its address, as Route 53 demands.
    /// `has_address` says whether the check in AWS has one.
    pub fn replace_readdressed(&mut self, has_address: impl Fn(&Address) -> Option<bool>) {
        for (address, object) in &mut self.objects {
            if let Identity::HealthCheck { reference, check } = &object.identity
                && has_address(address) == Some(check.ip_address.is_none())
            {
                let suffix = if check.ip_address.is_some() { "a" } else { "n" };
                object
                    .arguments
                    .insert("reference_name", Expression::text(format!("{reference}{suffix}")));
                object.ignoring(&[]);
            }
        }
    }

    /// The `provider_config` of a plan's JSON.
    pub fn planned_providers(&self, full_name: &str) -> Value {
        json!({"aws": {
            "name": "aws", "full_name": full_name, "version_constraint": PROVIDER_VERSION,
            "expressions": self.providers().as_planned()[0],
        }})
    }

    /// Masks the values of some record sets, for a configuration that is only to be shown.
    pub fn mask(&mut self, secret: &BTreeSet<Address>) {
        for (_, object) in self.objects.iter_mut().filter(|(address, _)| secret.contains(address)) {
            object
                .arguments
                .entry("records")
                .and_modify(|it| *it = Expression::texts([Redactor::MASK]));
        }
    }

    /// The content of `main.tf.json`, with neither backend nor credentials. `imports` has the ids
    /// of objects that exist already.
    pub fn to_json(&self, imports: &BTreeMap<Address, String>) -> Value {
        // A section appears only once something is put in it: terraform refuses an empty one.
        let mut document = json!({
            "terraform": {
                "required_providers": {"aws": {"source": PROVIDER_SOURCE, "version": PROVIDER_VERSION}},
            },
            "provider": {"aws": self.providers()},
        });
        let mut blocks = Vec::new();
        for (address, object) in &self.objects {
            document["resource"][address.resource_type()][address.local_name()] =
                json!(object.body());
            blocks.extend(
                imports
                    .get(address)
                    .map(|id| json!({"to": address, "id": Expression::Text(object.import_id(id))})),
            );
        }
        for (name, value) in &self.outputs {
            document["output"][name] = json!({"value": value});
        }
        if !blocks.is_empty() {
            document["import"] = blocks.into();
        }
        document
    }

    pub(crate) fn new(target: Target) -> Self {
        Self { target, objects: BTreeMap::new(), outputs: BTreeMap::new() }
    }

    pub(crate) fn section(&mut self, owner: ResourceKey) -> Section<'_> {
        Section { configuration: self, owner, adopt: false }
    }

    fn providers(&self) -> Expression {
        let Target { account, spokes, max_retries } = &self.target;
        let provider = |id: &AccountId, extra: Vec<_>| {
            Expression::block(extra.into_iter().chain([
                ("region", Expression::text(&account.region)),
                ("allowed_account_ids", Expression::texts([id])),
                ("max_retries", Expression::Number((*max_retries).into())),
                // AWS opens regions sooner than the provider learns of them. Credentials validation
                // stays on: it is the STS call that tells the provider which account it is in.
                ("skip_region_validation", Expression::Bool(true)),
            ]))
        };
        let own = provider(&account.id, Vec::new());
        let others = spokes.iter().map(|(id, name)| {
            provider(
                id,
                vec![
                    ("alias", Expression::Text(Target::provider_alias(id))),
                    ("profile", Expression::text(name)),
                ],
            )
        });
        if spokes.is_empty() {
            own
        } else {
            Expression::List([own].into_iter().chain(others).collect())
        }
    }
}

/// The part of a configuration that one resource owns.
pub(crate) struct Section<'a> {
    configuration: &'a mut Configuration,
    pub(crate) owner: ResourceKey,
    /// Applies to the objects that are added from now on.
    pub(crate) adopt: bool,
}

impl Section<'_> {
    /// Adds an object, unless there is one at that address.
    pub(crate) fn object(
        &mut self,
        address: Address,
        identity: Identity,
        arguments: impl IntoIterator<Item = (&'static str, Expression)>,
    ) -> &mut Object {
        self.configuration.objects.entry(address).or_insert_with(|| Object {
            owner: self.owner.clone(),
            identity,
            adopt: self.adopt,
            parent: None,
            awaits: None,
            arguments: arguments.into_iter().collect(),
            after: Vec::new(),
            precautions: BTreeMap::new(),
        })
    }

    pub(crate) fn output(&mut self, name: &'static str, value: Expression) {
        self.configuration.outputs.insert(name, value);
    }
}
