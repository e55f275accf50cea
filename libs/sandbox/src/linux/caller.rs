//! The confined thread whose system call waits for an answer, seen through `/proc`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::sys::Listener;

pub(crate) struct Caller<'a> {
    pub(crate) listener: &'a Listener,
    pub(crate) call: libc::seccomp_notif,
}

/// A file in a writable folder. It is held open, so no link can be put in its place.
pub(crate) struct OwnFile(OwnedFd);

impl Caller<'_> {
    /// An argument of the type `int`.
    pub(crate) fn number(&self, index: usize) -> i32 {
        self.call.data.args[index] as i32
    }

    /// A copy of up to `length` bytes at which an argument points.
    pub(crate) fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let memory = File::open(self.own("mem")).map_err(|_| Errno::ACCESS)?;
        let mut bytes = vec![0; length];
        let read = memory.read_at(&mut bytes, self.call.data.args[index]);
        bytes.truncate(read.map_err(|_| Errno::FAULT)?);
        self.listener.is_waiting(self.call.id).then_some(bytes).ok_or(Errno::SRCH)
    }

    /// The path at which an argument points, which starts at the caller's descriptor `folder`.
    pub(crate) fn path(&self, folder: i32, index: usize) -> Result<PathBuf> {
        Ok(self.path_from(folder, &self.bytes(index, libc::PATH_MAX as usize)?))
    }

    /// `text` ends at its first NUL.
    pub(crate) fn path_from(&self, folder: i32, text: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(text.split(|it| *it == 0).next().unwrap_or(text)));
        match (path.strip_prefix("/proc/self"), folder) {
            (Ok(rest), _) => self.own(rest),
            (_, libc::AT_FDCWD) => self.own("cwd").join(path),
            _ => self.descriptor(folder).join(path),
        }
    }

    pub(crate) fn descriptor(&self, number: i32) -> PathBuf {
        self.own(format!("fd/{number}"))
    }

    fn own(&self, name: impl AsRef<Path>) -> PathBuf {
        PathBuf::from(format!("/proc/{}", self.call.pid)).join(name)
    }
}

impl OwnFile {
    pub(crate) fn open(path: &Path, writable: &[PathBuf]) -> Result<Self> {
        let file = Self(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let real = fs::read_link(file.path()).map_err(|_| Errno::ACCESS)?;
        writable.iter().any(|folder| real.starts_with(folder)).then_some(file).ok_or(Errno::ACCESS)
    }

    /// A path that leads to this very file.
    pub(crate) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}
