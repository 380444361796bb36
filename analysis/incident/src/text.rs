//! The report in about 30 lines. The JSON has what these leave out.

use crate::model::{
    Allocation, Argument, Caller, Completer, Kind, MemoryCopy, Packet, PacketKind, Process, Queue,
    Relation, Report, Signal, State, Thread, Wait,
};
use hsatrace_output::summary::{counted, printable};
use hsatrace_output::units::{brief, bytes, fitted, time};
use std::fmt::{self, Display};

const NAME_WIDTH: usize = 100;

impl Display for Thread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "thread {}", self.id)?;
        self.name.iter().try_for_each(|name| write!(out, " ({name})"))
    }
}

impl Display for Caller {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.call.iter().try_for_each(|call| write!(out, "{call} on "))?;
        write!(out, "{}", self.thread)?;
        if !self.ranges.is_empty() {
            write!(out, " in \"{}\"", fitted(&self.ranges.join(" > "), NAME_WIDTH))?;
        }
        self.ago_ns.iter().try_for_each(|&ns| write!(out, ", {} ago", time(ns)))
    }
}

impl Display for Process {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.rank.iter().try_for_each(|rank| write!(out, "rank {rank}, "))?;
        write!(out, "process {} on {}", self.pid, self.host)
    }
}

impl Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "signal {}", self.handle)?;
        self.value.iter().try_for_each(|value| write!(out, " (now {value})"))?;
        match self.completed_by.first() {
            Some(Completer::Packet { queue, packet, name }) => {
                let name = name.as_deref().map_or("barrier".into(), brief);
                write!(out, ", due from packet {packet} of queue {queue}: {name}")?;
            }
            Some(Completer::Copy { gpu }) => write!(out, ", due from a copy on {}", place(*gpu))?,
            None if self.value == Some(0) => {}
            None => write!(out, ", due from no known work")?,
        }
        match self.completed_by.len() {
            0 | 1 => Ok(()),
            count => write!(out, ", and {} more", count - 1),
        }
    }
}

fn place(gpu: Option<u32>) -> String {
    gpu.map_or("the host".into(), |index| format!("GPU {index}"))
}

#[derive(Default)]
struct Lines {
    text: String,
    depth: usize,
}

impl Lines {
    fn add(&mut self, line: impl Display) {
        self.text += &format!("{}{}\n", "  ".repeat(self.depth), printable(&line.to_string()));
    }

