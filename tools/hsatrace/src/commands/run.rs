//! `hsatrace run`.

use crate::exporting::Exporting;
use crate::launch::{self, Launcher, Program, Roster};
use crate::report::{self, Report};
use crate::{say, show, signals};
use anyhow::Result;
use hsatrace_config::{Flags, Settings};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitCode, ExitStatus};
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
        let launcher = Launcher::new(&settings);
        let mut command = self.program.command();
        if let Err(problem) = launcher.check_folder() {
            say(format_args!("{problem}; the program runs untraced"));
            return Ok(self.program.not_started(&command.exec()));
        }
        launcher.prepare(&mut command)?;
        let roster = Roster::join(&launcher);
        let status = match launch::run(&mut command) {
            Ok(status) => status,
            Err(error) => {
                roster.into_iter().for_each(Roster::withdraw);
                return Ok(self.program.not_started(&error));
            }
        };

        let own = export(&launcher, &settings);
        // The shell would have said so, but sees only our exit status.
        if status.signal().is_some() && !was_asked_to_end(status) {
            say(format_args!("the program ended with {status}"));
        }
        let whole_job = match roster {
            Some(roster) => roster.hand_in(own),
            None => Some(own),
        };
        match whole_job {
            Some(report) if report.is_empty() => say(report::why_no_capture(&settings, &launcher)),
            Some(report) => show(&report.render()),
            // The other ranks may now be killed before one of them can show the summary.
            None if !status.success() && !was_asked_to_end(status) => {
                say(format_args!(
                    "this rank failed; the job's files are in {}",
                    launcher.folder.display()
                ));
            }
            None => {}
        }
        Ok(launch::exit_code(status))
    }
}

fn export(launcher: &Launcher, settings: &Settings) -> Report {
    let stop = signals::stop_on_interrupt(DEAF_AFTER_THE_END);
    let (captures, mut report) = launcher.collect();
    let exporting = Exporting { settings, folder: None, may_defer: true, stop };
    exporting.export(&captures, &mut report);
    report
}

fn was_asked_to_end(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGPIPE))
}
