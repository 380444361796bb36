//! One wave's turn: its instructions, and the traps that they lead to.

use hsatrace_sim_options::DebugFault;

use super::code::{Code, END, length};
use super::execute::Outcome;
use super::wave::*;
use crate::complain;
use crate::gpu::Context;
use crate::gpu::memory::{Fault, Memory};
use crate::gpu::ring::Ring;
use crate::gpu::signal::QueueError;

const INSTRUCTIONS_PER_TURN: usize = 64;

/// Stands for `execute` in a made-up wave, which goes straight to any breakpoint in its kernel.
pub fn pretend(
    wave: &mut Wave,
    code: &Code,
    breakpoint: Option<u64>,
    memory: &Memory,
) -> Result<Outcome, Fault> {
    let (pc, is_stepping) = (wave.pc(), wave.has(STEPPING));
    let word: u32 = memory.read(pc)?;
    Ok(match breakpoint {
        _ if word == END && !code.has(pc) => Outcome::Ended,
        Some(address) if !is_stepping => {
            wave.jump(address + 4);
            Outcome::Trapped(1)
        }
        _ => {
            wave.jump(pc + if is_stepping { length(word) } else { 0 });
            Outcome::Slept
        }
    })
}

pub fn end_step(wave: &mut Wave, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
    if !wave.has(STEPPING) || wave.has(HALTED) || wave.has(IN_BARRIER) {
        return Ok(());
    }
    wave.trap(0, 0);
    QueueError::Trap.report(ring, context)
}

/// Returns whether it is still alive.
pub fn take_turn(
    wave: &mut Wave,
    advance: &mut impl FnMut(&mut Wave, &Memory) -> Result<Outcome, Fault>,
    ring: &Ring,
    context: &mut Context,
) -> Result<bool, Fault> {
    for _ in 0..INSTRUCTIONS_PER_TURN {
        if wave.has(HALTED) || wave.has(IN_BARRIER) {
            break;
        }
        wave.has_stuttered = wave.has(STEPPING)
            && match context.options.debug_fault {
                Some(DebugFault::Stutter) => !wave.has_stuttered,
                fault => fault == Some(DebugFault::Stall),
            };
        let outcome =
            if wave.has_stuttered { Ok(Outcome::Slept) } else { advance(wave, &context.memory) };
        let outcome = outcome.inspect_err(|_| wave.trap(PAGE_FAULT, 0))?;
        let (exceptions, id, error) = match outcome {
            Outcome::Ended => return Ok(false),
            Outcome::Unknown(word) => {
                complain(format_args!("cannot run the instruction {word:#010x}"));
                (ILLEGAL, 0, QueueError::IllegalInstruction)
            }
            Outcome::Trapped(2) => (0, 2, QueueError::Abort),
            // The handler skips the debug trap unless the process is being debugged.
            Outcome::Trapped(id) if id != 3 || context.debugger.is_some() => {
                (0, id, QueueError::Trap)
            }
            _ => {
                end_step(wave, ring, context)?;
                if outcome == Outcome::Slept {
                    break;
                }
                continue;
            }
        };
        wave.trap(exceptions, id);
        error.report(ring, context)?;
    }
    Ok(true)
}
