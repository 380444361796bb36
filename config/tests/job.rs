//! Ranks, run ids, path keys and the claim on a file prefix.

mod common;

use std::collections::HashSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use common::*;
use hsatrace_config::Job;

#[test]
fn the_innermost_launcher_gives_the_rank() {
    let place = |pairs: Pairs| {
        let job = job(&[&[("SLURM_PROCID", "1"), ("SLURM_NTASKS", "2")], pairs].concat());
        (job.rank.unwrap(), job.size)
    };
    assert_eq!(place(&[]), (1, Some(2)));
    assert_eq!(place(&[("PMIX_RANK", "1")]), (1, Some(2)));
    assert_eq!(place(&[("OMPI_COMM_WORLD_RANK", "5"), ("RANK", "7")]), (5, None));
    let torchrun = [("PMI_RANK", "1"), ("RANK", "9"), ("LOCAL_RANK", "1"), ("WORLD_SIZE", "16")];
    assert_eq!(place(&torchrun), (9, Some(16)));
    assert_eq!(job(&[("RANK", "captain")]).rank, None);
}

#[test]
fn ranks_agree_on_the_run_and_the_next_run_differs() {
    let launches: [(Pairs, &str); 5] = [
        (&[], "HSATRACE_RUN"),
        (&[("SLURM_JOB_ID", "7")], "SLURM_STEP_ID"),
        (&[("SLURM_JOB_ID", "7"), ("SLURM_STEP_ID", "0")], "SLURM_RESTART_COUNT"),
        (&[("SLURM_JOB_ID", "7")], "PMIX_NAMESPACE"),
        (&[("MASTER_ADDR", "node0")], "TORCHELASTIC_RUN_ID"),
    ];
    for (fixed, changing) in launches {
        let run = |id, rank| job(&[fixed, &[(changing, id), ("RANK", rank)]].concat()).run;
        assert_eq!(run("1", "0"), run("1", "1"), "{changing}");
        assert_ne!(run("1", "0"), run("2", "0"), "{changing}");
    }
}

#[test]
fn a_batch_script_or_an_interactive_shell_is_not_a_run() {
    let slurm = |pairs: Pairs| job(&[&[("SLURM_JOB_ID", "7")], pairs].concat()).run;
    assert_eq!(slurm(&[("SLURM_STEP_ID", "3")]), "slurm-7.3");
    let alone = job(&[]).run;
    assert_eq!(slurm(&[]), alone);
    assert_eq!(slurm(&[("SLURM_STEP_ID", "4294967290")]), alone);
    assert_eq!(slurm(&[("SLURM_STEP_ID", "0"), ("SLURM_PTY_PORT", "1")]), alone);
}

/// Runs itself as a program that starts two workers, the second in a process group of its own.
#[test]
fn workers_share_their_programs_run_without_a_launcher() {
    let start = |role: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["workers_share_their_programs_run", "--nocapture"]);
        command.env_clear().env("ROLE", role).env("HSA_TOOLS_LIB", "libtrace.so");
        command
    };
    if let Ok(role) = std::env::var("ROLE") {
        eprintln!("{}", Job::from_env().run);
        if role == "program" {
            start("worker").status().unwrap();
            start("worker").process_group(0).status().unwrap();
        }
        return;
    }
    let runs = || {
        let printed = String::from_utf8(start("program").output().unwrap().stderr).unwrap();
        <[String; 3]>::try_from(printed.lines().map(str::to_owned).collect::<Vec<_>>()).unwrap()
    };
    let ([program, worker, detached], [next_program, ..]) = (runs(), runs());
    assert_eq!(program, worker);
    assert_ne!(program, detached);
    assert_ne!(program, next_program);
}

fn rank_three() -> Job {
    let pairs =
        [("HSATRACE_RUN", "r"), ("PMI_RANK", "3"), ("SLURM_JOB_ID", "7"), ("WHO", "../a b/c")];
    let mut job = job(&pairs);
    (job.host, job.pid) = ("node".into(), 42);
    job
}

#[test]
fn path_keys_expand_in_every_form() {
    for (template, expected) in [
        ("out/%run%/%hostname%/%pid%", "/start/out/r/node/42"),
        ("/{job}/{rank}.%nid%", "/7/3.3"),
        ("/%h_%p_%j%r", "/node_42_73"),
        ("%cwd%/x", "/start/x"),
        ("/%env{WHO}%/$ENV{PMI_RANK}%q{UNSET}", "/a_b_c/3"),
        ("/a/%arg99%_b", "/a/b"),
        ("/100%/{x}/%x{25}p", "/100%/{x}/%p"),
    ] {
        assert_eq!(with(&[("output", template)]).folder(&rank_three()), Path::new(expected));
    }
    let settings = with(&[("output", "/out/%run%/%rank%/x"), ("name", "%h/%q{UNSET}")]);
    assert_eq!(settings.shared_folder(&rank_three()), Path::new("/out/r"));
    assert_eq!(settings.prefix(&rank_three()), "node/rank3_node_42");
    assert_eq!(with(&[("output", "~/x")]).folder(&job(&[("HOME", "/me")])), Path::new("/me/x"));
}

#[test]
fn a_taken_prefix_is_extended_and_its_files_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().to_str().unwrap();
    let claim = |name| with(&[("output", output), ("name", name)]).claim_capture(&rank_three());
    let first = claim("app").unwrap();
    assert_eq!(first.path, folder.path().join("app_capture.htr"));
    fs::write(&first.path, "first").unwrap();
    fs::write(folder.path().join("old_kernel_trace.csv"), "").unwrap();
    assert_eq!(
        ["app", "app", "", "", "old", "sub/app"].map(|name| claim(name).unwrap().path),
        [
            "app_rank3_node_42",
            "app_rank3_node_42_2",
            "rank3_node_42",
            "rank3_node_42_2",
            "old_rank3_node_42",
            "sub/app"
        ]
        .map(|prefix| folder.path().join(format!("{prefix}_capture.htr")))
    );
    assert_eq!(fs::read(&first.path).unwrap(), b"first");
    let blocked = claim("app_capture.htr/x").unwrap_err().to_string();
    assert!(blocked.starts_with(&format!("cannot create {}", first.path.display())), "{blocked}");
}

#[test]
fn racing_processes_with_one_name_and_pid_get_a_capture_each() {
    let folder = tempfile::tempdir().unwrap();
    let settings =
        with(&[("output", folder.path().join("a/b").to_str().unwrap()), ("name", "app")]);
    let claim = || settings.claim_capture(&rank_three()).unwrap().path;
    let paths: HashSet<_> = std::thread::scope(|scope| {
        [(); 16].map(|()| scope.spawn(claim)).map(|thread| thread.join().unwrap()).into()
    });
    assert_eq!(paths.len(), 16);
}
