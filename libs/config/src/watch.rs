//! Detects that the configuration should be read again: on SIGHUP, or when one of its files changes.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::metadata::Metadata;
use crate::sources::Sources;

/// The files' contents are polled, because Kubernetes swaps a link and sends no signal.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Watcher {
    hang_up: Signal,
    known: Sources,
}

impl Watcher {
    /// From here on, SIGHUP does not end the process.
    pub fn new(loaded: &Metadata) -> io::Result<Self> {
        Ok(Self { hang_up: signal(SignalKind::hangup())?, known: loaded.sources.clone() })
    }

    /// Waits for SIGHUP or a change. Each change is reported once, even if it then fails to load.
    pub async fn changed(&mut self) {
        tokio::select! { _ = self.hang_up.recv() => {}, () = stable_change(&self.known) => {} }
        self.known = self.known.read_again();
    }

    /// Watches the files of a newly loaded configuration, which may name other secret files.
    pub fn watch(&mut self, loaded: &Metadata) {
        self.known = loaded.sources.clone();
    }
}

/// Waits until two polls in a row see the same change, since an editor may still be writing.
async fn stable_change(known: &Sources) {
    let mut last = known.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let now = known.read_again();
        if now != *known && now == last {
            return;
        }
        last = now;
    }
}
