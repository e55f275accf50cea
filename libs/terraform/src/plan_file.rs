//! Keeping a saved plan from a module's code.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Copies a plan to where the module's code cannot write, so that the plan which the guard has read
/// is the plan that is applied. That code may have put a link or a pipe in the plan's place.
pub(crate) fn copy_plan(from: &Path, to: &Path) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut plan = File::from(rustix::fs::open(from, flags, Mode::empty())?);
    if !plan.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    io::copy(&mut plan, &mut File::create(to)?).and_then(|_| fs::remove_file(from))
}
