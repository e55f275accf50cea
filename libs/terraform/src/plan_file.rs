//! Keeping a saved plan from a module's code.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Copies a plan to where the module's code cannot write, so that the plan which the guard has read
/// is the plan that is applied. That code may have put a link or a pipe in the plan's place.
pub(crate) fn copy_plan(from: &Path, to: &Path) -> io::Result<()> {
    io::copy(&mut open_regular(from)?, &mut File::create(to)?).and_then(|_| fs::remove_file(from))
}

pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidData.into()) }
}
