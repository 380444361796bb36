//! Each diagnosis of `hsatrace doctor`.

use std::ffi::OsStr;

use hsatrace_tests::{Run, Runtime, build, compile, on_every_runtime, shell};
use serde_json::Value;

const SIMULATED: &str = "hsatrace sim -- hsatrace doctor";

struct Diagnosis {
    json: Value,
    run: Run,
}

/// `script` ends with the doctor's command. Unless it names another, the runtime is Debian's.
fn diagnose(script: &str, variables: &[(&str, &dyn AsRef<OsStr>)]) -> Diagnosis {
    let run = shell(&format!("{script} --json"), variables);
    Diagnosis { json: serde_json::from_str(&run.stdout).unwrap(), run }
}

/// On a machine whose `/dev` holds only the plain files that `script` makes there.
fn with_devices(script: &str) -> Diagnosis {
    // The second namespace takes away the rights that the mount needed.
    let script = format!(
        "mkdir -p dev/dri; (cd dev; {script}); unshare --map-root-user --mount sh -c \
         'mount --bind dev /dev && unshare --user hsatrace doctor $0'"
    );
    diagnose(&script, &[])
}

impl Diagnosis {
    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.json["checks"].as_array().unwrap().iter()
    }

    fn with_status(&self, status: &str) -> Vec<&str> {
        let found = self.checks().filter(|check| check["status"] == status);
        found.map(|check| check["check"].as_str().unwrap()).collect()
    }

    /// The details and remedies of the checks with this name.
    #[track_caller]
    fn says(&self, name: &str, words: &str) -> &Self {
        let mut found = self.checks().filter(|check| check["check"] == name);
        assert!(found.any(|check| check.to_string().contains(words)), "{:#}", self.json);
        self
    }

    #[track_caller]
    fn fails(&self, names: &[&str]) -> &Self {
        assert_eq!(self.with_status("failed"), names, "{:#}", self.json);
        assert_eq!(self.run.status.code(), Some(i32::from(!names.is_empty())));
        assert!(self.checks().all(|it| it["status"] != "failed" || it["remedy"].is_string()));
        self
    }
}

on_every_runtime! {
    fn a_sound_gpu_passes_all_that_a_simulator_can_show(runtime) {
        let mut script = String::from("LD_LIBRARY_PATH=$LIBRARIES hsatrace sim --gpus 2 -- hsatrace doctor");
        if runtime.loader().is_some() {
            // The doctor's children need that runtime's loader too.
            script = format!(
                r#"unshare --map-root-user --mount sh -c 'mount --bind "$LOADER" /lib64/ld-linux-x86-64.so.2 && {script} "$0"'"#
            );
        }
        let loader = runtime.loader().unwrap_or_default();
        let found = diagnose(&script, &[("LIBRARIES", &runtime.lib_dir()), ("LOADER", &loader)]);

        found.fails(&[]).says("runtime", runtime.lib_dir().to_str().unwrap());
        found.says("shadow", "1261 kernels and 2 copies are timed").says("host cost", "ns with shadow");
        let each_gpu: &[_] = match runtime {
            Runtime::V7_2 => &["stamps", "write index", "proxy", "GPU cost"],
            _ => &["stamps", "write index", "GPU cost"],
        };
        assert_eq!(found.with_status("not_checked"), [&["driver"], each_gpu, each_gpu].concat());
        assert_eq!(found.with_status("warning"), [""; 0]);
        assert_eq!(found.checks().last().unwrap()["gpu"], 1);
        assert_eq!((&found.json["simulated"], &found.json["gpus"][1]["isa"]), (&true.into(), &"gfx90a".into()));
        assert_eq!(found.run.traces(), []);
    }
}

#[test]
fn a_gpu_that_runs_past_the_write_index_is_sent_to_the_proxy() {
    diagnose("hsatrace sim --ignore-write-index -- hsatrace doctor", &[])
        .fails(&["write index"])
        .says("write index", "HSATRACE_QUEUES=proxy")
        .says("shadow", "not_checked")
        .says("proxy", "are timed");
}

#[test]
fn a_gpu_that_does_not_stamp_silent_signals_fails() {
    diagnose("hsatrace sim --stamps-need-interrupt -- hsatrace doctor", &[])
        .fails(&["stamps", "shadow", "proxy"])
        .says("shadow", "some kernels have no times");
}

#[test]
fn a_hang_or_a_crash_ends_only_the_child() {
    let hung =
        diagnose("hsatrace sim --kernel-time '*=never' -- hsatrace doctor --timeout 3s", &[]);
    // On a busy machine an earlier check may be the one to run out of time.
    let check = hung.with_status("failed")[0];
    hung.fails(&[check]).says(check, "did not finish within 3s");
    diagnose("hsatrace sim --kernel-time '*=fault' -- hsatrace doctor", &[])
        .fails(&["untraced"])
        .says("untraced", "SIGABRT");
}

/// The runtime refuses a code object that is not for the GPU that it believes it has.
#[test]
fn the_kernel_loads_on_other_families_and_an_unknown_one_is_not_checked() {
    for (version, isa) in [("9.0.6", "gfx906"), ("9.0.8", "gfx908")] {
        let found = diagnose(SIMULATED, &[("HSA_OVERRIDE_GFX_VERSION", &version)]);
        found.fails(&[]).says("GPUs", isa).says("shadow", "are timed");
    }
    diagnose(SIMULATED, &[("HSA_OVERRIDE_GFX_VERSION", &"8.0.2")])
        .fails(&[])
        .says("self-test", "no kernel for gfx802");
}

