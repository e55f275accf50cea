//! Confines a process and all that it starts. It takes no root, namespace or daemon, so it also
//! works in a container with the default seccomp profile.
//!
//! - **Landlock** limits the files that it reads and writes, and keeps it out of other processes'
//!   memory and environment.
//! - **A seccomp filter** refuses the system calls that would get round Landlock, and passes those
//!   that need judging to the supervisor.
//! - **The supervisor** is a thread of this process. It judges connections by address, which
//!   Landlock cannot.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use crate::linux::Sandbox;
#[cfg(not(target_os = "linux"))]
pub use crate::other::Sandbox;

/// What confined code may use, besides the system's programs, libraries and certificates.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// Files and folders that it may read and run. One that does not exist is left out.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// What stays unreadable even inside a readable folder. A path inside one of these can still
    /// be listed by itself.
    pub hidden: Vec<PathBuf>,
    /// What it may not connect to, besides the clouds' credential endpoints.
    pub denied: Vec<Endpoint>,
}

/// A server, by its name or its address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

/// What this machine's kernel enforces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kernel {
    /// The version of Landlock's interface.
    pub landlock: u32,
}

impl Kernel {
    /// Whether Landlock itself keeps a process from signalling others.
    pub fn limits_signals(self) -> bool {
        self.landlock >= 6
    }
}
