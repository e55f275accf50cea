//! Takes the `moved` blocks out of terraform code.

use hcl_edit::structure::Body;
use serde_json::{Map, Value};

const BLOCK: &str = "moved";

/// The code without its `moved` blocks, if it has any. Terraform reports code that does not parse.
pub(super) fn without_moved(code: &str) -> Option<String> {
    let code = code.trim_start_matches('\u{feff}');
    if !code.contains(BLOCK) {
        None
    } else if let Ok(mut json) = serde_json::from_str::<Map<String, Value>>(code) {
        json.remove(BLOCK).map(|_| Value::Object(json).to_string())
    } else {
        let mut body: Body = code.parse().ok()?;
        (!body.remove_blocks(BLOCK).is_empty()).then(|| body.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moved_blocks_are_removed_and_text_that_looks_like_one_is_kept() {
        let rest = "locals {\n  moved = <<-TEXT\n    moved {\n    }\n  TEXT\n}\n";
        let code = format!("{rest}moved {{\n  from = a.b[\"x\"]\n  to = a.c\n}}\n");
        assert_eq!(without_moved(&code).as_deref(), Some(rest));
        assert_eq!(without_moved(rest), None);

        let windows = format!("\u{feff}{}", code.replace('\n', "\r\n"));
        assert_eq!(without_moved(&windows).map(|it| it.replace('\r', "")).as_deref(), Some(rest));
    }

    #[test]
    fn moved_blocks_are_removed_from_json() {
        let code = r#"{"moved": [{"from": "a.b", "to": "a.c"}], "locals": {"moved": 1}}"#;
        assert_eq!(without_moved(code).as_deref(), Some(r#"{"locals":{"moved":1}}"#));
    }
}
