//! What must hold of an installation under `root`, for a user whose folder is `home`.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use hsatrace_test_runtimes::{Runtime, workspace};

use crate::shell::{Run, command, target_folder};
use crate::{demo, dist};

/// With empty folders in the places of the checkout and the build.
pub fn traces_the_example(root: &Path, home: &Path) -> Result<()> {
    let trace = demo::trace_command(&root.join("bin/hsatrace"), &demo::compile_example(home)?);
    let hide = r#"mount -t tmpfs none "$BUILD" && mount -t tmpfs none "$CHECKOUT""#;
    after_mounts(hide, home, trace.get_program())
        .args(trace.get_args())
        .env("BUILD", target_folder()?)
        .env("CHECKOUT", workspace())
        .run()?;
    has_kernel(home, "nn::gemm<")
}

/// conda-forge's runtime is built for that C library too, and the doctor is the program to trace.
pub fn traces_under_old_glibc(root: &Path, home: &Path) -> Result<()> {
    let (hsatrace, old) = (root.join("bin/hsatrace"), dist::old_sysroot()?.join("lib64"));
    // Every symbol is bound at once, so that a missing one shows.
    let go_back = r#"mount --bind "$OLD/ld-linux-x86-64.so.2" /lib64/ld-linux-x86-64.so.2 &&
        export LD_LIBRARY_PATH="$OLD:$RUNTIME" LD_BIND_NOW=1"#;
    let doctor = || {
        let mut doctor = after_mounts(go_back, home, hsatrace.as_ref());
        doctor.args(["sim", "--"]).arg(&hsatrace).arg("doctor");
        doctor.env("OLD", &old).env("RUNTIME", Runtime::V6_3.lib_dir());
        doctor
    };
    doctor().run()?;
    // Without a preload, the loader finds the library's thread-local storage in another way.
    let library = format!("\"{}\"", root.join("lib/libtrace.so").display());
    doctor().args(["--probe", r#"{"Work":0}"#]).env("HSA_TOOLS_LIB", library).read()?;
    has_kernel(home, "hsatrace_self_test")
}

/// Only this program and its children see what `script` mounts.
fn after_mounts(script: &str, home: &Path, program: &OsStr) -> Command {
    let mut unshare = command("unshare --map-root-user --mount sh -c");
    unshare.arg(format!(r#"{script} && exec "$0" "$@""#)).arg(program);
    unshare.current_dir(home).env_clear().env("HOME", home);
    unshare.env("HSATRACE_OUTPUT", "out").env("HSATRACE_NAME", "app");
    unshare
}

/// Removes the trace, so that the next one gets its name.
fn has_kernel(home: &Path, name: &str) -> Result<()> {
    let kernels = fs::read_to_string(home.join("out/app_kernel_trace.csv"))?;
    ensure!(kernels.contains(name), "the kernel {name} is not in the trace");
    Ok(fs::remove_dir_all(home.join("out"))?)
}
