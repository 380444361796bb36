//! A window of time gives all that reaches into it, and reads little else.

mod common;

use common::kernel;
use hsatrace_capture::catalog::*;
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::event::*;
use hsatrace_capture::record::{Completion, LaneId};
use hsatrace_capture::{Builder, Capture, Class, Select, Stream};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

const FLUSHES: u64 = 90;
const PER_FLUSH: u64 = 10;

#[derive(Clone, Copy)]
enum Kind {
    Kernel(u32),
    Wait,
    /// It has no record until it returns.
    Call,
    Range,
}

/// Something that lasts from one flush to another, which may never come.
type Item = (Kind, u64, u64);

/// Adds short kernels and calls to every flush, and returns the time of each. Ids count the items.
fn record(path: &Path, long: &[Item]) -> Vec<u64> {
    let mut builder = Builder::create(path, Process::default()).unwrap();
    let mut completions = Stream::new(builder.buffers(), Class::Completions);
    let short = (0..FLUSHES * PER_FLUSH).map(|n| (n % 2, n / PER_FLUSH)).map(|(kind, flush)| {
        if kind == 0 { (Kind::Kernel(1), flush, flush + 1) } else { (Kind::Call, flush, flush) }
    });
    let mut items = Vec::from_iter(long.iter().copied().chain(short));
    items.sort_by_key(|item| item.1);
    let mut times = Vec::new();
    for flush in 0..FLUSHES {
        let now = boot_ns();
        times.push(now);
        for (id, &(kind, from, until)) in (0..).zip(&items) {
            for is_end in
                [false, true].into_iter().filter(|&it| flush == if it { until } else { from })
            {
                let (start_ns, end_ns) = (times[from as usize], is_end.then_some(now));
                match kind {
                    Kind::Kernel(queue) if is_end => {
                        let completion = Completion::BootNanos { start: start_ns, end: now };
                        completions.push(completion.record(LaneId::of_queue(QueueId(queue)), id));
                    }
                    Kind::Kernel(queue) => builder.add(Event::Dispatch(&kernel(id, queue, now))),
                    Kind::Call if !is_end => {}
                    Kind::Wait | Kind::Call => builder.add(Event::Call(&Call {
                        function: 1,
                        thread: 1,
                        correlation: id,
                        start_ns,
                        end_ns,
                        result: 0,
                        arguments: &[],
                        stack: &[],
                    })),
                    Kind::Range => builder.add(Event::Marker(&Marker {
                        kind: MarkerKind::StartStop,
                        text: "epoch",
                        thread: 1,
                        correlation: id,
                        depth: 0,
                        start_ns,
                        end_ns,
                    })),
                }
            }
        }
        builder.flush();
        // Blocks within 10 ms of a window are read anyway.
        std::thread::sleep(Duration::from_millis(3));
    }
    builder.finish().unwrap();
    times
}

/// The id and the end of all that lasts through `ns`, and how many events were read.
fn at(capture: &Capture, ns: u64) -> (BTreeSet<(u64, Option<u64>)>, u64) {
    let (mut found, mut read) = (BTreeSet::new(), 0);
    let counts = capture.read(Select::ALL, |event| {
        let (id, start_ns, end_ns) = match event {
            Event::Dispatch(it) => match it.outcome {
                Outcome::Timed(span) => (it.id, span.start_ns, Some(span.end_ns)),
                _ => (it.id, it.origin.submit_ns, None),
            },
            Event::Call(it) => (it.correlation, it.start_ns, it.end_ns),
            Event::Marker(it) => (it.correlation, it.start_ns, it.end_ns),
            _ => unreachable!(),
        };
        read += 1;
        found
            .extend((start_ns <= ns && end_ns.is_none_or(|end| end >= ns)).then_some((id, end_ns)));
        Ok(())
    });
    assert_eq!(counts.unwrap().damaged_blocks, 0);
    (found, read)
}

/// Returns the most events that any window has read.
fn check_every_window(long: &[Item]) -> u64 {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    let (times, whole) = (record(&path, long), Capture::open(&path).unwrap());
    let work = |capture: &Capture| {
        let counts = capture.read(Select::default(), |_| Ok(())).unwrap();
        counts.kernels + counts.unfinished + counts.filtered
    };
    let long_after = boot_ns() + 1_000_000_000;
    let reads = times.into_iter().chain([long_after]).map(|ns| {
        let mut narrow = Capture::open(&path).unwrap();
        narrow.narrow([ns; 2]);
        let (found, read) = at(&narrow, ns);
        assert_eq!(found, at(&whole, ns).0);
        assert_eq!(work(&narrow), work(&whole));
        read
    });
    reads.max().unwrap()
}

#[test]
fn what_spans_the_window_is_found_without_the_blocks_between() {
    let most_read = check_every_window(&[
        (Kind::Kernel(1), 1, 88),
        (Kind::Kernel(2), 20, u64::MAX),
        (Kind::Wait, 3, 85),
        (Kind::Call, 5, 80),
        (Kind::Range, 0, 89),
        (Kind::Range, 30, u64::MAX),
    ]);
    assert!(most_read < FLUSHES * PER_FLUSH / 4, "{most_read}");
}

#[test]
fn more_long_items_than_a_header_can_name_are_all_found() {
    let kinds = [Kind::Kernel(1), Kind::Kernel(2), Kind::Wait, Kind::Call, Kind::Range];
    let long = (0..120).map(|n| {
        let from = n * 37 % FLUSHES;
        (kinds[n as usize % kinds.len()], from, from + n * 13 % 70)
    });
    check_every_window(&Vec::from_iter(long));
}
