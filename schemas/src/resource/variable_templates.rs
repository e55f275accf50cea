//! A module's `variable_templates`: values with `${name}` in them, for a value from `variables_from`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::names::read_identifier;

const FORM: &str = "write ${name}, ${name[0]} or ${name.key}, and $${ for the text ${";

enum Piece<'a> {
    Text(&'a str),
    /// What is between the braces, and the name with which that starts.
    Reference(&'a str, &'a str),
}

/// The names from `variables_from` that a template uses.
pub fn names_in_template(template: &Value) -> Result<BTreeSet<&str>, String> {
    let (mut open, mut names) = (vec![template], BTreeSet::new());
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => {
                for piece in pieces(text)? {
                    if let Piece::Reference(_, name) = piece {
                        names.insert(name);
                    }
                }
            }
            Value::Array(items) => open.extend(items),
            Value::Object(members) => open.extend(members.values()),
            _ => {}
        }
    }
    Ok(names)
}

/// A text that is only one reference becomes that value, of whatever type. The values are never
/// evaluated, and no error quotes one.
pub fn fill_template(template: &Value, values: &BTreeMap<&str, &Value>) -> Result<Value, String> {
    let fill = |inner| fill_template(inner, values);
    let look_up = |reference: &str, name: &str| {
        let step = |value: &Value, step: &str| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?).cloned(),
            value => value.get(step).cloned(),
        };
        let whole = values.get(name).map(|it| Value::clone(it));
        let mut steps = reference[name.len()..].split(['.', '[', ']']).filter(|it| !it.is_empty());
        whole
            .and_then(|whole| steps.try_fold(whole, |value, it| step(&value, it)))
            .ok_or_else(|| format!("there is nothing at {reference}"))
    };
    let as_text = |piece: &Piece<'_>| match piece {
        Piece::Text(text) => Ok((*text).to_owned()),
        Piece::Reference(reference, name) => match look_up(reference, name)? {
            Value::String(text) => Ok(text),
            value @ (Value::Number(_) | Value::Bool(_)) => Ok(value.to_string()),
            _ => Err(format!("{reference} is within a text, and is no text, number or boolean")),
        },
    };
    match template {
        Value::String(text) => match &pieces(text)?[..] {
            [Piece::Reference(reference, name)] => look_up(reference, name),
            all => all.iter().map(as_text).collect::<Result<String, _>>().map(Value::String),
        },
        Value::Array(items) => items.iter().map(fill).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| fill(it).map(|it| (key.clone(), it))).collect()
        }
        other => Ok(other.clone()),
    }
}

/// Puts in the texts that are known as the document is read, and leaves the other references.
pub(super) fn fill_known(
    template: &Value,
    known: &BTreeMap<String, Value>,
) -> Result<Value, String> {
    let fill = |inner| fill_known(inner, known);
    match template {
        Value::String(text) => {
            let (mut filled, mut plain) = (String::new(), String::new());
            for piece in pieces(text)? {
                match piece {
                    Piece::Text(text) => plain += text,
                    Piece::Reference(reference, name) if known.contains_key(name) => {
                        let value = known.get(reference).and_then(Value::as_str);
                        plain += value.ok_or_else(|| format!("there is nothing at {reference}"))?;
                    }
                    Piece::Reference(reference, _) if plain.ends_with('$') => {
                        return Err(format!("the value just before {reference} cannot end in $"));
                    }
                    Piece::Reference(reference, _) => {
                        filled += &std::mem::take(&mut plain).replace("${", "$${");
                        filled.extend(["${", reference, "}"]);
                    }
                }
            }
            Ok(Value::String(filled + &plain.replace("${", "$${")))
        }
        Value::Array(items) => items.iter().map(fill).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| fill(it).map(|it| (key.clone(), it))).collect()
        }
        other => Ok(other.clone()),
    }
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = after;
            continue;
        }
        let reference;
        (reference, text) = after.split_once('}').ok_or(FORM)?;
        pieces.extend((!before.is_empty()).then_some(Piece::Text(before)));
        pieces.push(Piece::Reference(reference, name_in(reference).ok_or(FORM)?));
    }
    pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
    Ok(pieces)
}

