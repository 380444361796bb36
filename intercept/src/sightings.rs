//! Tells the launcher whether this process has an HSA runtime, and whether that loaded us.
//! All but the last takes a preload.

use crate::failure::guard;
use crate::stack::is_loaded;
use hsatrace_config::job::LAUNCHER_VARIABLE;
use hsatrace_config::job::Sighting;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};

static HAS_RUNTIME: AtomicBool = AtomicBool::new(false);
static WAS_CALLED: AtomicBool = AtomicBool::new(false);

fn report(sighting: Sighting) {
    if let Ok(launcher) = env::var(LAUNCHER_VARIABLE) {
        let _ = sighting.report(&launcher);
    }
}

pub fn look_for_runtime() {
    if !HAS_RUNTIME.load(Relaxed) && is_loaded("libhsa-runtime64") {
        HAS_RUNTIME.store(true, Relaxed);
        report(Sighting::RuntimeLoaded);
    }
}

pub fn note_call() {
    WAS_CALLED.store(true, Relaxed);
    report(Sighting::TracerCalled);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        if HAS_RUNTIME.load(Relaxed) && !WAS_CALLED.load(Relaxed) {
            guard(|| has_opened_the_driver().then(|| report(Sighting::TracerSkipped)));
        }
    }
    at_exit
};

/// A runtime that was started has it open. ROCm 5 closes it on shutting down, which HIP never asks there.
fn has_opened_the_driver() -> bool {
    let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    descriptors.filter_map(|it| it.path().read_link().ok()).any(|file| file == *"/dev/kfd")
}
