//! Converts between plain text and the quoted strings of Route 53's TXT values.

pub(crate) const MAX_STRING_BYTES: usize = 255;
const BREAK: &str = r#"" ""#;

/// Starts each string of a value that is given as a list of strings. Unicode keeps this character for
/// such private use, and input cannot have it.
pub(crate) const STRING_START: char = '\u{FFFF}';

/// A value that keeps where each of its strings ends.
pub fn from_strings(strings: impl IntoIterator<Item: AsRef<str>>) -> String {
    strings.into_iter().map(|it| format!("{STRING_START}{}", it.as_ref())).collect()
}

/// The strings of a value that was made of them.
pub fn as_strings(value: &str) -> Option<impl Iterator<Item = &str>> {
    Some(value.strip_prefix(STRING_START)?.split(STRING_START))
}

pub fn has_several_strings(value: &str) -> bool {
    as_strings(value).is_some_and(|strings| strings.count() > 1)
}

/// Why some plain text looks pasted from another tool, and would not be published as its author means.
pub fn pasting_mistake(text: &str) -> Option<&'static str> {
    const QUOTES: [char; 3] = ['"', '“', '”'];
    let is_quoted = text.trim().strip_prefix(QUOTES).is_some_and(|open| open.ends_with(QUOTES));
    let mistakes = [
        (is_quoted || text.contains(BREAK), "quotes, which would be published: leave them out"),
        (text.contains(r"\;"), r"octoDNS's escape \;, which would be published: write ; alone"),
    ];
    let found = mistakes.into_iter().find(|(is_found, _)| *is_found);
    found.map(|(_, why)| why).or_else(|| stray_character(text))
}

/// What an editor may have put in a value, in any format.
pub fn stray_character(text: &str) -> Option<&'static str> {
    const UNSEEN: [char; 5] = ['\u{a0}', '\u{200b}', '\u{202f}', '\u{2060}', '\u{feff}'];
    let mistakes = [
        (
            text.starts_with('“') && text.ends_with('”'),
            "curly quotes, which would be published: type straight ones",
        ),
        (text.contains(UNSEEN), "a no-break or zero-width space: type an ordinary space"),
        (text.contains(['\n', '\r']), "a newline: put it on one line, or fold it with >-"),
    ];
    mistakes.into_iter().find(|(is_found, _)| *is_found).map(|(_, why)| why)
}

/// Splits plain text into quoted strings, with Route 53's escapes.
pub fn encode(mut text: &str) -> String {
    if let Some(strings) = as_strings(text) {
        return match has_several_strings(text) {
            true => Vec::from_iter(strings.map(quote)).join(" "),
            false => encode(&strings.collect::<String>()),
        };
    }
    let mut strings = Vec::new();
    while !text.is_empty() {
        let (string, rest) = text.split_at(text.floor_char_boundary(MAX_STRING_BYTES));
        strings.push(escape(string));
        text = rest;
    }
    // The provider drops an empty value. Two empty strings join to the same text.
    let inner = if strings.is_empty() { BREAK.to_owned() } else { strings.join(BREAK) };
    format!("\"{inner}\"")
}

/// The text of some quoted strings, joined. `None` if they are malformed or not UTF-8.
pub fn decode(quoted: &str) -> Option<String> {
    String::from_utf8(strings(quoted)?.concat()).ok()
}

/// The same, as a value that keeps its strings apart.
pub fn decode_strings(quoted: &str) -> Option<String> {
    let strings = strings(quoted)?.into_iter().map(|it| String::from_utf8(it).ok());
    strings.collect::<Option<Vec<_>>>().map(from_strings)
}

/// One quoted string, however long.
pub(super) fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text))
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

fn strings(quoted: &str) -> Option<Vec<Vec<u8>>> {
    let (mut strings, mut rest) = (Vec::new(), quoted.trim().as_bytes());
    while !rest.is_empty() {
        rest = rest.strip_prefix(b"\"")?;
        let string = strings.push_mut(Vec::new());
        loop {
            let (byte, after) = match rest {
                [b'"', after @ ..] => break rest = after.trim_ascii_start(),
                [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                    ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), after)
                }
                [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
                [] => return None,
            };
            string.push(byte);
            rest = after;
        }
    }
    Some(strings)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_string_is_measured_before_it_is_escaped() {
        assert_eq!(strings(&encode(&"\"".repeat(255))).unwrap().len(), 1);
        assert_eq!(strings(&encode(&"\"".repeat(256))).unwrap().len(), 2);
    }

    #[test]
    fn escapes_are_octal_and_breaks_are_not_part_of_the_text() {
        assert_eq!(encode("é\"\\"), r#""\303\251\"\\""#);
        assert_eq!(decode(r#""a\073""b" "\;""#).unwrap(), "a;b;");
        assert_eq!([decode("bare"), decode("\"open")], [None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(53), ..ProptestConfig::default() })]

        #[test]
        fn any_text_comes_back_from_strings_that_fit(text in r#"[a0 "\\\né€😀]{0,600}"#) {
            let quoted = encode(&text);
            prop_assert!(strings(&quoted).unwrap().iter().all(|string| string.len() <= MAX_STRING_BYTES));
            prop_assert_eq!(decode(&quoted), Some(text));
        }
    }
}
