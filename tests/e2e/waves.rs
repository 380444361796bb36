//! Waves in fault reports and snapshots, and `hsatrace inspect`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use hsatrace_test_waves::{GPUS, Recipe};
use hsatrace_tests::{
    Run, Running, Runtime, Workload, hsatrace, newest_runtime, on_every_runtime, workspace,
};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::dbgapi;

/// Four workgroups of two waves for each kernel, each kernel in a queue of its own.
fn launch(runtime: Runtime, kernels: &str) -> Workload {
    Workload::new(runtime, &format!("waves.cpp launch {kernels}"))
}

fn file(folder: &Path, ending: &str) -> Option<PathBuf> {
    let mut paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.to_string_lossy().ends_with(ending))
}

fn report(folder: &Path, ending: &str) -> Value {
    serde_json::from_slice(&fs::read(file(folder, ending).unwrap()).unwrap()).unwrap()
}

/// Each as `COUNT STATE KERNEL`.
fn groups(report: &Value) -> Vec<String> {
    let groups = report["waves"]["groups"].as_array().unwrap().iter();
    let word = |value: &Value| value.as_str().unwrap_or("?").to_owned();
    groups
        .map(|it| format!("{} {} {}", it["count"], word(&it["state"]), word(&it["kernel"])))
        .collect()
}

fn crash(workload: Workload) -> Run {
    let run = workload.spawn().finish();
    assert_eq!(run.status.signal(), Some(libc::SIGABRT));
    run
}

fn try_inspect(path: &Path, flags: &str) -> Run {
    let flags = Vec::from_iter(flags.split_whitespace());
    let mut words: Vec<&dyn AsRef<OsStr>> = vec![&"inspect", &path];
    words.extend(flags.iter().map(|flag| flag as &dyn AsRef<OsStr>));
    hsatrace(&words)
}

pub fn inspect(path: &Path, flags: &str) -> String {
    try_inspect(path, flags).assert_success().stdout
}

fn line_of(text: &str) -> String {
    line_in("waves.hip", text)
}

