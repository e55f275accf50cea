//! The `tfleet` binary: arguments, configuration, file readers and terminal output.

mod args;
mod commands;
mod config;
mod exit;
mod health;
mod input;
mod logging;
mod output;
mod signals;
mod tidy;

use std::process::ExitCode;

use clap::Parser;

use crate::exit::Exit;

#[tokio::main]
async fn main() -> ExitCode {
    let args = args::Args::parse();
    logging::init(args.command.is_service());
    // Two TLS back ends are linked in, so rustls cannot choose. It fails only if one is chosen already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let exit = commands::execute(args).await.unwrap_or_else(|error| {
        output::error(&error);
        Exit::of_error(&error)
    });
    exit.into()
}
