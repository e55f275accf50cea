//! Text as a YAML scalar, quoted only where some reader could take it for something else.

/// Booleans and null in YAML 1.1, which most other tools still read.
const RESERVED: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

pub(super) fn scalar(text: &str) -> String {
    if is_plain(text) {
        text.to_owned()
    } else if text.contains(['"', '\\']) && text.chars().all(is_visible) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    }
}

fn is_plain(text: &str) -> bool {
    let simple = text.chars().all(|c| c.is_ascii_alphanumeric() || " ._-/=+".contains(c));
    let unmistakable = match text.chars().next() {
        // No number or date has a space or a second dot.
        Some('0'..='9') => text.contains(' ') || text.matches('.').count() > 1,
        Some('a'..='z' | 'A'..='Z') => !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text)),
        Some('_') => text.contains(|c: char| c.is_ascii_alphabetic()),
        _ => false,
    };
    simple && unmistakable && !text.ends_with(' ')
}

fn is_visible(c: char) -> bool {
    matches!(c, ' '..='~') || c.is_alphanumeric()
}

fn escape(c: char) -> String {
    match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => r"\n".to_owned(),
        _ if is_visible(c) => c.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    }
}
