//! Compiles what is in `tests/workloads`, once for each runtime and version of the source.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use hsatrace_test_runtimes::{Api, DBGAPI, Runtime, dbgapi_library, workspace};

use crate::build::profile_folder;
use crate::process::output_of;

const FLAGS: [&str; 5] = ["-std=c++17", "-O1", "-g1", "-Wall", "-Werror"];
const ARCHITECTURE: &str = "--offload-arch=gfx90a";

/// The executable for a `.cpp` file (HSA) or `.hip` file, whose path may be relative to
/// `tests/workloads`. It finds its runtime with no variable set.
pub fn program(runtime: Runtime, source: impl AsRef<Path>) -> PathBuf {
    let source = &workloads().join(source);
    let mut command = host_compiler(runtime);
    match api_of(source) {
        Api::Hsa => command.arg(source),
        Api::Hip => command.arg(hip_object(source)).arg(runtime.lib_dir().join("libamdhip64.so")),
    };
    command.arg(runtime.lib_dir().join("libhsa-runtime64.so"));
    linked(command, runtime, source)
}

/// The program for `workloads/tools/NAME.cpp`, if AMD's dbgapi is installed.
pub fn dbgapi_client(name: &str) -> Option<PathBuf> {
    let (runtime, library) = (Runtime::V7_2, Some(dbgapi_library()).filter(|path| path.exists())?);
    crate::tally::count(DBGAPI);
    let (mut command, source) =
        (host_compiler(runtime), workloads().join(format!("tools/{name}.cpp")));
    command.arg(&source).arg(library);
    Some(linked(command, runtime, &source))
}

fn linked(mut command: Command, runtime: Runtime, source: &Path) -> PathBuf {
    if runtime != Runtime::V5_2 {
        // The runtime needs newer C and C++ libraries than the linker's. Unlike a run path, the
        // old kind of search path also serves the libraries that are loaded later.
        command
            .arg("-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath")
            .arg(runtime.lib_dir());
    }
    if let Some(loader) = runtime.loader() {
        command.arg(format!("-Wl,--dynamic-linker={}", loader.display()));
    }
    cached(command, source, "")
}

/// The shared library for `workloads/tools/NAME.cpp`, to list in `HSA_TOOLS_LIB` or preload.
pub fn tool(runtime: Runtime, name: &str) -> PathBuf {
    let source = workloads().join(format!("tools/{name}.cpp"));
    let mut command = host_compiler(runtime);
    command.args(["-shared", "-fPIC"]).arg(&source);
    cached(command, &source, "so")
}

/// The code object for `workloads/kernels/NAME.hip`.
pub fn code_object(name: &str) -> PathBuf {
    let source = workloads().join(format!("kernels/{name}.hip"));
    let mut command = Command::new("clang++-15");
    command.args(FLAGS).args(["-x", "hip", ARCHITECTURE, "--cuda-device-only"]);
    command.args(["--no-gpu-bundle-output", "-nogpulib", "-nogpuinc"]).arg(&source);
    cached(command, &source, "hsaco")
}

/// A variable `CODE_OBJECT_name` for each file in `workloads/kernels`: how workloads find them.
pub(crate) fn code_object_variables() -> impl Iterator<Item = (String, PathBuf)> {
    files(&workloads().join("kernels"), "hip").into_iter().map(|source| {
        let name = source.file_stem().unwrap().to_str().unwrap();
        (format!("CODE_OBJECT_{name}"), code_object(name))
    })
}

fn workloads() -> PathBuf {
    workspace().join("tests/workloads")
}

pub(crate) fn api_of(source: &Path) -> Api {
    if source.extension().is_some_and(|extension| extension == "hip") { Api::Hip } else { Api::Hsa }
}

fn host_compiler(runtime: Runtime) -> Command {
    let mut command = Command::new("g++");
    command.args(FLAGS).arg("-pthread").arg("-I").arg(workloads());
    if runtime != Runtime::V5_2 {
        command.arg("-isystem").arg(runtime.include_dir());
    }
    command
}

/// Debian 12's compiler cannot read newer HIP headers, so every runtime links this one object.
fn hip_object(source: &Path) -> PathBuf {
    let mut command = Command::new("hipcc");
    command.args(FLAGS).args([ARCHITECTURE, "-c", "-fPIC", "-I"]).arg(workloads()).arg(source);
    cached(command, source, "o")
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        entries.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    paths.sort();
    paths
}

fn cached(mut command: Command, source: &Path, extension: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    format!("{command:?}").hash(&mut hasher);
    let headers = [files(&workloads(), "h"), files(source.parent().unwrap(), "h")].concat();
    for input in headers.iter().map(PathBuf::as_path).chain([source]) {
        let text = fs::read(input).unwrap_or_else(|error| panic!("{}: {error}", input.display()));
        text.hash(&mut hasher);
    }
    let folder = profile_folder().join(format!("workloads/{:016x}", hasher.finish()));
    let product = folder.join(source.file_name().unwrap()).with_extension(extension);
    if !product.exists() {
        fs::create_dir_all(&folder).unwrap();
        // A file lock, because nextest runs each test in a process of its own.
        let lock = File::create(folder.join(".lock")).unwrap();
        lock.lock().unwrap();
        if !product.exists() {
            let partial = folder.join(".partial");
            // Clang leaves folders behind when it compiles HIP.
            let scratch = tempfile::tempdir().unwrap();
            output_of(command.arg("-o").arg(&partial).env("TMPDIR", scratch.path()));
            fs::rename(partial, &product).unwrap();
        }
    }
    product
}
