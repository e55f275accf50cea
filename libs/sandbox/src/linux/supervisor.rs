//! Answers the system calls that the filter passes on, for one command and all that it starts.

use std::path::Path;
use std::sync::Arc;

use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::process::{Pid, getpgid, getpid};

use super::Rules;
use super::caller::{Caller, OwnFile};
use super::sockets::Sockets;
use super::sys::{Answer, Listener};

pub(crate) struct Supervisor {
    rules: Arc<Rules>,
    group: i32,
}

impl Supervisor {
    /// Returns when the last of the processes has ended.
    pub(crate) fn serve(listener: Listener, rules: Arc<Rules>, group: i32) {
        let listener = Arc::new(listener);
        let sockets = Arc::new(Sockets::new(listener.clone(), rules.clone()));
        let supervisor = Self { rules, group };
        while let Some(call) = listener.next() {
            let caller = Caller { listener: &listener, call };
            match call.data.nr.into() {
                libc::SYS_socket => sockets.open(&caller),
                libc::SYS_connect => sockets.connect(&caller),
                libc::SYS_bind => sockets.bind(&caller),
                number => _ = listener.answer(call.id, supervisor.judge(number, &caller)),
            }
        }
    }

    fn judge(&self, call: libc::c_long, caller: &Caller<'_>) -> Result<Answer> {
        let argument = |index| caller.number(index);
        match call {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => self.chmod(&caller.path(libc::AT_FDCWD, 0)?, argument(1)),
            libc::SYS_fchmodat => self.chmod(&caller.path(argument(0), 1)?, argument(2)),
            libc::SYS_fchmod => self.chmod(&caller.descriptor(argument(0)), argument(1)),
            // Terraform asks every second whether the process that serves its providers is alive.
            libc::SYS_kill if (argument(0), argument(1)) == (getpid().as_raw_pid(), 0) => {
                Ok(Answer::Done)
            }
            // All the others send a signal, to the process or the thread in their first argument.
            _ => self.signal(argument(0)),
        }
    }

    fn chmod(&self, path: &Path, mode: i32) -> Result<Answer> {
        let file = OwnFile::open(path, &self.rules.writable)?;
        rustix::fs::chmod(file.path(), Mode::from_raw_mode(mode.cast_unsigned() & 0o1777))?;
        Ok(Answer::Done)
    }

    /// The group's leader is not confined, and is what ends the group if this process dies.
    fn signal(&self, target: i32) -> Result<Answer> {
        let member = Pid::from_raw(target.max(0)).filter(|_| target != self.group);
        let is_member = getpgid(Some(member.ok_or(Errno::PERM)?))?.as_raw_pid() == self.group;
        is_member.then_some(Answer::Continue).ok_or(Errno::PERM)
    }
}
