//! The seccomp filter: which system calls are refused, and which go to the supervisor.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, ENOSYS,
    EOPNOTSUPP, EPERM, c_long, sock_filter,
};

use self::When::{Always, Has, Is, IsNot};
use crate::Kernel;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// The calls that Linux 6.6 and later have added. A C library falls back from each, and any of
/// them may do what an older, refused call does. x32's numbers lie above this too.
const FIRST_UNKNOWN_CALL: u32 = 451;
const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;

const SUPERVISE: u32 = libc::SECCOMP_RET_USER_NOTIF;
/// Reports success, and does nothing.
const IGNORE: u32 = fail(0);

const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()
}

/// A condition on the lower half of an argument, given by its index.
#[derive(Clone, Copy)]
enum When {
    Always,
    Is(u32, i32),
    IsNot(u32, i32),
    /// Under the mask, it has that value.
    Has(u32, i32, i32),
}

type Rule = (&'static [c_long], When, u32);

#[rustfmt::skip]
const RULES: &[Rule] = &[
    (&[libc::SYS_socket, libc::SYS_connect, libc::SYS_bind, libc::SYS_kill], Always, SUPERVISE),
    // Landlock does not cover a file's mode, nor the attribute that holds its access list.
    (&[libc::SYS_fchmod, libc::SYS_fchmodat], Always, SUPERVISE),
    #[cfg(target_arch = "x86_64")]
    (&[libc::SYS_chmod], Always, SUPERVISE),
    (&[libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr], Always, fail(EOPNOTSUPP)),
    (&[libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr], Always, fail(EOPNOTSUPP)),

    // Ways to reach an address with no `connect`. For local sockets, raw means datagram.
    (&[libc::SYS_sendto, libc::SYS_sendmmsg], Has(3, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN), fail(EOPNOTSUPP)),
    (&[libc::SYS_sendmsg], Has(2, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN), fail(EOPNOTSUPP)),
    (&[libc::SYS_socketpair], Has(1, libc::SOCK_DGRAM, libc::SOCK_DGRAM), fail(EOPNOTSUPP)),
    (&[libc::SYS_io_uring_setup], Always, fail(ENOSYS)),

    // Nothing leaves the process group, so that everything ends with it.
    (&[libc::SYS_setsid, libc::SYS_setpgid], Always, IGNORE),

    // Ways to signal or to starve another process.
    (&[libc::SYS_pidfd_open, libc::SYS_pidfd_send_signal, libc::SYS_pidfd_getfd], Always, fail(ENOSYS)),
    (&[libc::SYS_fcntl], Is(1, libc::F_SETOWN), fail(EPERM)),
    (&[libc::SYS_fcntl], Is(1, F_SETOWN_EX), fail(EPERM)),
    (&[libc::SYS_ioctl], Is(1, FIOSETOWN), fail(EPERM)),
    (&[libc::SYS_ioctl], Is(1, SIOCSPGRP), fail(EPERM)),
    (&[libc::SYS_prlimit64, libc::SYS_sched_setaffinity, libc::SYS_sched_setattr], IsNot(0, 0), fail(EPERM)),
    (&[libc::SYS_sched_setparam, libc::SYS_sched_setscheduler, libc::SYS_setpriority], IsNot(0, 0), fail(EPERM)),
    (&[libc::SYS_setpriority], IsNot(1, 0), fail(EPERM)),
    (&[libc::SYS_ioprio_set], Always, fail(EPERM)),

    // What the worker's user shares, and parts of the kernel that no module needs.
    (&[libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key], Always, fail(ENOSYS)),
    (&[libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd], Always, fail(ENOSYS)),
    (&[libc::SYS_setns, libc::SYS_unshare], Always, fail(EPERM)),
];

/// For a kernel whose Landlock does not limit signals.
#[rustfmt::skip]
const SIGNALS: &[Rule] = &[
    (&[libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo], Always, SUPERVISE),
];

/// For a kernel whose Landlock lets a file be emptied without being opened for writing.
#[rustfmt::skip]
const TRUNCATION: &[Rule] = &[
    (&[libc::SYS_truncate], Always, fail(EPERM)),
    (&[libc::SYS_openat2], Always, fail(ENOSYS)),
    (&[libc::SYS_openat], Has(2, OPENING, libc::O_TRUNC), fail(EPERM)),
    (&[libc::SYS_openat], Has(2, OPENING, OPENING), fail(EPERM)),
    #[cfg(target_arch = "x86_64")]
    (&[libc::SYS_open], Has(1, OPENING, libc::O_TRUNC), fail(EPERM)),
    #[cfg(target_arch = "x86_64")]
    (&[libc::SYS_open], Has(1, OPENING, OPENING), fail(EPERM)),
];
const OPENING: i32 = libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR;

/// The rules as classic BPF. The first rule that matches decides, and other calls are allowed.
pub(crate) fn program(kernel: Kernel) -> Vec<sock_filter> {
    let signals = if kernel.limits_signals() { &[] } else { SIGNALS };
    let truncation = if kernel.limits_truncation() { &[] } else { TRUNCATION };
    let mut program = vec![
        load(ARCHITECTURE_AT),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
        jump(BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1),
        statement(BPF_RET, fail(ENOSYS)),
    ];
    for &(calls, when, action) in RULES.iter().chain(signals).chain(truncation) {
        let test = when.test();
        for &call in calls {
            program.extend([load(NUMBER_AT), jump(BPF_JEQ, call as u32, 0, test.len() as u8 + 1)]);
            program.extend(&test);
            program.push(statement(BPF_RET, action));
        }
    }
    program.push(statement(BPF_RET, libc::SECCOMP_RET_ALLOW));
    program
}

// Offsets in the kernel's `seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

impl When {
    /// Instructions that skip the one after them unless the condition holds.
    fn test(self) -> Vec<sock_filter> {
        let argument = |index| load(ARGUMENTS_AT + 8 * index);
        let equal = |value: i32, yes, no| jump(BPF_JEQ, value.cast_unsigned(), yes, no);
        match self {
            Always => Vec::new(),
            Is(index, value) => vec![argument(index), equal(value, 0, 1)],
            IsNot(index, value) => vec![argument(index), equal(value, 1, 0)],
            Has(index, mask, value) => {
                let mask = statement(BPF_ALU | BPF_AND, mask.cast_unsigned());
                vec![argument(index), mask, equal(value, 0, 1)]
            }
        }
    }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | comparison, k) }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
