//! TXT values as the provider takes them.

const MAX_STRING_BYTES: usize = 255;
const BREAK: &str = r#"" ""#;

/// Splits plain text into DNS strings, with Route 53's escapes. The outermost pair of quotes is
/// left off, because the provider adds it.
pub(crate) fn encode(mut text: &str) -> String {
    if text.is_empty() {
        // The provider drops an empty value. Two empty strings join to the same text.
        return BREAK.to_owned();
    }
    let mut strings = Vec::new();
    while !text.is_empty() {
        let (string, rest) = text.split_at(text.floor_char_boundary(MAX_STRING_BYTES));
        strings.push(escape(string));
        text = rest;
    }
    strings.join(BREAK)
}

fn escape(string: &str) -> String {
    let mut escaped = String::new();
    for byte in string.bytes() {
        match byte {
            b'"' | b'\\' => escaped.extend(['\\', byte.into()]),
            b' '..=b'~' => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\{byte:03o}")),
        }
    }
    escaped
}
