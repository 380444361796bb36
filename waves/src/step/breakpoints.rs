//! Breakpoints in the loaded code, and how waves get past them while they stay there.

use super::Failure;
use crate::edit::{BREAKPOINT, Edit, LONGEST_INSTRUCTION, MOST_BREAKPOINTS, can_be_passed};
use crate::process::Process;
use std::collections::HashMap;
use std::io;

struct Breakpoint {
    address: u64,
    /// From the instruction that it replaces on.
    code: Vec<u32>,
}

/// They are remembered after they are removed, for the waves that had met them by then.
#[derive(Default)]
pub struct Breakpoints {
    all: Vec<Breakpoint>,
    pub are_inserted: bool,
    /// By id, the waves that are running a breakpoint's instruction in its copy.
    displaced: HashMap<u32, usize>,
}

impl Breakpoints {
    /// Checks all before it inserts any.
    pub fn insert(&mut self, wanted: &[(u64, u32)], process: &Process) -> Result<(), Failure> {
        for &(address, word) in wanted {
            let addresses = (address..).step_by(4).take(LONGEST_INSTRUCTION);
            let code = Vec::from_iter(addresses.map_while(|at| process.word(at).ok()));
            let obstacle = match code.first() {
                _ if self.all.len() == MOST_BREAKPOINTS => "there are too many",
                first if first != Some(&word) => "the code there has changed or been unloaded",
                _ if word == BREAKPOINT || !can_be_passed(word) => "other waves could not pass it",
                _ => "",
            };
            if !obstacle.is_empty() {
                return Err(Failure::BadBreakpoint(address, obstacle));
            }
            self.all.push(Breakpoint { address, code });
        }
        self.are_inserted = !wanted.is_empty();
        Ok(process.write(self.all.iter().map(|it| (it.address, BREAKPOINT)))?)
    }

    /// The program may have unloaded the code, and put something else in its place.
    pub fn remove(&mut self, process: &Process) -> io::Result<()> {
        if self.are_inserted {
            let is_there = |it: &&Breakpoint| process.word(it.address).ok() == Some(BREAKPOINT);
            process.write(self.all.iter().filter(is_there).map(|it| (it.address, it.code[0])))?;
            self.are_inserted = false;
        }
        Ok(())
    }

    /// Moves a wave that `s_trap 1` has stopped back to the breakpoint, if that is one of ours.
    pub fn rewind(&self, edit: &mut Edit) -> Option<usize> {
        // Most trap handlers leave the PC after the trap.
        let at = |pc| self.all.iter().position(|it| it.address == pc);
        let breakpoint = at(edit.pc().wrapping_sub(4)).or_else(|| at(edit.pc()))?;
        edit.set_pc(self.all[breakpoint].address);
        Some(breakpoint)
    }

    /// Sends a stopped wave on its way. It may trap once more, for [`Self::put_back`].
    pub fn pass(&mut self, id: u32, edit: &mut Edit, breakpoint: usize) {
        let code = &self.all[breakpoint].code;
        if !self.are_inserted || edit.simulate(code[0]) {
            return edit.resume();
        }
        edit.displace(breakpoint, code);
        edit.step();
        self.displaced.insert(id, breakpoint);
    }

    pub fn is_displaced(&self, id: u32) -> bool {
        self.displaced.contains_key(&id)
    }

    /// Brings a displaced wave back. Returns its breakpoint if it has not run the instruction yet.
    pub fn put_back(&mut self, id: u32, edit: &mut Edit) -> Option<usize> {
        let breakpoint = self.displaced.remove(&id)?;
        let origin = self.all[breakpoint].address;
        edit.put_back(breakpoint, origin);
        (edit.pc() == origin).then_some(breakpoint)
    }
}
