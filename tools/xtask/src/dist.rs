//! Builds the wheel and the tarball. Both hold the same files, linked against an old C library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use hsatrace_test_runtimes::{cache, workspace};
use tempfile::TempDir;

use crate::shell::{Run, TARGET, command, target_folder};
use crate::{debian, runtimes};

const LIBRARIES: [&str; 2] = ["libtrace.so", "libhsatrace_sim.so"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
const WHEEL_TAGS: [&str; 2] = ["manylinux2014_x86_64", "manylinux_2_17_x86_64"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/hsatrace"),
    ("fish", "share/fish/vendor_completions.d/hsatrace.fish"),
    ("zsh", "share/zsh/site-functions/_hsatrace"),
];

pub struct Packages {
    pub tarball: PathBuf,
    pub wheel: PathBuf,
}

/// The root of a system with glibc 2.17.
pub fn old_sysroot() -> Result<PathBuf> {
    let folder = cache().join("glibc-2.17");
    runtimes::once("glibc 2.17 from conda-forge", &folder, |folder| {
        runtimes::from_conda_forge("sysroot_linux-64=2.17", folder)
    })?;
    Ok(folder.join("x86_64-conda-linux-gnu/sysroot"))
}

pub fn build() -> Result<Packages> {
    debian::install(&["python3-wheel"])?;
    let output = target_folder()?.join("dist");
    let built = compile(&output.join("build"))?;
    let stage = TempDir::new()?;
    let name = format!("hsatrace-{VERSION}-linux-x86_64");
    let tree = stage.path().join(&name);
    lay_out(&built, &tree)?;

    let tarball = output.join(format!("{name}.tar.gz"));
    command("tar --create --gzip --owner=0 --group=0 --numeric-owner --mode=go=rX --file")
        .arg(&tarball)
        .arg(name)
        .current_dir(&stage)
        .run()?;
    let wheel = pack_wheel(&tree, &stage.path().join("wheel"), &output)?;
    println!("{}\n{}", tarball.display(), wheel.display());
    Ok(Packages { tarball, wheel })
}

/// With the system's own compiler, so that the libraries share the program's unwinder, `libgcc_s`.
fn compile(target_dir: &Path) -> Result<PathBuf> {
    let sysroot = old_sysroot()?;
    let sysroot = sysroot.display();
    let flags = [
        format!("-Clink-arg=--sysroot={sysroot}"),
        // Otherwise GCC looks beside its own files first, and finds the system's C library.
        format!("-Clink-arg=-B{sysroot}/usr/lib64"),
        // The system's `libgcc_s` needs a newer one, but is not shipped.
        "-Clink-arg=-Wl,--allow-shlib-undefined".into(),
    ];
    command(&format!("cargo build --release --locked --target {TARGET}"))
        .args(["hsatrace", "hsatrace-intercept", "hsatrace-sim"].map(|name| format!("-p{name}")))
        .arg("--target-dir")
        .arg(target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CC_SHELL_ESCAPED_FLAGS", "1")
        .env("CFLAGS", format!("'--sysroot={sysroot}'"))
        .run()?;
    Ok(target_dir.join(TARGET).join("release"))
}

fn lay_out(built: &Path, tree: &Path) -> Result<()> {
    let hsatrace = || Command::new(built.join("hsatrace"));
    fs::copy(built.join("hsatrace"), place(tree, "bin/hsatrace")?)?;
    for library in LIBRARIES {
        fs::copy(built.join(library), place(&tree.join("lib"), library)?)?;
    }
    for (shell, path) in COMPLETIONS {
        fs::write(place(tree, path)?, hsatrace().args(["completions", shell]).read()?)?;
    }
    hsatrace().arg("man").arg(tree.join("share/man/man1")).run()?;
    let manual = tree.join("share/doc/hsatrace");
    fs::create_dir_all(&manual)?;
    command("cp -r LICENSE README.md docs").arg(manual).run()
}

/// pip puts `scripts` in the environment's `bin`, and `data` in its root.
fn pack_wheel(tree: &Path, stage: &Path, output: &Path) -> Result<PathBuf> {
    let [data, info] =
        ["data", "dist-info"].map(|it| stage.join(format!("hsatrace-{VERSION}.{it}")));
    fs::rename(tree.join("bin"), place(&data, "scripts")?)?;
    fs::rename(tree, data.join("data"))?;
    let readme = fs::read_to_string(workspace().join("README.md"))?;
    let metadata = format!(
        "Metadata-Version: 2.1\nName: hsatrace\nVersion: {VERSION}\n\
         Summary: Traces programs that run on AMD GPUs\nLicense: MIT\n\
         Description-Content-Type: text/markdown\n\n{readme}"
    );
    fs::write(place(&info, "METADATA")?, metadata)?;
    let tags = WHEEL_TAGS.map(|tag| format!("Tag: py3-none-{tag}\n")).concat();
    let wheel = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}");
    fs::write(info.join("WHEEL"), wheel)?;
    command("/usr/bin/python3 -m wheel pack --dest-dir").arg(output).arg(stage).read()?;
    Ok(output.join(format!("hsatrace-{VERSION}-py3-none-{}.whl", WHEEL_TAGS.join("."))))
}

/// A path whose folder exists.
fn place(root: &Path, below: &str) -> Result<PathBuf> {
    let path = root.join(below);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    Ok(path)
}
