//! The hand-over of signals between submitters, engines, waiters and the collector, under loom.
//! The program's side calls the collector as the hooks in libtrace.so do.

pub mod world;

use crate::{Collector, Lane, Operation};
use hsatrace_capture::record::{Completion, LaneId};
use hsatrace_hsa::signal::Stamps;
use hsatrace_test_loom::thread::{JoinHandle, yield_now};
use hsatrace_test_loom::{check, free_after_schedule, spawn};
use world::{Capture, RUNTIME, Signal};

#[derive(Clone, Copy)]
struct Process {
    collector: &'static Collector,
    capture: &'static Capture,
}

/// A kernel in a queue, with the signal that its packet ended up with.
struct Packet {
    sequence: u64,
    signal: Signal,
}

fn stamps(sequence: u64) -> Stamps {
    Stamps { start: 10 * sequence, end: 10 * sequence + 5 }
}

impl Packet {
    fn end(self) {
        self.signal.complete(stamps(self.sequence));
    }

    fn run(self) -> JoinHandle<()> {
        spawn(|| self.end())
    }
}

fn submit(lane: &'static Lane, sequence: u64, own: Option<Signal>) -> Packet {
    let mut submitting = lane.submit();
    let pooled = match own {
        Some(own) => submitting.follow(sequence, own, Operation::Kernel, true),
        None => submitting.follow_unsignalled(sequence),
    };
    Packet { sequence, signal: pooled.or(own).unwrap() }
}

fn join<const N: usize>(threads: [JoinHandle<()>; N]) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

impl Process {
    fn start() -> Self {
        let capture = world::begin();
        // SAFETY: it is leaked, and only this schedule has it.
        let collector = unsafe { free_after_schedule(Collector::new(world::unwatched_buffers())) };
        // Growing the pool ahead would only add steps.
        collector.note_exit();
        Self { collector, capture }
    }

    fn lane(self) -> &'static Lane {
        // SAFETY: it is leaked, and only this schedule has it.
        unsafe { free_after_schedule(self.collector.new_lane()) }
    }

    fn sweep_once(self) -> JoinHandle<()> {
        spawn(move || self.collector.drain())
    }

    fn catch_up(self, signal: Signal) {
        if self.collector.may_watch(signal.handle()) {
            self.collector.catch_up(signal.handle());
        }
    }

    fn wait(self, signal: Signal) {
        loop {
            let value = signal.value();
            self.catch_up(signal);
            if value <= 0 {
                return assert_eq!(value, 0);
            }
            yield_now();
        }
    }

    fn destroy(self, signal: Signal) {
        self.catch_up(signal);
        if self.collector.may_watch(signal.handle()) {
            self.collector.forget(signal.handle());
        }
        RUNTIME.destroy_signal(signal);
    }

    /// Exactly these kernels are in the capture, each once and with its own stamps.
    #[track_caller]
    fn assert_recorded(self, sequences: &[u64]) {
        let mut found = self.capture.completions.lock().clone();
        found.sort();
        let wanted = sequences.iter().map(|&sequence| {
            let Stamps { start, end } = stamps(sequence);
            Completion::BootNanos { start, end }.record(LaneId::default(), sequence)
        });
        assert_eq!(found, Vec::from_iter(wanted));
    }
}

#[test]
fn a_kept_signal_seen_complete_has_its_queue_in_the_capture() {
    check(|| {
        let process = Process::start();
        let (lane, done) = (process.lane(), Signal::new(1));
        let packets = [submit(lane, 1, None), submit(lane, 2, Some(done))];
        assert_eq!(packets[1].signal.handle(), done.handle());
        let threads = [spawn(|| packets.into_iter().for_each(Packet::end)), process.sweep_once()];
        process.wait(done);
        process.assert_recorded(&[1, 2]);
        process.destroy(done);
        join(threads);
        process.assert_recorded(&[1, 2]);
    });
}

#[test]
fn a_kept_signal_can_be_reused_or_destroyed_without_a_call_that_we_see_it_complete_in() {
    check(|| {
        let process = Process::start();
        let (lane, done) = (process.lane(), Signal::new(1));
        let first = submit(lane, 1, Some(done));
        let sweep = process.sweep_once();
        first.end();
        done.set_value(1);
        submit(lane, 2, Some(done)).end();
        process.destroy(done);
        process.assert_recorded(&[1, 2]);
        join([sweep]);
    });
}

#[test]
fn a_swapped_signal_is_completed_once_for_each_packet_and_gets_the_last_stamps() {
    check(|| {
        let process = Process::start();
        let (lane, counter) = (process.lane(), Signal::new(2));
        let packets = [1, 2].map(|sequence| submit(lane, sequence, Some(counter)));
        assert!(packets.iter().all(|packet| packet.signal.handle() != counter.handle()));
        let threads = [spawn(|| packets.into_iter().for_each(Packet::end)), process.sweep_once()];
        process.wait(counter);
        process.assert_recorded(&[1, 2]);
        assert_eq!(counter.packet_stamps(), stamps(2));
        process.destroy(counter);
        join(threads);
    });
}

#[test]
fn a_signal_kept_on_one_queue_and_swapped_on_another_mixes_up_no_stamps() {
    check(|| {
        let process = Process::start();
        let counter = Signal::new(1);
        let kept = submit(process.lane(), 1, Some(counter));
        counter.set_value(2);
        let swapped = submit(process.lane(), 2, Some(counter));
        let threads = [kept.run(), process.sweep_once()];
        swapped.end();
        process.wait(counter);
        process.assert_recorded(&[1, 2]);
        process.destroy(counter);
        join(threads);
    });
}

#[test]
fn a_signal_destroyed_while_its_packet_runs_is_never_touched_again() {
    check(|| {
        let process = Process::start();
        let counter = Signal::new(2);
        let threads = [submit(process.lane(), 1, Some(counter)).run(), process.sweep_once()];
        process.destroy(counter);
        join(threads);
        process.collector.drain();
        process.assert_recorded(&[1]);
    });
}

/// A lost wake-up shows as a deadlock, since nobody but the collector looks at these kernels.
#[test]
fn the_collector_never_sleeps_through_a_submission_or_a_stop() {
    for own_value in [None, Some(2)] {
        check(move || {
            let process = Process::start();
            let (lane, own) = (process.lane(), own_value.map(Signal::new));
            // As after earlier work, so that the collector is on its way to resting the lane and parking.
            lane.stir();
            let collector = spawn(move || process.collector.run());
            submit(lane, 1, own).end();
            process.capture.wait_for(1);
            process.collector.stop_thread();
            join([collector]);
            process.assert_recorded(&[1]);
            assert!(own.is_none_or(|own| own.value() == 1));
        });
    }
}
