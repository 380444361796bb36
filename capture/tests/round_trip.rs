use hsatrace_capture::catalog::*;
use hsatrace_capture::event::*;
use hsatrace_capture::{Builder, Capture, Class, Definition, Select, Stream, record};
use rustix::fs::{FlockOperation, fcntl_lock};
use std::path::Path;

fn dispatch(n: u64) -> Dispatch {
    Dispatch {
        id: n + 1,
        kernel: KernelId(1 + n as u32 % 3),
        agent: AgentId(1),
        queue: QueueId(1),
        packet: n,
        grid: [1024 << (n % 3), 2, 3],
        workgroup: [256, 2, 1],
        lds_bytes: 512,
        scratch_bytes: 16,
        origin: Origin { thread: 7, correlation: 2 * n + 1, has_call: true, submit_ns: 1000 * n },
        context: Context::default(),
        outcome: Outcome::Timed(Span { start_ns: 1000 * n + 100, end_ns: 1000 * n + 300 + n % 7 }),
    }
}

/// `count` dispatches, with a block boundary after each `per_block`.
fn build(path: &Path, count: u64, per_block: u64) -> Builder {
    let mut builder = Builder::create(path, Process { pid: 42, ..Process::default() }).unwrap();
    builder.define(Definition::Queue(Queue {
        id: QueueId(1),
        agent: AgentId(1),
        ..Queue::default()
    }));
    for n in 0..count {
        builder.add(Event::Dispatch(&dispatch(n)));
        if (n + 1) % per_block == 0 {
            builder.flush();
        }
    }
    builder
}

fn read(path: &Path) -> (Capture, Vec<Dispatch>, Counts) {
    let capture = Capture::open(path).unwrap();
    let mut found = Vec::new();
    let counts = capture.read(Select::ALL, |event| {
        if let Event::Dispatch(dispatch) = event {
            found.push(dispatch.clone());
        }
        Ok(())
    });
    (capture, found, counts.unwrap())
}

#[test]
fn dispatches_come_back_unchanged_and_small() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    build(&path, 100_000, u64::MAX).finish().unwrap();
    let (capture, found, counts) = read(&path);
    assert!(found.into_iter().eq((0..100_000).map(dispatch)));
    assert_eq!(counts, Counts { kernels: 100_000, ..Counts::default() });
    assert_eq!((capture.catalog().ending, capture.record_count()), (Ending::Closed, 100_000));
    assert!(path.metadata().unwrap().len() < 20 * 100_000);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "the buffers are removed");
}

#[test]
fn a_live_capture_includes_its_buffers_and_is_not_sealed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    let builder = build(&path, 2500, 1000);
    hsatrace_capture::seal(&path).unwrap();
    if let Ok(beside) = std::fs::File::open(path.with_added_extension("buffers")) {
        let as_nfs_asks = fcntl_lock(beside, FlockOperation::NonBlockingLockShared);
        assert_eq!(as_nfs_asks, Err(rustix::io::Errno::AGAIN));
    }
    let (capture, found, _) = read(&path);
    assert!(found.into_iter().eq((0..2500).map(dispatch)));
    assert_eq!(capture.catalog().ending, Ending::Live);
    builder.finish().unwrap();
    assert_eq!(read(&path).2.kernels, 2500);
}

#[test]
fn a_backlog_past_one_gibibyte_is_counted_as_lost() {
    const CHUNKS: u64 = 1 << 15;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    let builder = build(&path, 0, 1);
    for correlation in 0..CHUNKS + 100 {
        let mut stream = Stream::new(builder.buffers(), Class::Calls);
        if let Some(mut slot) = stream.slot(4) {
            [0, correlation, 0, 0].into_iter().for_each(|word| slot.put(word));
            slot.publish(record::Kind::Call, 1, 1);
        }
    }
    builder.finish().unwrap();
    // The definitions have one chunk.
    assert_eq!(read(&path).2, Counts { calls: CHUNKS - 1, lost: 101, ..Counts::default() });
}

#[test]
fn a_name_longer_than_a_buffer_survives() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    let builder = build(&path, 0, 1);
    let kernel =
        Kernel { id: KernelId(1), symbol: "é\"\\\n}".repeat(50_000), ..Kernel::default() };
    builder.define(Definition::Kernel(kernel.clone()));
    builder.finish().unwrap();
    assert!(read(&path).0.catalog().kernels[&KernelId(1)] == kernel);
}

#[test]
fn a_cut_at_any_byte_gives_the_whole_records_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    build(&path, 30, 10).finish().unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let mut timed_before = 0;
    for length in 0..bytes.len() {
        std::fs::write(&path, &bytes[..length]).unwrap();
        if length < 32 {
            assert!(Capture::open(&path).err().unwrap().to_string().contains("cut"));
            continue;
        }
        let (capture, found, counts) = read(&path);
        assert!(counts.kernels == timed_before || counts.kernels == timed_before + 1);
        timed_before = counts.kernels;
        assert!(found.into_iter().take(timed_before as usize).eq((0..timed_before).map(dispatch)));
        assert!(capture.problems()[0].contains("cut"), "at {length} of {}", bytes.len());
    }
    assert_eq!(timed_before, 30);
}

#[test]
fn a_flipped_bit_costs_at_most_one_block_and_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    build(&path, 30, 10).finish().unwrap();
    let bytes = std::fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        std::fs::write(&path, damaged).unwrap();
        let (capture, found, counts) = read(&path);
        assert_eq!((counts.damaged_blocks, capture.catalog().process.pid), (1, 42), "at {at}");
        assert!([20, 30].contains(&found.len()), "at {at}");
        assert_eq!(counts.kernels + counts.lost, 30, "at {at}");
        assert!(found.iter().all(|found| *found == dispatch(found.packet)));
    }
}

#[test]
fn foreign_and_newer_files_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a_capture.htr");
    build(&path, 1, 1).finish().unwrap();
    let mut newer = std::fs::read(&path).unwrap();
    newer[8] = 99;
    for (bytes, cause) in
        [(newer, "version 99"), (b"Kind,Agent_Id\n".repeat(9), "not an hsatrace capture")]
    {
        std::fs::write(&path, bytes).unwrap();
        let message = Capture::open(&path).err().unwrap().to_string();
        assert!(message.contains("a_capture.htr") && message.contains(cause), "{message}");
    }
}
