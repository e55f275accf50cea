//! The sandbox, on the one system that has its parts.

mod caller;
mod files;
mod filter;
mod network;
mod sockets;
mod supervisor;
mod sys;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use self::network::Network;
use self::supervisor::Supervisor;
use crate::{Kernel, Policy};

impl Kernel {
    /// Confines a real process in `scratch`. The error says why that cannot be done here.
    pub fn probe(scratch: &Path) -> Result<Self, String> {
        let landlock = sys::landlock_version().map_err(|cause| {
            format!("the kernel has no Landlock, which takes Linux 5.14 with `landlock` in its `lsm=` list ({cause})")
        })?;
        let kernel = Self { landlock };
        // This call reaches the supervisor, which has to read the path from the process's memory.
        let run = || {
            let policy = Policy { writable: vec![scratch.to_owned()], ..Policy::default() };
            let mut command = Command::new("/bin/chmod");
            Sandbox::new(&policy, kernel)?.confine(&mut command, 0)?;
            command.arg("700").arg(scratch).env_clear().stderr(Stdio::null()).status()
        };
        match run() {
            Ok(status) if status.success() => Ok(kernel),
            Ok(_) => Err("tfleet may not inspect its own child processes: kernel.yama.ptrace_scope has to be 0 or 1".into()),
            Err(cause) => Err(format!("the `seccomp` or `landlock_*` system calls are refused ({cause})")),
        }
    }

    /// Whether Landlock itself keeps a process from emptying a file that it may only read.
    fn limits_truncation(self) -> bool {
        self.landlock >= 3
    }
}

/// A policy that is ready for any number of commands. Clones share it.
#[derive(Debug, Clone)]
pub struct Sandbox(Arc<Rules>);

#[derive(Debug)]
struct Rules {
    ruleset: OwnedFd,
    filter: Vec<libc::sock_filter>,
    /// With links resolved.
    writable: Vec<PathBuf>,
    network: Network,
}

impl Sandbox {
    pub fn new(policy: &Policy, kernel: Kernel) -> io::Result<Self> {
        Ok(Self(Arc::new(Rules {
            ruleset: files::ruleset(policy, kernel)?,
            filter: filter::program(kernel),
            writable: files::resolved(&policy.writable),
            network: Network::new(&policy.denied),
        })))
    }

    /// Has `command` start confined. It can signal only the members of the process group `group`,
    /// in which the caller starts it, and which nothing that it starts can leave.
    pub fn confine(&self, command: &mut Command, group: i32) -> io::Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        sys::confine_before_exec(command, self.0.clone(), theirs);
        let rules = self.0.clone();
        let supervise = move || {
            // There is no listener if the command was never started.
            if let Some(listener) = sys::Listener::receive(ours) {
                Supervisor::serve(listener, rules, group);
            }
        };
        std::thread::Builder::new().name("sandbox".into()).spawn(supervise).map(drop)
    }
}
