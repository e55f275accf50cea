//! Users' text in Markdown. It is only ever put in code, where no forge finds a mention, a link, an
//! image or markup.

const MAX_INLINE_CHARS: usize = 200;
pub(super) const CUT_OFF: &str = "… (cut off)\n";

/// One line of code within a sentence.
pub(crate) fn code(text: impl ToString) -> String {
    let mut text = harmless(&text.to_string()).replace('\n', " ");
    if let Some((end, _)) = text.char_indices().nth(MAX_INLINE_CHARS) {
        text.replace_range(end.., "…");
    }
    let ticks = "`".repeat(longest_run_of_ticks(&text) + 1);
    let space = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{space}{text}{space}{ticks}")
}

/// A block with about `limit` bytes of the text at most.
pub(super) fn block(language: &str, text: &str, limit: usize) -> String {
    let text = harmless(text);
    let kept = &text[..text.floor_char_boundary(limit)];
    let fence = "`".repeat(longest_run_of_ticks(kept).max(2) + 1);
    let mut block = format!("{fence}{language}\n");
    for line in kept.lines() {
        // GitLab runs a line that starts with `/` as a command, and finds the end of a block with
        // patterns of its own.
        let is_risky = line.trim_start().starts_with(['/', '`', '>', '<']);
        block.extend([if is_risky { "· " } else { "" }, line, "\n"]);
    }
    if kept.len() < text.len() {
        block += CUT_OFF;
    }
    block + &fence + "\n\n"
}

/// Without the characters that end a line unseen, or that reorder what is shown.
fn harmless(text: &str) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(is_unsafe, "\u{fffd}")
}

fn longest_run_of_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_code() {
        assert_eq!(code("a`` @ann\n\n[b](c)"), "``` a`` @ann  [b](c) ```");
        assert_eq!(code("a\rb"), "`a\u{fffd}b`");
        assert_eq!(block("", "a\n```\n/merge", 100), "````\na\n· ```\n· /merge\n````\n\n");
        assert_eq!(block("", "äö", 3), "```\nä\n… (cut off)\n```\n\n");
    }
}
