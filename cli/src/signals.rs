//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Gives a token for each of the first `N` signals. One more ends the process, and terraform with it.
pub(crate) fn stages<const N: usize>() -> std::io::Result<[CancellationToken; N]> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stages: [CancellationToken; N] = std::array::from_fn(|_| CancellationToken::new());
    let mut remaining = stages.clone().into_iter();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            match remaining.next() {
                Some(stage) => stage.cancel(),
                None => std::process::exit(1),
            }
        }
    });
    Ok(stages)
}
