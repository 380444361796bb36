//! The checks that need no runtime.

use super::findings::{Findings, Verdict};
use crate::launch::{self, Launcher};
use hsatrace_config::Settings;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs, io};

const DRIVER: &str = "/dev/kfd";
const JOIN_THE_GROUP: &str = "ask to be added to the group that owns it, usually render or video";

/// Variables that cost a part of the trace, the value that does so, and what is lost.
const HARMFUL: [(&str, &str, &str); 4] = [
    ("DEBUG_CLR_DIRECT_DOORBELL", "1", "HIP's kernels are counted, but not timed"),
    ("AMD_DIRECT_DISPATCH", "0", "kernels are not tied to the calls that launched them"),
    ("ROCPROFILER_REGISTER_ENABLED", "0", "RCCL's calls and the SDK's markers are not traced"),
    ("HSA_ENABLE_INTERRUPT", "0", "the runtime does not report GPU faults"),
];

pub fn library() -> Verdict {
    match launch::TRACER.find() {
        Ok(path) => Verdict::ok(path.display()),
        Err(cause) => Verdict::failed(format!("{cause:#}"), "install hsatrace again"),
    }
}

pub fn driver() -> Verdict {
    match try_access(DRIVER.as_ref()) {
        Ok(()) => render_nodes(),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Verdict::failed(
            format!("this machine has no AMD GPU driver ({DRIVER})"),
            "use a GPU node, give a container --device /dev/kfd --device /dev/dri, \
             or try a simulated GPU by putting `hsatrace sim --` before this command",
        ),
        Err(cause) => {
            Verdict::failed(format!("{DRIVER} cannot be opened: {cause}"), JOIN_THE_GROUP)
        }
    }
}

/// One is enough, since a job may be kept from the other GPUs.
fn render_nodes() -> Verdict {
    let entries = fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let nodes = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"renderD"));
    let answers = Vec::from_iter(nodes.map(|node| try_access(&node.path())));
    match answers.iter().min_by_key(|answer| answer.is_err()) {
        Some(Ok(())) if launch::is_simulated() => Verdict::not_checked("it is simulated"),
        Some(Ok(())) => Verdict::ok(format!("{DRIVER} and /dev/dri can be opened")),
        Some(Err(cause)) => {
            Verdict::failed(format!("no /dev/dri/renderD* can be opened: {cause}"), JOIN_THE_GROUP)
        }
        None => Verdict::failed(
            "there is no /dev/dri/renderD*",
            "give a container --device /dev/dri, or ask the scheduler for a GPU",
        ),
    }
}

/// Through the C library, as the runtime will reach it.
fn try_access(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    match unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn check_settings(findings: &mut Findings) {
    let (settings, errors) = Settings::from_env();
    for error in errors {
        findings.add("settings", Verdict::failed(error, "correct or remove it"));
    }
    let launcher = Launcher::new(&settings);
    let verdict = match launcher.check_folder() {
        Ok(()) => Verdict::ok("the folder can be written"),
        Err(problem) => Verdict::failed(problem, "work in another folder, or set HSATRACE_OUTPUT"),
    };
    findings.add("output", verdict);
}

pub fn check_neighbours(findings: &mut Findings) {
    let mut tools = launch::other_tools();
    let registered = ["ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY"].map(env::var);
    tools.extend(registered.into_iter().flatten().filter(|list| !list.is_empty()));
    let verdict = match &tools[..] {
        [] => Verdict::ok("none is set to load"),
        tools => Verdict::warning(
            format!("{} will load too, and can cost time or kernel times", tools.join(", ")),
            "start programs with `hsatrace run`, which loads the tracer beside them, or unset them",
        ),
    };
    findings.add("other tools", verdict);
    for (name, value, loss) in HARMFUL {
        if env::var(name).is_ok_and(|found| found == value) {
            let detail = format!("with {name}={value}, {loss}");
            findings.add("variables", Verdict::warning(detail, &format!("unset {name}")));
        }
    }
}
