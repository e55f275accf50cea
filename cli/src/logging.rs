//! Logs go to standard error: readable on a terminal, and JSON lines anywhere else.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

pub(crate) fn init(is_service: bool) {
    let on_terminal = stderr().is_terminal();
    // Libraries log only if `TFLEET_LOG` names them, since tfleet reports their errors itself. A
    // command on a terminal shows progress instead of its log.
    let default = if on_terminal && !is_service { "tfleet=warn" } else { "tfleet=info" };
    let filter = match std::env::var("TFLEET_LOG").as_deref() {
        // A bare level is for tfleet alone. At `trace`, libraries print what they send.
        Ok(level @ ("error" | "warn" | "info" | "debug" | "trace")) => {
            EnvFilter::new(format!("tfleet={level}"))
        }
        Ok(directives) if !directives.is_empty() => EnvFilter::new(directives),
        _ => EnvFilter::new(default),
    };
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_target(false);
    // A failure to write the log (a full disk, a closed pipe) must not stop a service.
    let logs = logs.log_internal_errors(false);
    if on_terminal {
        logs.with_ansi(console::colors_enabled_stderr()).init();
    } else {
        logs.json().flatten_event(true).with_span_list(false).init();
    }
}
