//! The simulator's log: one JSON object a line, in order of completion, and totals at a normal exit.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Oddity;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Dispatch,
    /// Barrier-AND, barrier-OR or barrier-value.
    Barrier,
    /// A copy by the DMA engine, however many commands the runtime cut it into.
    Copy,
    /// A fill by the DMA engine.
    Fill,
}

/// One piece of work. It is in the file before its signal is decremented.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// The GPU's position among the GPUs, from 0.
    pub gpu: u32,
    /// The queue's position in order of creation, from 0, over all GPUs and kinds of queue.
    pub queue: u32,
    /// The queue's ring: `hsa_queue_t::base_address`. Addresses are reused.
    pub ring: u64,
    /// Whether ROCr made the queue for its own use, as it does all DMA queues.
    pub internal: bool,
    /// The packet's index, or on a DMA queue the byte offset of the first command.
    pub index: u64,
    /// The mangled name without `.kd`; empty if this is no dispatch or the kernel has no symbol.
    pub name: String,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    /// Bytes copied or filled, by the DMA engine or one of the runtimes' own kernels.
    pub bytes: u64,
    /// The stamps, on this GPU's 100 MHz clock, with `odd` applied.
    pub start_ticks: u64,
    pub end_ticks: u64,
    /// The true times, on `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    pub end_ns: u64,
    pub odd: Option<Oddity>,
    /// False for a kernel that faults or never ends: it is logged as it starts, with an end of 0.
    pub finished: bool,
    /// Whether it had a completion signal, the program's or a tool's.
    pub signal: bool,
    pub interrupt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// AQL packets of every type, on every queue.
    pub packets: u64,
    pub dispatches: u64,
    pub barriers: u64,
    /// Copies and fills by the DMA engine.
    pub copies: u64,
    pub interrupts: u64,
    /// CPU time of the simulator's thread.
    pub cpu_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Ran(Entry),
    Totals(Totals),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub entries: Vec<Entry>,
    /// Absent if the process did not leave through `exit`.
    pub totals: Option<Totals>,
}

impl Log {
    /// Reads a file written for the `log` or `totals` option.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        std::fs::read(path)
            .and_then(|bytes| Ok(Self::parse(&bytes)?))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// A last line that a kill cut short is left out: its signal was not yet decremented.
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        let mut log = Self::default();
        for line in serde_json::Deserializer::from_slice(bytes).into_iter() {
            match line {
                Ok(Line::Ran(entry)) => log.entries.push(entry),
                Ok(Line::Totals(totals)) => log.totals = Some(totals),
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(error),
            }
        }
        // Some internal queues only show what they are at their first kernel, after a barrier.
        let internal: HashSet<u32> =
            log.entries.iter().filter(|e| e.internal).map(|e| e.queue).collect();
        for entry in &mut log.entries {
            entry.internal = internal.contains(&entry.queue);
        }
        Ok(log)
    }

    /// The dispatches that a tracer should see: those outside ROCr's internal queues.
    pub fn dispatches(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind == Kind::Dispatch && !entry.internal)
    }

    /// The DMA engine's copies.
    pub fn copies(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind == Kind::Copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(entry: Entry) -> String {
        serde_json::to_string(&Line::Ran(entry)).unwrap() + "\n"
    }

    #[test]
    fn a_log_cut_at_any_byte_keeps_its_whole_lines() {
        let one = line(Entry { name: "k".into(), ..Entry::default() });
        let two = one.repeat(2);
        for cut in one.len()..two.len() - 1 {
            assert_eq!(Log::parse(&two.as_bytes()[..cut]).unwrap().entries.len(), 1);
        }
        assert!(Log::parse(b"not a log\n").is_err());
    }

    #[test]
    fn a_queue_is_internal_from_its_first_entry() {
        let text = line(Entry { kind: Kind::Barrier, ..Entry::default() })
            + &line(Entry { internal: true, ..Entry::default() })
            + &line(Entry { queue: 1, ..Entry::default() });
        let log = Log::parse(text.as_bytes()).unwrap();
        assert!(log.entries[0].internal);
        assert_eq!(log.dispatches().map(|entry| entry.queue).collect::<Vec<_>>(), [1]);
    }
}
