//! Packs the records of one block. It knows of a record only how many running words its kind has.
//!
//! A record is the number of its head in the block's dictionary (0 and the eight bytes of the head
//! for a new one), then its words in groups of eight: a byte with a bit for each word that differs
//! from its prediction, and those differences as zigzag varints.
//!
//! A running word is predicted from the previous record of the kind: the first, a time, as unchanged,
//! and the others as moving on by their last step. Any other word is predicted to be as it was in
//! the previous record with the same head.
//!
//! A varint of n bytes, n up to 8, starts with n - 1 zero bits and a one. A zero byte precedes a full
//! 64-bit value. Unlike LEB128 this takes no branch for each byte.

use super::record::{Head, Kind, MAX_RUNNING_WORDS};
use rustc_hash::FxHashMap;

/// Varints are written and read eight bytes at a time, so buffers end with this much slack.
const SLACK: usize = 9;

#[derive(Clone, Copy, Default)]
struct Running {
    predicted: [u64; MAX_RUNNING_WORDS],
    last: [u64; MAX_RUNNING_WORDS],
}

impl Running {
    #[inline(always)]
    fn learn<const N: usize>(&mut self, words: &[u64]) {
        for (index, &word) in words[..N].iter().enumerate() {
            let step = if index == 0 { 0 } else { word.wrapping_sub(self.last[index]) };
            // A long step is a jump to another queue or id range, and does not repeat.
            self.predicted[index] = word.wrapping_add(if step < 64 { step } else { 0 });
            self.last[index] = word;
        }
    }
}

/// The state that the encoder and the decoder keep alike.
#[derive(Default)]
struct Model {
    running: [Running; 16],
    /// Each head with its kind and the place of its latest words in `words`.
    entries: Vec<(Head, Kind, usize)>,
    words: Vec<u64>,
}

impl Model {
    fn clear(&mut self) {
        self.running = Default::default();
        self.entries.clear();
        self.words.clear();
    }

    fn add(&mut self, head: Head, kind: Kind) -> usize {
        self.entries.push((head, kind, self.words.len()));
        self.words.resize(self.words.len() + head.words() - 1, 0);
        self.entries.len() - 1
    }

    /// Hands `settle` the predicted words of a record, to be turned into the true ones.
    #[inline(always)]
    fn step(
        &mut self,
        entry: usize,
        kind: Kind,
        length: usize,
        settle: impl FnOnce(&mut [u64]),
    ) -> &[u64] {
        let words = &mut self.words[self.entries[entry].2..][..length];
        let running = &mut self.running[kind.code() as usize];
        #[inline(always)]
        fn with<const N: usize>(
            running: &mut Running,
            words: &mut [u64],
            settle: impl FnOnce(&mut [u64]),
        ) {
            words[..N].copy_from_slice(&running.predicted[..N]);
            settle(words);
            running.learn::<N>(words);
        }
        match kind.running_words() {
            5 => with::<5>(running, words, settle),
            4 => with::<4>(running, words, settle),
            2 => with::<2>(running, words, settle),
            _ => settle(words),
        }
        words
    }
}

#[inline(always)]
fn put_varint(bytes: &mut [u8], at: usize, value: u64) -> usize {
    if value >> 56 != 0 {
        bytes[at] = 0;
        bytes[at + 1..at + 9].copy_from_slice(&value.to_le_bytes());
        return at + 9;
    }
    let extra = (value | 1).ilog2() / 7;
    bytes[at..at + 8].copy_from_slice(&((value << 1 | 1) << extra).to_le_bytes());
    at + extra as usize + 1
}

/// Past the end of `bytes` it reads zeros, and the caller notices by `at`.
#[inline(always)]
fn take_varint(bytes: &[u8], at: &mut usize) -> u64 {
    let word =
        |at: usize| bytes.get(at..at + 8).map_or(0, |b| u64::from_le_bytes(b.try_into().unwrap()));
    let first = word(*at);
    if first as u8 == 0 {
        *at += 9;
        return word(*at - 8);
    }
    let length = first.trailing_zeros() + 1;
    *at += length as usize;
    (first << (64 - 8 * length)) >> (64 - 7 * length)
}

#[derive(Default)]
pub struct Encoder {
    model: Model,
    dictionary: FxHashMap<u64, usize>,
    latest: (u64, usize),
    bytes: Vec<u8>,
    length: usize,
}

impl Encoder {
    #[inline]
    pub fn push(&mut self, kind: Kind, head: Head, words: &[u64]) {
        // The same code, unrolled for the commonest records.
        match (kind, words.len()) {
            (Kind::Dispatch, 8) => self.encode(Kind::Dispatch, head, &words[..8]),
            (Kind::Completion, 3) => self.encode(Kind::Completion, head, &words[..3]),
            _ => self.encode(kind, head, words),
        }
    }

