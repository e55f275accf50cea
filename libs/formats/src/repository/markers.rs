//! The values that stand in for a dependency's outputs, and the way back from a rendered input to the
//! outputs that it has in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::secrets::pattern;

/// What a unit that takes all of a dependency's outputs gets too.
pub(super) const ANY_OUTPUT: &str = "tfleet_any_output";
const MARKER: &str = "tfleet-output";
/// Stands for the members of a list or a mapping that no file names.
const REST: &str = "tfleet_rest";
const MAX_INDEX: usize = 1000;
const MAX_DEPTH: usize = 10;

static FOUND: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"{MARKER}:(\d+):\w*:([\w-]+)([\w.\[\]-]*):end")));
static USED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"outputs(?:\.|\[\s*"|\s*,\s*")([\w-]+)(?:"\s*\])?((?:\.[\w-]+|\[\s*"?[\w-]+"?\s*\])*)"#,
    )
});
static ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"element\(\s*[\w.-]*outputs\.([\w-]+)\s*,\s*(\d+)\s*\)"));
static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\.([\w-]+)|\[\s*(?:(\d+)|"([\w-]+)")"#));

/// The outputs that a unit may use. One whose members it names is a list or a mapping of markers.
#[derive(Debug, Default)]
pub(super) struct Outputs(BTreeMap<String, Shape>);

#[derive(Debug, Default)]
struct Shape(BTreeMap<String, Shape>);

/// One rendering's markers. The second has other texts and longer lists, which shows what has been
/// worked out from one.
#[derive(Clone, Copy)]
pub(super) struct Markers<'a> {
    pub(super) outputs: &'a Outputs,
    pub(super) is_second: bool,
}

/// Gives the name under `variables_from` for the number of a call and an output.
pub(super) type Namer<'a> = dyn FnMut(&str, &str) -> Option<String> + 'a;

impl Outputs {
    /// `text` is that of the files that a unit may include.
    pub(super) fn of(text: &str, declared: &BTreeSet<String>) -> Self {
        let names = declared.iter().cloned().chain([ANY_OUTPUT.to_owned()]);
        let mut all = BTreeMap::from_iter(names.map(|it| (it, Shape::default())));
        let elements =
            ELEMENT.captures_iter(text).map(|it| (it[1].to_owned(), format!(".{}", &it[2])));
        let used = USED.captures_iter(text).map(|it| (it[1].to_owned(), it[2].to_owned()));
        for (name, path) in used.chain(elements) {
            steps(&path).take(MAX_DEPTH).fold(all.entry(name).or_default(), |shape, step| {
                shape.0.entry(step.to_owned()).or_default()
            });
        }
        Self(all)
    }
}

impl Markers<'_> {
    /// As `terraform output -json` prints them, with `call` for the number of the call.
    pub(super) fn printed(self, call: &str) -> Value {
        let output = |(name, shape): (&String, &Shape)| {
            let value = self.value(call, name, shape);
            (name.clone(), json!({"type": type_of(&value), "value": value}))
        };
        self.outputs.0.iter().map(output).collect()
    }

    /// The call's number and the output's name, if the value is a whole output.
    pub(super) fn whole(self, value: &Value) -> Option<(String, String)> {
        self.part(value).filter(|(.., path)| path.is_empty()).map(|(call, name, _)| (call, name))
    }

    /// The value for `variable_templates`, unless an output has been taken apart or changed in it.
    pub(super) fn template(self, value: &Value, name_of: &mut Namer<'_>) -> Option<Value> {
        let mut reference = |call: &str, output: &str, path: &str| {
            let is_named = output != ANY_OUTPUT && !path.contains(REST);
            Some(format!("${{{}{path}}}", name_of(call, Some(output).filter(|_| is_named)?)?))
        };
        if let Some((call, output, path)) = self.part(value) {
            return reference(&call, &output, &path).map(Value::String);
        }
        let plain = |text: &str| (!text.contains(MARKER)).then(|| text.replace("${", "$${"));
        match value {
            Value::String(text) => {
                let (mut template, mut end) = (String::new(), 0);
                for found in FOUND.captures_iter(text) {
                    let all = found.get(0)?;
                    template += &plain(&text[end..all.start()]).filter(|it| !it.ends_with('$'))?;
                    template += &reference(&found[1], &found[2], &found[3])?;
                    end = all.end();
                }
                Some((template + &plain(&text[end..])?).into())
            }
            Value::Array(items) => items.iter().map(|it| self.template(it, name_of)).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, it)| {
                    Some((plain(key).map(|_| key.clone())?, self.template(it, name_of)?))
                })
                .collect(),
            other => Some(other.clone()),
        }
    }

    /// The call, the output and the path in that, if the value is exactly what stands in for those.
    fn part(self, value: &Value) -> Option<(String, String, String)> {
        let text = match value {
            Value::Array(items) => items.last()?,
            Value::Object(members) => members.get(REST)?,
            value => value,
        };
        let found = FOUND.captures(text.as_str()?)?;
        let (call, name, path) = (&found[1], &found[2], &found[3]);
        let path =
            if value.is_string() { path } else { path.strip_suffix(REST)?.strip_suffix('.')? };
        let shape = steps(path).try_fold(self.outputs.0.get(name)?, |shape, it| shape.0.get(it))?;
        (self.value(call, &format!("{name}{path}"), shape) == *value)
            .then(|| (call.to_owned(), name.to_owned(), path.to_owned()))
    }

    fn value(self, call: &str, path: &str, Shape(members): &Shape) -> Value {
        let marker = |path: &str| {
            json!(format!(
                "{MARKER}:{call}:{}:{path}:end",
                if self.is_second { "again" } else { "" }
            ))
        };
        let rest = marker(&format!("{path}.{REST}"));
        let indexes: Option<Vec<usize>> =
            members.keys().map(|it| it.parse().ok().filter(|it| *it < MAX_INDEX)).collect();
        match indexes.map(|all| all.into_iter().max()) {
            Some(None) => marker(path),
            Some(Some(last)) => {
                let item = |index: usize| match members.get(&index.to_string()) {
                    Some(shape) => self.value(call, &format!("{path}[{index}]"), shape),
                    None => rest.clone(),
                };
                (0..last + 2 + usize::from(self.is_second)).map(item).collect()
            }
            None => {
                let named = members
                    .iter()
                    .map(|(key, shape)| (key.clone(), self.value(call, &joined(path, key), shape)));
                let more = [REST.to_owned(), format!("{REST}_again")].into_iter();
                let more =
                    more.take(1 + usize::from(self.is_second)).map(|key| (key, rest.clone()));
                named.chain(more).collect()
            }
        }
    }
}

