//! The library, simulator and CLI under test.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use hsatrace_test_runtimes::{BUILD_VARIABLE, workspace};

use crate::process::output_of;

pub struct Build {
    pub library: PathBuf,
    pub simulator: PathBuf,
    pub cli: PathBuf,
}

/// Builds them in the running test's profile, unless `HSA_TEST_BUILD` names a finished build.
pub fn build() -> &'static Build {
    static BUILD: OnceLock<Build> = OnceLock::new();
    BUILD.get_or_init(|| {
        let folder = match env::var_os(BUILD_VARIABLE) {
            Some(folder) => workspace().join(folder),
            None => build_in_own_profile(),
        };
        Build {
            library: folder.join("libtrace.so"),
            simulator: folder.join("libhsatrace_sim.so"),
            cli: folder.join("hsatrace"),
        }
    })
}

/// `target/debug` or `target/release`.
pub(crate) fn profile_folder() -> PathBuf {
    let program = env::current_exe().unwrap();
    let mut folders = program.ancestors().skip(1);
    folders
        .find(|folder| !folder.ends_with("deps") && !folder.ends_with("examples"))
        .unwrap()
        .into()
}

fn build_in_own_profile() -> PathBuf {
    let folder = profile_folder();
    let name = folder.file_name().unwrap();
    output_of(
        Command::new(env!("CARGO"))
            .current_dir(workspace())
            .args(["build", "-p", "hsatrace", "-p", "hsatrace-intercept", "-p", "hsatrace-sim"])
            .arg("--profile")
            .arg(if name == "debug" { "dev".as_ref() } else { name })
            .arg("--target-dir")
            .arg(folder.parent().unwrap()),
    );
    folder
}
