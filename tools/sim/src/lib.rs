//! A simulated AMD GPU, loaded with `LD_PRELOAD`. It replaces the kernel driver and nothing above it.
//!
//! `interpose` catches the calls that would reach the kernel, `driver` answers them, and `gpu` is
//! the thread that works through the queues. It shares no layout with the tracer on purpose: a
//! mistake in one must not hide the same mistake in the other.

mod descriptor;
mod driver;
mod gpu;
mod interpose;
mod journal;
mod topology;

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use hsatrace_sim_options::SimOptions;

/// An `errno` value.
type Errno = i32;

/// Read at the first use of a simulated file. With a bad option there is no GPU.
fn options() -> Option<&'static SimOptions> {
    static OPTIONS: LazyLock<Option<SimOptions>> =
        LazyLock::new(|| SimOptions::from_env().map_err(complain).ok());
    OPTIONS.as_ref()
}

fn complain(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("simulated GPU: {message}\n").as_bytes());
}

fn last_errno() -> Errno {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)
}
