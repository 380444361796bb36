//! Suspends the queues after each trap, edits their waves, and in the end restores them.

use super::crowd::Crowd;
use super::{COPYING, Ending, Event, Failure, Plan, Verdict};
use crate::driver::{self, Debugger};
use crate::process::Process;
use crate::take::{Copier, Held};
use crate::{Ids, Snapshot};
use std::collections::BTreeSet;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

/// How soon an interruption is noticed.
const POLL: Duration = Duration::from_millis(20);
/// A wave that ends raises no event.
const LONGEST_STEP_UNSEEN: Duration = Duration::from_millis(250);
const RESTORING_ATTEMPTS: usize = 5;
/// No call waits for the interrupts that are on their way, so this many polls must find none.
const QUIET_POLLS: usize = 5;

/// None of these may wait.
pub trait Observer {
    /// The reason to end now, if there is one.
    fn interruption(&self) -> Option<&'static str>;
    fn event(&mut self, event: Event);
    fn snapshot(&mut self, snapshot: Snapshot<'static>);
}

/// However it ends, the code and the waves are restored, apart from the plan's changes.
pub fn run(
    driver: RawFd,
    plan: &Plan,
    ids: &mut Ids,
    observer: &mut dyn Observer,
) -> Result<Ending, Failure> {
    // The first look could give that id to any new wave.
    if let Some(id) = plan.wave.filter(|id| !ids.has_given(*id)) {
        return Err(Failure::UnknownWave(id));
    }
    let process = &Process::open(true)?;
    // The runtime would take our traps for errors, and abort.
    let debugger = &Debugger::attach(driver, driver::WAVE_TRAPPED | driver::RUNTIME_CHANGED)?;
    let (crowd, phase) = (Crowd::new(plan, process), Phase::Starting);
    let (trapped, diverted) = Default::default();
    let mut session =
        Session { debugger, process, plan, ids, observer, crowd, phase, trapped, diverted };
    let ending = session.follow_plan();
    session.restore().map_err(|cause| Failure::NotRestored(cause.into())).and(ending)
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing has been changed.
    Starting,
    Following,
    Restoring,
}

struct Session<'a> {
    debugger: &'a Debugger,
    process: &'a Process,
    plan: &'a Plan,
    ids: &'a mut Ids,
    observer: &'a mut dyn Observer,
    crowd: Crowd<'a>,
    phase: Phase,
    /// The queues that have raised a trap since the last look, and at any time.
    trapped: BTreeSet<u32>,
    diverted: BTreeSet<u32>,
}

/// In case of a panic.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.phase != Phase::Restoring {
            let _ = self.restore();
        }
    }
}

