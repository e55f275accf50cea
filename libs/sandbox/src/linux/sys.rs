//! The system calls for which no safe wrapper exists. This is all of tfleet's unsafe code.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::Arc;

use libc::{c_long, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use super::Rules;

const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;

pub(crate) fn landlock_version() -> io::Result<u32> {
    let (call, flag) = (libc::SYS_landlock_create_ruleset, LANDLOCK_CREATE_RULESET_VERSION);
    // SAFETY: with this flag the kernel reads no memory.
    let version = checked(unsafe { libc::syscall(call, ptr::null::<u8>(), 0_usize, flag) })?;
    Ok(version as u32)
}

/// Has the child confine itself, and send its filter's listener to the supervisor.
pub(crate) fn confine_before_exec(command: &mut Command, rules: Arc<Rules>, to: UnixStream) {
    // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor
    // takes a lock.
    unsafe { command.pre_exec(move || confine(&rules, &to)) };
}

fn confine(rules: &Rules, supervisor: &UnixStream) -> io::Result<()> {
    set_no_new_privs(true)?;
    // With root's capabilities, Landlock would not protect other processes.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    let program = libc::sock_fprog {
        len: rules.filter.len() as u16,
        filter: rules.filter.as_ptr().cast_mut(),
    };
    // SAFETY: the ruleset is open, the kernel only reads `program`, and the last call returns a new
    // file descriptor that nothing else owns.
    let listener = unsafe {
        checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
        checked(libc::syscall(libc::SYS_landlock_restrict_self, rules.ruleset.as_raw_fd(), 0))?;
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))? as _)
    };
    let (fds, mut space) =
        ([listener.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(supervisor, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Where the calls that a filter passes to the supervisor arrive. Once it is closed, they all fail.
#[derive(Debug)]
pub(crate) struct Listener(OwnedFd);

/// The supervisor's answer to a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    /// The call is not made, and returns zero.
    Done,
    /// The kernel makes the call. That is safe only if it was judged by its numbers alone, since
    /// another thread can change what a pointer or a file descriptor refers to meanwhile.
    Continue,
}

impl Listener {
    pub(crate) fn receive(from: UnixStream) -> Option<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
        let mut data = [IoSliceMut::new(&mut byte)];
        let receive = || recvmsg(&from, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC);
        rustix::io::retry_on_intr(receive).ok()?;
        let RecvAncillaryMessage::ScmRights(mut fds) = control.drain().next()? else { return None };
        fds.next().map(Self)
    }

    /// Waits for a call. `None` means that no process has the filter any more.
    pub(crate) fn next(&self) -> Option<seccomp_notif> {
        loop {
            let mut fds = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut fds, None)).ok()?;
            if !fds[0].revents().contains(PollFlags::IN) {
                return None;
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: this request fills in a `seccomp_notif`. It fails if the caller has gone.
            if unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                return Some(call);
            }
        }
    }

    /// Whether the caller still waits, so that its process id has not passed to another.
    pub(crate) fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: this request reads a `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }
    }

    /// Gives `false` if the caller has gone, or a signal has made it start the call again.
    pub(crate) fn answer(&self, id: u64, answer: Result<Answer, Errno>) -> bool {
        let mut response = seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::Done) => {}
            Ok(Answer::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
    }

    /// Has the call return a copy of `file`.
    pub(crate) fn answer_with(&self, id: u64, file: BorrowedFd<'_>, close_on_exec: bool) -> bool {
        let mut copy = seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut copy) }
    }

    /// # Safety
    /// `T` has to be the type that `request` takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, value: &mut T) -> bool {
        // SAFETY: the caller's.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, ptr::from_mut(value)) >= 0 }
    }
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
