//! Runs real programs on real ROCm runtimes over the simulated GPU, and reads what they leave.
//! `docs/testing.md` shows how to add a test. Everything here panics on failure, as a test should.

mod build;
pub mod compile;
mod machine;
pub mod perfetto;
mod process;
pub mod readers;
mod remains;
mod run;
mod tally;
mod trace;
mod truth;
mod workload;

pub use build::{Build, build};
pub use hsatrace_sim_options::{Doorbell, Entry, Kind, Log, SimOptions};
pub use hsatrace_test_runtimes::{Runtime, workspace};
pub use machine::Machine;
pub use process::{ProcessGroup, output_of, wait_until};
pub use remains::{buffers_for, export_csv};
pub use run::{Run, Running, hsatrace, shell};
pub use trace::{Row, Trace};
pub use truth::{
    CLOCK_TOLERANCE_NS, assert_copies_match, assert_kernels_match, assert_nothing_unfinished,
    times_agree,
};
pub use workload::Workload;

/// Turns each `fn name(runtime) { … }` into the tests `name::rocm_5_2`, `name::rocm_6_3` and
/// `name::rocm_7_2`. One whose runtime is not installed passes, and `cargo xtask test` reports it.
#[macro_export]
macro_rules! on_every_runtime {
    ($($(#[$attribute:meta])* fn $name:ident($runtime:ident) $body:block)+) => {$(
        fn $name($runtime: $crate::Runtime) $body
        mod $name {
            $crate::on_every_runtime!(@test $name rocm_5_2 V5_2 $(#[$attribute])*);
            $crate::on_every_runtime!(@test $name rocm_6_3 V6_3 $(#[$attribute])*);
            $crate::on_every_runtime!(@test $name rocm_7_2 V7_2 $(#[$attribute])*);
        }
    )+};
    (@test $name:ident $test:ident $version:ident $(#[$attribute:meta])*) => {
        #[test]
        $(#[$attribute])*
        fn $test() {
            if $crate::Runtime::$version.is_installed() {
                super::$name($crate::Runtime::$version)
            }
        }
    };
}

/// For a test that one runtime is enough for.
pub fn newest_runtime() -> Runtime {
    let newest = Runtime::ALL.into_iter().rfind(|runtime| runtime.is_installed());
    newest.expect("no ROCm runtime is installed: `cargo xtask test` installs one")
}
