//! octoDNS's spelling of TXT values.

/// The plain text, or `None` if the escapes spell something other than UTF-8.
pub(super) fn decode(value: &str) -> Option<String> {
    let unquoted = value.strip_prefix('"').and_then(|open| open.strip_suffix('"'));
    let mut rest = unquoted.unwrap_or(value).as_bytes();
    let mut bytes = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => return String::from_utf8(bytes).ok(),
            // Quotes between two strings are not part of the text. Keeping them would corrupt a
            // DKIM key.
            [b'"', b'"', after @ ..] | [b'"', b' ', b'"', after @ ..] => (None, after),
            [b'\\', byte @ (b';' | b'"' | b'\\'), after @ ..] => (Some(*byte), after),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                (Some((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0')), after)
            }
            [byte, after @ ..] => (Some(*byte), after),
        };
        bytes.extend(byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn string_breaks_are_no_part_of_the_text() {
        for value in [r#"ab""cd"#, r#"ab" "cd"#, r#""ab" "cd""#] {
            assert_eq!(decode(value).unwrap(), "abcd");
        }
    }

    #[test]
    fn escapes_are_undone_and_a_lone_backslash_is_kept() {
        assert_eq!(decode(r#"a\; \"\" \\ \303\251 C:\dir"#).unwrap(), r#"a; "" \ é C:\dir"#);
    }
}