pub(super) fn has_marker(value: &Value) -> bool {
    value.to_string().contains(MARKER)
}

/// The keys and indexes in a path such as `.a[0]["b"]`, up to the first that is worked out.
fn steps(path: &str) -> impl Iterator<Item = &str> {
    STEP.captures_iter(path).filter_map(|it| Some(it.iter().skip(1).flatten().next()?.as_str()))
}

fn joined(path: &str, step: &str) -> String {
    if step.parse::<usize>().is_ok() { format!("{path}[{step}]") } else { format!("{path}.{step}") }
}

fn type_of(value: &Value) -> Value {
    match value {
        Value::Array(items) => json!(["tuple", Vec::from_iter(items.iter().map(type_of))]),
        Value::Object(members) => {
            json!([
                "object",
                Map::from_iter(members.iter().map(|(key, it)| (key.clone(), type_of(it))))
            ])
        }
        _ => json!("string"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"
        a = dependency.net.outputs.subnets[1]
        b = dependency.net.outputs["zones"]["main"].ids.0
        c = element(dependency.net.outputs.cidrs, 0)
        d = dependency.net.outputs.id
    "#;

    /// `input` gets the outputs' values, as Terragrunt would.
    fn template(input: impl Fn(&Value) -> Value) -> Option<Value> {
        let outputs = Outputs::of(TEXT, &BTreeSet::new());
        let markers = Markers { outputs: &outputs, is_second: false };
        let printed = markers.printed("7");
        let values = printed
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, it)| (name.clone(), it["value"].clone()));
        markers
            .template(&input(&values.collect()), &mut |call, name| Some(format!("n{call}_{name}")))
    }

    #[test]
    fn outputs_and_their_members_are_found_in_lists_mappings_and_texts() {
        let found = template(|it| {
            json!({
                "all": [it["subnets"], it["zones"]["main"], it["id"], 1],
                "one": [it["subnets"][1], it["zones"]["main"]["ids"][0], it["cidrs"][0]],
                "text": format!("${{aws:userid}}/{}/*", it["id"].as_str().unwrap()),
            })
        });
        let expected = json!({
            "all": ["${n7_subnets}", "${n7_zones.main}", "${n7_id}", 1],
            "one": ["${n7_subnets[1]}", "${n7_zones.main.ids[0]}", "${n7_cidrs[0]}"],
            "text": "$${aws:userid}/${n7_id}/*",
        });
        assert_eq!(found, Some(expected));
    }

    #[test]
    fn an_output_that_is_spread_cut_or_used_as_a_key_has_no_template() {
        let more = |it: &Value| {
            it["subnets"].as_array().unwrap().iter().cloned().chain([json!("x")]).collect()
        };
        assert_eq!(template(more), None);
        assert_eq!(template(|it| json!(it["id"].as_str().unwrap()[..18])), None);
        assert_eq!(template(|it| json!({it["id"].as_str().unwrap(): 1})), None);
        assert_eq!(template(Value::clone), None);
    }
}
