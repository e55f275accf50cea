//! Faults in the input, with their places.

use std::fmt::{self, Display};

use tfleet_schemas::Problem;

use super::tree::Node;

/// Everything that is wrong with the input, shown one a line as `file:line: cause`.
#[derive(Debug, Default)]
pub(crate) struct InputErrors(Vec<(Place, String)>);

impl InputErrors {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds an error that concerns a whole file or folder.
    pub(super) fn whole(&mut self, file: impl Display, cause: impl Display) {
        self.0.push((Place { file: file.to_string(), line: None }, cause.to_string()));
    }

    pub(super) fn in_file(&mut self, file: impl Display, mut faults: Vec<Fault>) {
        faults.sort_by_key(|fault| fault.line);
        self.0.extend(faults.into_iter().map(|Fault { line, message, pointer }| {
            let cause =
                if pointer.is_empty() { message } else { format!("{message} (at {pointer})") };
            (Place::line(&file, line), cause)
        }));
    }
}

impl Display for InputErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Keys and file names can hold line breaks, and sequences that a terminal would obey.
        let line = |(place, cause): &(Place, String)| {
            format!("{place}: {cause}").replace(char::is_control, "\u{fffd}")
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for InputErrors {}

#[derive(Debug, Clone)]
pub(super) struct Place {
    file: String,
    line: Option<usize>,
}

impl Place {
    pub(super) fn line(file: impl Display, line: usize) -> Self {
        Self { file: file.to_string(), line: Some(line) }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// An error within one file.
#[derive(Debug)]
pub(super) struct Fault {
    line: usize,
    message: String,
    /// Tells apart the values of one line, which in JSON can be the whole file.
    pointer: String,
}

impl Fault {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), pointer: String::new() }
    }

    pub(super) fn from_problem(resource: &Node, Problem { path, message }: Problem) -> Self {
        Self { line: resource.line_of(&path), message, pointer: path }
    }

    pub(super) fn without_pointer(self) -> Self {
        Self::new(self.line, self.message)
    }
}
