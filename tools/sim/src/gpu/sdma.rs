//! The DMA engine behind one queue. Its pointers count bytes, and its commands are 32-bit words.
//!
//! ROCr writes each copy as: polls for its dependencies, a time stamp, copy commands, a time stamp,
//! an atomic decrement of its signal, and for an interrupt a fence and a trap.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use hsatrace_sim_options::{Entry, Kind};

use super::Context;
use super::clock::{GpuClock, Nanos, now};
use super::memory::Fault;
use super::ring::Ring;
use super::transfer::{Pitched, Source, Transfer};

const COMMANDS_PER_TURN: usize = 64;

const NO_OP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const FILL: u8 = 11;
const TIME_STAMP: u8 = 13;
const CACHE_FLUSH: u8 = 17;
const RECTANGLE: u8 = 4;

pub struct Engine {
    clock: GpuClock,
    position: u64,
    /// The time of the stamp that opens the next job.
    stamped: Option<Nanos>,
    job: Option<Job>,
    /// The current command's.
    transfer: Option<Transfer>,
}

/// A run of copy or fill commands.
struct Job {
    kind: Kind,
    position: u64,
    bytes: u64,
    start: Nanos,
    end: Nanos,
}

struct Command<'a> {
    ring: &'a Ring,
    position: u64,
}

impl Command<'_> {
    fn word(&self, index: u64) -> u32 {
        self.ring.word(self.position + index * 4).load(Relaxed)
    }

    fn wide(&self, index: u64) -> u64 {
        u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32
    }

    fn bits(&self, index: u64, first: u32, count: u32) -> u64 {
        u64::from(self.word(index)) >> first & ((1 << count) - 1)
    }

    fn opcode(&self) -> u8 {
        self.word(0) as u8
    }

    fn is_rectangle(&self) -> bool {
        self.bits(0, 8, 8) as u8 == RECTANGLE
    }

    fn words(&self) -> u64 {
        match self.opcode() {
            NO_OP => 1 + self.bits(0, 16, 14),
            COPY if self.is_rectangle() => 13,
            COPY => 7,
            FENCE => 4,
            TRAP => 2,
            POLL => 6,
            ATOMIC_ADD => 8,
            FILL | CACHE_FLUSH => 5,
            TIME_STAMP => 3,
            opcode => {
                crate::complain(format_args!("unknown DMA command {opcode}"));
                std::process::abort();
            }
        }
    }

    fn transfer(&self) -> Transfer {
        if self.opcode() == FILL {
            let bytes = (self.bits(4, 2, 28) + 1) * 4;
            return Transfer::fill(self.word(3).to_le_bytes().into(), self.wide(1), bytes);
        }
        if !self.is_rectangle() {
            return Transfer::copy(self.wide(3), self.wide(5), self.bits(1, 0, 30) + 1);
        }
        let unit = 1 << self.bits(0, 29, 3);
        let place = |first| {
            let row = (self.bits(first + 3, 13, 19) + 1) * unit;
            let slice = (self.bits(first + 4, 0, 28) + 1) * unit;
            let (x, y) = (self.bits(first + 2, 0, 14), self.bits(first + 2, 16, 14));
            let offset = x * unit + y * row + self.bits(first + 3, 0, 11) * slice;
            Pitched { address: self.wide(first).wrapping_add(offset), row, slice }
        };
        let width = (self.bits(11, 0, 14) + 1) * unit;
        let size = [width, self.bits(11, 16, 14) + 1, self.bits(12, 0, 11) + 1];
        Transfer::new(Source::Memory(place(1)), place(6), size)
    }
}

impl Engine {
    pub fn new(clock: GpuClock) -> Self {
        Self { clock, position: 0, stamped: None, job: None, transfer: None }
    }

    pub fn turn(&mut self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        let (began, written) = (self.position, ring.write.load(Acquire));
        for _ in 0..COMMANDS_PER_TURN {
            let command = Command { ring, position: self.position };
            if self.position >= written || !self.execute(&command, written, context)? {
                break;
            }
            self.position += command.words() * 4;
        }
        if self.position != began {
            ring.read.store(self.position, Release);
            context.busy = true;
        }
        Ok(())
    }

    /// Returns false if the command needs another turn.
    fn execute(
        &mut self,
        command: &Command,
        written: u64,
        context: &mut Context,
    ) -> Result<bool, Fault> {
        match command.opcode() {
            COPY | FILL => return self.move_bytes(command, context),
            NO_OP | CACHE_FLUSH => return Ok(true),
            _ => {}
        }
        if let Some(job) = &self.job
            && now() < job.end
        {
            context.wake_at(job.end);
            return Ok(false);
        }
        if matches!(command.opcode(), ATOMIC_ADD | FENCE) {
            self.log_job(command, written, context);
        }
        let (memory, address) = (&context.memory, command.wide(1));
        match command.opcode() {
            // Without bit 31 it polls a register, which is how the host's write buffer is flushed.
            POLL if command.bits(0, 31, 1) == 1 => {
                let value = memory.shared::<AtomicU32>(address)?.load(Acquire);
                return Ok(value & command.word(4) == command.word(3));
            }
            TIME_STAMP => {
                let time =
                    self.job.as_ref().map_or_else(|| *self.stamped.insert(now()), |job| job.end);
                memory.shared::<AtomicU64>(address)?.store(self.clock.ticks(time), Release);
            }
            ATOMIC_ADD => {
                _ = memory.shared::<AtomicU64>(address)?.fetch_add(command.wide(3), AcqRel)
            }
            FENCE => memory.shared::<AtomicU32>(address)?.store(command.word(3), Release),
            TRAP => context.interrupt(command.bits(1, 0, 28) as u32),
            _ => {}
        }
        Ok(true)
    }

    fn move_bytes(&mut self, command: &Command, context: &mut Context) -> Result<bool, Fault> {
        let job = self.job.get_or_insert_with(|| {
            let kind = if command.opcode() == FILL { Kind::Fill } else { Kind::Copy };
            let start = self.stamped.take().unwrap_or_else(now);
            let least = context.options.copy_time.unwrap_or_default().as_nanos() as u64;
            Job { kind, position: command.position, bytes: 0, start, end: start + least }
        });
        let transfer = self.transfer.get_or_insert_with(|| command.transfer());
        context.busy = true;
        if !transfer.advance(&context.memory)? {
            return Ok(false);
        }
        (job.bytes, job.end) = (job.bytes + transfer.bytes(), job.end.max(now()));
        self.transfer = None;
        Ok(true)
    }

    /// `completion` is the command that is about to complete the job's signal.
    fn log_job(&mut self, completion: &Command, written: u64, context: &mut Context) {
        let Some(job) = self.job.take() else { return };
        let next =
            Command { position: completion.position + completion.words() * 4, ..*completion };
        context.journal.totals.copies += 1;
        context.journal.record(|| Entry {
            kind: job.kind,
            internal: true,
            index: job.position,
            bytes: job.bytes,
            start_ticks: self.clock.ticks(job.start),
            end_ticks: self.clock.ticks(job.end),
            start_ns: job.start,
            end_ns: job.end,
            finished: true,
            signal: true,
            interrupt: next.position < written && next.opcode() == FENCE,
            ..completion.ring.entry()
        });
    }
}
