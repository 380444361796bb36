//! What `cargo install` rests on. `cargo xtask slow install` runs it in full.

use std::process::Command;

use hsatrace_tests::{output_of, workspace};

/// That feature tells the executable's build script that it need not embed the libraries.
#[test]
fn the_executable_alone_leaves_the_librarys_feature_off() {
    let features = |package| {
        let mut tree = Command::new(env!("CARGO"));
        tree.args("tree --locked --edges=normal --prefix=none --format={f} --package".split(' '));
        output_of(tree.arg(package).current_dir(workspace()))
    };
    assert!(features("hsatrace-intercept").contains("at-exit"));
    assert!(!features("hsatrace").contains("at-exit"));
}
