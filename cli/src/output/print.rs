//! Lines, tables, warnings and errors.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use console::{measure_text_width, pad_str, style};

/// Prints a line. A closed pipe, as after `head`, is ignored so that it cannot stop an apply.
pub(crate) fn line(text: impl Display) {
    let _ = writeln!(stdout(), "{text}");
}

pub(crate) fn json(value: &impl serde::Serialize) {
    line(tfleet_schemas::to_json(value));
}

pub(crate) fn bytes(content: &[u8]) {
    let _ = stdout().write_all(content).and_then(|()| stdout().flush());
}

pub(crate) fn note(text: impl Display) {
    let _ = writeln!(stderr(), "{text}");
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!(
        "{} {}",
        style("warning:").yellow().bold().for_stderr(),
        plain(&text.to_string())
    ));
}

pub(crate) fn error(error: &anyhow::Error) {
    for cause in plain(&error.to_string()).lines() {
        note(format_args!("{} {cause}", style("error:").red().bold().for_stderr()));
    }
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let header = header.map(|title| style(title).dim().to_string());
    let rows: Vec<_> = std::iter::once(header).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width, console::Alignment::Left, None));
        line(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// A plan as text, indented and in colour.
pub(crate) fn diff(plan: &str) {
    for text in plain(plan).lines() {
        // The lines of a document are indented by six spaces, and then have their mark.
        let coloured = match text.strip_prefix("      ").unwrap_or(text).chars().next() {
            Some('+') => style(text).green(),
            Some('-' | '±') => style(text).red(),
            Some('~' | '←' | '→' | '.' | '!') => style(text).yellow(),
            Some('…') => style(text).dim(),
            _ => style(text),
        };
        line(format_args!("  {coloured}"));
    }
}

/// As in `1 stack` and `2 stacks`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Untrusted text, with its control characters replaced so that it cannot control the terminal.
pub(crate) fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Like [`plain`], on one line, so that the text cannot look like another row of a table.
pub(crate) fn cell(text: &str) -> String {
    plain(text).replace('\n', " ")
}
