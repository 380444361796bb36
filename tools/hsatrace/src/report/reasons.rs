//! Says why nothing was recorded.

use crate::launch::{self, Launcher};
use hsatrace_capture::event::Counts;
use hsatrace_config::Settings;
use rustix::fs::Access;
use rustix::io::Errno;

const DRIVER: &str = "/dev/kfd";

/// For a run that left no capture.
pub fn why_no_capture(settings: &Settings, launcher: &Launcher) -> String {
    let driver = match launch::is_simulated() {
        true => Ok(()),
        false => rustix::fs::access(DRIVER, Access::READ_OK | Access::WRITE_OK),
    };
    let folder = launcher.folder.display();
    let reason = match driver {
        _ if !settings.is_default("ranks") && !settings.records_rank(launcher.job.rank) => {
            format!("no process that used a GPU is among the ranks {}", settings.stored()["ranks"])
        }
        Err(Errno::NOENT) => format!(
            "no process loaded the tracer, and this machine has no AMD GPU driver ({DRIVER}); \
             to try a simulated GPU, run: hsatrace sim -- hsatrace run -- PROGRAM"
        ),
        Err(cause) => format!(
            "no process loaded the tracer, and {DRIVER} cannot be opened: {cause}; \
             users of a GPU usually need to be in the group render"
        ),
        Ok(()) => format!(
            "no process loaded the tracer and wrote to {folder}. The program never started the HSA \
             runtime, or its runtime loads no tools, or it lost HSA_TOOLS_LIB on the way, as \
             through sudo, a container or a launch on another host"
        ),
    };
    format!("nothing was recorded: {reason}")
}

/// For a capture with no kernel, copy or call.
pub fn why_no_records(settings: &Settings, counts: &Counts) -> Option<String> {
    const LIMITING: [&str; 9] = [
        "start_paused",
        "delay",
        "duration",
        "trace",
        "kernel_include",
        "kernel_exclude",
        "api_include",
        "api_exclude",
        "max_api_calls",
    ];
    if [counts.kernels, counts.copies, counts.calls, counts.unfinished, counts.lost] != [0; 5] {
        return None;
    }
    let stored = settings.stored();
    let limits = LIMITING.into_iter().filter(|key| !settings.is_default(key));
    let limits: Vec<_> = limits.map(|key| format!("{key}={}", stored[key])).collect();
    Some(match &limits[..] {
        [] => "a process started the HSA runtime, but made no traced call".into(),
        limits => format!("a process has no kernel, copy or call under {}", limits.join(" ")),
    })
}
