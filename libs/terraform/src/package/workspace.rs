//! Gives `terraform.workspace` a value. The `http` backend has only the workspace `default`, so the
//! name takes the place of each reference to it.

use std::ops::Range;

use super::tokens::{is_word, scan};

const REFERENCES: [&str; 2] = ["terraform.workspace", "tofu.workspace"];

/// The code with the name in it, if it refers to the workspace. The name needs no escapes.
pub(super) fn with_workspace(code: &str, is_json: bool, name: &str) -> Option<String> {
    let mut found = Vec::new();
    if is_json {
        found.extend(in_template(code, 0..code.len()));
    } else if code.contains(".workspace") {
        scan(code, |at, text| match text.starts_with("<<") {
            true => found.extend(in_template(code, at..at + text.len())),
            false => found.extend(reference_at(code, at)),
        });
    }
    let value = if is_json { format!(r#"\"{name}\""#) } else { format!(r#""{name}""#) };
    let (mut edited, mut end) = (String::new(), 0);
    for reference in &found {
        edited.extend([&code[end..reference.start], &value]);
        end = reference.end;
    }
    (!found.is_empty()).then(|| edited + &code[end..])
}

/// The references within `${…}` and `%{…}`.
fn in_template(code: &str, part: Range<usize>) -> Vec<Range<usize>> {
    let (mut found, mut depth) = (Vec::new(), 0_usize);
    for (at, c) in code[part.clone()].char_indices().map(|(at, c)| (part.start + at, c)) {
        let before = &code[..at];
        let opens =
            || before.ends_with(['$', '%']) && !before.ends_with("$$") && !before.ends_with("%%");
        match c {
            '{' if depth > 0 || opens() => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            't' if depth > 0 => found.extend(reference_at(code, at)),
            _ => {}
        }
    }
    found
}

fn reference_at(code: &str, at: usize) -> Option<Range<usize>> {
    let after = REFERENCES.iter().find_map(|it| code[at..].strip_prefix(it))?;
    let is_part = code[..at].ends_with(|c| c == '.' || is_word(c)) || after.starts_with(is_word);
    (!is_part).then(|| at..code.len() - after.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_replaced_and_text_that_looks_like_one_is_not() {
        let code = r#"
            a = local.sizes[@] # terraform.workspace
            b = "terraform.workspace-${@}-$${terraform.workspace}"
            c = var.terraform.workspace
            d = <<-TEXT
              terraform.workspace %{ if @ == "x" }${upper(@)}%{ endif }
            TEXT
        "#;
        let edited = with_workspace(&code.replace('@', "terraform.workspace"), false, "dev");
        assert_eq!(edited.unwrap(), code.replace('@', r#""dev""#));

        let json = with_workspace(r#"{"a": "tofu.workspace ${tofu.workspace}"}"#, true, "dev");
        assert_eq!(json.unwrap(), r#"{"a": "tofu.workspace ${\"dev\"}"}"#);
    }
}
