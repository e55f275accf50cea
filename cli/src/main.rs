//! The `tfleet` binary: arguments, commands and terminal output.

mod accounts;
mod args;
mod bad_input;
mod checkout;
mod commands;
mod config;
mod exit;
mod health;
mod logging;
mod output;
mod own_token;
mod reload;
mod remote;
mod review_file;
mod runtime;
mod signals;

use std::process::ExitCode;

use crate::exit::Exit;

fn main() -> ExitCode {
    let args = args::parse();
    logging::init(args.command.is_service());
    // Two TLS back ends are linked in, so rustls needs to be told which to use. This call fails
    // only if one is already installed.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let executed =
        runtime::start().map_err(Into::into).and_then(|it| it.block_on(commands::execute(args)));
    let exit = executed.unwrap_or_else(|error| {
        output::error(&error);
        Exit::of_error(&error)
    });
    exit.into()
}
