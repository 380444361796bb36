//! What stays of the blocks that leave the flight recorder's window: the work and the waits that
//! had not ended. A hang shows in these, and what ends within the window has its start there.

use super::pack::Packer;
use crate::buffers::Class;
use crate::event::CopyKind;
use crate::format::block::Content;
use crate::format::codec::Decoder;
use crate::format::definition::{Definition, Period};
use crate::format::marker::OPENS;
use crate::read::index::Block;
use crate::record::{Head, Kind, LaneId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::fs::File;
use std::io;

/// Lost completions leave work open for ever, so one record is kept for this much of the window.
const WINDOW_BYTES_PER_RECORD: u64 = 64;

#[derive(Default)]
pub struct Remnants {
    /// Each has the number and times of the block that it is left from.
    pub blocks: Vec<u8>,
    pub periods: Vec<Period>,
    /// How many of the records are kernels or copies.
    pub work: u64,
}

/// Whose work or waits are matched with their ends by a rising number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Lane(LaneId),
    Thread(u32),
    Range(u64),
}

pub enum Bracket {
    Opens(Subject, u64),
    Closes(Subject, u64),
}

impl Bracket {
    #[inline(always)]
    pub fn of(kind: Kind, head: Head, words: &[u64]) -> Option<Self> {
        let copy_kind = || CopyKind::from_code(head.tag() & 15);
        Some(match (kind, words) {
            // Nothing completes a barrier without a signal, or a copy that is timed on the host.
            (Kind::Barrier, [_, _, _, _, 0, ..]) => return None,
            (Kind::Copy, _) if copy_kind()?.is_timed_on_host() => {
                return None;
            }
            (
                Kind::Dispatch | Kind::Barrier | Kind::Copy,
                &[_, _, sequence, thread_and_lane, ..],
            ) => Self::Opens(Subject::Lane(LaneId((thread_and_lane >> 32) as u32)), sequence),
            (Kind::Completion, &[_, sequence, ..]) => {
                Self::Closes(Subject::Lane(LaneId(head.id())), sequence)
            }
            (Kind::Entered, &[_, correlation, ..]) => {
                Self::Opens(Subject::Thread(head.id()), correlation)
            }
            (Kind::Call, &[_, correlation, ..]) => {
                Self::Closes(Subject::Thread(head.id()), correlation)
            }
            (Kind::Marker, &[_, id, ..]) if head.tag() & OPENS != 0 => {
                Self::Opens(Subject::Range(id), id)
            }
            (Kind::Marker, &[_, id, ..]) => Self::Closes(Subject::Range(id), id),
            _ => return None,
        })
    }
}

struct Open {
    number: u64,
    /// The block, and the record's position among all.
    place: (usize, u64),
    record: Vec<u64>,
}

pub fn of(
    older: &[Block],
    source: &File,
    lives: &[(Definition, Period)],
    window_bytes: u64,
) -> io::Result<Remnants> {
    let mut subjects = open_records(older, source)?;
    // What a queue or thread that is long gone left open has aged like the rest.
    let cut_ns = older.last().map_or(0, |block| block.header.since_ns);
    for (definition, _) in lives.iter().filter(|(_, life)| *life.end() < cut_ns) {
        match definition {
            Definition::Queue(queue) => subjects.remove(&Subject::Lane(LaneId::of_queue(queue.id))),
            Definition::Thread(thread) => subjects.remove(&Subject::Thread(thread.id)),
            _ => None,
        };
    }
    // The oldest of each queue and thread come first, since the others wait for them.
    let mut open = Vec::from_iter(subjects.into_values().flat_map(|it| it.into_iter().enumerate()));
    open.sort_unstable_by_key(|(depth, open)| (*depth, open.place));
    open.truncate((window_bytes / WINDOW_BYTES_PER_RECORD) as usize);
    open.sort_unstable_by_key(|(_, open)| open.place);

    let (mut remnants, mut packer) = (Remnants::default(), Packer::default());
    for of_block in open.chunk_by(|(_, a), (_, b)| a.place.0 == b.place.0) {
        let old = &older[of_block[0].1.place.0].header;
        let class = if old.content == Content::Calls { Class::Calls } else { Class::Submissions };
        of_block.iter().for_each(|(_, open)| packer.add(class, &open.record));
        let new = packer.finish(old.number, [old.since_ns, old.until_ns], &mut remnants.blocks);
        remnants.periods.push(old.since_ns..=old.until_ns);
        remnants.work += u64::from(new.work);
    }
    Ok(remnants)
}

/// Those of one subject are in order of their numbers.
fn open_records(blocks: &[Block], source: &File) -> io::Result<FxHashMap<Subject, VecDeque<Open>>> {
    let mut subjects = FxHashMap::<_, VecDeque<Open>>::default();
    let (mut decoder, mut payload, mut position) = (Decoder::default(), Vec::new(), 0);
    // Nearly every record is closed soon, and its allocation then serves the next.
    let mut spare = Vec::<Vec<u64>>::new();
    for (at, block) in blocks.iter().enumerate() {
        if !block.load(source, &mut payload)? {
            continue;
        }
        decoder.decode(&mut payload, |kind, head, words| {
            match Bracket::of(kind, head, words) {
                Some(Bracket::Opens(subject, number)) => {
                    let mut record = spare.pop().unwrap_or_default();
                    record.clear();
                    record.push(head.0);
                    record.extend_from_slice(words);
                    position += 1;
                    let open = Open { number, place: (at, position), record };
                    subjects.entry(subject).or_default().push_back(open);
                }
                Some(Bracket::Closes(subject, number)) => {
                    let Some(open) = subjects.get_mut(&subject) else { return Ok(()) };
                    let first = match open.front() {
                        Some(front) if front.number == number => 0,
                        _ => open.partition_point(|open| open.number < number),
                    };
                    while open.get(first).is_some_and(|open| open.number == number) {
                        spare.extend(open.remove(first).map(|open| open.record));
                    }
                    if matches!(subject, Subject::Range(_)) {
                        subjects.remove(&subject);
                    }
                }
                None => {}
            }
            io::Result::Ok(())
        })?;
    }
    Ok(subjects)
}
