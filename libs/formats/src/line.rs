//! Line numbers.

/// A line of the file that is being read, or of one that it includes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    /// 0 is the file itself. Included files are numbered from 1, in the order in which they are opened.
    pub(crate) file: u32,
    pub(crate) number: u32,
}

impl Line {
    pub(crate) const FIRST: Self = Self { file: 0, number: 1 };

    pub(crate) fn new(file: u32, number: usize) -> Self {
        Self { file, number: number.try_into().unwrap_or(u32::MAX) }
    }
}
