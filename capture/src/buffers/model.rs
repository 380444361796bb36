//! Streams and the writer's backlog under loom, with chunks of two records.

use super::backlog::Backlog;
use super::chunk::{AtomicU64, CHUNK_WORDS, HEADER_WORDS, State};
use super::storage::{Place, Segment, Storage, header};
use super::{Buffers, Class, Stream};
use hsatrace_test_loom::{check, for_this_schedule, free_after_schedule, spawn};
use std::sync::atomic::Ordering::Acquire;

type Record = [u64; 2];

/// The halves agree, so that a torn or stale one shows.
fn record(number: u64) -> Record {
    [number, !number]
}

struct Writer {
    memory: &'static [AtomicU64],
    backlog: Backlog,
    blocks: u64,
    file: Vec<Record>,
}

fn start(chunks: usize) -> (&'static Buffers, Writer) {
    // SAFETY: only this schedule has the words and the leaked buffers.
    let (memory, buffers) = unsafe {
        let words = |count| for_this_schedule((0..count).map(|_| AtomicU64::new(0)).collect());
        let (header, chunks) = (words(header::WORDS), words(chunks * CHUNK_WORDS));
        let segment = Segment { header, chunks, place: Place::Beside };
        (chunks, free_after_schedule(Buffers::new(Storage::default(), segment)))
    };
    (buffers, Writer { memory, backlog: Backlog::new(buffers), blocks: 0, file: Vec::new() })
}

impl Writer {
    /// `look` runs at each point at which the file and the buffers differ in what they say.
    fn flush(&mut self, look: impl Fn(&Self)) {
        let mut words = Vec::new();
        for taken in self.backlog.take() {
            taken.0.copy_unwritten(&taken.1, &mut words);
            self.backlog.begin_block(self.blocks + 1, &[taken]);
            look(self);
            self.file.extend(words.as_chunks().0);
            self.blocks += 1;
            look(self);
            self.backlog.release(taken);
            look(self);
        }
    }

    /// What a reader would find if the process died now.
    fn recover(&self) -> Vec<Record> {
        let load = |words: &[AtomicU64]| Vec::from_iter(words.iter().map(|it| it.load(Acquire)));
        let mut chunks = Vec::from_iter(self.memory.chunks(CHUNK_WORDS).filter_map(|chunk| {
            let state = State::recover(&load(&chunk[..HEADER_WORDS]), self.blocks)?;
            Some((state.order(), load(&chunk[state.written..state.committed])))
        }));
        chunks.sort();
        let rest = chunks.iter().flat_map(|(_, words)| words.as_chunks().0);
        self.file.iter().chain(rest).copied().collect()
    }
}

fn assert_counts_up(records: &[Record]) {
    assert_eq!(records, Vec::from_iter((1..).map(record).take(records.len())));
}

#[test]
fn each_record_is_written_once_whole_and_in_order_while_chunks_are_reused() {
    check(|| {
        let (buffers, mut writer) = start(3);
        let author = spawn(move || {
            let mut stream = Stream::new(buffers, Class::Calls);
            (1..=5).for_each(|number| stream.push(record(number)));
        });
        writer.flush(|_| {});
        writer.flush(|_| {});
        author.join().unwrap();
        writer.flush(|_| {});
        assert_counts_up(&writer.file);
        assert_eq!(writer.file.len(), 5);
    });
}

#[test]
fn a_completion_is_never_written_before_its_submission() {
    check(|| {
        let (buffers, mut writer) = start(4);
        let author = spawn(move || {
            let mut streams =
                [Class::Submissions, Class::Completions].map(|it| Stream::new(buffers, it));
            for number in 1..=3 {
                streams[0].push(record(number));
                streams[1].push(record(100 + number));
            }
        });
        writer.flush(|_| {});
        author.join().unwrap();
        writer.flush(|_| {});
        let place = |number| writer.file.iter().position(|it| *it == record(number)).unwrap();
        assert!((1..=3).all(|number| place(number) < place(100 + number)));
    });
}

#[test]
fn a_death_at_any_step_of_the_writer_neither_loses_nor_repeats_a_record() {
    check(|| {
        let (buffers, mut writer) = start(1);
        let mut stream = Stream::new(buffers, Class::Calls);
        stream.push(record(1));
        let author = spawn(move || stream.push(record(2)));
        writer.flush(|writer| {
            let found = writer.recover();
            assert_counts_up(&found);
            assert!(!found.is_empty());
        });
        author.join().unwrap();
        writer.flush(|writer| assert_eq!(writer.recover(), [1, 2].map(record)));
    });
}
