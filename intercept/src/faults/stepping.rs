//! The process's side of `hsatrace step`.
//!
//! One thread carries out the plan, and never touches the disk. Another talks to the command.

use super::{mark, waves};
use crate::beside::create_beside;
use crate::failure::guard;
use crate::tracer::Tracer;
use crossbeam_channel::{RecvTimeoutError, Sender};
use hsatrace_capture::Definition;
use hsatrace_waves::Snapshot;
use hsatrace_waves::step::{self, Ending, Event, Message, Observer, Plan, Transcript};
use parking_lot::Mutex;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);
/// For the command to answer.
const PATIENCE: Duration = Duration::from_secs(120);
/// For a session to restore the program and say its last word.
const ENDING: Duration = Duration::from_secs(3);

/// Held for the length of a session.
static SESSION: Mutex<()> = Mutex::new(());
static INTERRUPTION: Mutex<Option<&str>> = Mutex::new(None);

pub fn is_under_way() -> bool {
    SESSION.is_locked()
}

/// Ends the session, if there is one.
pub fn interrupt(reason: &'static str) {
    if is_under_way() {
        INTERRUPTION.lock().get_or_insert(reason);
        drop(SESSION.try_lock_for(ENDING));
    }
}

/// Returns the path of the transcript, in which the command is to speak first.
pub fn begin(tracer: &'static Tracer, capture: &Path, wants_all_code: bool) -> io::Result<PathBuf> {
    // Registers are the program's data.
    let (file, path) = create_beside(capture, 0o600, |number| format!("step{number}.jsonl"))?;
    let mut transcript = Transcript::new(path.clone(), file.metadata()?.uid());
    let converse = move || {
        await_message(
            &mut transcript,
            |_| true,
            |it| matches!(it, Message::Listening).then_some(()),
        )?;
        let turn = SESSION.try_lock_for(ENDING);
        let ending = match turn {
            Some(_) => serve(tracer, &mut transcript, wants_all_code),
            None => Err(io::Error::other("another `hsatrace step` is under way")),
        };
        transcript.say(&Message::Done(ending.map_err(|cause| cause.to_string())))
    };
    hsatrace_collector::spawn("hsatrace-step", || _ = guard(converse))?;
    Ok(path)
}

/// Its lock goes with it, however it ends.
fn is_command_alive(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn await_message<T>(
    transcript: &mut Transcript,
    is_worth_it: impl Fn(&File) -> bool,
    pick: impl Fn(Message) -> Option<T>,
) -> io::Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let file = transcript.open()?;
        match transcript.hear(&file)?.into_iter().find_map(&pick) {
            Some(found) => return Ok(found),
            None if is_worth_it(&file) => std::thread::sleep(POLL),
            None => break,
        }
    }
    Err(io::Error::other("interrupted"))
}

fn serve(
    tracer: &'static Tracer,
    transcript: &mut Transcript,
    wants_all: bool,
) -> io::Result<Ending> {
    *INTERRUPTION.lock() = None;
    let reserve = tracer.settings.disk_reserve;
    let code = waves::at_the_driver(ENDING, |driver, _| step::prepare(driver, wants_all));
    let code = waves::save(&code.map_err(io::Error::other)?, transcript.code(), reserve)?;
    let plan = transcript.say(&Message::Ready).and_then(|()| {
        let is_worth_it = |file: &File| is_command_alive(file) && INTERRUPTION.lock().is_none();
        await_message(transcript, is_worth_it, |it| {
            if let Message::Plan(it) = it { Some(it) } else { None }
        })
    });
    let _ = fs::remove_file(code);

    let (plan, (news, inbox)) = (plan?, crossbeam_channel::unbounded());
    hsatrace_collector::spawn("hsatrace-step", move || {
        _ = guard(|| carry_out(tracer, &plan, news))
    })?;
    loop {
        let said = match inbox.recv_timeout(POLL) {
            Ok(News::Event(event)) => transcript.say(&Message::Event(event)),
            Ok(News::Snapshot(snapshot)) => {
                let saved = waves::save(&snapshot, transcript.snapshot(), reserve);
                transcript.say(&Message::Saved(saved.map(drop).map_err(|cause| cause.to_string())))
            }
            Ok(News::Done(ending)) => return ending.map_err(io::Error::other),
            Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("it panicked")),
        };
        match said.and_then(|()| transcript.open()) {
            Ok(file) if is_command_alive(&file) => {}
            Ok(_) => _ = INTERRUPTION.lock().get_or_insert("the command was ended"),
            Err(_) => _ = INTERRUPTION.lock().get_or_insert("the disk has failed"),
        }
    }
}

enum News {
    Event(Event),
    Snapshot(Box<Snapshot<'static>>),
    Done(Result<Ending, String>),
}

struct Reporter {
    tracer: &'static Tracer,
    news: Sender<News>,
}

impl Observer for Reporter {
    fn interruption(&self) -> Option<&'static str> {
        *INTERRUPTION.lock()
    }

    fn event(&mut self, event: Event) {
        if let Event::Changed(change) = &event {
            let headline = format!("`hsatrace step` {change}");
            mark(self.tracer, Some(Definition::Note(headline.clone())), &headline);
        }
        let _ = self.news.send(News::Event(event));
    }

    fn snapshot(&mut self, snapshot: Snapshot<'static>) {
        let _ = self.news.send(News::Snapshot(snapshot.into()));
    }
}

fn carry_out(tracer: &'static Tracer, plan: &Plan, news: Sender<News>) {
    let mut reporter = Reporter { tracer, news };
    let ending =
        waves::at_the_driver(ENDING, |driver, ids| step::run(driver, plan, ids, &mut reporter));
    let _ = reporter.news.send(News::Done(ending));
}
