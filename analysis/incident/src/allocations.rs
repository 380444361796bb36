//! Ties a faulting address and kernel arguments to allocations.

use crate::Scene;
use crate::evidence::{self, Deed};
use crate::model::{Allocation, Argument, ArgumentPlace, Hex, Pointee, Relation, Report};

pub const PAGE_BYTES: u64 = 4096;
/// An allocation that no argument points into is a neighbour only this close.
const NEAR_BYTES: u64 = 64 << 20;

impl evidence::Allocation {
    fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }

    /// A living one outranks all that were freed, and the latest of those the others.
    fn recency(&self) -> u64 {
        self.freed.as_ref().map_or(u64::MAX, |freed| freed.at_ns)
    }
}

fn known<'a>(scene: &'a Scene) -> impl Iterator<Item = &'a evidence::Allocation> {
    scene.live.iter().flat_map(|live| &live.allocations)
}

/// The last to hold any of these bytes.
fn holder<'a>(address: u64, bytes: u64, scene: &'a Scene) -> Option<&'a evidence::Allocation> {
    let end = address.saturating_add(bytes);
    known(scene).filter(|it| it.address < end && address < it.end()).max_by_key(|it| it.recency())
}

pub fn arguments(all: &[evidence::Argument], scene: &Scene) -> Vec<Argument> {
    let describe = |(index, argument): (usize, &evidence::Argument)| {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let value = Vec::from_iter(argument.bytes.chunks(8).map(word).map(Hex));
        let pointee = |&Hex(word): &Hex| {
            let held = holder(word, 1, scene).filter(|_| argument.bytes.len() >= 8)?;
            let (address, offset) = (Hex(held.address), word - held.address);
            Some(Pointee { address, bytes: held.bytes, offset, is_freed: held.freed.is_some() })
        };
        Argument {
            index,
            name: argument.name.clone(),
            offset: argument.offset,
            bytes: argument.bytes.len(),
            is_pointer: argument.is_pointer,
            points_to: value.iter().filter_map(pointee).collect(),
            value,
        }
    };
    all.iter().enumerate().map(describe).collect()
}

fn pointers_into(allocation: &evidence::Allocation, report: &Report) -> Vec<ArgumentPlace> {
    let is_it = |pointee: &Pointee| {
        (pointee.address.0, pointee.bytes, pointee.is_freed)
            == (allocation.address, allocation.bytes, allocation.freed.is_some())
    };
    let mut places = Vec::new();
    for packet in &report.running {
        let Some(launch) = &packet.launch else { continue };
        let pointing =
            launch.arguments.iter().flatten().filter(|it| it.points_to.iter().any(is_it));
        places.extend(pointing.map(|argument| ArgumentPlace {
            kernel: launch.name.clone(),
            queue: packet.queue,
            packet: packet.packet,
            index: argument.index,
        }));
    }
    places
}

/// What holds or held the faulting page, and its neighbours. Those that arguments point into come first.
pub fn around(report: &Report, scene: &Scene) -> Vec<Allocation> {
    let Some(Hex(address)) = report.address else { return Vec::new() };
    let page = address & !(PAGE_BYTES - 1);
    let page_end = page.saturating_add(PAGE_BYTES);
    let living = || known(scene).filter(|it| it.freed.is_none());
    let held = holder(page, PAGE_BYTES, scene);
    let mut found = Vec::from_iter(held.map(|it| match it.freed {
        Some(_) => (Relation::HeldUntilFreed, it, 0),
        None => (Relation::Holds, it, 0),
    }));
    if held.is_none_or(|it| it.freed.is_some()) {
        let below = || living().filter(|it| it.end() <= page);
        let nearest = below().max_by_key(|it| it.address);
        // An overrun can pass through other allocations before it meets a hole.
        let used = below().filter(|it| !pointers_into(it, report).is_empty());
        let used = used.max_by_key(|it| it.address);
        let nearest = nearest.filter(|it| used.is_none_or(|used| used.address != it.address));
        let before = used.into_iter().chain(nearest);
        found.extend(before.map(|it| (Relation::EndsBefore, it, page - it.end())));
        let above = living().filter(|it| it.address >= page_end).min_by_key(|it| it.address);
        found.extend(above.map(|it| (Relation::StartsAfter, it, it.address - page_end)));
    }

    let caller = |deed: &Deed| scene.caller(deed.thread, deed.at_ns, &deed.context);
    let describe = |(relation, it, distance): (Relation, &evidence::Allocation, u64)| Allocation {
        relation,
        address: Hex(it.address),
        bytes: it.bytes,
        distance,
        gpu: it.agent.and_then(|agent| scene.gpu_index(agent)),
        allocated: caller(&it.allocated),
        freed: it.freed.as_ref().map(caller),
        arguments: pointers_into(it, report),
    };
    let mut found = Vec::from_iter(found.into_iter().map(describe));
    // A 32-bit index reaches this far from its base.
    found.retain(|it| it.distance <= if it.arguments.is_empty() { NEAR_BYTES } else { 1 << 35 });
    found.sort_by_key(|it| (it.relation != Relation::Holds, it.arguments.is_empty(), it.distance));
    found
}
