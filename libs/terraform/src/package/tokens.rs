//! Scans HCL with no recursion, so that no nesting can overflow the stack.

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    /// A quoted text with no interpolation.
    Text(String),
    Sign(u8),
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// The tokens outside comments, heredocs and interpolations.
pub(super) fn tokens(code: &str) -> Vec<Token<'_>> {
    scan(code, |_, _| {})
}

/// Also shows `see` the offset and the text of each heredoc, and of each word in any expression.
pub(super) fn scan<'a>(code: &'a str, mut see: impl FnMut(usize, &'a str)) -> Vec<Token<'a>> {
    let after = |rest: &str, end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
    // The quotes and braces that are open within one quoted text, and where that began.
    let (mut open, mut quote_at) = (Vec::new(), 0);
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = code[at..].chars().next() {
        let (rest, was_outside) = (&code[at..], open.is_empty());
        let starts = |any: &[&str]| any.iter().any(|it| rest.starts_with(it));
        let (mut length, mut token) = (first.len_utf8(), None);
        match (open.last(), first) {
            (Some('"'), _) if starts(&["\\\\", "\\\""]) => length = 2,
            (Some('"'), _) if starts(&["$${", "%%{"]) => length = 3,
            (Some('"'), _) if starts(&["${", "%{"]) => (length, ()) = (2, open.push('{')),
            (Some('"'), '"') | (Some('{'), '}') => _ = open.pop(),
            (Some('"'), _) => {}
            (_, '"') | (Some(_), '{') => open.push(first),
            _ if starts(&["#", "//"]) => length = rest.find('\n').unwrap_or(rest.len()),
            _ if starts(&["/*"]) => length = 2 + after(&rest[2..], "*/"),
            _ if starts(&["<<"]) => {
                length = heredoc_length(rest);
                see(at, &rest[..length]);
            }
            _ if is_word(first) => {
                length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                token = Some(Token::Word(&rest[..length]));
                see(at, &rest[..length]);
            }
            (_, ' ' | '\t' | '\r') => {}
            _ => token = Some(Token::Sign(rest.as_bytes()[0])),
        }
        match (was_outside, open.is_empty()) {
            (true, true) => tokens.extend(token),
            (true, false) => quote_at = at,
            (false, true) => {
                let quoted = Some(&code[quote_at..at + length]).filter(|it| !it.contains("${"));
                let text = quoted.and_then(|it| serde_json::from_str(it).ok());
                tokens.push(text.map_or(Token::Sign(b'"'), Token::Text));
            }
            (false, false) => {}
        }
        at += length;
    }
    tokens
}

/// Up to the line ending after its last line.
fn heredoc_length(code: &str) -> usize {
    let mut lines = code.split('\n');
    let first = lines.next().unwrap_or_default();
    let (marker, mut length) = (first.trim_start_matches(['<', '-']).trim(), first.len());
    for line in lines {
        length += 1 + line.len();
        if line.trim() == marker {
            break;
        }
    }
    length
}
