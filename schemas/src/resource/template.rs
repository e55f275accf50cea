//! A resource with `{variable: NAME}` in place of some of its values.
//!
//! It is checked as far as it can be when it is sent, and in full once a run has filled it in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::header::{Header, selectable};
use super::reader::{self, Node};
use super::route53::read_zone_name;
use super::{Controls, Kind, Origin, Record, Resource, ResourceId, is_default};
use crate::problem::unknown;
use crate::{AccountName, Problem, StackId, StackRef, ValidationContext, to_json};

/// A resource of any kind whose `spec` has `variables_from` or `depends_on`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable, transform = has_needs)]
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
    homes: Vec<StackRef>,
    /// The resource without those values, if it can be read without them.
    #[serde(skip)]
    pub(super) outline: Option<Resource>,
}

/// The place of a variable, as a JSON Pointer into `spec`, and its name.
type Hole = (String, String);

impl Template {
    /// The resource, with each variable's value. A list that stands in a list is spread out there.
    pub fn fill(&self, values: &BTreeMap<String, Value>) -> Result<Resource, Vec<Problem>> {
        let (Self { kind, name, account, .. }, spec) = (self, filled(&self.spec, values));
        let document = json!({"kind": kind, "name": name, "account": account, "spec": spec});
        reader::read(&document, ValidationContext::default(), |node| Resource::read(node, None))
    }

    /// Whether a variable is only used for records' values, which alone can be kept from view.
    pub fn can_conceal(&self, variable: &str) -> bool {
        let is_value = |place: &str| place.split('/').any(|field| field == "values");
        matches!(self.kind, Kind::Route53Zone | Kind::Route53Record)
            && holes(&self.spec).iter().all(|(place, name)| name != variable || is_value(place))
    }

    /// The record sets of what [`Self::fill`] gave that have a variable's value in them.
    pub fn varying<'a>(&self, filled: &'a Resource) -> impl Iterator<Item = &'a Record> {
        let fixed = self.outline.as_ref().map_or(&[][..], Resource::records);
        let fixed: BTreeMap<_, _> = fixed.iter().map(|set| (set.identity(), &set.values)).collect();
        filled.records().iter().filter(move |set| fixed.get(&set.identity()) != Some(&&set.values))
    }

    /// A part keeps `variables_from`, without which a variable would be read as a mapping.
    pub(super) fn placements(&self) -> Vec<(StackRef, Resource)> {
        let controls = Controls { needs: self.controls.needs.clone(), ..Controls::default() };
        let mut whole = Self { revision: None, controls, ..self.clone() };
        let access = whole.spec.get_mut("access").map(Value::take);
        let place = |(index, home): (usize, &StackRef)| {
            let mut part = Self { homes: vec![home.clone()], ..whole.clone() };
            if let Some(access) = &access {
                part.spec["access"] = json!([access[index]]);
            }
            (home.clone(), Resource::Template(part.into()))
        };
        self.homes.iter().enumerate().map(place).collect()
    }

    pub(super) fn other_accounts(&self) -> Option<Vec<AccountName>> {
        let vpc = &self.spec["vpc"];
        match &vpc["account"] {
            _ if self.kind != Kind::TgwAttachment => Some(Vec::new()),
            Value::String(account) => account.parse().ok().map(|account| vec![account]),
            Value::Null if holes(&self.spec).iter().all(|(place, _)| place != "/vpc") => {
                Some(Vec::new())
            }
            _ => None,
        }
    }

    pub(super) fn fanned_out_bytes(&self) -> usize {
        let shared = to_json(&self.spec).len().saturating_sub(to_json(&self.spec["access"]).len());
        (shared + to_json(&self.controls).len()) * self.homes.len().saturating_sub(1)
    }

    /// `node` is the document, and `read` reads it as its kind would.
    pub(super) fn read<'a>(
        node: &Node<'a>,
        header: Header<'a>,
        read: impl FnOnce(Header<'a>) -> Option<Resource>,
    ) -> Option<Self> {
        let (kind, spec) = (header.kind?, node.member("spec"));
        let (holes, origins) = (holes(spec.value()), &header.controls.needs.variables_from);
        let places: Vec<_> = holes.iter().map(|(at, _)| format!("{}{at}", spec.path())).collect();
        let outline = node.excusing(&places, || read(header.clone()));

        let id = ResourceId {
            kind,
            account: header.account.clone(),
            name: kind.read_name(header.name.as_ref()?)?,
        };
        let template = Self {
            homes: homes(&id, &spec)?,
            outline: outline.filter(|it| !it.records().is_empty()),
            kind,
            name: id.name,
            account: id.account,
            revision: header.revision,
            controls: header.controls.clone(),
            spec: spec.value().clone(),
        };
        for (place, (_, name)) in places.iter().zip(&holes) {
            match origins.get(name) {
                None => {
                    let known: Vec<_> = origins.keys().map(String::as_str).collect();
                    node.report_in(place, unknown("variable", name, &known));
                }
                Some(Origin::Stored(it)) if it.sensitive && !template.can_conceal(name) => {
                    let why = "is secret, and of this kind's values only a record's can be";
                    node.report_in(place, format!("the variable {name} {why}"));
                }
                Some(_) => {}
            }
        }
        Some(template)
    }

    /// For a new document only, since one account's part of a user need not use every variable.
    pub(super) fn report_unused(&self, node: &Node) {
        let (holes, names) = (holes(&self.spec), self.controls.needs.variables_from.keys());
        for unused in names.filter(|name| holes.iter().all(|(_, used)| used != *name)) {
            let advice = format!("nothing uses {unused}: put {{variable: {unused}}} for a value");
            node.member("spec").report(advice);
        }
    }
}

