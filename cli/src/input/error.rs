//! Faults in the input, with their places.

use std::fmt::{self, Display};
use std::path::PathBuf;

use tfleet_schemas::Problem;

use super::tree::Node;

/// For one file, and for its errors and its warnings each.
const MAX_LISTED: usize = 1000;

/// Everything that is wrong with the input, shown one a line as `file:line: cause`.
#[derive(Debug, Default)]
pub(crate) struct InputErrors(pub(super) Vec<Remark>);

impl InputErrors {
    /// Adds an error that concerns a whole file or folder.
    pub(super) fn whole(&mut self, file: impl Display, cause: impl Display) {
        self.0.push(Remark { place: file.to_string(), text: cause.to_string() });
    }
}

impl Display for InputErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Remark::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for InputErrors {}

/// An error or a warning, ready to be shown.
#[derive(Debug)]
pub(crate) struct Remark {
    pub(super) place: String,
    pub(super) text: String,
}

impl Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Keys and file names can hold line breaks, and sequences that a terminal would obey.
        f.write_str(&format!("{}: {}", self.place, self.text).replace(char::is_control, "\u{fffd}"))
    }
}

/// A line of the file that is being read, or of one that it includes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    /// Counts into [`Report::included`] from 1; 0 is the file itself.
    pub(super) file: u32,
    pub(super) number: u32,
}

impl Line {
    pub(super) const FIRST: Self = Self { file: 0, number: 1 };

    pub(super) fn new(file: u32, number: usize) -> Self {
        Self { file, number: number.try_into().unwrap_or(u32::MAX) }
    }
}

/// An error or a warning within one file.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) line: Line,
    pub(super) message: String,
    /// Tells apart the values of one line, which in JSON can be the whole file.
    pointer: String,
}

impl Fault {
    pub(super) fn new(line: Line, message: impl Display) -> Self {
        Self { line, message: message.to_string(), pointer: String::new() }
    }

    pub(super) fn from_problem(resource: &Node, Problem { path, message }: Problem) -> Self {
        Self { line: resource.line_of(&path), message, pointer: path }
    }

    pub(super) fn without_pointer(self) -> Self {
        Self { pointer: String::new(), ..self }
    }
}

/// What there is to say of one file.
#[derive(Debug, Default)]
pub(super) struct Report {
    pub(super) errors: Faults,
    pub(super) warnings: Faults,
    pub(super) included: Vec<PathBuf>,
}

impl Report {
    /// The value, or `None` once the fault has been noted.
    pub(super) fn check<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.errors.push(fault)).ok()
    }

    pub(super) fn warn(&mut self, line: Line, message: impl Display) {
        self.warnings.push(Fault::new(line, message));
    }

    pub(super) fn place(&self, source: impl Display, Line { file, number }: Line) -> String {
        match file.checked_sub(1).and_then(|index| self.included.get(index as usize)) {
            Some(included) => format!("{}:{number}", included.display()),
            None => format!("{source}:{number}"),
        }
    }

    /// Its errors or its warnings, in the order of their lines.
    pub(super) fn remarks(&self, source: impl Display, faults: &Faults) -> Vec<Remark> {
        let mut listed: Vec<_> = faults.listed.iter().collect();
        listed.sort_by_key(|fault| fault.line);
        let remark = |Fault { line, message, pointer }: &Fault| Remark {
            place: self.place(&source, *line),
            text: match pointer.as_str() {
                "" => message.clone(),
                pointer => format!("{message} (at {pointer})"),
            },
        };
        let rest = faults.overflowed.then(|| Remark {
            place: source.to_string(),
            text: format!("only the first {MAX_LISTED} are listed"),
        });
        listed.into_iter().map(remark).chain(rest).collect()
    }
}

/// A list that a file cannot grow without bound.
#[derive(Debug, Default)]
pub(super) struct Faults {
    listed: Vec<Fault>,
    pub(super) overflowed: bool,
}

impl Faults {
    pub(super) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    pub(super) fn push(&mut self, fault: Fault) {
        match self.listed.len() {
            ..MAX_LISTED => self.listed.push(fault),
            _ => self.overflowed = true,
        }
    }
}
