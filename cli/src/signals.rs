//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns `N` tokens: the first signal cancels the first, and so on. One more signal ends the
/// process, and terraform with it.
pub(crate) fn tokens<const N: usize>() -> std::io::Result<[CancellationToken; N]> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let tokens: [CancellationToken; N] = std::array::from_fn(|_| CancellationToken::new());
    let mut remaining = tokens.clone().into_iter();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            match remaining.next() {
                Some(stage) => stage.cancel(),
                None => std::process::exit(1),
            }
        }
    });
    Ok(tokens)
}
