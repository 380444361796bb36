//! The words that follow the record of a kernel or copy that has a [`Context`].
//!
//! The first holds the function (16 bits), the kind of task (16) and the stream (32); function and
//! stream are stored plus one. The task's words follow, and then one word for each range.

use crate::catalog::{GraphId, NameId, StreamId};
use crate::context::{Collective, Context, GraphNode, Range, Ranges, Task};

/// The first word and the longest task.
pub(crate) const TASK_WORDS: usize = 4;
pub const MAX_CONTEXT_WORDS: usize = TASK_WORDS + Ranges::LIMIT;

const GRAPH: u16 = 1;
const COPY: u16 = 2;
const FILL: u16 = 3;
const COLLECTIVE: u16 = 4;
const RANGE_ID_BITS: u32 = 44;

impl NameId {
    /// Every id that a record can hold is below this.
    pub const LIMIT: u32 = 1 << (64 - RANGE_ID_BITS);
}

impl Range {
    #[inline(always)]
    pub fn word(self) -> u64 {
        self.id & ((1 << RANGE_ID_BITS) - 1) | u64::from(self.name.0) << RANGE_ID_BITS
    }

    fn from_word(word: u64) -> Self {
        Self { id: word & ((1 << RANGE_ID_BITS) - 1), name: NameId((word >> RANGE_ID_BITS) as u32) }
    }
}

/// Gives `put` the words that come before the ranges.
#[inline(always)]
pub fn context_start(
    function: Option<u16>,
    stream: Option<StreamId>,
    task: &Task,
    mut put: impl FnMut(u64),
) {
    let first = |kind: u16| {
        function.map_or(0, |id| u64::from(id.wrapping_add(1)))
            | u64::from(kind) << 16
            | stream.map_or(0, |id| u64::from(id.0.wrapping_add(1))) << 32
    };
    match *task {
        Task::Other => put(first(0)),
        Task::Copy { bytes } => [first(COPY), bytes].into_iter().for_each(put),
        Task::Fill { bytes } => [first(FILL), bytes].into_iter().for_each(put),
        Task::Graph(GraphNode { graph, launch, position }) => {
            let launch = u64::from(launch) | u64::from(graph.0) << 32;
            [first(GRAPH), position.into(), launch].into_iter().for_each(put);
        }
        Task::Collective(Collective { function, operations, communicator, rank, bytes }) => {
            let small = u64::from(function) | u64::from(operations) << 16 | u64::from(rank) << 32;
            [first(COLLECTIVE), bytes, small, communicator].into_iter().for_each(put);
        }
    }
}

/// The word with the position, if the task is a graph's.
#[inline(always)]
pub fn graph_position(words: &mut [u64]) -> Option<&mut u64> {
    match words {
        [first, position, ..] if (*first >> 16) as u16 == GRAPH => Some(position),
        _ => None,
    }
}

/// The words before the ranges, padded, and the ranges.
#[inline(always)]
pub(crate) fn split_context(
    words: &[u64],
) -> ([u64; TASK_WORDS], impl Iterator<Item = Range> + Clone) {
    let (&first, rest) = words.split_first().unwrap_or((&0, &[]));
    let (task, ranges) = match ((first >> 16) as u16, rest) {
        (COPY | FILL, &[a, ref ranges @ ..]) => ([first, a, 0, 0], ranges),
        (GRAPH, &[a, b, ref ranges @ ..]) => ([first, a, b, 0], ranges),
        (COLLECTIVE, &[a, b, c, ref ranges @ ..]) => ([first, a, b, c], ranges),
        // Any other kind, or one that lacks its words, is no task.
        _ => ([first & !(0xffff << 16), 0, 0, 0], rest),
    };
    (task, ranges.iter().map(|&word| Range::from_word(word)))
}

impl Context {
    pub(crate) fn words(&self) -> Vec<u64> {
        let mut words = Vec::new();
        if *self != Self::default() {
            context_start(self.function, self.stream, &self.task, |word| words.push(word));
            words.extend(self.ranges.iter().map(|range| range.word()));
        }
        words
    }

    pub fn from_words(words: &[u64]) -> Self {
        let (task, ranges) = split_context(words);
        Self::from_parts(task, ranges.collect())
    }

    #[inline(always)]
    pub(crate) fn from_parts([first, task @ ..]: [u64; TASK_WORDS], ranges: Ranges) -> Self {
        let task = match ((first >> 16) as u16, task) {
            (COPY, [bytes, ..]) => Task::Copy { bytes },
            (FILL, [bytes, ..]) => Task::Fill { bytes },
            (GRAPH, [position, launch, _]) => {
                let graph = GraphId((launch >> 32) as u32);
                Task::Graph(GraphNode { graph, launch: launch as u32, position: position as u32 })
            }
            (COLLECTIVE, [bytes, small, communicator]) => {
                let (function, operations) = (small as u16, (small >> 16) as u16);
                let rank = (small >> 32) as u32;
                Task::Collective(Collective { function, operations, communicator, rank, bytes })
            }
            _ => Task::Other,
        };
        Self {
            function: (first as u16).checked_sub(1),
            stream: ((first >> 32) as u32).checked_sub(1).map(StreamId),
            task,
            ranges,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_lacks_its_words_is_none() {
        for kind in [GRAPH, COPY, FILL, COLLECTIVE] {
            assert_eq!(Context::from_words(&[u64::from(kind) << 16]).task, Task::Other);
        }
    }
}
