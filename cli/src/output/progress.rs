//! A line for each stack in progress: redrawn on a terminal, and repeated now and then in a log.

use std::fmt::Display;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};

use super::print::note;

const LOG_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Progress(MultiProgress);

impl Progress {
    /// Adds a line, which lasts until the bar is dropped.
    pub(crate) fn start(&self, title: impl Display) -> ProgressBar {
        let style = ProgressStyle::with_template(
            "{spinner:.cyan} {prefix:.bold}  {elapsed:.dim}  {wide_msg}",
        );
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_prefix(title.to_string())
            .with_finish(ProgressFinish::AndClear);
        let bar = self.0.add(bar);
        if self.is_shown() {
            bar.enable_steady_tick(Duration::from_millis(100));
        } else {
            tokio::spawn(log(bar.downgrade()));
        }
        bar
    }

    pub(crate) fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    /// Prints above the lines.
    pub(crate) fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}

async fn log(bar: WeakProgressBar) {
    loop {
        tokio::time::sleep(LOG_EVERY).await;
        let Some(bar) = bar.upgrade() else { return };
        note(format_args!("{}: {} ({} s)", bar.prefix(), bar.message(), bar.elapsed().as_secs()));
    }
}