    fn under(&mut self, heading: impl Display, body: impl FnOnce(&mut Self)) {
        self.add(heading);
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    fn some<T>(&mut self, items: &[T], most: usize, what: &str, show: impl Fn(&mut Self, &T)) {
        items.iter().take(most).for_each(|item| show(self, item));
        if items.len() > most {
            self.add(format_args!("and {} more {what}", items.len() - most));
        }
    }

    fn packet(&mut self, packet: &Packet, title: impl Display, most_arguments: usize) {
        let what = match (&packet.launch, packet.kind, packet.state) {
            (Some(launch), ..) => {
                let (name, grid) = (fitted(&launch.name, NAME_WIDTH), launch.grid);
                format!("{name}, grid {grid:?}, workgroup {:?}", launch.workgroup)
            }
            (_, PacketKind::BarrierOr, _) => "barrier on any one signal".into(),
            (_, PacketKind::BarrierValue, _) => "barrier on a value".into(),
            (_, PacketKind::BarrierAnd, _) => "barrier".into(),
            (.., State::Unfilled) => "an empty slot".into(),
            _ => "an unknown packet".into(),
        };
        self.under(format_args!("{title}: {what}"), |lines| {
            if packet.state == State::Waiting {
                return;
            }
            packet.waits_on.iter().for_each(|signal| lines.add(format_args!("waits for {signal}")));
            packet.launched_by.iter().for_each(|by| lines.add(format_args!("from {by}")));
            let arguments = packet.launch.iter().flat_map(|it| it.arguments.iter().flatten());
            let mut arguments = Vec::from_iter(arguments);
            if arguments.len() > most_arguments {
                arguments.sort_by_key(|it| {
                    (!it.points_to.iter().any(|it| it.is_freed), it.points_to.is_empty())
                });
            }
            lines.some(&arguments, most_arguments, "arguments", |lines, it| lines.argument(it));
        });
    }

    fn argument(&mut self, argument: &Argument) {
        let name = argument.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        let value = match argument.value[..] {
            // A larger one is more likely a float than a count.
            [word] if argument.is_pointer || word.0 >> 27 != 0 => word.to_string(),
            [word] => word.0.to_string(),
            _ => format!("{} bytes", argument.bytes),
        };
        let pointee = argument.points_to.iter().min_by_key(|pointee| !pointee.is_freed);
        let pointee = pointee.map_or_else(String::new, |it| {
            let freed = if it.is_freed { "FREED " } else { "" };
            format!(" -> byte {} of the {freed}{} at {}", it.offset, bytes(it.bytes), it.address)
        });
        self.add(format_args!("argument {}{name}: {value}{pointee}", argument.index));
    }

    fn allocation(&mut self, allocation: &Allocation) {
        let Allocation { address, gpu, distance, .. } = *allocation;
        let relation = match allocation.relation {
            Relation::Holds => "holds the address".into(),
            Relation::HeldUntilFreed => "held the address until it was freed".into(),
            Relation::EndsBefore if distance == 0 => "ends where the page starts".into(),
            Relation::EndsBefore => format!("ends {} before the page", bytes(distance)),
            Relation::StartsAfter => format!("starts {} after the page", bytes(distance)),
        };
        let size = bytes(allocation.bytes);
        self.under(format_args!("{size} at {address} on {} {relation}", place(gpu)), |lines| {
            lines.add(format_args!("allocated by {}", allocation.allocated));
            allocation.freed.iter().for_each(|by| lines.add(format_args!("freed by {by}")));
        });
    }

    fn queue(&mut self, queue: &Queue) {
        let Queue { id, kind, .. } = queue;
        let count = counted(queue.unfinished, "unfinished packet", "unfinished packets");
        let still = queue.still_ns.map(|ns| format!(", still for {}", time(ns)));
        let (gpu, still) = (place(queue.gpu), still.unwrap_or_default());
        self.under(format_args!("Queue {id} on {gpu} ({kind}): {count}{still}"), |lines| {
            for packet in queue.packets.iter().take(3) {
                let state = match packet.state {
                    State::Running => "running",
                    State::Blocked => "blocked",
                    State::MaybeBlocked => "blocked or passed",
                    State::Waiting => "waiting",
                    State::Unfilled => "never filled",
                    State::Unrung => "never rung",
                };
                lines.packet(packet, format_args!("packet {}, {state}", packet.packet), 4);
            }
        });
    }

    fn copy(&mut self, copy: &MemoryCopy) {
        let MemoryCopy { source, destination, launched_by, .. } = copy;
        let size = bytes(copy.bytes);
        self.add(format_args!("Copying {size}, {source} to {destination}, from {launched_by}"));
    }

    fn wait(&mut self, wait: &Wait) {
        let waited = wait.waited_ns.map(|ns| format!(" for {}", time(ns))).unwrap_or_default();
        let arguments = match wait.waits_on[..] {
            [] => format!("({})", fitted(&wait.arguments, NAME_WIDTH)),
            _ => String::new(),
        };
        self.under(format_args!("In {}{arguments}{waited}: {}", wait.call, wait.thread), |lines| {
            lines.some(&wait.waits_on, 3, "signals", |lines, it| {
                lines.add(format_args!("waits for {it}"))
            });
        });
    }

    fn fault(&mut self, report: &Report) {
        let mut running = Vec::from_iter(&report.running);
        let suspects =
            Vec::from_iter(report.allocations.iter().take(1).flat_map(|it| &it.arguments));
        running.sort_by_key(|it| {
            !suspects.iter().any(|at| (at.queue, at.packet) == (it.queue, it.packet))
        });
        let most_arguments = if running.len() > 1 { 3 } else { 10 };
        self.some(&running, 3, "running kernels", |lines, packet| {
            lines.packet(packet, format_args!("Running on queue {}", packet.queue), most_arguments);
        });
        if running.is_empty() {
            self.add("No kernel of the program is known to be running on that GPU.");
            let failed = report.queues.iter().filter(|queue| Some(queue.id) == report.queue);
            failed.for_each(|queue| self.queue(queue));
        }
        self.some(&report.copies, 1, "copies", Self::copy);
        self.some(&report.allocations, 3, "allocations", Self::allocation);
    }

    fn standstill(&mut self, report: &Report) {
        let (mut busy, idle): (Vec<_>, Vec<_>) =
            report.queues.iter().partition(|it| it.unfinished > 0);
        let is_involved = |id| Some(id) == report.queue || report.cycles.concat().contains(&id);
        busy.sort_by_key(|queue| !is_involved(queue.id));
        self.some(&busy, 6, "busy queues", |lines, queue| lines.queue(queue));
        self.some(&idle, 3, "idle queues", |lines, Queue { id, gpu, kind, .. }| {
            lines.add(format_args!("Queue {id} on {} ({kind}): idle", place(*gpu)));
        });
        self.some(&report.copies, 3, "copies", Self::copy);
        self.some(&report.threads, 6, "waiting threads", Self::wait);
    }
}

impl Report {
    pub fn is_idle(&self) -> bool {
        self.copies.is_empty() && self.queues.iter().all(|queue| queue.unfinished == 0)
    }

