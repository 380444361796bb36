//! Everything in a capture that is not an event: one line of JSON each.
//!
//! A later definition of the same thing replaces the earlier, and repeating one changes nothing.

use crate::catalog::{Agent, Catalog, CodeObject, Ending, Kernel, Module, Process, Queue, Thread};
use crate::clock::{ClockId, Sample};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Longer lines are split, so that each fits in one record even when it is escaped again.
const MAX_LINE_BYTES: usize = 12 << 10;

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
        at_ns: u64,
    },
    Module(Module),
    Note(String),
    Clock(ClockId, Sample),
    Omitted(Omitted),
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
        let checksum = crc32fast::hash(line.as_bytes());
        let mut offset = 0;
        while offset < line.len() {
            let end = line.floor_char_boundary(offset + MAX_LINE_BYTES);
            let part = Self::Part { checksum, offset, text: line[offset..end].to_owned() };
            store(&serde_json::to_vec(&part).unwrap_or_default());
            offset = end;
        }
    }
}

/// The sum of a capture's definitions.
#[derive(Default)]
pub(crate) struct Definitions {
    pub catalog: Catalog,
    pub samples: BTreeMap<ClockId, BTreeSet<Sample>>,
    pub omitted: Omitted,
    ended_threads: BTreeMap<u32, u64>,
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
            Definition::ThreadEnded { id, at_ns } => _ = self.ended_threads.insert(id, at_ns),
            Definition::Module(module) if catalog.modules.contains(&module) => {}
            Definition::Module(module) => catalog.modules.push(module),
            Definition::Note(note) if catalog.notes.contains(&note) => {}
            Definition::Note(note) => catalog.notes.push(note),
            Definition::Clock(clock, sample) => {
                _ = self.samples.entry(clock).or_default().insert(sample)
            }
            Definition::Omitted(omitted) => self.omitted = omitted,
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

    /// Those that records made after `since_ns` can refer to.
    pub fn needed_since(self, since_ns: u64) -> Vec<Definition> {
        let Catalog {
            process,
            agents,
            queues,
            mut code_objects,
            kernels,
            threads,
            modules,
            notes,
            ..
        } = self.catalog;
        let lasted = |until_ns: Option<u64>| until_ns.is_none_or(|until| until >= since_ns);
        code_objects.retain(|_, object| lasted(object.life.until_ns));
        let is_loaded =
            |kernel: &Kernel| kernel.code_object.is_none_or(|id| code_objects.contains_key(&id));

        let mut needed = vec![Definition::Process(process)];
        needed.extend(agents.into_values().map(Definition::Agent));
        needed.extend(
            queues.into_values().filter(|queue| lasted(queue.life.until_ns)).map(Definition::Queue),
        );
        needed.extend(kernels.into_values().filter(is_loaded).map(Definition::Kernel));
        needed.extend(code_objects.into_values().map(Definition::CodeObject));
        for (id, thread) in threads {
            let ended = self.ended_threads.get(&id).copied();
            if lasted(ended) {
                needed.push(Definition::Thread(thread));
                needed.extend(ended.map(|at_ns| Definition::ThreadEnded { id, at_ns }));
            }
        }
        needed.extend(modules.into_iter().map(Definition::Module));
        needed.extend(notes.into_iter().map(Definition::Note));
        for (clock, samples) in self.samples {
            // The very first one stays for calls that began long before they were recorded.
            let older = samples.iter().take_while(|sample| sample.ns < since_ns).count();
            let kept = samples
                .into_iter()
                .enumerate()
                .filter(|(index, _)| *index == 0 || index + 2 >= older);
            needed.extend(kept.map(|(_, sample)| Definition::Clock(clock, sample)));
        }
        needed
    }
}
