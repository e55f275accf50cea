//! Errors and warnings about the input, with their files and lines.

use std::fmt::{self, Display};
use std::path::PathBuf;

use tfleet_schemas::Problem;

use crate::line::Line;
use crate::tree::Node;

/// The most errors, and the most warnings, that are listed for one file.
const MAX_LISTED: usize = 1000;

/// The decoder puts U+FFFD in place of bytes that are not valid text.
pub(crate) const INVALID_TEXT: &str =
    "the line has bytes that are not valid UTF-8, or U+FFFD in their place: save the file as UTF-8";

/// Everything that is wrong with the input, shown one a line as `file:line: cause`.
#[derive(Debug, Default)]
pub struct InputErrors(pub(crate) Vec<Diagnostic>);

impl InputErrors {
    /// Adds an error that concerns a whole file or folder.
    pub(crate) fn add(&mut self, file: impl Display, cause: impl Display) {
        self.0.push(Diagnostic { location: file.to_string(), text: cause.to_string() });
    }
}

impl Display for InputErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for InputErrors {}

/// An error or a warning, ready to be shown.
#[derive(Debug)]
pub struct Diagnostic {
    pub(crate) location: String,
    pub(crate) text: String,
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Keys and file names can hold line breaks and terminal escape sequences.
        f.write_str(
            &format!("{}: {}", self.location, self.text).replace(char::is_control, "\u{fffd}"),
        )
    }
}

/// An error or a warning within one file.
#[derive(Debug)]
pub(crate) struct Issue {
    pub(crate) line: Line,
    pub(crate) message: String,
    /// A JSON Pointer to the value. In JSON, one line can be the whole file.
    pointer: String,
}

impl Issue {
    pub(crate) fn new(line: Line, message: impl Display) -> Self {
        Self { line, message: message.to_string(), pointer: String::new() }
    }

    pub(crate) fn from_problem(resource: &Node, Problem { path, message }: Problem) -> Self {
        Self { line: resource.line_of(&path), message, pointer: path }
    }

    pub(crate) fn without_pointer(self) -> Self {
        Self { pointer: String::new(), ..self }
    }
}

/// The errors and warnings of one file.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) errors: Issues,
    pub(crate) warnings: Issues,
    pub(crate) included: Vec<PathBuf>,
}

impl Report {
    /// Returns the value, or records the error and returns `None`.
    pub(crate) fn check<T>(&mut self, result: Result<T, Issue>) -> Option<T> {
        result.map_err(|issue| self.errors.push(issue)).ok()
    }

    pub(crate) fn warn(&mut self, line: Line, message: impl Display) {
        self.warnings.push(Issue::new(line, message));
    }

    /// Gives the number by which lines refer to another file that is read with this one.
    pub(crate) fn include(&mut self, path: PathBuf) -> u32 {
        self.included.push(path);
        self.included.len().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn location(&self, source: impl Display, Line { file, number }: Line) -> String {
        match file.checked_sub(1).and_then(|index| self.included.get(index as usize)) {
            Some(included) => format!("{}:{number}", included.display()),
            None => format!("{source}:{number}"),
        }
    }

    /// Formats `issues`, which are this report's errors or its warnings, in line order.
    pub(crate) fn diagnostics(&self, source: impl Display, issues: &Issues) -> Vec<Diagnostic> {
        let mut listed: Vec<_> = issues.listed.iter().collect();
        listed.sort_by_key(|issue| issue.line);
        let diagnostic = |Issue { line, message, pointer }: &Issue| Diagnostic {
            location: self.location(&source, *line),
            text: match pointer.as_str() {
                "" => message.clone(),
                pointer => format!("{message} (at {pointer})"),
            },
        };
        let rest = issues.overflowed.then(|| Diagnostic {
            location: source.to_string(),
            text: format!("only the first {MAX_LISTED} are listed"),
        });
        listed.into_iter().map(diagnostic).chain(rest).collect()
    }
}

/// A list of at most [`MAX_LISTED`] issues.
#[derive(Debug, Default)]
pub(crate) struct Issues {
    listed: Vec<Issue>,
    pub(crate) overflowed: bool,
}

impl Issues {
    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    pub(crate) fn push(&mut self, issue: Issue) {
        match self.listed.len() {
            ..MAX_LISTED => self.listed.push(issue),
            _ => self.overflowed = true,
        }
    }
}