    #[inline(always)]
    fn encode(&mut self, kind: Kind, head: Head, words: &[u64]) {
        let most = self.length + 2 * SLACK + 10 * words.len() + SLACK;
        if self.bytes.len() < most {
            self.bytes.resize(most.next_power_of_two(), 0);
        }
        let bytes = &mut self.bytes[..];
        let known = if self.latest.0 == head.0 {
            Some(self.latest.1)
        } else {
            self.dictionary.get(&head.0).copied()
        };
        let mut at = put_varint(bytes, self.length, known.map_or(0, |entry| entry as u64 + 1));
        let entry = known.unwrap_or_else(|| {
            bytes[at..at + 8].copy_from_slice(&head.0.to_le_bytes());
            at += 8;
            let entry = self.model.add(head, kind);
            self.dictionary.insert(head.0, entry);
            entry
        });
        self.latest = (head.0, entry);
        self.model.step(
            entry,
            kind,
            words.len(),
            #[inline(always)]
            |predicted| {
                for (predicted, words) in predicted.chunks_mut(8).zip(words.chunks(8)) {
                    let (mask_at, mut mask) = (at, 0);
                    at += 1;
                    for (bit, (predicted, &word)) in predicted.iter_mut().zip(words).enumerate() {
                        let difference = word.wrapping_sub(*predicted) as i64;
                        if difference != 0 {
                            mask |= 1 << bit;
                            at = put_varint(bytes, at, (difference << 1 ^ difference >> 63) as u64);
                            *predicted = word;
                        }
                    }
                    bytes[mask_at] = mask;
                }
            },
        );
        self.length = at;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn clear(&mut self) {
        self.model.clear();
        self.dictionary.clear();
        self.latest = (0, 0);
        self.length = 0;
    }
}

#[derive(Default)]
pub struct Decoder {
    model: Model,
}

impl Decoder {
    /// Visits the whole records at the start of `payload`, and tells whether that was all of it.
    pub fn decode<E>(
        &mut self,
        payload: &mut Vec<u8>,
        mut visit: impl FnMut(Kind, Head, &[u64]) -> Result<(), E>,
    ) -> Result<bool, E> {
        let end = payload.len();
        payload.resize(end + SLACK, 0);
        let bytes = &payload[..];
        self.model.clear();
        let mut at = 0;
        while at < end {
            let entry = match take_varint(bytes, &mut at) as usize {
                0 => {
                    let head = bytes
                        .get(at..at + 8)
                        .map(|b| Head(u64::from_le_bytes(b.try_into().unwrap())));
                    let Some((head, Some(kind))) = head.map(|head| (head, head.kind())) else {
                        return Ok(false);
                    };
                    at += 8;
                    self.model.add(head, kind)
                }
                number => number - 1,
            };
            let Some(&(head, kind, _)) = self.model.entries.get(entry) else { return Ok(false) };
            let words = self.model.step(entry, kind, head.words() - 1, |words| {
                for words in words.chunks_mut(8) {
                    let mut mask = bytes.get(at).copied().unwrap_or(0);
                    at += 1;
                    while mask != 0 {
                        let zigzag = take_varint(bytes, &mut at);
                        if let Some(word) = words.get_mut(mask.trailing_zeros() as usize) {
                            *word = word.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
                        }
                        mask &= mask - 1;
                    }
                }
            });
            if at > end {
                return Ok(false);
            }
            visit(kind, head, words)?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    type Record = (Head, Vec<u64>);

    fn record() -> impl Strategy<Value = Record> {
        let word = (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
        (1..8u16, 0..3u32, prop::collection::vec(word, 5..20)).prop_map(|(kind, id, words)| {
            (Head::new(Kind::from_code(kind).unwrap(), words.len() + 1, 0, id), words)
        })
    }

    fn decode(bytes: &[u8]) -> (Vec<Record>, bool) {
        let mut records = Vec::new();
        let whole = Decoder::default().decode(&mut bytes.to_vec(), |_, head, words| {
            records.push((head, words.to_vec()));
            Ok::<(), ()>(())
        });
        (records, whole.unwrap())
    }

    proptest! {
        #[test]
        fn any_prefix_gives_exactly_its_whole_records(records in prop::collection::vec(record(), 1..12)) {
            let mut encoder = Encoder::default();
            let mut ends = Vec::new();
            for (head, words) in &records {
                encoder.push(head.kind().unwrap(), *head, words);
                ends.push(encoder.bytes().len());
            }
            for cut in 1..=encoder.bytes().len() {
                let whole = ends.iter().filter(|&&end| end <= cut).count();
                prop_assert_eq!(decode(&encoder.bytes()[..cut]), (records[..whole].to_vec(), ends.contains(&cut)));
            }
        }
    }
}
