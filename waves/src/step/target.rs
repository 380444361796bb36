//! The wave that is being stepped.

use super::{Ending, Event, Failure, Plan, Verdict, difference};
use crate::Wave;
use crate::edit::Edit;
use crate::process::Process;
use crate::save_area::Saved;
use std::time::Instant;

pub struct Target {
    pub id: u32,
    pub queue: u32,
    /// Whether we have left it stopped, so that its registers tell no reason.
    pub is_held: bool,
    has_begun: bool,
    steps: u32,
    /// Its PC and registers before the step that it is taking.
    before: Option<(u64, Vec<u8>)>,
    /// When it last advanced.
    pub since: Instant,
}

impl Target {
    pub fn stop(id: u32, edit: &mut Edit) -> Self {
        edit.stop();
        let (queue, since) = (edit.wave().queue.id, Instant::now());
        Self { id, queue, is_held: true, has_begun: false, steps: 0, before: None, since }
    }

    /// `edit` is `None` if the wave is gone. `now` is from before the queue was suspended.
    pub fn advance(
        &mut self,
        edit: Option<&mut Edit>,
        now: Instant,
        plan: &Plan,
        process: &Process,
        events: &mut Vec<Event>,
    ) -> Verdict {
        let Some(edit) = edit else {
            return self
                .has_begun
                .then_some(Some(Ending::Ended))
                .ok_or(Failure::UnknownWave(self.id));
        };
        if !self.has_begun {
            self.change(edit, plan, events)?;
            (self.has_begun, self.since) = (true, Instant::now());
        }
        if edit.is_stopped() {
            // Before gfx942, a wave can trap without having run its instruction.
            self.before.take_if(|(pc, _)| *pc == edit.pc());
            self.note_step(edit, events);
            let verdict = self.go_on(edit, plan, process, events);
            self.is_held = edit.is_stopped();
            if !matches!(verdict, Ok(None)) {
                return verdict;
            }
        }
        let obstacle = match (edit.wave().is_in_barrier(), edit.is_halted()) {
            _ if now < self.since + plan.timeout => return Ok(None),
            (true, _) => "it waits at a barrier for the rest of its workgroup",
            (_, true) => "the program has halted it",
            _ => "its instruction does not complete",
        };
        Err(Failure::Stalled(self.id, plan.timeout, obstacle))
    }

    /// Makes all of the plan's changes, or none.
    fn change(&self, edit: &mut Edit, plan: &Plan, events: &mut Vec<Event>) -> Result<(), Failure> {
        let (mut changed, id) = (edit.clone(), self.id);
        for change in &plan.changes {
            changed.change(change).map_err(|why| Failure::BadChange(change.to_string(), why))?;
        }
        *edit = changed;
        events
            .extend(plan.changes.iter().map(|it| Event::Changed(format!("set {it} in wave {id}"))));
        Ok(())
    }

    fn note_step(&mut self, edit: &Edit, events: &mut Vec<Event>) {
        if let Some((pc, registers)) = self.before.take() {
            let after = edit.wave();
            let before = Wave { saved: Saved { registers: &registers, ..after.saved }, ..after };
            events.push(Event::Stepped { pc, changes: difference::between(&before, &after) });
            (self.steps, self.since) = (self.steps + 1, Instant::now());
        }
    }

    /// Sends it into its next step, or on its way if that was the last.
    fn go_on(
        &mut self,
        edit: &mut Edit,
        plan: &Plan,
        process: &Process,
        events: &mut Vec<Event>,
    ) -> Verdict {
        while self.steps < plan.count {
            self.before = Some((edit.pc(), edit.wave().saved.registers.to_vec()));
            let is_held_up = edit.is_halted() || edit.wave().is_in_barrier();
            if is_held_up || !edit.simulate(process.word(edit.pc())?) {
                edit.step();
                return Ok(None);
            }
            self.note_step(edit, events);
            if !edit.is_stopped() {
                return Ok(Some(Ending::Ended));
            }
        }
        if !plan.ends_wave {
            edit.resume();
            return Ok(Some(Ending::RunsOn));
        }
        edit.end();
        events.push(Event::Changed(format!("ended wave {}", self.id)));
        Ok(Some(Ending::Ended))
    }
}
