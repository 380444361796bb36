//! Remembers something for each recent call, by its function, result and arguments.

use hsatrace_capture::event::Call;
use rustc_hash::FxHashMap;

/// Room for the few thousand calls of a training step, which still fits the processor's cache.
const MOST_BYTES: usize = 1 << 20;

/// Some calls never repeat, as a doorbell's. After this many new ones in a row, a function's calls
/// are not looked up until the next round.
const TRIES_PER_ROUND: u16 = 4096;

struct Known<T> {
    /// The function and the result.
    call: (u16, u64),
    arguments: std::ops::Range<usize>,
    value: Option<T>,
}

/// No multiplication waits for another, unlike those of a general hash function.
#[inline]
fn hash_of(function: u16, result: u64, arguments: &[u64]) -> u64 {
    let add =
        |hash: u64, word: &u64| hash.rotate_left(23) ^ word.wrapping_mul(0xf135_7aea_2e62_a9c5);
    arguments.iter().chain([&result]).fold(function.into(), add)
}

pub struct RecentCalls<T> {
    by_hash: FxHashMap<u64, Known<T>>,
    arguments: Vec<u64>,
    /// For each remainder of the function's id. A round ends when its count wraps.
    new_in_a_row: [u16; 256],
    unknown: Option<T>,
}

impl<T> Default for RecentCalls<T> {
    fn default() -> Self {
        Self {
            by_hash: FxHashMap::default(),
            arguments: Vec::new(),
            new_in_a_row: [0; 256],
            unknown: None,
        }
    }
}

impl<T> RecentCalls<T> {
    /// `other_bytes` is the size of what the values refer to.
    #[inline]
    pub fn clear_if_full(&mut self, other_bytes: usize) -> bool {
        let own_bytes = self.by_hash.len() * size_of::<Known<T>>() + 8 * self.arguments.len();
        let is_full = own_bytes + other_bytes > MOST_BYTES;
        if is_full {
            self.by_hash.clear();
            self.arguments.clear();
        }
        is_full
    }

    /// Empty for a call that is not known.
    #[inline]
    pub fn place_of(&mut self, &Call { function, result, arguments, .. }: &Call) -> &mut Option<T> {
        let new_in_a_row = &mut self.new_in_a_row[usize::from(function) % 256];
        *new_in_a_row = new_in_a_row.wrapping_add(1);
        if *new_in_a_row > TRIES_PER_ROUND {
            self.unknown = None;
            return &mut self.unknown;
        }
        let (call, hash) = ((function, result), hash_of(function, result, arguments));
        let new = |all: &mut Vec<u64>| {
            all.extend_from_slice(arguments);
            Known { call, arguments: all.len() - arguments.len()..all.len(), value: None }
        };
        let known = self.by_hash.entry(hash).or_insert_with(|| new(&mut self.arguments));
        if known.call != call || self.arguments[known.arguments.clone()] != *arguments {
            *known = new(&mut self.arguments);
        }
        if known.value.is_some() {
            *new_in_a_row = 0;
        }
        &mut known.value
    }
}
