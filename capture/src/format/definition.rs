//! Everything in a capture that is not an event: one line of JSON each.
//!
//! A later definition of the same thing replaces the earlier, and repeating one changes nothing.

use crate::catalog::{
    Agent, Catalog, CodeObject, Ending, Kernel, Lifetime, Module, NameId, Process, Queue, Thread,
};
use crate::clock::{ClockId, Sample};
use crate::standstill::Standstill;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// Longer lines are split, so that each fits in one record even when it is escaped again.
const MAX_LINE_BYTES: usize = 12 << 10;

/// Nanoseconds on `CLOCK_BOOTTIME`.
pub(crate) type Period = RangeInclusive<u64>;

/// Work that has no record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Omitted {
    pub filtered: u64,
    pub unseen: u64,
    pub lost: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Process(Process),
    Agent(Agent),
    Queue(Queue),
    CodeObject(CodeObject),
    Kernel(Kernel),
    Thread(Thread),
    ThreadEnded {
        id: u32,
        #[serde(default)]
        began_ns: u64,
        at_ns: u64,
    },
    Module(Module),
    Name(NameId, String),
    /// It may mean that calls are missing, as after a pause or at a limit.
    Note(String),
    /// A note that leaves the HSA calls whole.
    Aside(String),
    Standstill(Standstill),
    Clock(ClockId, Sample),
    Omitted(Omitted),
    /// How many kernels and copies have left the flight recorder's window.
    Aged(u64),
    /// A piece of a long line. The pieces of one line share its checksum.
    Part {
        checksum: u32,
        offset: usize,
        text: String,
    },
    End(Ending),
}

impl Definition {
    /// Hands `store` one or more lines, without their line ends.
    pub(crate) fn lines(&self, mut store: impl FnMut(&[u8])) {
        let Ok(line) = serde_json::to_string(self) else { return };
        if line.len() <= MAX_LINE_BYTES {
            return store(line.as_bytes());
        }
        for part in Self::parts(crc32fast::hash(line.as_bytes()), &line, MAX_LINE_BYTES) {
            store(&serde_json::to_vec(&part).unwrap_or_default());
        }
    }

    fn parts(checksum: u32, line: &str, bytes: usize) -> impl Iterator<Item = Self> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let offset = end;
            end = line.floor_char_boundary(offset + bytes);
            (offset < end).then(|| Self::Part { checksum, offset, text: line[offset..end].into() })
        })
    }
}

/// The sum of a capture's definitions.
#[derive(Default)]
pub(crate) struct Definitions {
    pub catalog: Catalog,
    pub samples: BTreeMap<ClockId, BTreeSet<Sample>>,
    pub omitted: Omitted,
    pub aged: u64,
    ended_threads: BTreeMap<u32, Period>,
    parts: BTreeMap<u32, String>,
}

