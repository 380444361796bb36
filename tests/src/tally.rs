//! Tells `cargo xtask test` what the tests really used.

use std::fs::File;
use std::io::Write;

use hsatrace_test_runtimes::TALLY_VARIABLE;

pub(crate) fn count(label: &str) {
    if let Some(path) = std::env::var_os(TALLY_VARIABLE) {
        let mut tally = File::options().create(true).append(true).open(path).unwrap();
        // One write, so that lines of parallel tests do not mix.
        tally.write_all(format!("{label}\n").as_bytes()).unwrap();
    }
}
