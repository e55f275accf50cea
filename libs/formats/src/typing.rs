//! Finds what an editor or a paste has left in YAML or JSON, where the parser's own message would not
//! name it.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::report::INVALID_TEXT;

const NO_BREAK_SPACE: char = '\u{a0}';
const NOT_A_SPACE: &str = "the line has a no-break space, which YAML and JSON do not take for a space: type an ordinary one";
const NOT_A_COMMENT: &str = "JSON has no // or /* comments: delete this one, or start it with #";

/// The number of the first such line, and the cause.
pub(crate) fn first_slip(text: &str) -> Option<(usize, &'static str)> {
    let invalid = invalid_text(text).map(|offset| (offset, INVALID_TEXT));
    let (offset, cause) = invalid.or_else(|| misread_syntax(text))?;
    Some((text[..offset].split('\n').count(), cause))
}

fn misread_syntax(text: &str) -> Option<(usize, &'static str)> {
    let is_json = text.trim_start().starts_with(['{', '[', '/']);
    if !(text.contains(NO_BREAK_SPACE) || is_json && (text.contains("//") || text.contains("/*"))) {
        return None;
    }
    let within = |start: usize, unquoted: &str| {
        let is_gap = |at: &usize| {
            let (before, after) = (&unquoted[..*at], &unquoted[at + NO_BREAK_SPACE.len_utf8()..]);
            before.is_empty() || before.ends_with([':', '-', ' ', '\n']) || after.is_empty()
        };
        let is_comment = |at: &usize| {
            let is_first = *at == 0 || unquoted[..*at].ends_with([' ', '\t', '\n', ',']);
            is_json && is_first && unquoted[at + 1..].starts_with(['/', '*'])
        };
        let places = |of| unquoted.match_indices(of).map(|(at, _)| at);
        let space = places(NO_BREAK_SPACE).find(is_gap).map(|at| (start + at, NOT_A_SPACE));
        space.or_else(|| places('/').find(is_comment).map(|at| (start + at, NOT_A_COMMENT)))
    };
    let mut end = 0;
    for result in Parser::new_from_str(text) {
        let Ok((event, span)) = result else {
            // The parser looks ahead, so the cause is on one of the few lines after its last value.
            let lines = text[end..].split_inclusive('\n').take(5);
            return within(end, &text[end..][..lines.map(str::len).sum()]);
        };
        if let (Event::Scalar { style, .. }, Some(range)) = (event, span.byte_range()) {
            end = range.end;
            let plain =
                text.get(range.clone()).filter(|_| matches!(style, ScalarStyle::Plain { .. }));
            if let Some(slip) = plain.and_then(|it| within(range.start, it)) {
                return Some(slip);
            }
        }
    }
    None
}

/// The offset of the first U+FFFD outside a comment. The escape `\ufffd` is allowed.
fn invalid_text(text: &str) -> Option<usize> {
    let mut scalars = Parser::new_from_str(text)
        .map_while(Result::ok)
        .filter(|(event, _)| matches!(event, Event::Scalar { .. }))
        .filter_map(|(_, span)| span.byte_range())
        .peekable();
    let (mut scalar_end, mut comment_end) = (0, 0);
    for (offset, _) in text.match_indices(char::REPLACEMENT_CHARACTER) {
        if offset < comment_end {
            continue;
        }
        while let Some(scalar) = scalars.next_if(|scalar| scalar.start <= offset) {
            scalar_end = scalar_end.max(scalar.end);
        }
        // A `#` starts a comment only outside a scalar.
        let since_scalar = text.get(scalar_end..offset).unwrap_or_default();
        if !since_scalar.rsplit('\n').next().is_some_and(|line| line.contains('#')) {
            return Some(offset);
        }
        comment_end = text[offset..].find('\n').map_or(text.len(), |length| offset + length);
    }
    None
}
