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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The strings that Route 53 makes of a value.
    fn strings(value: &str) -> Vec<Vec<u8>> {
        let mut strings = vec![Vec::new()];
        let mut rest = value.as_bytes();
        while !rest.is_empty() {
            let (byte, length) = match rest {
                [b'"', b' ', b'"', ..] => (None, 3),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (Some(*byte), 2),
                [b'\\', ..] => {
                    (Some(u8::from_str_radix(str::from_utf8(&rest[1..4]).unwrap(), 8).unwrap()), 4)
                }
                [byte @ (b' '..=b'!' | b'#'..=b'~'), ..] => (Some(*byte), 1),
                _ => panic!("an unescaped byte in {value}"),
            };
            match byte {
                Some(byte) => strings.last_mut().unwrap().push(byte),
                None => strings.push(Vec::new()),
            }
            rest = &rest[length..];
        }
        strings
    }

    #[test]
    fn a_string_is_measured_before_it_is_escaped() {
        assert_eq!(strings(&encode(&"\"".repeat(255))).len(), 1);
        assert_eq!(strings(&encode(&"\"".repeat(256))).len(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(53), ..ProptestConfig::default() })]

        #[test]
        fn any_text_comes_back_from_strings_that_fit(text in r#"[a0 "\\\né€😀]{0,600}"#) {
            let strings = strings(&encode(&text));
            prop_assert!(strings.iter().all(|string| string.len() <= MAX_STRING_BYTES));
            prop_assert_eq!(strings.concat(), text.as_bytes());
        }
    }
}