/// Its stacks have to be known before any variable is.
fn homes(id: &ResourceId, spec: &Node) -> Option<Vec<StackRef>> {
    let fixed = |node: &Node| match node.value() {
        Value::Null | Value::Object(_) => {
            node.refuse("with variables_from, this has to be given, and cannot be a variable")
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

fn variable(value: &Value) -> Option<&str> {
    value.as_object().filter(|fields| fields.len() == 1)?.get("variable")?.as_str()
}

fn holes(spec: &Value) -> Vec<Hole> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), spec)]);
    while let Some((place, value)) = pending.pop() {
        let inside = |key: &str| reader::pointer(&place, key);
        match (variable(value), value) {
            (Some(name), _) => found.push((place, name.to_owned())),
            (_, Value::Array(items)) => {
                pending
                    .extend(items.iter().enumerate().map(|(i, it)| (inside(&i.to_string()), it)));
            }
            (_, Value::Object(fields)) => {
                pending.extend(fields.iter().map(|(key, it)| (inside(key), it)));
            }
            _ => {}
        }
    }
    found
}

fn filled(value: &Value, values: &BTreeMap<String, Value>) -> Value {
    let known = |value: &Value| values.get(variable(value)?).cloned();
    known(value).unwrap_or_else(|| match value {
        Value::Array(items) => {
            let spread = |item| match known(item) {
                Some(Value::Array(several)) => several,
                _ => vec![filled(item, values)],
            };
            items.iter().flat_map(spread).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.clone(), filled(it, values))).collect()
        }
        scalar => scalar.clone(),
    })
}

/// Any other document is left to its own kind's schema. A user has no account.
fn has_needs(schema: &mut schemars::Schema) {
    let fields = crate::Dependencies::FIELDS.map(|field| json!({"required": [field]}));
    let in_spec = json!({"properties": {"spec": {"type": "object", "anyOf": fields}}});
    schema.remove("oneOf");
    schema.insert("anyOf".into(), json!([in_spec, {"required": ["variables_from"]}]));
}
