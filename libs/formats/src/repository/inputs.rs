//! Sorts a Terragrunt unit's inputs into plain values, outputs, templates and secrets.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::code::{Code, name_of};
use super::draft::Draft;
use super::markers::{ANY_OUTPUT, has_marker};
use super::secrets::Secrets;
use super::terragrunt::{Rendered, render};
use super::unit::Unit;

impl Unit {
    /// Gives the plain values, and notes the others in the draft.
    pub(super) fn variables(
        &self,
        code: &Code,
        units: &[Self],
        secrets: &Secrets,
        draft: &mut Draft,
    ) -> Result<Map<String, Value>, String> {
        let declared = self.code_folder().map(|_| code.names("variable"));
        let sensitive = code.variables_with("sensitive");
        let (mut variables, mut templates) = (Map::new(), Map::new());
        let inputs = self.rendered.unit["inputs"].as_object().cloned().unwrap_or_default();
        let used =
            inputs.iter().filter(|(name, _)| declared.as_ref().is_none_or(|it| it.contains(*name)));
        for (name, value) in used {
            let computed = || {
                format!(
                    "its input {name} is worked out from a dependency's output: pass the output as it is, and work the value out in the code"
                )
            };
            if self.computed.contains(&Some(name.clone())) {
                return Err(computed());
            } else if self.rendered.has_errors && texts(value).contains("") {
                return Err(format!(
                    "terragrunt may not have worked out its input {name}: see what `terragrunt render` says there"
                ));
            } else if !self.is_derived(|unit| &unit["inputs"][name]) {
                match secrets.is_in_variable(name, value, &sensitive) {
                    true => _ = draft.secrets.insert(name.clone()),
                    false => _ = variables.insert(name.clone(), value.clone()),
                }
            } else if let Some((call, output)) = self.whole_output(name) {
                let unit =
                    Self::asked_about(&self.rendered, &call, units, draft).ok_or_else(|| {
                        format!("its input {name} is an output of a unit that is not converted")
                    })?;
                if self.has_output(unit, &call, &output)? {
                    draft.outputs.insert(name.clone(), (unit.folder.clone(), output));
                }
            } else {
                let template = self.template(name, units, draft).ok_or_else(computed)?;
                if secrets.is_in_template(name, sensitive.contains(name), &template) {
                    return Err(format!(
                        "its input {name} seems to have a secret beside an output"
                    ));
                }
                templates.insert(name.clone(), template);
            }
        }
        draft.set("variable_templates", templates);
        Ok(variables)
    }

    /// The texts that differ when the secrets in the environment do, as a decoded one does.
    pub(super) fn derived_from(&self, secrets: &Secrets) -> Result<BTreeSet<String>, String> {
        let others = secrets.other_values();
        if others.is_empty() {
            return Ok(BTreeSet::new());
        }
        let names = Vec::from_iter(others.keys().cloned()).join(" or ");
        // Terragrunt's error could quote the other value, from which the real one follows.
        let other = render(&self.folder, self.markers(&self.rendered), others).map_err(|_| {
            format!("it takes apart the value of {names}, which may have secrets in it")
        })?;
        let [own, other] = [&self.rendered.unit, &other.unit].map(|unit| {
            let written =
                [&unit["inputs"], &unit["generate"], &unit["terraform"]["extra_arguments"]];
            BTreeSet::from_iter(written.into_iter().flat_map(texts))
        });
        Ok(own.difference(&other).map(|it| it.to_string()).collect())
    }

    /// The call and the output, if an input is just that.
    fn whole_output(&self, input: &str) -> Option<(String, String)> {
        let whole = |it: &Rendered| self.markers(it).whole(&it.unit["inputs"][input]);
        let again = whole(self.again.as_ref()?)?;
        whole(&self.rendered).filter(|(_, output)| *output == again.1)
    }

    /// The stand-in has every output of the repository, so a unit that takes them all gets too many.
    fn has_output(&self, dependency: &Self, call: &str, output: &str) -> Result<bool, String> {
        let any = self.markers(&self.rendered).whole(&self.rendered.unit["inputs"][ANY_OUTPUT]);
        match (any.is_some_and(|it| it.0 == call), dependency.code_folder()) {
            (false, _) => Ok(true),
            (true, Some(folder)) => Ok(Code::read(&folder)?.names("output").contains(output)),
            (true, None) => {
                Err("it takes all the outputs of a unit whose code is elsewhere: name each"
                    .to_owned())
            }
        }
    }

    /// An input with outputs in it, if both renderings give the same. Adds those outputs to the draft.
    fn template(&self, input: &str, units: &[Self], draft: &mut Draft) -> Option<Value> {
        let mut template = |rendered: &Rendered| {
            let mut name_of_output = |call: &str, output: &str| {
                let origin = (
                    Self::asked_about(rendered, call, units, draft)?.folder.clone(),
                    output.to_owned(),
                );
                let name = format!("{}_{output}", name_of(&origin.0));
                let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                while name.starts_with(|c: char| c.is_ascii_digit())
                    || self.rendered.unit["inputs"].get(&name).is_some()
                    || draft.outputs.get(&name).is_some_and(|it| *it != origin)
                {
                    name.insert(0, '_');
                }
                draft.outputs.insert(name.clone(), origin);
                Some(name)
            };
            self.markers(rendered).template(&rendered.unit["inputs"][input], &mut name_of_output)
        };
        let first = template(&self.rendered)?;
        template(self.again.as_ref()?).filter(|it| *it == first)
    }
}

/// The texts in a value that stand for no output.
fn texts(value: &Value) -> BTreeSet<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(members) => members.values().flat_map(texts).collect(),
        _ => value.as_str().filter(|_| !has_marker(value)).into_iter().collect(),
    }
}
