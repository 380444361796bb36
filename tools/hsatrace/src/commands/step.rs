//! `hsatrace step`.

use crate::asking::{ask, explain, name_of};
use crate::waves::{self, Steps, find_breakpoints};
use crate::{signals, target};
use anyhow::{Context, Result, anyhow, bail};
use hsatrace_capture::control::{self, Command};
use hsatrace_waves::Snapshot;
use hsatrace_waves::edit::Change;
use hsatrace_waves::step::{MOST_STEPS, Message, Plan, Transcript};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);
/// For the process to answer, beyond what it may wait for a wave.
const PATIENCE: Duration = Duration::from_secs(60);
/// After Ctrl-C, for the process to say that it has restored the program.
const LAST_WORD: Duration = Duration::from_secs(10);
const USUAL_COUNT: u32 = 10;

#[derive(clap::Args)]
pub struct Step {
    /// A process id, or that process's capture
    target: PathBuf,
    /// The wave, by the id that `hsatrace snapshot` or `inspect` shows. With --break, wait for this one
    #[arg(long, value_name = "N", required_unless_present = "place")]
    wave: Option<u32>,
    /// Wait for a wave to get to KERNEL, KERNEL+OFFSET or FILE:LINE
    #[arg(long = "break", value_name = "PLACE")]
    place: Option<String>,
    /// Let this many arrivals pass the breakpoint first
    #[arg(long, value_name = "N", requires = "place")]
    skip: Option<u64>,
    /// Save all waves for `hsatrace inspect`, with this one at the breakpoint
    #[arg(long, requires = "place")]
    snapshot: bool,
    /// Before stepping, set a register or a word of memory: s4=1, v0=0, v0[5]=1, exec=0xff, lds:0x40=1, private[5]:0x10=1
    #[arg(long, value_name = "WHAT=VALUE")]
    set: Vec<Change>,
    /// How many instructions to step [default: 10, or 0 with --snapshot, --set or --end]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_STEPS)))]
    count: Option<u32>,
    /// End the wave instead of letting it run on
    #[arg(long)]
    end: bool,
    /// How long to wait for the breakpoint, and for each step
    #[arg(long, value_name = "TIME", value_parser = hsatrace_config::parse_time, default_value = "10s")]
    timeout: Duration,
}

impl Step {
    pub fn run(self) -> Result<ExitCode> {
        let processes = target::running(&self.target)?;
        let [(capture, process)] = &processes[..] else {
            let names = Vec::from_iter(processes.iter().map(|(_, process)| name_of(process)));
            bail!("a wave belongs to one process; give the pid of one: {}", names.join("; "));
        };
        self.converse(capture).with_context(|| name_of(process))?;
        Ok(ExitCode::SUCCESS)
    }

    fn converse(self, capture: &Path) -> Result<()> {
        // The process adds it to the present time.
        let timeout = self.timeout.min(Duration::from_hours(366 * 24));
        let mut link = Link::open(capture, self.place.is_some(), timeout + PATIENCE)?;
        while !matches!(link.next()?, Message::Ready) {}
        let code = fs::read(link.transcript.code()).context("cannot read its code")?;
        let code = Snapshot::parse(&code).context("cannot read its code")?;
        let mut steps = Steps::new(&code);
        let breakpoints = self.place.map(|place| find_breakpoints(&place, &code, &mut steps.sites));
        let breakpoints =
            breakpoints.transpose().map_err(|error| match &code.notes.problems[..] {
                [] => error,
                [problem, ..] => anyhow!("{error}; {problem}"),
            })?;
        let has_other_aim = self.snapshot || self.end || !self.set.is_empty();
        link.transcript.say(&Message::Plan(Plan {
            wave: self.wave,
            breakpoints: breakpoints.unwrap_or_default(),
            skip: self.skip.unwrap_or(0),
            wants_snapshot: self.snapshot,
            changes: self.set,
            count: self.count.unwrap_or(if has_other_aim { 0 } else { USUAL_COUNT }),
            ends_wave: self.end,
            timeout,
        }))?;

        let print = |lines: &[String]| io::stdout().write_all(waves::text(lines).as_bytes());
        let mut saved = Ok(());
        loop {
            let (lines, is_last) = match link.next()? {
                Message::Event(event) => (steps.event(event), false),
                Message::Saved(outcome) => {
                    let path = link.transcript.snapshot();
                    saved = outcome;
                    let line =
                        saved.iter().map(|()| format!("Saved all waves in {}", path.display()));
                    (line.collect(), false)
                }
                Message::Done(Ok(ending)) => (vec![steps.ending(ending)], true),
                _ => continue,
            };
            match print(&lines) {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
                Ok(()) if !is_last => {}
                _ => return saved.map_err(|cause| anyhow!("cannot save the snapshot: {cause}")),
            }
        }
    }
}

struct Link<'a> {
    capture: &'a Path,
    transcript: Transcript,
    /// The process goes on for as long as we hold this file's lock.
    lock: Option<File>,
    unread: VecDeque<Message>,
    patience: Duration,
    stop: &'static AtomicBool,
}

impl<'a> Link<'a> {
    fn open(capture: &'a Path, wants_all_code: bool, patience: Duration) -> Result<Self> {
        let stop = signals::stop_on_interrupt(Duration::ZERO);
        let reply = ask(&[capture], Command::Step { wants_all_code }, patience, stop).remove(0);
        let reply = reply.map_err(|error| anyhow!(explain(&error, capture, patience)))?;
        let path =
            capture.with_file_name(reply.transcript.context(reply.error.unwrap_or_default())?);
        let name = || path.display().to_string();
        let transcript =
            Transcript::new(path.clone(), fs::metadata(&path).with_context(name)?.uid());
        let lock = transcript.open().with_context(name)?;
        lock.lock().with_context(|| format!("cannot lock {}", name()))?;
        transcript.say(&Message::Listening).with_context(name)?;
        Ok(Self { capture, transcript, lock: Some(lock), unread: VecDeque::new(), patience, stop })
    }

    fn next(&mut self) -> Result<Message> {
        let mut since = Instant::now();
        loop {
            if self.stop.load(Relaxed) && self.lock.take().is_some() {
                (since, self.patience) = (Instant::now(), LAST_WORD);
            }
            match self.unread.pop_front() {
                Some(Message::Done(Err(cause))) => bail!(cause),
                Some(message) => return Ok(message),
                None => {}
            }
            let is_listening = control::is_listening(self.capture);
            let file = self.transcript.open()?;
            self.unread = self.transcript.hear(&file)?.into();
            match self.unread.is_empty() {
                true if !is_listening => bail!("it has ended"),
                true if since.elapsed() > self.patience => {
                    bail!(
                        "no word for {:?}; it is stopped, or its driver or disk hangs",
                        self.patience
                    )
                }
                true => thread::sleep(POLL),
                false => {}
            }
        }
    }
}