impl Definitions {
    /// Takes the whole lines of a block. Those it does not understand are passed over.
    pub fn add_lines(&mut self, payload: &[u8]) {
        for line in payload.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            if let Ok(definition) = serde_json::from_slice(line) {
                self.add(definition);
            }
        }
    }

    fn add(&mut self, definition: Definition) {
        let catalog = &mut self.catalog;
        match definition {
            Definition::Process(process) => catalog.process = process,
            Definition::Agent(agent) => _ = catalog.agents.insert(agent.id, agent),
            Definition::Queue(queue) => _ = catalog.queues.insert(queue.id, queue),
            Definition::CodeObject(object) => _ = catalog.code_objects.insert(object.id, object),
            Definition::Kernel(kernel) => _ = catalog.kernels.insert(kernel.id, kernel),
            Definition::Thread(thread) => {
                self.ended_threads.remove(&thread.id);
                catalog.threads.insert(thread.id, thread);
            }
            Definition::ThreadEnded { id, began_ns, at_ns } => {
                _ = self.ended_threads.insert(id, began_ns..=at_ns)
            }
            Definition::Module(module) if catalog.modules.contains(&module) => {}
            Definition::Module(module) => catalog.modules.push(module),
            Definition::Name(id, text) => _ = catalog.names.insert(id, text),
            Definition::Note(note) if catalog.notes.contains(&note) => {}
            Definition::Note(note) => catalog.notes.push(note),
            Definition::Aside(note) => {
                catalog.asides.insert(note.clone());
                self.add(Definition::Note(note));
            }
            Definition::Clock(clock, sample) => {
                _ = self.samples.entry(clock).or_default().insert(sample)
            }
            Definition::Standstill(state) => catalog.standstill = Some(state),
            Definition::Omitted(omitted) => self.omitted = omitted,
            Definition::Aged(work) => self.aged = work,
            Definition::Part { checksum, offset, text } => self.add_part(checksum, offset, &text),
            Definition::End(ending) => catalog.ending = ending,
        }
    }

    fn add_part(&mut self, checksum: u32, offset: usize, text: &str) {
        let line = self.parts.entry(checksum).or_default();
        if line.len() == offset {
            line.push_str(text);
        }
        if text.ends_with('}') && crc32fast::hash(line.as_bytes()) == checksum {
            let whole = serde_json::from_str(line);
            self.parts.remove(&checksum);
            match whole {
                Ok(Definition::Part { .. }) | Err(_) => {}
                Ok(definition) => self.add(definition),
            }
        }
    }

    /// Each definition, with the time in which a record that needs it can have been made.
    pub fn into_lives(self) -> Vec<(Definition, Period)> {
        const ALWAYS: Period = 0..=u64::MAX;
        let period = |life: Lifetime| life.from_ns..=life.until_ns.unwrap_or(u64::MAX);
        let Catalog {
            process,
            agents,
            queues,
            code_objects,
            kernels,
            threads,
            names,
            modules,
            notes,
            asides,
            standstill,
            ..
        } = self.catalog;

        let mut lasting = vec![Definition::Process(process)];
        lasting.extend(agents.into_values().map(Definition::Agent));
        lasting.extend(names.into_iter().map(|(id, text)| Definition::Name(id, text)));
        lasting.extend(notes.into_iter().map(|note| match asides.contains(&note) {
            true => Definition::Aside(note),
            false => Definition::Note(note),
        }));
        lasting.extend(standstill.map(Definition::Standstill));
        // Their rest is still in the buffers. These are short enough not to be split again.
        for (&checksum, line) in &self.parts {
            lasting.extend(Definition::parts(checksum, line, MAX_LINE_BYTES / 4));
        }
        let mut lives = Vec::from_iter(lasting.into_iter().map(|definition| (definition, ALWAYS)));
        let mut add = |life, definition| lives.push((definition, life));

        for queue in queues.into_values() {
            add(period(queue.life), Definition::Queue(queue));
        }
        for kernel in kernels.into_values() {
            let object = kernel.code_object.and_then(|id| code_objects.get(&id));
            add(object.map_or(ALWAYS, |object| period(object.life)), Definition::Kernel(kernel));
        }
        for object in code_objects.into_values() {
            add(period(object.life), Definition::CodeObject(object));
        }
        for (id, thread) in threads {
            let ended = self.ended_threads.get(&id);
            add(ended.cloned().unwrap_or(ALWAYS), Definition::Thread(thread));
            if let Some(life) = ended {
                let (began_ns, at_ns) = (*life.start(), *life.end());
                add(life.clone(), Definition::ThreadEnded { id, began_ns, at_ns });
            }
        }
        for (at, module) in modules.iter().enumerate() {
            let replaces = |later: &&Module| later.start < module.end && module.start < later.end;
            let until_ns = modules[at + 1..].iter().find(replaces).map(|later| later.seen_ns);
            add(
                period(Lifetime { from_ns: module.seen_ns, until_ns }),
                Definition::Module(module.clone()),
            );
        }
        for (clock, samples) in self.samples {
            let samples = Vec::from_iter(samples);
            for (at, &sample) in samples.iter().enumerate() {
                // The first stays for calls that began long before they were recorded, and the last
                // two for the rate.
                let until_ns = samples.get(at + 2).map(|later| later.ns);
                let life = at
                    .checked_sub(1)
                    .map(|before| Lifetime { from_ns: samples[before].ns, until_ns });
                add(life.map_or(ALWAYS, period), Definition::Clock(clock, sample));
            }
        }
        lives
    }
}
