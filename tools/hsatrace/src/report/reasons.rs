//! Says why nothing was recorded.

use crate::doctor;
use crate::launch::Launcher;
use hsatrace_capture::event::Counts;
use hsatrace_config::Settings;
use hsatrace_config::job::Sighting;

/// For a run that left no capture.
pub fn why_no_capture(settings: &Settings, launcher: &Launcher, seen: Option<Sighting>) -> String {
    let reason = match (seen, doctor::driver().failure()) {
        _ if !settings.is_default("ranks") && !settings.records_rank(launcher.job.rank) => {
            format!("no process that used a GPU is among the ranks {}", settings.stored()["ranks"])
        }
        (Some(Sighting::TracerCalled), _) => {
            format!("the tracer was loaded, but left no capture in {}", launcher.folder.display())
        }
        (_, Some(failure)) => format!("no process loaded the tracer, and {failure}"),
        (Some(Sighting::TracerSkipped), _) => {
            "the HSA runtime ran, but skipped the tracer. Either \
            the program changed HSA_TOOLS_LIB, or its runtime loads no tools; hsatrace doctor \
            tests the runtime"
                .into()
        }
        (Some(Sighting::RuntimeLoaded), _) => "the program loaded the HSA runtime, but was not \
            seen to start it. Most likely it used no GPU; otherwise its runtime skipped the tracer"
            .into(),
        (None, _) => "no process loaded an HSA runtime. If the program starts its work through \
            sudo, in a container or on another host, put hsatrace run there"
            .into(),
    };
    format!("nothing was recorded: {reason}")
}

/// For a capture with no kernel, copy or call.
pub fn why_no_records(settings: &Settings, counts: &Counts) -> Option<String> {
    if [counts.kernels, counts.copies, counts.calls, counts.unfinished, counts.lost] != [0; 5] {
        return None;
    }
    Some(match (counts.filtered, limits(settings)) {
        (_, Some(limits)) => format!("a process has no kernel, copy or call under {limits}"),
        (0, None) => "a process started the HSA runtime, but made no traced call".into(),
        (_, None) => "a process made no traced call while the recording was on".into(),
    })
}

/// For a run that was to record kernels, and has only copies or calls.
pub fn why_no_kernels(settings: &Settings, counts: &Counts) -> Option<String> {
    let may_have_kernels =
        [counts.kernels, counts.unfinished, counts.unseen, counts.lost] != [0; 4];
    if may_have_kernels || !settings.trace.kernel || [counts.copies, counts.calls] == [0; 2] {
        return None;
    }
    Some(match (counts.filtered, limits(settings)) {
        (0, _) => "the tracer was loaded, but no kernel ran".into(),
        (_, Some(limits)) => format!("no kernel matched {limits}"),
        (_, None) => "no kernel ran while the recording was on".into(),
    })
}

/// The settings that leave something out.
fn limits(settings: &Settings) -> Option<String> {
    const LIMITING: [&str; 11] = [
        "start_paused",
        "delay",
        "duration",
        "collection_period",
        "trace",
        "kernel_include",
        "kernel_exclude",
        "range_include",
        "api_include",
        "api_exclude",
        "max_api_calls",
    ];
    let stored = settings.stored();
    let limits = LIMITING.into_iter().filter(|key| !settings.is_default(key));
    limits.map(|key| format!("{key}={}", stored[key])).reduce(|all, next| format!("{all} {next}"))
}
