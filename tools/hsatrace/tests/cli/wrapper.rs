//! The program under `run` behaves as it does alone.

use crate::sandbox::Sandbox;
use hsatrace_tests::wait_until;
use std::fs;

#[test]
fn arguments_and_streams_pass_unchanged() {
    let script = r#"printf in | $HSATRACE run bash -c 'cat; printf "[%s]" "$@"; echo err >&2; echo 3 >&3' \
        - -f '' 'a b' -- --help 3>&1"#;

    let run = Sandbox::new().shell(script).expect(0, "err\n");

    assert_eq!(run.stdout, "in[-f][][a b][--][--help]3\n");
}

#[test]
fn a_program_that_cannot_start_ends_as_in_a_shell() {
    let sandbox = Sandbox::new();
    sandbox.hsatrace("run ./missing").expect(127, "cannot run ./missing: No such file");
    sandbox.shell("touch plain; $HSATRACE run ./plain").expect(126, "Permission denied");
}

#[test]
fn ignored_signals_and_open_files_are_those_of_the_caller() {
    let sandbox = Sandbox::new();
    for traps in ["", "trap '' PIPE HUP CHLD;"] {
        for show in ["grep -E 'Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"] {
            let [alone, wrapped] = ["", "$HSATRACE run --"]
                .map(|launcher| sandbox.shell(&format!("{traps} exec {launcher} {show}")));
            assert_eq!(wrapped.expect(0, "").stdout, alone.stdout);
        }
    }
}

#[test]
fn a_signal_arrives_once_whether_sent_to_the_launcher_or_the_group() {
    let sandbox = Sandbox::new();
    let script = r#"trap "echo int" INT; trap "echo usr" USR1; trap "exit 5" TERM; echo ready
        while true; do read -t 0.01; done"#;
    let running = sandbox.start_hsatrace(&format!("run -- bash -c '{script}'"));
    running.wait_for("ready\n");

    running.signal(libc::SIGUSR1);
    running.wait_for("usr\n");
    running.signal_group(libc::SIGINT);
    running.wait_for("int\n");
    running.signal(libc::SIGTERM);

    assert_eq!(running.wait().expect(5, "").stdout, "ready\nusr\nint\n");
}

#[test]
fn killing_the_launcher_kills_the_program() {
    let sandbox = Sandbox::new();
    let running = sandbox.start_hsatrace("run -- bash -c 'echo $$; read'");
    let stat = format!("/proc/{}/stat", running.wait_for("\n").trim());

    running.signal(libc::SIGKILL);

    wait_until(|| fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z ")));
}

#[test]
fn a_closed_stderr_does_not_change_the_exit_status() {
    let script = "exec 2> >(true); wait $!; $HSATRACE run -- $APP pretend kernels=1 exit=4";
    assert_eq!(Sandbox::new().shell(script).code, Some(4));
}
