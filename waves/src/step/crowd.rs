//! Decides what becomes of each wave that a suspension finds.

use super::breakpoints::Breakpoints;
use super::target::Target;
use super::{Event, Failure, Plan, Verdict};
use crate::Stop;
use crate::driver::Queue;
use crate::edit::Edit;
use crate::group::State;
use crate::process::Process;
use std::collections::BTreeMap;
use std::time::Instant;

/// With their ids.
pub type Edits<'a> = [(u32, Edit<'a>)];

pub struct Crowd<'a> {
    plan: &'a Plan,
    process: &'a Process,
    pub breakpoints: Breakpoints,
    pub target: Option<Target>,
    /// They are reported once they are true of the save areas.
    pub events: Vec<Event>,
    /// By id, the queues with a trap that the runtime would have had but for us.
    pub foreign: BTreeMap<u32, Queue>,
    since: Instant,
    passes: u64,
    skipped: u64,
}

impl<'a> Crowd<'a> {
    pub fn new(plan: &'a Plan, process: &'a Process) -> Self {
        let (breakpoints, events, foreign) = Default::default();
        let since = Instant::now();
        Self {
            plan,
            process,
            breakpoints,
            target: None,
            events,
            foreign,
            since,
            passes: 0,
            skipped: 0,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.target.as_ref().map_or(self.since, |target| target.since) + self.plan.timeout
    }

    fn check_wave(&self, edits: &Edits) -> Result<(), Failure> {
        let missing = self.plan.wave.filter(|wanted| edits.iter().all(|(id, _)| id != wanted));
        missing.map_or(Ok(()), |id| Err(Failure::UnknownWave(id)))
    }

    pub fn start(&mut self, edits: &Edits) -> Result<(), Failure> {
        self.check_wave(edits)?;
        self.breakpoints.insert(&self.plan.breakpoints, self.process)?;
        self.events.extend(self.breakpoints.are_inserted.then_some(Event::Waiting));
        self.since = Instant::now();
        Ok(())
    }

    /// `now` is from before the queues were suspended.
    pub fn follow_plan(&mut self, edits: &mut Edits, now: Instant) -> Verdict {
        let had_target = self.target.is_some();
        for (id, edit) in edits.iter_mut() {
            let is_target = self.target.as_ref().map(|it| (it.id == *id, it.is_held));
            match is_target {
                Some((true, true)) => {}
                Some((true, false)) => _ = self.examine(*id, edit, true)?,
                _ => self.direct(*id, edit)?,
            }
        }
        match &mut self.target {
            Some(target) if had_target => {
                let edit = edits.iter_mut().find(|(id, _)| *id == target.id).map(|(_, it)| it);
                target.advance(edit, now, self.plan, self.process, &mut self.events)
            }
            Some(_) => Ok(None),
            None if now >= self.since + self.plan.timeout => {
                Err(Failure::NotReached(self.plan.timeout, self.passes))
            }
            None => self.check_wave(edits).map(|()| None),
        }
    }

    /// For any wave but the target.
    fn direct(&mut self, id: u32, edit: &mut Edit) -> Result<(), Failure> {
        let was_displaced = self.breakpoints.is_displaced(id);
        let breakpoint = self.examine(id, edit, was_displaced)?;
        let has_arrived =
            self.plan.breakpoints.is_empty() || breakpoint.is_some() && !was_displaced;
        if has_arrived && self.target.is_none() && self.plan.wave.is_none_or(|wanted| wanted == id)
        {
            if self.skipped == self.plan.skip {
                self.target = Some(Target::stop(id, edit));
                let (architecture, passes) = (edit.wave().device.architecture(), self.passes);
                self.events.push(Event::Stopped { wave: id, pc: edit.pc(), architecture, passes });
                return Ok(self.breakpoints.remove(self.process)?);
            }
            self.skipped += 1;
        }
        match breakpoint {
            Some(breakpoint) => {
                self.passes += u64::from(!was_displaced);
                self.breakpoints.pass(id, edit, breakpoint);
            }
            None if edit.is_stopped() => edit.resume(),
            None => {}
        }
        Ok(())
    }

    /// Puts a wave that we have caused to trap at its real PC, and returns the breakpoint there if
    /// it has yet to pass that.
    fn examine(
        &mut self,
        id: u32,
        edit: &mut Edit,
        was_stepped: bool,
    ) -> Result<Option<usize>, Failure> {
        if !edit.is_stopped() {
            return Ok(None);
        }
        let ahead = self.breakpoints.put_back(id, edit);
        let mut stops = edit.wave().stops();
        stops.retain(|stop| *stop != Stop::Step);
        match stops[..] {
            [] if was_stepped => return Ok(ahead),
            // The trap handler skips this one unless the process is being debugged.
            [Stop::DebugTrap] => return Ok(None),
            [Stop::Breakpoint] if let found @ Some(_) = self.breakpoints.rewind(edit) => {
                return Ok(found);
            }
            // The runtime has had all other exceptions.
            [] | [Stop::Breakpoint | Stop::Trap] => {
                self.foreign.insert(edit.wave().queue.id, *edit.wave().queue);
            }
            _ => {}
        }
        edit.abandon();
        Err(Failure::ForeignStop(id, State::of(&edit.wave()).words()))
    }

    /// Lets every wave run on that would be running but for us.
    pub fn release(&mut self, edits: &mut Edits) {
        for (id, edit) in edits {
            let target = self.target.take_if(|target| target.id == *id);
            let is_ours = target.is_some() || self.breakpoints.is_displaced(*id);
            let is_held = target.is_some_and(|target| target.is_held);
            if (is_held || self.examine(*id, edit, is_ours).is_ok())
                && (is_ours || edit.is_stopped())
            {
                self.breakpoints.put_back(*id, edit);
                edit.resume();
            }
        }
    }
}
