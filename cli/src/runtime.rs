//! The async runtime. Its timers go on while some task computes for long, as on a large state.
//! Otherwise that task would cost every run of the worker its lease.

use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};

/// As much as the main thread has. The AWS SDK is built unoptimised, and so has large frames.
const STACK_BYTES: usize = 8 << 20;
/// More than a worker has runs at once by default.
const MIN_THREADS: usize = 8;
const WAKE_EVERY: Duration = Duration::from_millis(100);

pub(crate) fn start() -> io::Result<Runtime> {
    let threads = thread::available_parallelism().map_or(0, usize::from).max(MIN_THREADS);
    let mut builder = Builder::new_multi_thread();
    let runtime =
        builder.enable_all().worker_threads(threads).thread_stack_size(STACK_BYTES).build()?;

    // One thread at a time watches the timers and sockets. If it takes up a long task, the others
    // sleep on until something wakes one (tokio-rs/tokio#4730).
    let handle = runtime.handle().clone();
    thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(WAKE_EVERY);
            handle.spawn(async {});
        }
    })?;
    Ok(runtime)
}
