//! Logs go to standard error. A service's are JSON lines, except on a terminal. A command prints its
//! results, and logs only warnings unless `TFLEET_LOG` asks for more.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

pub(crate) fn init(is_service: bool) {
    let on_terminal = stderr().is_terminal();
    // Libraries log only if `TFLEET_LOG` names them, since tfleet reports their errors itself.
    let default = if is_service { "tfleet=info" } else { "tfleet=warn" };
    let asked = std::env::var("TFLEET_LOG");
    let is_for_programs =
        !on_terminal && (is_service || asked.as_ref().is_ok_and(|it| !it.is_empty()));
    let filter = match asked.as_deref() {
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
    if is_for_programs {
        logs.json().flatten_event(true).with_span_list(false).init();
    } else {
        logs.with_ansi(console::colors_enabled_stderr()).init();
    }
}
