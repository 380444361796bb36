//! `hsatrace ctl`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use hsatrace_capture::control::{self, Request};
use hsatrace_tests::{Run, Running, Trace, Workload, build, hsatrace, times_agree};

use crate::commanded::{commanded, count, ctl, dump, export, launches, step};

fn started(workload: &Workload) -> Running {
    let mut program = workload.spawn();
    step(&mut program, "nothing 1");
    program
}

#[track_caller]
fn assert_refused(run: Run, cause: &str) {
    assert_eq!((run.status.code(), run.stdout.as_str()), (Some(1), ""));
    assert!(run.only_message().contains(cause), "{}", run.stderr);
}

#[test]
fn only_the_stretches_between_resume_and_pause_are_recorded() {
    let mut program = started(&commanded().set("start_paused", "on"));
    let (pid, folder) = (program.pid().to_string(), program.output());
    let capture = Trace::all_under(&folder)[0].capture();
    let targets: [&OsStr; 3] = [pid.as_ref(), folder.as_ref(), capture.as_ref()];
    let actions = ["status", "resume", "resume", "pause", "pause", "resume"];
    for (target, action) in targets.iter().cycle().zip(actions) {
        let [line] = &ctl(target, action)[..] else { panic!("one process") };
        let state = if action == "resume" { ": recording" } else { ": paused" };
        assert!(line.starts_with(&format!("process {pid} on ")) && line.contains(state), "{line}");
        step(&mut program, "mixed 1");
    }
    let status = ctl(&pid, "status").remove(0);
    assert_eq!([count(&status, "kernels and copies"), count(&status, "filtered")], [12, 12]);

    let run = program.finish().assert_success();
    let trace = run.trace();
    assert_eq!(launches(&trace), [4, 5, 6, 7, 8, 9, 16, 17, 18]);
    // Their code objects and queue were made while nothing was recorded.
    assert_eq!(trace.kernels()[1].text("Kernel_Name"), "beta");
    assert_eq!((trace.copies().len(), trace.calls_to("hsa_status_string").len()), (3, 3));
    assert_eq!(trace.csv("memory_allocation_trace").len(), 6);
    assert!((1..trace.calls().len() as u64).contains(&count(&status, "calls")));
    assert_eq!(count(run.only_message(), "filtered"), 12);
    assert!(run.only_message().contains("was paused"));
    assert!(!control::path_of(&capture).exists());
}

#[test]
fn one_command_reaches_all_ranks_by_their_folder_or_their_launcher() {
    // Only the first rank gets input, and the others wait for the end of the test.
    let ranks = r#"exec 3<&0; RANK=0 "$@" <&3 & first=$!
        for rank in 1 2; do (echo nothing 1; tail --pid=$first -s 0.05 -f /dev/null) | RANK=$rank "$@" & done; wait"#;
    let mut job = commanded().launched(&[]).wrapped(&["sh", "-c", ranks, "sh"]).spawn();
    job.send("nothing 1");
    (0..3).for_each(|_| _ = job.wait_for("done "));

    let (pid, folder) = (job.pid().to_string(), job.output());
    let steps: [(&OsStr, _, _); 3] = [
        (pid.as_ref(), "pause", "paused"),
        (folder.as_ref(), "status", "paused"),
        (folder.as_ref(), "resume", "recording"),
    ];
    for (target, action, state) in steps {
        let lines = ctl(target, action);
        assert_eq!(lines.len(), 3);
        for (rank, line) in lines.iter().enumerate() {
            assert!(line.starts_with(&format!("rank {rank}, ")) && line.contains(state), "{line}");
        }
    }
    assert_eq!(ctl(&folder, "dump").iter().filter(|line| line.ends_with("_dump1.htr")).count(), 3);
    let run = job.finish().assert_success();
    assert!(run.stderr.contains("3 processes"), "dumps are not counted as processes");
}