#[test]
fn missing_and_forbidden_devices_are_told_apart() {
    for (devices, cause) in [
        ("true", "no AMD GPU driver"),
        ("touch kfd; chmod 0 kfd", "/dev/kfd cannot be opened: Permission denied"),
        ("touch kfd", "there is no /dev/dri/renderD"),
        ("touch kfd dri/renderD128; chmod 0 dri/*", "renderD* can be opened: Permission denied"),
    ] {
        with_devices(devices)
            .fails(&["driver"])
            .says("driver", cause)
            .says("self-test", "not_checked");
    }
}

#[test]
fn a_runtime_that_is_missing_foreign_or_without_gpus_fails() {
    diagnose(&format!("{SIMULATED} --runtime absent.so"), &[])
        .fails(&["runtime"])
        .says("runtime", "absent.so: cannot open shared object file");
    diagnose(&format!("{SIMULATED} --runtime \"$OTHER\""), &[("OTHER", &build().library)])
        .fails(&["runtime"])
        .says("runtime", "not an HSA runtime");
    diagnose(SIMULATED, &[("ROCR_VISIBLE_DEVICES", &"7")]).fails(&["GPUs"]).says("GPUs", "no GPU");
    with_devices("touch kfd dri/renderD128")
        .fails(&["GPUs"])
        .says("GPUs", "does not start, even untraced");
}

#[test]
fn whatever_keeps_the_tracer_out_is_named() {
    let with_library = |library: &dyn AsRef<OsStr>| {
        let script =
            "echo text >junk.so; hsatrace sim -- env HSATRACE_LIBRARY=\"$OURS\" hsatrace doctor";
        diagnose(script, &[("OURS", library), ("TRACER", &build().library)])
    };
    with_library(&"absent.so").fails(&["library"]).says("library", "does not exist");
    with_library(&"junk.so").fails(&["loading"]).says("loading", "junk.so");
    with_library(&compile::tool(Runtime::V5_2, "future_tables"))
        .fails(&["loading"])
        .says("loading", "root version 99");
    diagnose(SIMULATED, &[("LD_PRELOAD", &compile::tool(Runtime::V5_2, "no_tools"))])
        .fails(&["loading"])
        .says("loading", "skipped the tracer");
}

/// The library's `OnLoad` runs `body`, and may pass the call on to the real one, `on_load`.
fn with_broken_tracer(body: &str) -> Diagnosis {
    let source = format!(
        r#"#include <dlfcn.h>
        #include <stdlib.h>
        extern "C" bool OnLoad(void* table, long version, long failed, void* names) {{
          auto on_load = (decltype(&OnLoad))dlsym(dlopen(getenv("TRACER"), RTLD_NOW), "OnLoad");
          {body};
          return on_load(table, version, failed, names);
        }}"#
    );
    let script = r#"g++ -shared -fPIC -o broken.so -x c++ - <<<"$SOURCE"
        hsatrace sim -- env HSATRACE_LIBRARY=broken.so hsatrace doctor"#;
    diagnose(script, &[("SOURCE", &source), ("TRACER", &build().library)])
}

#[test]
fn a_tracer_that_crashes_or_misses_work_fails() {
    with_broken_tracer("abort()").fails(&["loading"]).says("loading", "SIGABRT");
    with_broken_tracer(r#"setenv("HSATRACE_TRACE", "kernel", 1)"#)
        .fails(&["shadow", "proxy"])
        .says("shadow", "0 of 2 copies were recorded");
}

#[test]
fn bad_settings_fail_and_neighbours_give_warnings() {
    let script = "touch file; HSATRACE_QUEUES=x HSATRACE_OUTPUT=file/out HSA_TOOLS_LIB='libtrace.so a.so' \
                  ROCP_TOOL_LIBRARIES=b.so DEBUG_CLR_DIRECT_DOORBELL=1 AMD_DIRECT_DISPATCH=0 \
                  ROCPROFILER_REGISTER_ENABLED=0 HSA_ENABLE_INTERRUPT=0 hsatrace sim -- hsatrace doctor --runtime file";
    let found = diagnose(script, &[]);
    found.fails(&["settings", "output", "runtime"]).says("settings", "HSATRACE_QUEUES");
    found.says("output", "Not a directory").says("other tools", "\"a.so, b.so will load");
    for name in ["DEBUG_CLR_DIRECT", "AMD_DIRECT", "ROCPROFILER_REGISTER", "HSA_ENABLE_INTERRUPT"] {
        found.says("variables", &format!("unset {name}"));
    }
    assert_eq!(found.with_status("warning"), [&["other tools"][..], &["variables"; 4]].concat());
}

#[test]
fn the_users_settings_leave_the_self_test_alone() {
    let script = format!("eval \"$(hsatrace env --start-paused --kernel-include x)\"; {SIMULATED}");
    let run = shell(&script, &[]).assert_success();
    assert!(run.stdout.contains("\nok           shadow       1261 kernels"), "{}", run.stdout);
    assert!(run.stdout.ends_with("Nothing failed, but 4 checks could not be made.\n"));
    assert_eq!(run.traces(), []);
}

#[test]
fn its_time_limit_is_written_as_other_times_are() {
    let run = shell("hsatrace doctor --timeout 5", &[]);
    assert!(run.stderr.contains("is not a time with a unit"), "{}", run.stderr);
}
