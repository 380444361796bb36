//! Describes one run of a program: its runtime, its simulated GPUs and how it is traced.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hsatrace_sim_options::{Doorbell, SimOptions};
use hsatrace_test_runtimes::Runtime;

use crate::run::{LOG_FOLDER, OUTPUT_FOLDER, Run, Running, TIMEOUT, clean_command};
use crate::{build, compile, tally};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tracing {
    Off,
    Library,
    Launcher,
}

/// By default it is traced by `HSA_TOOLS_LIB` alone, and its kernels take about 3 µs.
#[derive(Clone, Debug)]
pub struct Workload {
    runtime: Runtime,
    source: PathBuf,
    arguments: Vec<OsString>,
    sim: SimOptions,
    tracing: Tracing,
    launcher_flags: Vec<OsString>,
    wrapper: Vec<OsString>,
    variables: Vec<(String, Option<OsString>)>,
    timeout: Duration,
}

impl Workload {
    /// `line` is a file of `tests/workloads`, a scenario in it and the scenario's arguments, as in
    /// `"queues.cpp batches 32 575"`.
    pub fn new(runtime: Runtime, line: &str) -> Self {
        let mut words = line.split_whitespace();
        Self {
            runtime,
            source: words.next().expect("a file name").into(),
            arguments: words.map(OsString::from).collect(),
            sim: SimOptions::default(),
            tracing: Tracing::Library,
            launcher_flags: Vec::new(),
            wrapper: Vec::new(),
            variables: Vec::new(),
            timeout: TIMEOUT,
        }
        .kernel_time("*=3us~50%")
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn sim(mut self, change: impl FnOnce(&mut SimOptions)) -> Self {
        change(&mut self.sim);
        self
    }

    /// Adds a rule such as `"alpha=20us"` or `"beta=never"`, ahead of the earlier ones.
    pub fn kernel_time(self, rule: &str) -> Self {
        self.sim(|options| options.kernel_time.insert(0, rule.parse().unwrap()))
    }

    /// Gives one of hsatrace's settings, such as `"queues"`, through its variable.
    pub fn set(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.env(&format!("HSATRACE_{}", key.to_uppercase()), value)
    }

    /// Overrides whatever the harness would set.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.variables.push((name.into(), None));
        self
    }

    /// Preloads the library built from `workloads/tools/NAME.cpp`, ahead of the simulator.
    pub fn preloaded(self, name: &str) -> Self {
        let library = compile::tool(self.runtime, name);
        let list = [library.as_os_str(), " ".as_ref(), build().simulator.as_ref()];
        self.env("LD_PRELOAD", OsString::from_iter(list))
    }

    pub fn untraced(self) -> Self {
        Self { tracing: Tracing::Off, ..self }
    }

    /// Traces it with `hsatrace run FLAGS --`.
    pub fn launched(self, flags: &[&str]) -> Self {
        let launcher_flags = flags.iter().map(OsString::from).collect();
        Self { tracing: Tracing::Launcher, launcher_flags, ..self }
    }

    /// Puts a command such as `mpirun -n 8` before the program, inside `hsatrace run`.
    pub fn wrapped(self, words: &[&str]) -> Self {
        Self { wrapper: words.iter().map(OsString::from).collect(), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A copy for each queue front end with each reading of the doorbell.
    pub fn in_every_mode(&self) -> impl Iterator<Item = Self> + use<> {
        let modes = ["shadow", "proxy"].map(|front_end| {
            [Doorbell::Strict, Doorbell::Eager].map(|doorbell| {
                self.clone().set("queues", front_end).sim(|options| options.doorbell = doorbell)
            })
        });
        modes.into_iter().flatten()
    }

    /// Runs it in every mode. Each time this many kernels must run, the trace must equal the
    /// simulator's log, and `check` must hold.
    #[track_caller]
    pub fn verify(&self, kernels: usize, check: impl Fn(&Run)) {
        for workload in self.in_every_mode() {
            let run = workload.run();
            assert_eq!(run.log().dispatches().count(), kernels, "kernels that ran");
            run.assert_trace_matches_log();
            check(&run);
        }
    }

    /// Runs it, and fails unless it exits with 0.
    #[track_caller]
    pub fn run(&self) -> Run {
        self.spawn().finish().assert_success()
    }

    /// Starts it in a new temporary folder. `spawn().finish()` accepts any exit status.
    pub fn spawn(&self) -> Running {
        tally::count(&self.runtime.label(compile::api_of(&self.source)));
        Running::start(self.timeout, |folder| self.command(folder))
    }

    /// The command that runs it in `folder`. The simulator logs there, unless `totals` is set.
    pub fn command(&self, folder: &Path) -> Command {
        let mut words = Vec::<OsString>::new();
        if self.tracing == Tracing::Launcher {
            words.extend([build().cli.clone().into(), "run".into()]);
            words.extend(self.launcher_flags.iter().cloned().chain(["--".into()]));
        }
        words.extend(self.wrapper.iter().cloned());
        words.push(compile::program(self.runtime, &self.source).into());

        let mut sim = self.sim.clone();
        if sim.totals.is_none() {
            std::fs::create_dir_all(folder.join(LOG_FOLDER)).unwrap();
            sim.log.get_or_insert(folder.join(LOG_FOLDER).join("%pid%.jsonl"));
        }

        let mut command = clean_command(&words[0], folder);
        command.args(&words[1..]).args(&self.arguments).envs(compile::code_object_variables());
        command.env("LD_PRELOAD", &build().simulator).envs(sim.to_env());
        command.env("HSATRACE_OUTPUT", folder.join(OUTPUT_FOLDER));
        if self.tracing == Tracing::Library {
            command.env("HSA_TOOLS_LIB", &build().library);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