impl Session<'_> {
    fn follow_plan(&mut self) -> Result<Ending, Failure> {
        let mut next_look = Instant::now();
        loop {
            if let Some(reason) = self.observer.interruption() {
                return Err(Failure::Interrupted(reason));
            }
            if self.take_events()? {
                return Err(Failure::ShutDown);
            }
            if self.trapped.is_empty() && Instant::now() < next_look {
                self.debugger.wait(POLL);
                continue;
            }
            if let Some(ending) = self.look()? {
                return Ok(ending);
            }
            next_look = match &self.crowd.target {
                Some(target) if target.is_held => Instant::now(),
                Some(_) => self.crowd.deadline().min(Instant::now() + LONGEST_STEP_UNSEEN),
                None => self.crowd.deadline(),
            };
        }
    }

    /// Returns whether the runtime is shutting down.
    fn take_events(&mut self) -> Result<bool, Failure> {
        let mut is_shutting_down = false;
        while let Some((exceptions, queue)) = self.debugger.next_event()? {
            is_shutting_down |= exceptions & driver::RUNTIME_CHANGED != 0;
            if exceptions & driver::WAVE_TRAPPED != 0 {
                self.trapped.insert(queue);
                self.diverted.insert(queue);
            }
        }
        Ok(is_shutting_down)
    }

    fn restore(&mut self) -> Result<(), Failure> {
        let has_changed = self.phase != Phase::Starting || self.crowd.breakpoints.are_inserted;
        self.phase = Phase::Restoring;
        // Even if we have changed nothing, a debug trap may have halted a wave.
        let attempts = if has_changed { RESTORING_ATTEMPTS } else { 1 };
        let mut outcome = Ok(());
        for _ in 0..attempts {
            // A queue that is created during a look can still meet the breakpoints.
            let needs_another = self.crowd.breakpoints.are_inserted;
            outcome = self.look().map(drop);
            outcome = outcome.and(self.crowd.breakpoints.remove(self.process).map_err(Into::into));
            if outcome.is_ok() && !needs_another {
                break;
            }
        }
        self.await_late_traps();
        for queue in self.crowd.foreign.values().filter(|it| self.diverted.contains(&it.id)) {
            outcome = outcome.and(self.debugger.forward_trap(queue).map_err(Into::into));
        }
        if has_changed { outcome } else { Ok(()) }
    }

    /// A trap whose interrupt the driver handles after we have left makes the runtime abort.
    fn await_late_traps(&mut self) {
        let mut quiet = 0;
        while quiet < QUIET_POLLS {
            std::thread::sleep(POLL);
            self.trapped.clear();
            let has_news = self.take_events().is_ok() && !self.trapped.is_empty();
            quiet = if has_news { 0 } else { quiet + 1 };
        }
    }

    fn look(&mut self) -> Verdict {
        let (now, trapped) = (Instant::now(), std::mem::take(&mut self.trapped));
        let is_last = self.phase == Phase::Restoring && !self.crowd.breakpoints.are_inserted;
        let only = self.crowd.target.as_ref().filter(|_| self.phase == Phase::Following);
        let only = only.map(|target| target.queue);
        let is_wanted = |id| only.is_none_or(|only| id == only || trapped.contains(&id));
        let held = Held::suspend(self.debugger, is_wanted)?;
        let snapshot = held.copy(&mut Copier::new(now + COPYING)?)?;
        let decoded = snapshot.decode();
        let (mut problems, mut edits) = (decoded.problems, Vec::new());
        for ((id, edit), wave) in self.ids.assign(&decoded.waves).into_iter().zip(&decoded.waves) {
            let queue = wave.queue.id;
            problems.extend(edit.is_none().then(|| format!("queue {queue} cannot be debugged")));
            edits.extend(edit.map(|edit| (id, edit)));
        }
        let problem = problems.into_iter().next().map(Failure::Incomplete);

        let verdict = match (self.phase, problem) {
            (Phase::Restoring, problem) => {
                self.crowd.release(&mut edits);
                let removed = self.crowd.breakpoints.remove(self.process).map_err(Failure::from);
                removed.and(problem.map_or(Ok(None), Err))
            }
            (_, Some(problem)) => return Err(problem),
            (phase, None) => {
                if phase == Phase::Starting {
                    self.crowd.start(&edits)?;
                    self.phase = Phase::Following;
                }
                self.crowd.follow_plan(&mut edits, now)
            }
        };
        self.process.write(edits.iter().flat_map(|(_, edit)| edit.writes()))?;
        let has_caught = self.crowd.events.iter().any(|it| matches!(it, Event::Stopped { .. }));
        self.crowd.events.drain(..).for_each(|event| self.observer.event(event));
        if has_caught && self.plan.wants_snapshot {
            let mut snapshot = held.copy_all(&mut Copier::new(now + COPYING)?)?;
            snapshot.notes.ids = edits.iter().map(|(id, _)| *id).collect();
            self.observer.snapshot(snapshot);
        }
        if is_last && verdict.is_ok() {
            // No wave may trap after this look.
            held.suspended.until_detached();
        }
        verdict
    }
}
