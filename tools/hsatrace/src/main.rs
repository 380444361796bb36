//! The `hsatrace` command.

mod analysing;
mod asking;
mod captures;
mod commands;
mod doctor;
mod exporting;
mod launch;
mod report;
mod selecting;
mod signals;
mod some_flags;
mod symbols;
mod target;
mod wave_code;
mod waves;

use clap::Parser;
use hsatrace_output::summary::printable;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// As clap ends on a bad command line.
const USAGE_ERROR: u8 = 2;

/// Traces programs that run on AMD GPUs
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let error = match Arguments::parse().command.run() {
        Ok(code) => return code,
        Err(error) => error,
    };
    if let Some(bad_settings) = error.downcast_ref::<hsatrace_config::Errors>() {
        bad_settings.0.iter().for_each(say);
        return USAGE_ERROR.into();
    }
    say(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// One of our lines, with its end.
fn line(message: impl Display) -> String {
    format!("hsatrace: {}\n", printable(&message.to_string()))
}

fn say(message: impl Display) {
    show(&line(message));
}

/// In one write, so that ranks do not interleave. A closed stream must not change the exit status.
fn show(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
