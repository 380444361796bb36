//! The capture reader, with recovery from buffers. An input is a byte of options and a capture, and
//! after each `SEPARATOR` the start of a page of its buffer file: first the header, then chunks.

use std::fs;
use std::path::Path;

use hsatrace_capture::catalog::*;
use hsatrace_capture::clock::{ClockId, Sample};
use hsatrace_capture::event::*;
use hsatrace_capture::record::{Completion, LaneId};
use hsatrace_capture::{Builder, Capture, Class, Definition, Select, Stream, read_process, seal};

use crate::Scratch;

const SEPARATOR: &[u8] = b"\nNEXT\n";
const KEEP_CHECKSUMS: u8 = 1;
const PAGE: usize = 4096;
const CHUNK: usize = 32 << 10;
const MOST_CHUNKS: usize = 5;

fn add_events(builder: &mut Builder, n: u64) {
    let (agent, queue, kernel) = (AgentId(1), QueueId(1), KernelId(1));
    let origin = Origin { thread: 7, correlation: n, has_call: true, submit_ns: 1000 * n };
    let span = Span { start_ns: 1000 * n + 100, end_ns: 1000 * n + 300 };
    builder.define(Definition::Queue(Queue { id: queue, agent, ..Queue::default() }));
    for clock in [ClockId::Host, ClockId::Agent(agent)] {
        builder.define(Definition::Clock(clock, Sample { ns: 1000 * n, ticks: 100 * n }));
    }
    builder.add(Event::Dispatch(&Dispatch {
        id: n,
        kernel,
        agent,
        queue,
        packet: 2 * n,
        grid: [64, 1, 1],
        workgroup: [64, 1, 1],
        lds_bytes: 0,
        scratch_bytes: 0,
        origin,
        outcome: Outcome::Unfinished,
        context: Default::default(),
    }));
    let ticks = Completion::DeviceTicks { start: 100 * n + 10, end: 100 * n + 30 };
    Stream::new(builder.buffers(), Class::Completions)
        .push(ticks.record(LaneId::of_queue(queue), 2 * n));
    builder.add(Event::Barrier(&Barrier {
        kind: BarrierKind::And,
        agent,
        queue,
        packet: 2 * n + 1,
        waits_on: [1, 0, 0, 0, 0],
        completion_signal: 2,
        origin,
        outcome: Outcome::Timed(span),
    }));
    for end_ns in [None, Some(span.end_ns)] {
        builder.add(Event::Call(&Call {
            function: 3,
            thread: 7,
            correlation: n,
            start_ns: span.start_ns,
            end_ns,
            result: 0,
            arguments: &[1, 2],
            stack: &[0x4000],
        }));
    }
}

/// A closed capture, and one with half of its records still in the buffers.
pub fn seeds() -> Vec<Vec<u8>> {
    let scratch = Scratch::default();
    let path = scratch.write("seed", b"");
    let mut builder = Builder::create(&path, Process { pid: 1, ..Process::default() }).unwrap();
    add_events(&mut builder, 1);
    builder.flush();
    add_events(&mut builder, 2);
    builder.define(Definition::Part { checksum: 0, offset: 0, text: "{}".into() });

    let mut open = [&[0][..], &fs::read(&path).unwrap()].concat();
    let token = u128::from_le_bytes(open[13..29].try_into().unwrap());
    let buffers = fs::read(path.with_extension("buffers"))
        .or_else(|_| fs::read(format!("/dev/shm/hsatrace-{token:032x}.buffers")))
        .unwrap();
    for piece in [&buffers[..PAGE]].into_iter().chain(buffers[PAGE..].chunks(CHUNK)) {
        if let Some(last) = piece.iter().rposition(|&byte| byte != 0) {
            open.extend([SEPARATOR, &piece[..=last]].concat());
        }
    }
    builder.finish().unwrap();
    vec![open, [&[0][..], &fs::read(&path).unwrap()].concat()]
}

/// Lets changed bytes reach the decoders.
fn renew_checksums(capture: &mut [u8]) {
    let renew = |bytes: &mut [u8], over: std::ops::Range<usize>, at: usize| {
        let checksum = crc32fast::hash(&bytes[over]);
        bytes[at..at + 4].copy_from_slice(&checksum.to_le_bytes());
    };
    if capture.len() >= 32 {
        renew(capture, 0..28, 28);
    }
    for at in (32..capture.len().saturating_sub(103)).rev() {
        let block = &mut capture[at..];
        if block.starts_with(b"HTRB") {
            let length = u32::from_le_bytes(block[44..48].try_into().unwrap()) as usize;
            renew(block, 104..block.len().min(104 + length), 48);
            renew(block, 0..100, 100);
        }
    }
}

fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = input.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR) {
        pieces.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    pieces.push(input);
    pieces
}

/// Whatever opens can be read to its end, and its counts agree with its events.
fn read(path: &Path) -> Option<Counts> {
    let capture = Capture::open(path).map_err(|error| error.to_string()).ok()?;
    let mut work = 0;
    let counts = capture.read(Select::ALL, |event| {
        work += u64::from(matches!(event, Event::Dispatch(_) | Event::Copy(_)));
        Ok(())
    });
    let counts = counts.unwrap();
    assert_eq!(counts.kernels + counts.copies + counts.unfinished, work);
    capture.read(Select::default(), |event| panic!("{event:?} was not selected")).unwrap();
    capture.read_calls(|_| Ok(())).unwrap();
    Some(counts)
}

pub fn feed(scratch: &Scratch, input: &[u8]) {
    let Some((options, input)) = input.split_first() else { return };
    let pieces = split(input);
    let mut capture = pieces[0].to_vec();
    if options & KEEP_CHECKSUMS == 0 {
        renew_checksums(&mut capture);
    }
    let mut buffers = Vec::new();
    for (number, piece) in pieces[1..].iter().take(1 + MOST_CHUNKS).enumerate() {
        buffers.extend_from_slice(piece);
        buffers.resize(PAGE + number * CHUNK, 0);
    }
    let path = scratch.write("input", &capture);
    scratch.write("input.buffers", &buffers);

    let _ = read_process(&path);
    if read(&path).is_some() && !buffers.is_empty() {
        seal(&path).unwrap();
        read(&path).unwrap();
    }
}
