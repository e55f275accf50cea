//! Child processes that cannot outlive their owner.

use std::fs::File;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::StreamExt;
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use tfleet_sandbox::Sandbox;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;

use crate::Environment;

/// A plan's JSON is one line, of about 3 kB an object.
const MAX_LINE_BYTES: usize = 256 << 20;
const STDERR_KEPT_BYTES: usize = 4096;
/// How long to read pipes that are still open after the group is killed. A process that has left
/// the group may keep them open for ever.
const DRAIN: Duration = Duration::from_secs(2);

/// A process group that is killed when this value is dropped or this process dies, however it dies.
///
/// Its leader is a shell that reads a pipe from this process and kills the group when the pipe
/// closes. Linux's parent-death signal would reach terraform, but not the providers that it starts.
#[derive(Debug)]
pub(crate) struct ProcessGroup {
    id: Pid,
    /// Not waited for until it is dropped, so that the group's id cannot pass to another process.
    _leader: Child,
    input: Option<File>,
    sandbox: Option<Sandbox>,
}

impl ProcessGroup {
    pub(crate) fn new() -> io::Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            id: pid_of(&leader).ok_or(io::ErrorKind::NotFound)?,
            _leader: leader,
            input: None,
            sandbox: None,
        })
    }

    /// Sets the standard input of the group's commands.
    pub(crate) fn with_stdin(mut self, input: File) -> Self {
        self.input = Some(input);
        self
    }

    /// Has the group's commands run in the environment's sandbox, if it has one.
    pub(crate) fn within(mut self, environment: &Environment) -> Self {
        self.sandbox = environment.sandbox().cloned();
        self
    }

    pub(crate) fn id(&self) -> i32 {
        self.id.as_raw_nonzero().get()
    }

    pub(crate) fn has(&self, pid: i32) -> bool {
        Pid::from_raw(pid).is_some_and(|pid| getpgid(Some(pid)) == Ok(self.id))
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let input = self.input.as_ref().map(File::try_clone).transpose()?;
        if let Some(sandbox) = &self.sandbox {
            sandbox.confine(command.as_std_mut(), self.id())?;
        }
        command
            .process_group(self.id())
            .stdin(input.map_or_else(Stdio::null, Stdio::from))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }

    pub(crate) fn kill(&self) {
        // It fails only if nothing is left to kill.
        let _ = kill_process_group(self.id, Signal::KILL);
    }

    /// Runs a command to its end, giving each line of its output to `on_line`.
    pub(crate) async fn run(
        self,
        command: &mut Command,
        limits: Limits<'_>,
        mut on_line: impl FnMut(&[u8]),
    ) -> io::Result<Finished> {
        let mut child = self.spawn(command)?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let mut stderr_start = Vec::new();
        let dead = CancellationToken::new();

        let supervise = async {
            let exit = self.supervise(&mut child, limits).await;
            self.kill();
            dead.cancel();
            exit
        };
        let read = async {
            let codec =
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
            let mut lines = FramedRead::new(stdout, codec);
            let output = async {
                while let Some(Ok(line)) = lines.next().await {
                    on_line(&line);
                }
            };
            tokio::select! {
                _ = async { tokio::join!(output, read_start(stderr, &mut stderr_start)) } => {}
                () = async { dead.cancelled().await; tokio::time::sleep(DRAIN).await } => {}
            }
        };
        let (exit, ()) = tokio::join!(supervise, read);
        Ok(Finished {
            exit: exit?,
            stderr: String::from_utf8_lossy(&stderr_start).trim().to_owned(),
        })
    }

    async fn supervise(&self, child: &mut Child, limits: Limits<'_>) -> io::Result<ExitKind> {
        let cause = tokio::select! {
            status = child.wait() => return Ok(status?.into()),
            () = limits.interrupt.cancelled() => ExitKind::Interrupted,
            () = tokio::time::sleep(limits.timeout) => ExitKind::TimedOut,
        };
        // One signal, to terraform alone: on a second signal it exits without saving its state.
        if let Some(pid) = pid_of(child) {
            kill_process(pid, Signal::INT)?;
        }
        if tokio::time::timeout(limits.grace, child.wait()).await.is_err() {
            self.kill();
            child.wait().await?;
        }
        Ok(cause)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub(crate) timeout: Duration,
    pub(crate) grace: Duration,
    pub(crate) interrupt: &'a CancellationToken,
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) exit: ExitKind,
    pub(crate) stderr: String,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ExitKind {
    #[default]
    Succeeded,
    /// It reported an error and exited normally.
    Failed,
    /// It panicked or was killed, for instance for using too much memory.
    Crashed,
    TimedOut,
    Interrupted,
}

impl From<ExitStatus> for ExitKind {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(0) => Self::Succeeded,
            Some(1) => Self::Failed,
            _ => Self::Crashed,
        }
    }
}

/// Reads a pipe to its end and keeps the start, which is where a Go panic says what it is.
pub(crate) async fn read_start(mut pipe: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    let mut chunk = vec![0; STDERR_KEPT_BYTES];
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        kept.extend(&chunk[..read.min(STDERR_KEPT_BYTES - kept.len())]);
    }
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_mins(1);

    /// Runs a script, and interrupts it when it prints `ready`.
    async fn run(script: &str, timeout: Duration, grace: Duration) -> (Finished, Vec<String>) {
        let interrupt = CancellationToken::new();
        let mut lines = Vec::new();
        let on_line = |line: &[u8]| {
            lines.push(String::from_utf8_lossy(line).into_owned());
            if line == b"ready" {
                interrupt.cancel();
            }
        };
        let mut command = Command::new("/bin/sh");
        let limits = Limits { timeout, grace, interrupt: &interrupt };
        let running =
            ProcessGroup::new().unwrap().run(command.args(["-c", script]), limits, on_line);
        (tokio::time::timeout(LONG, running).await.unwrap().unwrap(), lines)
    }

    #[tokio::test]
    async fn a_child_that_holds_the_pipes_does_not_hold_the_run() {
        let (finished, lines) =
            run("sleep 600 & echo done; echo why >&2; exit 1", LONG, LONG).await;
        assert_eq!((finished.exit, finished.stderr.as_str()), (ExitKind::Failed, "why"));
        assert_eq!(lines, ["done"]);
    }

    #[tokio::test]
    async fn an_interrupted_command_gets_one_signal_and_time_to_save() {
        // A shell cannot trap what it inherits as ignored, as it does under `cargo test &`.
        let _handled = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
        let script = "trap 'echo saved; exit 1' INT; sleep 600 & echo ready; wait";
        let (finished, lines) = run(script, LONG, LONG).await;
        assert_eq!(finished.exit, ExitKind::Interrupted);
        assert_eq!(lines, ["ready", "saved"]);
    }

    #[tokio::test]
    async fn a_command_that_ignores_its_timeout_is_killed() {
        let soon = Duration::from_millis(50);
        assert_eq!(run("trap '' INT; sleep 600", soon, soon).await.0.exit, ExitKind::TimedOut);
    }

    #[tokio::test]
    async fn a_killed_command_has_crashed() {
        assert_eq!(run("kill -s KILL $$", LONG, LONG).await.0.exit, ExitKind::Crashed);
    }
}
