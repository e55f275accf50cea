//! What is special about a module in a file: a relative source, and decimal numbers as variables.

use std::path::Path;

use serde_json::{Number, Value};
use tfleet_schemas::Source;

use crate::options::Checkout;
use crate::tree::{Content, Node};

/// `data` is `node` as JSON, and `file` is where it was read.
pub(crate) fn complete(
    data: &mut Value,
    node: &Node,
    file: Option<&Path>,
    checkout: Option<&Checkout>,
) -> Result<(), String> {
    if let Some(Value::String(source)) = data.pointer_mut("/spec/source")
        && (source.starts_with("./") || source.starts_with("../") || source == ".")
        && let Ok(file) = std::path::absolute(file.unwrap_or(Path::new("-")))
    {
        *source = Source::absolute(source, &file.with_file_name(""));
        let folder = Path::new(source).to_owned();
        if let Some(Checkout { top, read }) = checkout
            && folder
                .ancestors()
                .find_map(|it| it.canonicalize().ok())
                .is_some_and(|it| it.starts_with(top))
        {
            data["spec"]["upload"] = serde_json::json!(read(&folder, top)?);
            data["spec"].as_object_mut().map(|spec| spec.remove("source"));
        }
    }
    for field in ["variables", "variable_templates"] {
        let typed = node.get("spec").and_then(|spec| spec.get(field));
        if let Some((variables, typed)) = data.pointer_mut(&format!("/spec/{field}")).zip(typed) {
            *variables = with_fractions(typed);
        }
    }
    Ok(())
}

/// Converts `True` to a boolean, and `1.5` to a number. Outside a module's variables it stays text, since no other field
/// takes a decimal. `1.10` stays text here too, because a number would lose the zero.
fn with_fractions(node: &Node) -> Value {
    match &node.content {
        Content::Plain(text) if matches!(&**text, "True" | "TRUE") => true.into(),
        Content::Plain(text) if matches!(&**text, "False" | "FALSE") => false.into(),
        Content::Plain(text) => {
            let number = text.parse::<Number>().ok().filter(|number| number.to_string() == **text);
            number.map_or_else(|| node.to_json(), Value::Number)
        }
        Content::List(items) => items.iter().map(with_fractions).collect(),
        Content::Map(entries) => {
            entries.iter().map(|(key, it)| (&**key, with_fractions(it))).collect()
        }
        Content::Text(_) => node.to_json(),
    }
}
