//! A program while it runs, and what it leaves behind.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use hsatrace_sim_options::Log;
use tempfile::TempDir;

use crate::process::ProcessGroup;
use crate::{Row, Trace, buffers_for, build};

pub(crate) const OUTPUT_FOLDER: &str = "out";
pub(crate) const LOG_FOLDER: &str = "sim";
/// Only there to end a hang, so generous enough for a loaded machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(90);

/// Runs the CLI in a new temporary folder. Any exit status is accepted.
pub fn hsatrace(arguments: &[&dyn AsRef<OsStr>]) -> Run {
    start_clean(&build().cli, |command| command.args(arguments)).finish()
}

/// Runs a bash script in a new temporary folder, with the CLI on its path. It stops at the first
/// command that fails, and any exit status is accepted.
pub fn shell(script: &str, variables: &[(&str, &dyn AsRef<OsStr>)]) -> Run {
    let (script, tools) = (format!("PATH=$0:$PATH\n{script}"), build().cli.parent().unwrap());
    let variables = variables.iter().copied();
    start_clean("bash", |bash| bash.args(["-ec", &script]).arg(tools).envs(variables)).finish()
}

pub(crate) fn start_clean(
    program: impl AsRef<OsStr>,
    complete: impl FnOnce(&mut Command) -> &mut Command,
) -> Running {
    Running::start(TIMEOUT, |folder| {
        let mut command = clean_command(program.as_ref(), folder);
        complete(&mut command);
        command
    })
}

/// Keeps out the developer's settings and Cargo's library path.
pub(crate) fn clean_command(program: &OsStr, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("HOME", folder);
    command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "TMPDIR"));
    command
}

/// A run's working folder. If the test fails it is kept, and the command and its output are shown.
struct Folder {
    directory: TempDir,
    command: String,
}

impl Folder {
    fn text(&self, name: &str) -> String {
        let bytes = fs::read(self.directory.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.directory.disable_cleanup(true);
            eprintln!("\nkept, with its output: {}\n{}", self.command, self.text("stderr"));
        } else {
            // Those of a killed program would wait for an export that never comes.
            buffers_for(self.directory.path()).iter().for_each(|path| _ = fs::remove_file(path));
        }
    }
}

/// A program that has been started. Dropping it, or a timeout, kills its whole process group.
pub struct Running {
    group: ProcessGroup,
    folder: Folder,
    lines_seen: usize,
}

impl Running {
    /// Starts the command that `prepare` makes for a new temporary folder.
    pub fn start(timeout: Duration, prepare: impl FnOnce(&Path) -> Command) -> Self {
        let directory = TempDir::with_prefix("hsatrace-test-").unwrap();
        let mut command = prepare(directory.path());
        // Files, unlike pipes, never fill up or stay open in a stray child.
        let stream = |name| File::create(directory.path().join(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(stream("stdout")).stderr(stream("stderr"));
        let folder = Folder { directory, command: format!("{command:?}") };
        Self { group: ProcessGroup::spawn(&mut command, timeout), folder, lines_seen: 0 }
    }

    /// The launcher's or wrapper's id, if there is one.
    pub fn pid(&self) -> u32 {
        self.group.leader.id()
    }

    pub fn folder(&self) -> &Path {
        self.folder.directory.path()
    }

    /// The `output` setting, unless the test changed it.
    pub fn output(&self) -> PathBuf {
        self.folder().join(OUTPUT_FOLDER)
    }

    /// Waits for the next line of stdout that starts with `prefix`, and returns it.
    pub fn wait_for(&mut self, prefix: &str) -> String {
        let (number, line) = self.group.poll(&format!("the line {prefix:?}"), |group| {
            let status = group.status();
            let stdout = self.folder.text("stdout");
            let mut lines = stdout.split_inclusive('\n').enumerate().skip(self.lines_seen);
            let found = lines.find(|(_, line)| line.starts_with(prefix) && line.ends_with('\n'));
            assert!(found.is_some() || status.is_none(), "no line {prefix:?} before {status:?}");
            found.map(|(number, line)| (number, line.trim_end().to_owned()))
        });
        self.lines_seen = number + 1;
        line
    }

    /// Waits for something else, within the run's timeout.
    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut() -> bool) {
        self.group.poll(what, |_| done().then_some(()));
    }

    /// Writes a line to stdin, which ends a workload's `checkpoint`.
    pub fn send(&mut self, line: &str) {
        writeln!(self.group.leader.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&mut self, signal: i32) {
        self.group.signal(signal, false);
    }

    /// Signals the program and its descendants, as a terminal does.
    pub fn signal_group(&mut self, signal: i32) {
        self.group.signal(signal, true);
    }

    /// Closes stdin and waits for the end.
    pub fn finish(mut self) -> Run {
        self.group.leader.stdin = None;
        let status = self.group.poll("the program to end", ProcessGroup::status);
        let (stdout, stderr) = (self.folder.text("stdout"), self.folder.text("stderr"));
        Run { pid: self.pid(), status, stdout, stderr, folder: self.folder }
    }
}

/// A program that has ended. Its files last as long as this does.
pub struct Run {
    pub pid: u32,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    folder: Folder,
}

impl Run {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.status.success(), "the program ended with {}", self.status);
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.directory.path()
    }

