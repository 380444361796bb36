//! A folder to run the executable in, with empty files for its libraries.

use hsatrace_tests::{ProcessGroup, wait_until};
use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;
use walkdir::WalkDir;

pub const HSATRACE: &str = env!("CARGO_BIN_EXE_hsatrace");

pub struct Sandbox {
    work: TempDir,
    /// With a space in its name.
    pub libraries: TempDir,
    home: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let libraries = TempDir::with_prefix("my libraries").unwrap();
        // It is preloaded, so it has to be a library. This one is empty.
        std::fs::copy("/lib/x86_64-linux-gnu/libdl.so.2", libraries.path().join("libtrace.so"))
            .unwrap();
        File::create(libraries.path().join("libhsatrace_sim.so")).unwrap();
        Self { work: TempDir::new().unwrap(), libraries, home: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.work.path().join(name)
    }

    /// Those that end with `suffix`, at any depth.
    pub fn files(&self, suffix: &str) -> Vec<String> {
        let entries = WalkDir::new(&self.work).min_depth(1).sort_by_file_name().into_iter();
        let name = |path: &Path| path.strip_prefix(&self.work).unwrap().display().to_string();
        entries.map(|entry| name(entry.unwrap().path())).filter(|it| it.ends_with(suffix)).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.home.path()).env("HSATRACE_LIBRARY", self.libraries.path());
        command.env("HSATRACE", HSATRACE).env("APP", std::env::current_exe().unwrap());
        command
    }

    /// In `script`, `$HSATRACE` is the executable and `$APP pretend …` a traced program.
    pub fn start(&self, script: &str) -> Running {
        Running::new(self.command("bash").args(["-c", script]))
    }

    pub fn shell(&self, script: &str) -> Ended {
        self.start(script).finish()
    }

    /// The shell gives way to the executable, so that signals reach it directly.
    pub fn start_hsatrace(&self, arguments: &str) -> Running {
        self.start(&format!("exec \"$HSATRACE\" {arguments}"))
    }

    pub fn hsatrace(&self, arguments: &str) -> Ended {
        self.start_hsatrace(arguments).finish()
    }
}

pub struct Running {
    group: RefCell<ProcessGroup>,
    /// Files, unlike pipes, do not stay open in a stray child.
    streams: TempDir,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32, in_stderr: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(in_stderr), "{self:#?}");
        self
    }
}

impl Running {
    fn new(command: &mut Command) -> Self {
        let streams = TempDir::new().unwrap();
        let stream = |name| File::create(streams.path().join(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(stream("out")).stderr(stream("err"));
        Self { group: ProcessGroup::spawn(command, Duration::from_secs(180)).into(), streams }
    }

    fn text(&self, stream: &str) -> String {
        fs::read_to_string(self.streams.path().join(stream)).unwrap()
    }

    /// Returns stdout so far.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        wait_until(|| self.text("out").contains(text));
        self.text("out")
    }

    pub fn signal(&self, signal: i32) {
        self.group.borrow_mut().signal(signal, false);
    }

    pub fn signal_group(&self, signal: i32) {
        self.group.borrow_mut().signal(signal, true);
    }

    /// Waits for the end without closing stdin.
    pub fn wait(&self) -> Ended {
        let code = self.group.borrow_mut().poll("the end", ProcessGroup::status).code();
        Ended { code, stdout: self.text("out"), stderr: self.text("err") }
    }

    pub fn finish(mut self) -> Ended {
        self.group.get_mut().leader.stdin = None;
        self.wait()
    }
}
