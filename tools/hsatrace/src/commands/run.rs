//! `hsatrace run`.

use crate::exporting::Exporting;
use crate::launch::{self, Ended, Launcher, Program, Roster};
use crate::report;
use crate::{say, show, signals, wave_code};
use anyhow::Result;
use hsatrace_config::job::{Lookout, Sighting};
use hsatrace_config::{Flags, Settings};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitCode;
use std::time::Duration;

/// People press Ctrl-C twice, and schedulers repeat their signal. Neither means to lose the trace.
const DEAF_AFTER_THE_END: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    settings: Flags,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let settings = Settings::load(&self.settings)?;
        self.settings.notes().for_each(say);
        let launcher = Launcher::new(&settings);
        let mut command = self.program.command();
        if let Err(problem) = launcher.check_folder() {
            say(format_args!("{problem}; the program runs untraced"));
            return Ok(self.program.not_started(&command.exec()));
        }
        launcher.prepare(&mut command)?;
        let roster = Roster::join(&launcher);
        let lookout = launcher.post_lookout();
        let ended = match launch::run(&mut command) {
            Ok(ended) => ended,
            Err(error) => {
                roster.into_iter().for_each(Roster::withdraw);
                return Ok(self.program.not_started(&error));
            }
        };
        let seen = lookout.and_then(Lookout::furthest);
        match roster {
            // When one rank fails, `mpirun` gives the others a second at most.
            Some(_) => {
                launch::beyond_the_group(|| conclude(&launcher, &settings, ended, seen, roster))
            }
            None => conclude(&launcher, &settings, ended, seen, roster),
        }
        Ok(ended.exit_code())
    }
}

fn conclude(
    launcher: &Launcher,
    settings: &Settings,
    ended: Ended,
    seen: Option<Sighting>,
    roster: Option<Roster>,
) {
    let stop = signals::stop_on_interrupt(DEAF_AFTER_THE_END);
    let (captures, mut own) = launcher.collect();
    Exporting { may_defer: true, ..Exporting::new(settings, stop) }.export(&captures, &mut own);

    captures.iter().find_map(|capture| wave_code::from_a_child(capture)).inspect(|it| show(it));

    let Ended { status, was_asked_to_end } = ended;
    let has_failed = !status.success() && !was_asked_to_end;
    // The shell would have said so, but sees only our exit status.
    if has_failed && status.signal().is_some_and(|signal| signal != libc::SIGPIPE) {
        say(format_args!("the program ended with {status}"));
    }
    let whole_job = match roster {
        Some(roster) => roster.hand_in(own, was_asked_to_end),
        None => Some(own),
    };
    match whole_job {
        Some(report) if report.is_empty() => say(report::why_no_capture(settings, launcher, seen)),
        Some(mut report) => {
            report.explain_missing_kernels(settings);
            report.run_folder = Some(launcher.folder.clone());
            show(&report.render());
        }
        // The job may now be killed before it can show its summary.
        None if has_failed => {
            say(format_args!(
                "this rank failed; the job's files are in {}",
                launcher.folder.display()
            ));
        }
        None => {}
    }
}