    /// What happened, in one line that does not name the process.
    pub fn headline(&self) -> String {
        let gpu = self.gpu.as_ref().map_or("a GPU".into(), |gpu| format!("GPU {}", gpu.index));
        let queue = self.queue.map_or("a queue".into(), |id| format!("queue {id}"));
        let at = self.address.map(|address| format!(" at {address}")).unwrap_or_default();
        let what = match self.kind {
            Kind::MemoryFault => format!("memory fault on {gpu}{at}"),
            Kind::MemoryError => format!("memory error on {gpu}{at}"),
            Kind::QueueError => {
                format!("{} on {queue} of {gpu}", self.status.as_deref().unwrap_or("error"))
            }
            Kind::Reset => format!("reset of {gpu}"),
            Kind::Hang => format!("hang on {gpu}: {queue} makes no progress"),
            Kind::Snapshot => "snapshot".into(),
            Kind::Ended => "Unfinished at the end of the capture".into(),
        };
        if self.reasons.is_empty() { what } else { format!("{what}: {}", self.reasons.join(", ")) }
    }

    /// Whole lines, safe to print on a terminal.
    pub fn text(&self) -> String {
        let mut lines = Lines::default();
        lines.under(self.headline(), |lines| {
            let gpu = self.gpu.as_ref().map_or_else(String::new, |gpu| {
                let pci = gpu.pci_address.as_ref().map(|at| format!(", PCI {at}"));
                let pci = pci.unwrap_or_default();
                format!(
                    "; GPU {} is node {}, {} ({}{pci})",
                    gpu.index, gpu.node, gpu.product, gpu.name
                )
            });
            lines.add(format_args!("In {}{gpu}", self.process));
            lines.some(&self.findings, 6, "findings", |lines, it| {
                lines.add(format_args!("=> {it}"))
            });
            if self.kind.is_fault() {
                lines.fault(self);
            } else {
                lines.standstill(self);
            }
            self.waves.iter().flat_map(|waves| waves.lines()).for_each(|line| lines.add(line));
            lines.some(&self.notes, 4, "notes", |lines, note| {
                lines.add(format_args!("Note: {note}"))
            });
            if let Some(name) = &self.window {
                lines.add(format_args!("The flight recorder's window is in {name}"));
            }
        });
        lines.text
    }
}
