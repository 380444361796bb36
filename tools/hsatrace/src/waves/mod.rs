//! A snapshot's queues, dispatches and waves as text.

mod breakpoint;
mod contents;
mod disassembler;
mod site;
mod steps;

pub use breakpoint::find as find_breakpoints;
pub use contents::{dump, registers};
pub use steps::Steps;

use anyhow::{Context, Result, ensure};
use hsatrace_config::CAPTURE_SUFFIX;
use hsatrace_output::names::demangle;
use hsatrace_output::summary::{counted, printable};
use hsatrace_waves::code::Symbols;
use hsatrace_waves::driver::Queue;
use hsatrace_waves::group::{State, group};
use hsatrace_waves::{Decoded, Snapshot, Wave};
use memmap2::Mmap;
use site::Sites;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

const MOST_GROUPS: usize = 20;
const GROUPS_WITH_CODE: usize = 5;
/// A queue's running dispatches are always shown.
const MOST_OTHER_DISPATCHES: usize = 4;

pub struct View<'a> {
    snapshot: &'a Snapshot<'a>,
    pub decoded: Decoded<'a>,
    symbols: Symbols<'a>,
    sites: Sites<'a>,
}

pub fn map(path: &Path) -> Result<Mmap> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a file");
    // SAFETY: a snapshot gets its name when it is complete, and is never written again.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

/// The source line at which this capture's process had a wave stop, which its own report lacks.
pub fn fault_site(capture: &Path) -> Option<String> {
    let prefix = capture.file_name()?.to_str()?.strip_suffix(CAPTURE_SUFFIX)?;
    let file = map(&capture.with_file_name(format!("{prefix}_fault.core"))).ok()?;
    let snapshot = Snapshot::parse(&file).ok()?;
    let mut view = View::new(&snapshot);
    view.sites.leave_out_instructions();
    let groups = group(&view.decoded.waves, &view.symbols);
    let first = groups.first().filter(|group| matches!(group.state, State::Stopped(_)))?;
    let heading =
        format!("hsatrace: {} stopped ({})", waves(first.waves.len()), first.state.words());
    let site = view.site(first.waves[0]);
    (!site.is_empty()).then(|| text(&[vec![heading], site].concat()))
}

