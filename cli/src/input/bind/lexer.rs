//! Splits a zone file into entries, and those into words (RFC 1035, section 5.1).

use std::iter::Enumerate;
use std::str::Lines;

use crate::input::error::{Fault, Line};

/// Above the 4,000 bytes of a value even if each is written as an escape.
const MAX_ENTRY_KIB: usize = 32;

/// A directive or a record: one line, or several within parentheses.
#[derive(Debug)]
pub(super) struct Entry<'a> {
    pub(super) line: Line,
    /// A record that starts with white space has the owner of the one before.
    pub(super) indented: bool,
    /// As written, with their quotes and escapes. There is at least one.
    pub(super) words: Vec<&'a str>,
    /// That of its last line.
    pub(super) comment: &'a str,
}

/// After a fault it goes on with the next line.
pub(super) struct Entries<'a> {
    file: u32,
    lines: Enumerate<Lines<'a>>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(text: &'a str, file: u32) -> Self {
        Self { file, lines: text.lines().enumerate() }
    }

    fn entry(&mut self, line: Line, first: &'a str) -> Result<Entry<'a>, String> {
        let indented = first.starts_with(char::is_whitespace);
        let mut entry = Entry { line, indented, words: Vec::new(), comment: "" };
        let (mut text, mut open, mut size) = (first, false, 0);
        loop {
            size += text.len();
            if size > MAX_ENTRY_KIB << 10 {
                let hint = if open { "; is a ) missing?" } else { "" };
                return Err(format!("the entry is longer than {MAX_ENTRY_KIB} KiB{hint}"));
            }
            let (words, comment) = split(text)?;
            entry.comment = comment;
            for word in words {
                match (word, open) {
                    ("(", false) | (")", true) => open = !open,
                    ("(", true) => return Err("a ( is not closed before the next one".to_owned()),
                    (")", false) => return Err("a ) closes nothing".to_owned()),
                    _ => entry.words.push(word),
                }
            }
            if !open {
                return Ok(entry);
            }
            (_, text) = self.lines.next().ok_or("a ( is never closed")?;
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<Entry<'a>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // Some registrars write their comments as a shell does.
            let (index, text) = self.lines.find(|(_, text)| !text.starts_with('#'))?;
            let line = Line::new(self.file, index + 1);
            match self.entry(line, text) {
                Ok(entry) if entry.words.is_empty() => {}
                result => return Some(result.map_err(|cause| Fault::new(line, cause))),
            }
        }
    }
}

/// The words of a line, each parenthesis being one, and its comment.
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
