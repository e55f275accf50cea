//! Real processes in the sandbox, with this kernel's Landlock and with its first version.
#![cfg(target_os = "linux")]

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tfleet_sandbox::{Endpoint, Kernel, Policy, Sandbox};

/// Has `own`, which is writable, `shared`, which is readable, and `other`.
struct Stage {
    folder: TempDir,
    policy: Policy,
    /// Leads the confined processes' group, and is not confined.
    leader: Child,
}

impl Stage {
    fn new() -> Self {
        let folder = TempDir::new().expect("a folder can be made");
        for name in ["own", "shared", "other"] {
            fs::create_dir(folder.path().join(name)).expect("it is writable");
            for file in ["file", "key"] {
                fs::write(folder.path().join(name).join(file), "text").expect("it is writable");
            }
        }
        let one = |name| vec![folder.path().join(name)];
        let (readable, writable, hidden) = (one("shared"), one("own"), one("shared/key"));
        let policy = Policy { readable, writable, hidden, denied: Vec::new() };
        let leader = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn();
        Self { folder, policy, leader: leader.expect("cat starts") }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs each line of Python, and checks whether the kernel let it through.
    fn expect(&self, allowed: &[&str], refused: &[&str]) {
        const JUDGE: &str = "
import os, resource, socket, subprocess, sys
for line in sys.argv[1:]:
    try: exec(line); print('allowed', line)
    except OSError: print('refused', line)";
        let verdicts = [("allowed", allowed), ("refused", refused)];
        let expected =
            verdicts.map(|(word, lines)| lines.iter().map(move |it| format!("{word} {it}")));
        let expected = Vec::from_iter(expected.into_iter().flatten());
        let newest = Kernel::probe(&self.path("own")).expect("this kernel can confine");
        for kernel in [newest, Kernel { landlock: 1 }] {
            let (mut python, group) = (Command::new("python3"), self.leader.id().cast_signed());
            python.args(["-S", "-c", JUDGE]).args(allowed).args(refused);
            python.current_dir(self.path("own")).process_group(group);
            let sandbox = Sandbox::new(&self.policy, kernel).expect("the policy is valid");
            sandbox.confine(&mut python, group).expect("a thread can be started");
            let output = python.stderr(Stdio::inherit()).output().expect("python starts");
            let printed = String::from_utf8_lossy(&output.stdout);
            assert_eq!(Vec::from_iter(printed.lines()), expected, "{kernel:?}");
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.leader.wait().expect("cat ends with its input");
    }
}

#[test]
fn it_writes_its_own_folder_reads_what_is_listed_and_touches_nothing_else() {
    let stage = Stage::new();
    std::os::unix::fs::symlink(stage.path("other/file"), stage.path("own/link")).unwrap();
    stage.expect(
        &[
            "open('new', 'w').write('x')",
            "os.chmod('new', 0o700); assert os.stat('new').st_mode & 0o777 == 0o700",
            "os.fchmod(os.open('new', os.O_RDONLY), 0o600)",
            "open('../shared/file').read()",
            "subprocess.run('ls > /dev/null', shell=True, check=True)",
        ],
        &[
            "open('../shared/key')",
            "open('../other/file')",
            "open('link')",
            "os.listdir('../other')",
            "os.link('../other/file', 'hard')",
            "open('../shared/file', 'a')",
            "os.remove('../shared/file')",
            "os.truncate('../other/file', 0)",
            "os.open('../shared/file', os.O_RDONLY | os.O_TRUNC)",
            "os.chmod('../other/file', 0o777)",
            "os.chmod('link', 0o777)",
            "os.fchmod(os.open('../shared/file', os.O_RDONLY), 0)",
            "os.setxattr('../other/file', 'user.a', b'')",
        ],
    );
}

#[test]
fn it_neither_reads_nor_signals_another_process_and_stays_in_its_group() {
    let mut stage = Stage::new();
    stage.policy.readable.push("/proc".into());
    stage.expect(
        &[
            "child = subprocess.Popen(['sleep', '60']); child.kill(); child.wait()",
            "group = os.getpgrp(); os.setsid(); os.setpgid(0, 0); assert os.getpgrp() == group",
            "open('/proc/self/environ').read()",
            "import signal, threading; signal.pthread_kill(threading.get_ident(), signal.SIGURG)",
        ],
        &[
            "open(f'/proc/{os.getppid()}/environ').read()",
            "open(f'/proc/{os.getppid()}/mem')",
            "os.readlink(f'/proc/{os.getppid()}/cwd')",
            "os.kill(os.getppid(), 23)",
            "os.kill(os.getpgrp(), 23)",
            "os.kill(0, 23)",
            "resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
        ],
    );
}

#[test]
fn of_two_servers_on_one_port_only_the_denied_one_is_out_of_reach() {
    let (mut stage, denied) = (Stage::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = denied.local_addr().unwrap().port();
    let _other = TcpListener::bind(("127.0.0.2", port)).unwrap();
    stage.policy.denied.push(Endpoint { host: "localhost".into(), port });
    let connect = |host| format!("socket.create_connection(('{host}', {port}))");
    stage.expect(
        &[
            &connect("127.0.0.2"),
            &format!("socket.create_connection(('127.0.0.2', {port}), timeout=60)"),
            "a = socket.create_server(('127.0.0.1', 0)); b = socket.create_connection(a.getsockname())",
            "c = a.accept()[0]; b.close(); assert c.recv(1) == b''",
            "u = socket.socket(type=socket.SOCK_DGRAM); u.connect(a.getsockname()); u.connect(a.getsockname())",
        ],
        &[
            &connect("127.0.0.1"),
            &connect("0.0.0.0"),
            &connect("::ffff:127.0.0.1"),
            &format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))"),
            "socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)",
        ],
    );
    denied.set_nonblocking(true).unwrap();
    assert!(denied.accept().is_err());
}

#[test]
fn a_denied_server_that_listens_on_every_address_is_denied_on_each() {
    let (mut stage, denied) = (Stage::new(), TcpListener::bind("0.0.0.0:0").unwrap());
    let port = denied.local_addr().unwrap().port();
    stage.policy.denied.push(Endpoint { host: "127.0.0.1".into(), port });
    stage.expect(&[], &[&format!("socket.create_connection(('127.0.0.2', {port}))")]);
}

#[test]
fn it_uses_only_the_local_sockets_in_its_own_folder() {
    let stage = Stage::new();
    let name = stage.path("abstract").display().to_string();
    let _listeners = [
        UnixListener::bind(stage.path("own/socket")),
        UnixListener::bind(stage.path("shared/socket")),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()),
    ]
    .map(Result::unwrap);
    std::os::unix::fs::symlink(stage.path("shared/socket"), stage.path("own/link")).unwrap();
    let connect = |path: &str| format!("socket.socket(socket.AF_UNIX).connect('{path}')");
    stage.expect(
        &[&connect("socket"), "socket.socketpair()"],
        &[
            &connect("../shared/socket"),
            &connect("link"),
            &connect(&format!("\\0{name}")),
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
            "socket.socketpair(type=socket.SOCK_DGRAM)",
        ],
    );
}
