//! What a document takes from the account and the region that a copy of it is for: `regions`,
//! `{target: …}` and `region: same`. They are filled in as the copies are made.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Dependencies;
use super::placeholders::{filled, placeholders, unused};
use super::reader::{Node, read_set};
use super::variable_templates::{fill_known, names_in_template};
use crate::problem::unknown;
use crate::{Account, AccountName, Kind, Region};

const MAX_REGIONS: usize = 50;
const SAME_REGION: &str = "same";

/// Where one copy goes.
pub(super) struct Target<'a> {
    pub(super) name: &'a AccountName,
    pub(super) region: Option<&'a Region>,
}

pub(super) fn is_used_in(document: &Value) -> bool {
    !document["regions"].is_null() || origins(document).any(|origin| !origin["target"].is_null())
}

/// The values of `variables_from` and `environment_from`, each of which may be in `spec` or beside it.
pub(super) fn origins(document: &Value) -> impl Iterator<Item = &Value> {
    let places =
        ["variables_from", "environment_from"].map(|it| [&document[it], &document["spec"][it]]);
    places.into_iter().flatten().filter_map(Value::as_object).flat_map(|origins| origins.values())
}

/// The regions that `regions` lists. `all` is the account's, and is `None` if that is not known.
pub(super) fn read_regions(node: &Node, account: Option<&Account>) -> Option<Vec<Region>> {
    match node.value() {
        Value::String(_) => {
            node.word("regions, other than a list,", &["all"])?;
            Some(account?.regions().into_iter().cloned().collect())
        }
        Value::Array(list) if list.is_empty() => node.refuse("the list has no regions"),
        _ => Some(read_set(&node.items("regions", MAX_REGIONS)?, Node::parse, Region::clone)),
    }
}

/// The region of each copy of a document in one account. With no `regions`, there is one copy.
pub(super) fn regions(document: &Node, account: &AccountName) -> Vec<Option<Region>> {
    let (node, account) = (document.member("regions"), document.configured(account));
    let listed = match document.value() {
        _ if node.value().is_null() => return vec![None],
        it if it["kind"] != Kind::Module.as_str() => node.refuse("only a module has regions"),
        it if !it["region"].is_null() => node.refuse("give either region or regions"),
        _ if account.is_none() && node.value().is_string() => {
            node.refuse("`regions: all` needs a configuration that has the account")
        }
        _ => read_regions(&node, account),
    };
    listed.into_iter().flatten().map(Some).collect()
}

impl Target<'_> {
    /// The document of this copy.
    pub(super) fn fill(&self, node: &Node) -> Option<Value> {
        let mut document = node.value().clone();
        if let Some(region) = self.region {
            document.as_object_mut()?.remove("regions");
            document["region"] = json!(region);
            for field in Dependencies::FIELDS {
                for beside in ["", "/spec"] {
                    let place = document.pointer_mut(&format!("{beside}/{field}"));
                    place.into_iter().for_each(|it| name_region(it, region));
                }
            }
        }
        let variables = self.take(node, &mut document, "variables_from")?;
        let environment = self.take(node, &mut document, "environment_from")?;
        set_values(node, &mut document, "environment", environment)?;
        if document["kind"] == Kind::Module.as_str() {
            let variables = set_in_templates(node, &mut document, variables);
            set_values(node, &mut document, "variables", variables)?;
        } else {
            let used = placeholders(&document["spec"]);
            for name in variables.keys().filter(|name| used.iter().all(|(_, it)| it != *name)) {
                node.member("spec").report(unused(name));
            }
            document["spec"] = filled(&document["spec"], &variables);
        }
        Some(document)
    }

    /// Removes each `{target: …}` from one of the document's fields, and gives their values.
    fn take(
        &self,
        node: &Node,
        document: &mut Value,
        field: &str,
    ) -> Option<BTreeMap<String, Value>> {
        let mut values = BTreeMap::new();
        for place in [node.member(field), node.member("spec").member(field)] {
            let origins = place.value().as_object().into_iter().flatten();
            for (name, _) in origins.filter(|(_, origin)| !origin["target"].is_null()) {
                let asked = place.member(name).fields(&["target"])?.required("target")?;
                values.insert(name.clone(), self.value(node, &asked)?.into());
                document
                    .pointer_mut(&place.path()[node.path().len()..])?
                    .as_object_mut()?
                    .remove(name);
            }
        }
        Some(values)
    }

    fn value(&self, document: &Node, asked: &Node) -> Option<String> {
        let account = || {
            let known = asked.configured(self.name);
            known.or_else(|| asked.refuse("this needs a configuration that has the account"))
        };
        let own_region = || document.value()["region"].as_str().map(str::to_owned);
        match asked.text()?.as_str() {
            "name" => Some(self.name.to_string()),
            "id" => Some(account()?.id.to_string()),
            "region" => {
                let region = self.region.map(Region::to_string).or_else(own_region);
                region.or_else(|| Some(account()?.region.to_string()))
            }
            other if let Some(label) = other.strip_prefix("labels.") => {
                let value = account()?.labels.0.get(label).cloned();
                value.or_else(|| {
                    asked.refuse(format!("the account {} has no label {label}", self.name))
                })
            }
            other => {
                asked.refuse(unknown("target", other, &["id", "name", "region", "labels.NAME"]))
            }
        }
    }
}

fn name_region(dependencies: &mut Value, region: &Region) {
    let each: Vec<_> = match dependencies {
        Value::Array(list) => list.iter_mut().collect(),
        Value::Object(named) => named.values_mut().collect(),
        _ => Vec::new(),
    };
    for dependency in each.into_iter().filter(|it| it["region"] == SAME_REGION) {
        dependency["region"] = json!(region);
    }
}

/// Puts the values into a module's `variable_templates`, and gives back those that none of them uses.
fn set_in_templates(
    node: &Node,
    document: &mut Value,
    mut values: BTreeMap<String, Value>,
) -> BTreeMap<String, Value> {
    let templates = document.pointer_mut("/spec/variable_templates").and_then(Value::as_object_mut);
    let mut used = BTreeSet::<String>::new();
    for (name, template) in templates.into_iter().flatten() {
        // The module's own reader reports a malformed one.
        let Ok(names) = names_in_template(template) else { continue };
        used.extend(names.into_iter().map(str::to_owned));
        match fill_known(template, &values) {
            Ok(value) => *template = value,
            Err(why) => node.member("spec").member("variable_templates").report_at(name, why),
        }
    }
    values.retain(|name, _| !used.contains(name));
    values
}

fn set_values(
    node: &Node,
    document: &mut Value,
    field: &str,
    values: BTreeMap<String, Value>,
) -> Option<()> {
    for (name, value) in values {
        let spec = node.member("spec");
        spec.unchecked_fields()?;
        if !spec.value()[field].is_null() {
            spec.member(field).unchecked_fields()?;
        }
        if !std::mem::replace(&mut document["spec"][field][&name], value).is_null() {
            spec.report(format!(
                "{name} is set twice: it has a value, and is also in {field}_from"
            ));
        }
    }
    Some(())
}
