//! Splits a zone file into entries, and those into words (RFC 1035, section 5.1).

use std::iter::Enumerate;
use std::str::Lines;

use crate::line::Line;
use crate::report::{INVALID_TEXT, Issue};

/// Enough for a value of 4,000 bytes, even if every byte is written as an escape.
const MAX_ENTRY_KIB: usize = 32;

/// A directive or a record: one line, or several within parentheses.
#[derive(Debug)]
pub(super) struct Entry<'a> {
    pub(super) line: Line,
    /// A record that starts with white space has the owner of the one before.
    pub(super) indented: bool,
    /// As written, with their quotes and escapes. There is at least one.
    pub(super) words: Vec<&'a str>,
    /// The comment on the entry's last line.
    pub(super) comment: &'a str,
    /// No space comes before that comment's semicolon, which may then have been meant as text.
    pub(super) is_cut_by_comment: bool,
}

/// After an error, iteration continues with the next line.
pub(super) struct Entries<'a> {
    file: u32,
    lines: Enumerate<Lines<'a>>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(text: &'a str, file: u32) -> Self {
        Self { file, lines: text.lines().enumerate() }
    }

    fn entry(&mut self, line: Line, first: &'a str) -> Result<Entry<'a>, Issue> {
        let issue = |cause: &str| Issue::new(line, cause);
        let indented = first.starts_with(char::is_whitespace);
        let mut entry =
            Entry { line, indented, words: Vec::new(), comment: "", is_cut_by_comment: false };
        let (mut text, mut open, mut size) = (first, false, 0);
        let (mut current, mut invalid) = (line, None);
        loop {
            size += text.len();
            if size > MAX_ENTRY_KIB << 10 {
                let hint = if open { "; is a ) missing?" } else { "" };
                return Err(issue(&format!("the entry is longer than {MAX_ENTRY_KIB} KiB{hint}")));
            }
            let (words, comment) = split(text).map_err(issue)?;
            if words.iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
                invalid.get_or_insert(current);
            }
            entry.comment = comment;
            entry.is_cut_by_comment = !comment.is_empty()
                && words
                    .last()
                    .is_some_and(|last| *last != ")" && text.contains(&format!("{last};")));
            for word in words {
                match (word, open) {
                    ("(", false) | (")", true) => open = !open,
                    ("(", true) => return Err(issue("a ( is not closed before the next one")),
                    (")", false) => return Err(issue("a ) has no ( before it")),
                    _ => entry.words.push(word),
                }
            }
            if !open {
                return invalid.map_or(Ok(entry), |line| Err(Issue::new(line, INVALID_TEXT)));
            }
            let (index, next) = self.lines.next().ok_or_else(|| issue("a ( is never closed"))?;
            (current, text) = (Line::new(self.file, index + 1), next);
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<Entry<'a>, Issue>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // Some registrars start comments with `#`.
            let (index, text) = self.lines.find(|(_, text)| !text.starts_with('#'))?;
            let line = Line::new(self.file, index + 1);
            match self.entry(line, text) {
                Ok(entry) if entry.words.is_empty() => {}
                result => return Some(result),
            }
        }
    }
}

/// The words of a line, and its comment. Each parenthesis is a word.
pub(super) fn split(line: &str) -> Result<(Vec<&str>, &str), &'static str> {
    let (mut words, mut rest) = (Vec::new(), line.trim_start());
    while !rest.is_empty() && !rest.starts_with(';') {
        let length = if rest.starts_with(['(', ')']) { 1 } else { word_length(rest)? };
        words.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    Ok((words, rest.trim_start_matches(';').trim()))
}

fn word_length(text: &str) -> Result<usize, &'static str> {
    let (mut characters, mut quoted) = (text.char_indices(), false);
    while let Some((position, c)) = characters.next() {
        match c {
            '\\' => _ = characters.next().ok_or("a backslash ends the line")?,
            '"' => quoted = !quoted,
            _ if !quoted && (c.is_whitespace() || "();".contains(c)) => return Ok(position),
            _ => {}
        }
    }
    if quoted { Err("a quote is not closed on its line") } else { Ok(text.len()) }
}