/// Names come from the file, so they must not reach the terminal as they are.
pub fn text(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

fn waves(count: usize) -> String {
    counted(count as u64, "wave", "waves")
}

fn by<T: ToString>(numbers: [T; 3], separator: &str) -> String {
    numbers.map(|number| number.to_string()).join(separator)
}

impl<'a> View<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let (symbols, sites) =
            (Symbols::of(&snapshot.code_objects), Sites::new(&snapshot.code_objects));
        Self { snapshot, decoded: snapshot.decode(), symbols, sites }
    }

    pub fn overview(&mut self) -> Vec<String> {
        let mut lines = self.heading();
        for queue in &self.snapshot.queues {
            lines.extend(self.queue(queue));
        }
        lines.extend(self.groups());
        lines
    }

    fn heading(&self) -> Vec<String> {
        let (all, notes) = (&self.decoded.waves, &self.snapshot.notes);
        let workgroups = all.last().map_or(0, |wave| wave.workgroup_number as u64 + 1);
        let workgroups = counted(workgroups, "workgroup", "workgroups");
        let mut lines =
            vec![format!("Process {}: {} in {workgroups}", notes.pid, waves(all.len()))];
        if notes.samples > 1 {
            lines[0] += &format!("; {} samples over {} ms", notes.samples, notes.sampled_ms);
        }
        lines.extend(self.decoded.problems.iter().map(|problem| format!("Note: {problem}.")));
        if all.iter().any(|wave| wave.place().is_none()) {
            lines.push(
                "Note: this GPU ties waves to packets and workgroups only with HSA_ENABLE_DEBUG=1."
                    .into(),
            );
        }
        lines.push(String::new());
        lines
    }

    fn queue(&self, queue: &Queue) -> Vec<String> {
        let (memory, mut by_packet) = (&self.snapshot.memory, HashMap::new());
        for wave in self.decoded.waves.iter().filter(|wave| wave.queue.id == queue.id) {
            *by_packet.entry(wave.place().and_then(|place| place.packet)).or_insert(0) += 1;
        }
        let pending = queue.pending(memory);
        let mut lines = vec![format!(
            "Queue {} on {}: {} pending, {}",
            queue.id,
            self.gpu(queue.gpu_id),
            counted(pending.end - pending.start, "packet", "packets"),
            waves(by_packet.values().sum()),
        )];
        let copied = pending.take_while(|id| memory.get(queue.packet_address(*id), 1).is_some());
        let mut others = 0;
        for (id, dispatch) in copied.filter_map(|id| Some((id, queue.dispatch(id, memory)?))) {
            let running = by_packet.get(&Some(id));
            others += usize::from(running.is_none());
            if running.is_some() || others <= MOST_OTHER_DISPATCHES {
                let name = self.symbols.at(dispatch.descriptor).map(|(name, _)| demangle(name));
                lines.push(format!(
                    "  packet {id}: {}, grid {}, workgroup {}, arguments at {:#x}{}",
                    name.unwrap_or_else(|| format!("kernel {:#x}", dispatch.descriptor)),
                    by(dispatch.grid, "x"),
                    by(dispatch.workgroup, "x"),
                    dispatch.arguments,
                    running.map(|count| format!(", {}", waves(*count))).unwrap_or_default(),
                ));
            }
        }
        if others > MOST_OTHER_DISPATCHES {
            lines.push(format!("  and {} more", others - MOST_OTHER_DISPATCHES));
        }
        lines
    }

    fn gpu(&self, id: u32) -> String {
        let device = self.snapshot.devices.iter().find(|device| device.gpu_id == id);
        device.map_or_else(
            || format!("GPU {id}"),
            |it| format!("the {} at {}", it.architecture(), it.pci_address()),
        )
    }

    /// The first few with their source lines and instructions.
    fn groups(&mut self) -> Vec<String> {
        let (groups, mut lines) = (group(&self.decoded.waves, &self.symbols), Vec::new());
        for (position, group) in groups.iter().take(MOST_GROUPS).enumerate() {
            let first = group.waves[0];
            lines.extend((position <= GROUPS_WITH_CODE).then(String::new));
            let (count, state) = (waves(group.waves.len()), group.state.words());
            lines.push(format!(
                "{count}, {state}, at {} (first: wave {})",
                self.location(&self.decoded.waves[first]),
                self.decoded.waves[first].id
            ));
            if position < GROUPS_WITH_CODE {
                lines.extend(self.site(first));
            }
        }
        if let Some(rest @ [_, ..]) = groups.get(MOST_GROUPS..) {
            let count = waves(rest.iter().map(|group| group.waves.len()).sum());
            lines.push(format!("{count} in {} more groups; --waves lists them", rest.len()));
        }
        lines
    }

    fn location(&self, wave: &Wave) -> String {
        let (kernel, offset) = self.symbols.locate(wave);
        hsatrace_waves::code::location(kernel.map(demangle).as_deref(), offset, wave.pc())
    }

    /// The source lines and instructions around that wave's PC.
    pub fn site(&mut self, position: usize) -> Vec<String> {
        let wave = &self.decoded.waves[position];
        let function = self.symbols.at(wave.pc()).map(|(_, offset)| wave.pc() - offset);
        self.sites.describe(wave, function)
    }

    fn workgroup(&self, wave: &Wave) -> String {
        let place = wave.place().map(|place| {
            let packet = place.packet.map(|id| format!(" of packet {id}")).unwrap_or_default();
            format!(" ({}){packet}", by(place.workgroup, ", "))
        });
        let (queue, gpu) = (wave.queue.id, self.gpu(wave.queue.gpu_id));
        let lds_bytes = wave.saved.lds.len();
        format!(
            "Workgroup{} in queue {queue} on {gpu}, XCC {}, {lds_bytes} bytes of LDS",
            place.unwrap_or_default(),
            wave.xcc
        )
    }

    fn summary(&self, wave: &Wave) -> String {
        let (active, lanes) = (wave.exec().count_ones(), wave.saved.shape.lanes);
        let (state, location) = (State::of(wave).words(), self.location(wave));
        format!("wave {}: {state}, at {location}, {active} of {lanes} lanes active", wave.id)
    }

    pub fn listing(&self) -> Vec<String> {
        let (mut lines, mut workgroup) = (self.heading(), None);
        for wave in &self.decoded.waves {
            if workgroup.replace(wave.workgroup_number) != Some(wave.workgroup_number) {
                lines.push(self.workgroup(wave));
            }
            lines.push(format!("  {}", self.summary(wave)));
        }
        lines
    }

    pub fn position(&self, id: u32) -> Result<usize> {
        let all = &self.decoded.waves;
        all.iter().position(|wave| wave.id == id).with_context(|| {
            format!(
                "there is no wave {id}: the snapshot has {}, which --waves lists",
                waves(all.len())
            )
        })
    }

    pub fn wave(&mut self, position: usize) -> Vec<String> {
        let wave = &self.decoded.waves[position];
        let mut lines = vec![self.workgroup(wave), format!("  {}", self.summary(wave))];
        let specials = Vec::from_iter(contents::specials(wave));
        lines.extend(self.site(position));
        lines.extend([String::new(), "Special registers".into()].into_iter().chain(specials));
        lines
    }
}
