//! One summary for a job, wherever the launcher stands.

use crate::sandbox::{Ended, Running, Sandbox};
use hsatrace_tests::wait_until;

/// As `mpirun` starts it.
fn start_rank(sandbox: &Sandbox, rank: u32, program: &str) -> Running {
    let job = format!("PMIX_NAMESPACE=job OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK={rank}");
    sandbox.start(&format!("{job} exec $HSATRACE run -- {program}"))
}

/// Once all have started, they end in order.
fn run_ranks<const N: usize>(sandbox: &Sandbox, programs: [&str; N]) -> [Ended; N] {
    let ranks: [_; N] =
        std::array::from_fn(|rank| start_rank(sandbox, rank as u32, programs[rank]));
    ranks.iter().for_each(|rank| _ = rank.wait_for("waiting"));
    ranks.map(Running::finish)
}

#[test]
fn the_last_rank_to_end_shows_the_whole_job() {
    let sandbox = Sandbox::new();

    let [first, second, last] = run_ranks(&sandbox, ["$APP pretend kernels=2 wait"; 3]);

    assert_eq!([first.stderr, second.stderr], ["", ""]);
    last.expect(0, "3 processes: 6 kernels").expect(0, " and 2 more");
    assert_eq!(sandbox.files("_trace.json").len(), 3);
    assert!(!sandbox.files("").iter().any(|file| file.contains("/.")), "a hidden file is left");
}

#[test]
fn a_rank_that_fails_says_where_the_files_are() {
    let programs = ["$APP pretend wait exit=3", "$APP pretend kernels=1 wait"];

    let [failed, last] = run_ranks(&Sandbox::new(), programs);

    failed.expect(3, "the job's files are in");
    last.expect(0, "2 processes: 1 kernel").expect(0, "covers 2 of the job's 3 ranks");
}

#[test]
fn ranks_that_are_killed_while_they_export_still_get_their_files() {
    let sandbox = Sandbox::new();
    let ranks = [0, 1, 2].map(|rank| start_rank(&sandbox, rank, "$APP pretend kernels=30000 wait"));
    ranks.iter().for_each(|rank| _ = rank.wait_for("waiting"));
    // By name alone, since files come and go meanwhile.
    let count = |pattern| sandbox.shell(&format!("compgen -G '{pattern}'")).stdout.lines().count();

    ranks.iter().for_each(|rank| rank.signal_group(libc::SIGTERM));
    wait_until(|| count("*/*/*.buffers") == 0);
    ranks.iter().for_each(|rank| rank.signal_group(libc::SIGKILL));

    wait_until(|| count("*/*/*_trace.json") == 3 && count("*/*/.hsatrace*") == 0);
}

#[test]
fn a_job_that_recorded_nothing_says_so_once() {
    let ranks = run_ranks(&Sandbox::new(), ["bash -c 'echo waiting; cat'"; 3]);
    assert_eq!(
        ranks.map(|rank| rank.stderr.contains("nothing was recorded")),
        [false, false, true]
    );
}

#[test]
fn a_batch_script_is_not_a_rank() {
    let batch = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4";

    let run = Sandbox::new().shell(&format!("{batch} $HSATRACE run -- $APP pretend kernels=1"));

    assert!(!run.expect(0, "1 kernel,").stderr.contains("ranks"));
}

#[test]
fn a_launcher_around_another_adds_nothing() {
    let run = Sandbox::new().hsatrace("run -- $HSATRACE run -f none -- $APP pretend kernels=1");

    let stderr = run.expect(0, "1 kernel,").stderr;
    assert_eq!(stderr.matches("hsatrace: ").count(), 3, "counts, files and report: {stderr}");
}