#[test]
fn a_dump_holds_all_so_far_and_senders_that_race_get_one_each() {
    let mut program = started(&commanded());
    step(&mut program, "mixed 2");
    let mut dumps = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| dump(&program))).map(|sender| sender.join().unwrap())
    });
    dumps.sort();
    for (number, path) in (1..).zip(&dumps) {
        assert!(path.to_str().unwrap().ends_with(&format!("_dump{number}.htr")), "{dumps:?}");
    }
    step(&mut program, "mixed 1");
    let run = program.finish().assert_success();
    run.assert_trace_matches_log();
    assert!(!run.trace().file("dump5.htr").exists());
    let (_files, dumped) = export(&dumps[0]);
    assert_eq!(launches(&dumped), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_dump_leaves_the_disk_reserve_alone() {
    let program = started(&commanded().set("disk_reserve", "1000TiB"));
    let run = hsatrace(&[&"ctl", &program.output(), &"dump"]);
    assert!(run.only_message().contains("disk_reserve") && !run.status.success());
    assert!(!Trace::all_under(&program.output())[0].file("dump1.htr").exists());
}

#[test]
fn a_stopped_process_times_out_and_does_not_obey_later() {
    let mut program = started(&commanded());
    let pid = program.pid().to_string();
    program.signal(libc::SIGSTOP);
    program.wait_until("the stop", || {
        let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads.all(|it| {
            fs::read_to_string(it.unwrap().path().join("status")).unwrap().contains("(stopped)")
        })
    });
    assert_refused(
        hsatrace(&[&"ctl", &pid, &"pause", &"--timeout", &"50ms"]),
        "no answer within 50ms",
    );
    program.signal(libc::SIGCONT);
    thread::sleep(Duration::from_millis(300));
    assert!(ctl(&pid, "status")[0].contains(": recording"));
}

#[test]
fn a_target_that_is_not_being_traced_is_refused_with_the_cause() {
    let refusal = |target: &dyn AsRef<OsStr>| hsatrace(&[&"ctl", target, &"pause"]);
    let mut untraced = started(&commanded().untraced());
    assert_refused(refusal(&untraced.pid().to_string()), "is being traced");
    assert_refused(refusal(&untraced.folder()), "there is no capture");
    assert_refused(refusal(&"nowhere"), "nowhere: No such file");
    untraced.signal(libc::SIGKILL);

    for ending in ["exit 1", "_exit 1"] {
        let mut program = started(&commanded());
        program.send(ending);
        let run = program.finish();
        assert_refused(refusal(&run.pid.to_string()), "there is no running process");
        assert_refused(refusal(&run.output()), "has ended");
    }
}

#[test]
fn only_the_owner_has_control() {
    const NOBODY: u32 = 65534;
    let program = started(&commanded());
    let file = control::path_of(&Trace::all_under(&program.output())[0].capture());
    let file = fs::metadata(file).unwrap();
    assert_eq!(file.mode() & 0o777, 0o600);
    // Only root can run a command as someone else.
    if file.uid() != 0 {
        return;
    }
    fs::set_permissions(program.folder(), Permissions::from_mode(0o755)).unwrap();
    let cli = program.folder().join("hsatrace");
    hsatrace_tests::output_of(Command::new("cp").arg(&build().cli).arg(&cli));
    for target in [program.pid().to_string().into(), program.output()] {
        let other = Running::start(Duration::from_secs(90), |_| {
            let mut command = Command::new(&cli);
            command.arg("ctl").arg(target).arg("pause").uid(NOBODY).gid(NOBODY).current_dir("/");
            command
        });
        assert_refused(other.finish(), "belongs to another user");
    }
    assert!(ctl(program.output(), "status")[0].contains(": recording"));
}

/// Through the protocol itself, since starting the CLI so often would take minutes.
#[test]
fn ten_thousand_pauses_lose_no_completion_and_stall_no_queue() {
    let workload = commanded().set("api_include", "@wait").set("format", "csv");
    let mut program = workload.timeout(Duration::from_secs(600)).spawn();
    step(&mut program, "crowd 1");
    let capture = Trace::all_under(&program.output())[0].capture();
    for turn in 0..20_000 {
        let pauses = turn % 2 == 0;
        let command = if pauses { control::Command::Pause } else { control::Command::Resume };
        let mut request = Request::send(&capture, command).unwrap();
        let reply = (0..1_000_000).find_map(|_| {
            thread::sleep(Duration::from_micros(20));
            request.reply().unwrap()
        });
        assert_eq!(reply.unwrap().is_paused, pauses);
    }
    let launched = step(&mut program, "halt 1").number("launched");
    let run = program.finish().assert_success();

    let (kernels, log) = (run.trace().kernels(), run.log());
    let mut ran = Vec::from_iter(log.dispatches());
    ran.sort_by_key(|entry| entry.grid[0]);
    assert_eq!(ran.len() as u64, launched);
    for kernel in &kernels {
        let truth = ran[kernel.number("Grid_Size_X") as usize - 1];
        assert_eq!(kernel.text("Kernel_Name"), truth.name);
        assert!(times_agree(kernel.start(), kernel.end(), truth), "{kernel:?} {truth:?}");
    }
    let filtered = count(run.only_message(), "filtered");
    assert!(filtered > 0 && !kernels.is_empty());
    assert_eq!(kernels.len() as u64 + filtered, launched);
    assert_eq!(run.trace().csv("unfinished"), []);
}