    /// The `output` setting, unless the test changed it.
    pub fn output(&self) -> PathBuf {
        self.folder().join(OUTPUT_FOLDER)
    }

    /// hsatrace's own lines on stderr.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("hsatrace")).collect()
    }

    #[track_caller]
    pub fn only_message(&self) -> &str {
        let [message] = self.messages()[..] else { panic!("expected one line from hsatrace") };
        message
    }

    /// The number before `word` in the closing counts, as in `"kernels"` or `"unseen"`.
    #[track_caller]
    pub fn count(&self, word: &str) -> u64 {
        let line = self.stderr.lines().rfind(|line| line.contains(" unseen, ")).expect("counts");
        let (before, _) = line.split_once(&format!(" {word}")).expect("that count");
        before.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// What the workload printed with `report(kind, …)`.
    pub fn reports(&self, kind: &str) -> Vec<Row> {
        let lines =
            self.stdout.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '));
        lines
            .map(|line| line.split(' ').filter_map(|pair| pair.split_once('=')).collect())
            .collect()
    }

    /// The simulator's log of the one process that used a GPU.
    #[track_caller]
    pub fn log(&self) -> Log {
        let mut logs = self.logs();
        assert_eq!(logs.len(), 1, "processes that used a GPU");
        logs.remove(0).1
    }

    /// The simulator's log of each process that ran anything, by process id.
    pub fn logs(&self) -> Vec<(u32, Log)> {
        let logs = fs::read_dir(self.folder().join(LOG_FOLDER)).unwrap().map(|entry| {
            let path = entry.unwrap().path();
            (path.file_stem().unwrap().to_str().unwrap().parse().unwrap(), Log::read(path).unwrap())
        });
        logs.filter(|(_, log)| !log.entries.is_empty()).collect()
    }

    /// The files of the one process that was traced.
    #[track_caller]
    pub fn trace(&self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "captures under {}", self.folder().display());
        traces.remove(0)
    }

    /// The files of each process that was traced, anywhere in the run's folder.
    pub fn traces(&self) -> Vec<Trace> {
        Trace::all_under(self.folder())
    }

    /// Fails unless the kernel CSV holds exactly the dispatches of the simulator's log, every
    /// device copy in the copy CSV is in the log, and nothing is unfinished.
    #[track_caller]
    pub fn assert_trace_matches_log(&self) {
        let (trace, log) = (self.trace(), self.log());
        crate::assert_kernels_match(&trace, &log);
        crate::assert_copies_match(&trace, &log);
        crate::assert_nothing_unfinished(&trace);
    }
}