fn name_in(reference: &str) -> Option<&str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let (name, mut rest) =
        reference.split_at(reference.find(['.', '[']).unwrap_or(reference.len()));
    while !rest.is_empty() {
        rest = match rest.strip_prefix('.') {
            Some(key) => key.strip_prefix(is_word)?.trim_start_matches(is_word),
            None => {
                let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
                index.parse::<usize>().ok().map(|_| rest)?
            }
        };
    }
    read_identifier(name).is_ok().then_some(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Resource, ValidationContext, parse_resources};

    fn filled(template: Value) -> Result<Value, String> {
        let (net, port, odd) = (json!({"ids": ["a", "b"]}), json!(80), json!("${port}"));
        fill_template(&template, &[("net", &net), ("port", &port), ("odd", &odd)].into())
    }

    #[test]
    fn a_reference_alone_keeps_its_type_and_one_within_a_text_becomes_text() {
        let template =
            json!({"all": ["${net.ids}", "${port}", 1], "url": "${net.ids[1]}:${port}/"});
        assert_eq!(names_in_template(&template), Ok(["net", "port"].into()));
        assert_eq!(filled(template), Ok(json!({"all": [["a", "b"], 80, 1], "url": "b:80/"})));
    }

    #[test]
    fn neither_an_escape_nor_a_value_is_evaluated() {
        assert_eq!(
            filled(json!(["$${port}", "${odd}", ""])),
            Ok(json!(["${port}", "${port}", ""]))
        );
    }

    #[test]
    fn what_is_absent_or_cannot_be_text_is_an_error() {
        assert_eq!(filled(json!("${net.ids[2]}")), Err("there is nothing at net.ids[2]".into()));
        assert!(filled(json!("x${net}")).unwrap_err().starts_with("net is within a text"));
    }

    #[test]
    fn a_bad_template_is_refused_with_its_place() {
        for (name, template, said) in [
            ("a", "${upper(net)}", FORM),
            ("a", "${net", FORM),
            ("a", "${net.}", FORM),
            ("a", "${net[x]}", FORM),
            ("a", "${nett}", "did you mean \"net\""),
            ("net", "${net}", "set twice"),
            ("plain", "${net}", "set twice"),
        ] {
            let spec = json!({
                "source": "/m",
                "variables": {"plain": 1},
                "variables_from": {"net": {"module": "net", "output": "all"}},
                "variable_templates": {name: [template]},
            });
            let module = json!({"kind": "module", "name": "m", "account": "prod", "spec": spec});
            let problem =
                parse_resources(&module, ValidationContext::default()).unwrap_err()[0].to_string();
            assert!(problem.contains(said) && problem.contains("variable_templates"), "{problem}");
        }
    }

    #[test]
    fn a_value_of_the_target_is_put_in_and_is_then_no_variable() {
        let target = json!({"target": "name"});
        let spec = json!({
            "source": "/m",
            "variables_from": {"env": target, "own": target, "net": {"module": "net", "output": "all"}},
            "variable_templates": {"a": ["${env}-${net.id}-$${env}"]},
        });
        let module = json!({"kind": "module", "name": "m", "account": "prod", "spec": spec});
        let all = parse_resources(&module, ValidationContext::default()).unwrap();
        let Resource::Module(module) = &all[0] else { panic!("{all:?}") };
        assert_eq!(json!(module.spec.variables), json!({"own": "prod"}));
        assert_eq!(module.spec.variable_templates["a"], json!(["prod-${net.id}-$${env}"]));
    }

    #[test]
    fn a_known_text_never_becomes_a_reference() {
        let known = [("odd", "${net}"), ("sign", "$")];
        let known = BTreeMap::from(known.map(|(name, it)| (name.to_owned(), json!(it))));
        let fill = |template: &str| fill_known(&json!(template), &known);
        assert_eq!(fill("${odd} ${sign}{net}"), Ok(json!("$${net} $${net}")));
        assert!(fill("${sign}${net}").is_err() && fill("${odd.key}").is_err());
    }
}
