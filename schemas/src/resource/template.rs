//! A resource with `{variable: NAME}` in place of some of its values.
//!
//! A template is checked as far as possible at intake, and in full once a run has filled in the
//! values.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::header::{Header, selectable};
use super::names::read_zone_name;
use super::placeholders::{filled, placeholders, unused};
use super::reader::{self, Node};
use super::{Controls, Origin, Resource, is_default, storable};
use crate::problem::unknown;
use crate::{
    AccountName, Kind, Problem, ResourceId, StackId, StackRef, ValidationContext, to_json,
};

/// A resource of any kind whose `spec` has `variables_from` or `depends_on`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable, transform = with_dependencies)]
pub struct Template {
    pub(super) kind: Kind,
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) account: Option<AccountName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) revision: Option<u64>,
    #[serde(flatten)]
    pub(super) controls: Controls,
    spec: Value,
    #[serde(skip)]
    pub(super) stacks: Vec<StackRef>,
    /// The zone or record without the variables' values, if it can be read without them.
    #[serde(skip)]
    pub(super) partial: Option<Resource>,
}

impl Template {
    /// The resource, with each variable replaced by its value. A list inside a list is flattened.
    /// The values are new input, so the input rules apply.
    pub fn fill(&self, values: &BTreeMap<String, Value>) -> Result<Resource, Vec<Problem>> {
        let (Self { kind, name, account, .. }, spec) = (self, filled(&self.spec, values));
        let document = json!({"kind": kind, "name": name, "account": account, "spec": spec});
        reader::read(&document, ValidationContext::default(), |node| Resource::read(node, None))
    }

    /// A part keeps `variables_from`, without which a variable would be read as a mapping.
    pub(super) fn placements(&self) -> Vec<(StackRef, Resource)> {
        let controls = Controls { needs: self.controls.needs.clone(), ..Controls::default() };
        let mut whole = Self { revision: None, controls, ..self.clone() };
        let access = whole.spec.get_mut("access").map(Value::take);
        let part_for = |(index, stack): (usize, &StackRef)| {
            let mut part = Self { stacks: vec![stack.clone()], ..whole.clone() };
            if let Some(access) = &access {
                part.spec["access"] = json!([access[index]]);
            }
            (stack.clone(), Resource::Template(part.into()))
        };
        self.stacks.iter().enumerate().map(part_for).collect()
    }

    pub(super) fn other_accounts(&self) -> Option<Vec<AccountName>> {
        let vpc = &self.spec["vpc"];
        match &vpc["account"] {
            _ if self.kind != Kind::TgwAttachment => Some(Vec::new()),
            Value::String(account) => account.parse().ok().map(|account| vec![account]),
            Value::Null if placeholders(&self.spec).iter().all(|(path, _)| path != "/vpc") => {
                Some(Vec::new())
            }
            _ => None,
        }
    }

    pub(super) fn fanned_out_bytes(&self) -> usize {
        let shared = to_json(&self.spec).len().saturating_sub(to_json(&self.spec["access"]).len());
        (super::size::ENTRY_BYTES + shared + 2 * to_json(&self.controls).len())
            * self.stacks.len().saturating_sub(1)
    }

    /// `node` is the document, and `read` is its kind's reader.
    pub(super) fn read<'a>(
        node: &Node<'a>,
        header: Header<'a>,
        read: impl FnOnce(Header<'a>) -> Option<Resource>,
    ) -> Option<Self> {
        let (kind, spec) = (header.kind?, node.member("spec"));
        // A kind's reader may stop at a variable, and so leave the rest unchecked.
        storable::check_depth(&spec);
        let (placeholders, origins) =
            (placeholders(spec.value()), &header.controls.needs.variables_from);
        let paths: Vec<_> =
            placeholders.iter().map(|(at, _)| format!("{}{at}", spec.path())).collect();
        let partial = node.ignoring(&paths, || read(header.clone()));

        let id = ResourceId {
            kind,
            account: header.account.clone(),
            name: kind.read_name(header.name.as_ref()?)?,
        };
        let template = Self {
            stacks: stacks(&id, &spec)?,
            partial: partial
                .filter(|it| !it.records().is_empty())
                .map(|it| it.without_revision().with_controls(Controls::default())),
            kind,
            name: id.name,
            account: id.account,
            revision: header.revision,
            controls: header.controls.clone(),
            spec: spec.value().clone(),
        };
        for (path, (_, name)) in paths.iter().zip(&placeholders) {
            match origins.get(name) {
                None => {
                    let known: Vec<_> = origins.keys().map(String::as_str).collect();
                    node.report_in(path, unknown("variable", name, &known));
                }
                Some(Origin::Stored(it)) if it.sensitive => {
                    let why =
                        "is secret, and only a module or a cluster's environment takes a secret";
                    node.report_in(path, format!("the variable {name} {why}"));
                }
                Some(_) => {}
            }
        }
        Some(template)
    }

    /// Called only at intake, since one account's part of a user need not use every variable.
    pub(super) fn report_unused(&self, node: &Node) {
        let (placeholders, names) =
            (placeholders(&self.spec), self.controls.needs.variables_from.keys());
        for name in names.filter(|name| placeholders.iter().all(|(_, used)| used != *name)) {
            node.member("spec").report(unused(name));
        }
    }
}

/// The template's stacks, which must not depend on any variable.
fn stacks(id: &ResourceId, spec: &Node) -> Option<Vec<StackRef>> {
    let fixed = |node: &Node| match node.value() {
        Value::Null | Value::Object(_) => {
            node.refuse("with variables_from, this field is required, and cannot be a variable")
        }
        _ => Some(()),
    };
    match id.kind {
        Kind::Route53Record => {
            let zone = spec.member("zone");
            let stack =
                StackId::route53(fixed(&zone).and_then(|()| read_zone_name(&zone))?.as_str());
            Some(vec![StackRef { account: id.account.clone()?, stack }])
        }
        Kind::IamUser => {
            let iam = |access: &Node| {
                let account = access.member("account");
                let account = fixed(&account).and_then(|()| account.parse())?;
                Some(StackRef { account, stack: StackId::iam() })
            };
            spec.member("access").items("accounts", usize::MAX)?.iter().map(iam).collect()
        }
        _ => Some(Vec::from_iter(id.stack())),
    }
}

/// Limits the schema to documents with dependency fields. `account` is optional, since a user has
/// none.
fn with_dependencies(schema: &mut schemars::Schema) {
    let fields = crate::Dependencies::FIELDS.map(|field| json!({"required": [field]}));
    let in_spec = json!({"properties": {"spec": {"type": "object", "anyOf": fields}}});
    schema.remove("oneOf");
    schema.insert("anyOf".into(), json!([in_spec, {"required": ["variables_from"]}]));
}
