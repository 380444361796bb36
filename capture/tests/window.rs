//! The flight recorder over more flushes than a real program could make during a test.

mod common;

use hsatrace_capture::catalog::*;
use hsatrace_capture::clock::{ClockId, Sample, boot_ns};
use hsatrace_capture::event::*;
use hsatrace_capture::{Builder, Capture, Definition, Limits, Select, Tally};
use std::path::PathBuf;
use tempfile::TempDir;

const WINDOW: u64 = 64 << 10;

struct Recorder {
    builder: Builder,
    path: PathBuf,
    launched: u64,
    largest_file: u64,
    _folder: TempDir,
}

impl Recorder {
    fn new(window: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("a_capture.htr");
        let limits = Limits { keep_last: Some(window), ..Limits::default() };
        let builder = Builder::with_limits(&path, Process::default(), limits).unwrap();
        Self { builder, path, launched: 0, largest_file: 0, _folder: folder }
    }

    fn launch(&mut self, queue: u32, is_finished: bool) {
        self.launched += 1;
        let (id, now) = (self.launched, boot_ns());
        let span = Span { start_ns: now, end_ns: now + id % 1000 };
        self.builder.add(Event::Dispatch(&Dispatch {
            kernel: KernelId(queue),
            outcome: if is_finished { Outcome::Timed(span) } else { Outcome::Unfinished },
            ..common::kernel(id, queue, now)
        }));
    }

    /// A queue, a thread, a code object and a kernel with this id, which last as long as `meanwhile`.
    fn with_objects(&mut self, id: u32, meanwhile: impl FnOnce(&mut Self)) {
        let from_ns = boot_ns();
        let define = |builder: &Builder, until_ns| {
            let life = Lifetime { from_ns, until_ns };
            builder.define(Definition::Queue(Queue { id: QueueId(id), life, ..Queue::default() }));
            builder.define(Definition::CodeObject(CodeObject {
                id: CodeObjectId(id),
                life,
                ..CodeObject::default()
            }));
        };
        define(&self.builder, None);
        let code_object = Some(CodeObjectId(id));
        self.builder.define(Definition::Kernel(Kernel {
            id: KernelId(id),
            code_object,
            ..Kernel::default()
        }));
        self.builder.define(Definition::Thread(Thread { id, name: "worker".into() }));
        meanwhile(self);
        define(&self.builder, Some(boot_ns()));
        self.builder.define(Definition::ThreadEnded { id, began_ns: from_ns, at_ns: boot_ns() });
    }

    fn flush(&mut self) {
        self.builder.flush();
        self.largest_file = self.largest_file.max(self.path.metadata().unwrap().len());
    }

    /// Checks that each launch has its names or is counted, and that the newest is there.
    fn read(&self) -> (Catalog, Vec<Dispatch>, Counts) {
        let (capture, mut found) = (Capture::open(&self.path).unwrap(), Vec::new());
        let counts = capture.read(Select::ALL, |event| {
            if let Event::Dispatch(dispatch) = event {
                found.push(dispatch.clone());
            }
            Ok(())
        });
        let catalog = capture.catalog().clone();
        for Dispatch { kernel, queue, .. } in &found {
            assert!(catalog.kernels.contains_key(kernel) && catalog.queues.contains_key(queue));
            assert!(catalog.threads.contains_key(&queue.0));
        }
        assert!(found.iter().any(|dispatch| dispatch.id == self.launched));
        assert_eq!(capture.problems(), [""; 0]);
        (catalog, found, counts.unwrap())
    }
}

#[test]
fn an_idle_recorder_keeps_its_records_and_their_clock_and_stays_small() {
    let mut recorder = Recorder::new(WINDOW);
    recorder.with_objects(1, |recorder| (0..1000).for_each(|_| recorder.launch(1, true)));
    recorder.flush();
    let before = recorder.read().1;
    for turn in 0..2000 {
        // The counter runs a little fast from here on.
        let ns = boot_ns();
        recorder
            .builder
            .define(Definition::Clock(ClockId::Host, Sample { ns, ticks: ns + 5 * turn }));
        recorder.with_objects(2 + turn as u32, |recorder| {
            recorder.builder.buffers().count(Tally::Filtered, 1)
        });
        recorder.flush();
    }
    assert!(recorder.largest_file < 2 * WINDOW);
    let (_, after, counts) = recorder.read();
    assert!(after == before);
    assert_eq!(counts.filtered, 2000);
}

#[test]
fn names_count_against_the_window_and_work_of_a_dead_queue_ages() {
    let mut recorder = Recorder::new(WINDOW);
    for id in 1..=2000 {
        recorder.with_objects(id, |recorder| recorder.launch(id, id % 2 == 0));
        if id % 5 == 0 {
            recorder.flush();
        }
    }
    assert!(recorder.largest_file < 2 * WINDOW);
    let (_, found, counts) = recorder.read();
    assert!(found.len() > 30);
    assert_eq!(counts.kernels + counts.unfinished + counts.filtered, 2000);
}

#[test]
fn the_oldest_unfinished_work_stays_and_is_bounded() {
    let mut recorder = Recorder::new(WINDOW);
    recorder.with_objects(1, |recorder| {
        for turn in 0..60_000 {
            recorder.launch(1, turn % 2 == 1);
            if turn % 500 == 0 {
                recorder.flush();
            }
        }
    });
    assert!(recorder.largest_file < 2 * WINDOW);
    let (_, found, counts) = recorder.read();
    assert!(found.iter().any(|dispatch| dispatch.id == 1));
    assert_eq!(counts.kernels + counts.unfinished + counts.filtered, 60_000);
}

#[test]
fn names_from_the_start_that_all_end_at_exit_push_out_no_record() {
    fn nest(recorder: &mut Recorder, id: u32) {
        if id > 0 {
            return recorder.with_objects(id, |recorder| nest(recorder, id - 1));
        }
        for _ in 0..40 {
            recorder.flush();
            (0..500).for_each(|_| recorder.launch(1, true));
        }
    }
    let mut recorder = Recorder::new(WINDOW);
    nest(&mut recorder, 200);
    recorder.flush();
    assert!(recorder.read().1.len() as u64 > WINDOW / 20);
}

#[test]
fn a_backlog_larger_than_the_window_leaves_the_newest_of_it() {
    let mut recorder = Recorder::new(4 * WINDOW);
    let mut noise = 1_u64;
    recorder.with_objects(1, |recorder| {
        // Too few for the builder to flush by itself.
        for correlation in 1..=4000 {
            let arguments = [(); 40].map(|()| {
                noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                noise
            });
            let call = Call {
                function: 1,
                thread: 1,
                correlation,
                start_ns: 1,
                end_ns: Some(2),
                result: 0,
                arguments: &arguments,
                stack: &[],
            };
            recorder.builder.add(Event::Call(&call));
            recorder.launch(1, true);
        }
    });
    recorder.flush();
    assert!(recorder.largest_file < 6 * WINDOW);
    assert!((400..1000).contains(&recorder.read().2.calls));
}