/// Where that file of `workloads/kernels` has this text.
pub fn line_in(file: &str, text: &str) -> String {
    let source =
        fs::read_to_string(workspace().join("tests/workloads/kernels").join(file)).unwrap();
    format!("{file}:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

#[track_caller]
pub fn assert_has_line(text: &str, parts: &[&str]) {
    let has = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has, "no line with {parts:?} in\n{text}");
}

/// Takes snapshots until the simulator has started that many waves, and returns the last report.
pub fn snapshot(program: &mut Running, waves: u64) -> Value {
    let pid = program.pid().to_string();
    let mut last = Value::Null;
    program.wait_until("the waves", || {
        let text = hsatrace(&[&"snapshot", &pid]).assert_success().stdout;
        let (_, path) = text.trim_end().rsplit_once("The whole report is in ").unwrap();
        last = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        last["waves"]["count"] == waves
    });
    last
}

on_every_runtime! {
    fn a_fault_leads_to_its_wave_and_source_line(runtime) {
        let run = crash(launch(runtime, "stray").kernel_time("stray=fault"));
        if runtime == Runtime::V5_2 {
            assert_has_line(&run.stderr, &["Waves are missing", "has not enabled debugging"]);
            return assert_eq!(file(&run.output(), ".core"), None);
        }
        assert_eq!(groups(&report(&run.output(), "_fault.json")), ["2 page fault stray", "6 running stray"]);
        assert_has_line(&run.stderr, &["2 waves, page fault, at stray+0x"]);
        let core = file(&run.output(), "_fault.core").unwrap();
        assert_has_line(&run.stderr, &["hsatrace inspect", core.to_str().unwrap()]);
        assert_eq!(fs::metadata(&core).unwrap().permissions().mode() & 0o777, 0o600);

        let text = inspect(&core, "");
        assert_has_line(&text, &["HSA_ENABLE_DEBUG=1"]);
        assert_has_line(&text, &["packet 0: stray, grid 512x1x1, workgroup 128x1x1"]);
        assert_has_line(&text, &["=>", "s_waitcnt"]);
        assert_has_line(&text, &["global_load_dword", &line_of("the stray read")]);
        dbgapi::assert_agrees(&core, "a fault");
    }
}

#[test]
fn an_assert_is_shown_at_its_trap_with_registers_and_memory() {
    let workload = launch(newest_runtime(), "give_up").kernel_time("give_up=assert");
    let run = crash(workload.env("HSA_ENABLE_DEBUG", "1"));
    assert_eq!(groups(&report(&run.output(), "_fault.json"))[0], "2 assert or abort give_up");
    let core = file(&run.output(), "_fault.core").unwrap();
    dbgapi::assert_agrees(&core, "an assert");

    let text = inspect(&core, "");
    assert_has_line(&text, &["packet 0: give_up", "8 waves"]);
    assert_has_line(&text, &["=>", "s_trap 2", &line_of("__builtin_trap")]);
    assert_has_line(&text, &["inlined in give_up", &line_of("  require(")]);
    assert_has_line(
        &inspect(&core, "--waves"),
        &["Workgroup (3, 0, 0) of packet 0", "512 bytes of LDS"],
    );

    let text = inspect(&core, "--wave 7 --regs --lds 0x10:8");
    let arguments = run.reports("arguments")[0].number("address");
    assert_has_line(
        &text,
        &["s0 ", &format!("{:08x} {:08x} 00000003", arguments as u32, arguments >> 32)],
    );
    assert_has_line(&text, &["v0[56]", "00000078 00000079"]);
    assert!(text.ends_with("0x0010     00000004 00000005\n"), "{text}");
    assert_has_line(&inspect(&core, "--wave 7 --lane 5"), &["v0 ", " 00000045 00000000"]);
    assert_has_line(&inspect(&core, "--wave 0 --lane 63 --private"), &["Lane 63's private memory"]);
}

#[test]
fn the_launcher_and_the_report_add_the_code_of_a_fault() {
    let workload = launch(newest_runtime(), "give_up").kernel_time("give_up=assert");
    let run = workload.launched(&[]).spawn().finish();
    assert_eq!(run.status.code(), Some(128 + libc::SIGABRT));
    assert_has_line(&run.stderr, &["=>", "s_trap 2", &line_of("__builtin_trap")]);
    assert_has_line(&run.stderr, &["in require", &line_of("__builtin_trap")]);

    let moved = run.folder().join("moved");
    fs::rename(run.output(), &moved).unwrap();
    let text = hsatrace(&[&"report", &moved]).assert_success().stdout;
    assert_has_line(&text, &["=> Likely in give_up"]);
    assert_has_line(&text, &["=>", "s_trap 2", &line_of("__builtin_trap")]);
    assert!(!text.contains("Unfinished at the end") && !text.contains("Special"), "{text}");

    fs::write(file(&moved, "_fault.core").unwrap(), "damaged").unwrap();
    let text = hsatrace(&[&"report", &moved]).assert_success().stdout;
    assert_has_line(&text, &["2 waves, assert or abort"]);
    assert_has_line(&text, &["their snapshot cannot be read"]);
}

#[test]
fn a_code_object_whose_buffer_was_reused_still_names_its_kernels() {
    let workload = Workload::new(newest_runtime(), "waves.cpp from_spoiled_memory stray");
    let run = crash(workload.kernel_time("stray=aperture"));
    let report = report(&run.output(), "_fault.json");
    assert_eq!(groups(&report)[0], "2 address outside every aperture stray");
    assert_has_line(
        &inspect(&file(&run.output(), "_fault.core").unwrap(), ""),
        &["=>", "s_waitcnt"],
    );
}

#[test]
fn a_hip_kernel_is_found_in_its_fat_binary() {
    let run =
        Workload::new(newest_runtime(), "waves.hip overrun").kernel_time("*scale*=access:0:4");
    let run = run.spawn().finish();
    assert_eq!(groups(&report(&run.output(), "_fault.json"))[0], "4 page fault scale(float*)");
    let text = inspect(&file(&run.output(), "_fault.core").unwrap(), "");
    assert_has_line(&text, &["global_load_dword", "waves.hip:"]);
}

#[test]
fn samples_tell_slow_from_stuck() {
    let workload = launch(newest_runtime(), "poll stray give_up").kernel_time("*=never");
    let mut program = workload.kernel_time("give_up=1h").spawn();
    program.wait_for("launched");
    let report = snapshot(&mut program, 24);
    assert_eq!(groups(&report), ["8 stuck stray", "8 spinning poll", "8 advancing give_up"]);
    let text = inspect(report["waves"]["snapshot"].as_str().unwrap().as_ref(), "");
    assert_has_line(&text, &["24 waves in 12 workgroups; 3 samples"]);
    assert_has_line(&text, &["  in poll ", &line_of("while (")]);
    let text = hsatrace(&[&"snapshot", &program.pid().to_string()]).assert_success().stdout;
    assert_has_line(&text, &["  in poll ", &line_of("while (")]);
}

#[test]
fn queues_run_on_after_their_waves_were_read() {
    let mut program =
        Workload::new(newest_runtime(), "waves.cpp busy").kernel_time("stray=20ms").spawn();
    program.wait_for("launched");
    assert_eq!(groups(&snapshot(&mut program, 8)), ["8 advancing stray"]);
    program.finish().assert_success().assert_trace_matches_log();
}

#[test]
fn when_the_driver_fails_the_report_has_the_rest_and_says_why() {
    let cases = [
        ("attached", "missing because a debugger is attached"),
        ("busy", "refused to enable debugging: Device or resource busy"),
        ("refuse", "refused to suspend the queues: Operation not permitted"),
        ("partial", "the driver could not suspend queue"),
        ("truncate", "its control stack does not match its waves"),
    ];
    for (fault, reason) in cases {
        let workload = launch(newest_runtime(), "stray").kernel_time("stray=fault");
        let run = crash(workload.sim(|options| options.debug_fault = fault.parse().ok()));
        assert_has_line(&run.stderr, &[reason]);
        let report = report(&run.output(), "_fault.json");
        assert_eq!((&report["running"][0]["name"], groups(&report).len()), (&"stray".into(), 0));
    }
}

#[test]
fn a_driver_that_never_answers_costs_only_the_waves() {
    let workload = launch(newest_runtime(), "poll").kernel_time("poll=never");
    let mut program = workload.sim(|options| options.debug_fault = "block".parse().ok()).spawn();
    program.wait_for("launched");
    for reason in ["took too long", "has not answered an earlier request"] {
        let run = hsatrace(&[&"snapshot", &program.pid().to_string()]).assert_success();
        assert_has_line(&run.stdout, &["Waves are missing", reason]);
        assert_has_line(&run.stdout, &["poll"]);
    }
}

#[test]
fn inspect_shows_a_lanes_private_memory_on_every_family() {
    let file = NamedTempFile::new().unwrap();
    for gpu in GPUS {
        let snapshot = Recipe::small(gpu).snapshot(1);
        snapshot.write(fs::File::create(&file).unwrap()).unwrap();
        let waves = snapshot.decode().waves.into_iter().enumerate();
        let (id, bytes) =
            waves.filter_map(|(id, it)| Some((id, it.private_memory(9)?))).next_back().unwrap();
        let text = inspect(file.path(), &format!("--wave {id} --regs --lane 9 --private 0:4"));
        let word = u32::from_le_bytes(*bytes.first_chunk().unwrap());
        assert!(text.ends_with(&format!("0x0000     {word:08x}\n")), "{text}");
    }
}

#[test]
fn inspect_names_what_is_wrong_with_a_file_or_a_request() {
    let (sound, file) = (Recipe::small(90010).file(1), NamedTempFile::new().unwrap());
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    let cases: [(&[u8], _, _); 8] = [
        (b"", "", "not a snapshot"),
        (b"{\"schema\": 1}", "", "not a snapshot"),
        (&sound[..sound.len() / 2], "", "damaged or cut short"),
        (&flipped, "", "damaged or cut short"),
        (&sound, "--wave 999", "there is no wave 999"),
        (&sound, "--wave 0 --lane 64", "has lanes 0 to 63"),
        (&sound, "--wave 0 --lds 0:999999", "LDS has only"),
        (&sound, "--wave 0 --lds 12", "expected ADDR:LEN"),
    ];
    for (bytes, flags, cause) in cases {
        fs::write(&file, bytes).unwrap();
        let run = try_inspect(file.path(), flags);
        assert!(matches!(run.status.code(), Some(1 | 2)) && run.stdout.is_empty(), "{cause}");
        assert_has_line(&run.stderr, &[cause]);
    }
}

#[test]
fn an_unknown_gpu_or_trap_handler_is_named() {
    let file = NamedTempFile::new().unwrap();
    let mut snapshot = Recipe { handler_version: 12, ..Recipe::small(90010) }.snapshot(1);
    snapshot.devices[0].gfx_version = 130000;
    snapshot.write(file.as_file()).unwrap();
    let text = inspect(file.path(), "");
    assert_has_line(&text, &["unknown version 12", "guesses"]);
    assert_has_line(&text, &["waves of gfx1300 cannot be decoded"]);
}
