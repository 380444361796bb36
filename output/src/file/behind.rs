//! Leaves the kernel's copying, up to half of an export's time, to a spare core.

use super::disk::Disk;
use crossbeam_channel::{Receiver, Sender, bounded};
use hsatrace_capture::with_signals_blocked;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::{io, panic};

const BUFFERS: usize = 4;

/// The threads of this process that format or write long files.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// One of those.
struct Busy;

impl Busy {
    fn new() -> Self {
        BUSY.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Relaxed);
    }
}

struct Helper {
    full: Sender<Vec<u8>>,
    empty: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<()>>,
}

/// Writes a long file, on a thread of its own if there is a core for one.
pub struct Behind {
    helper: Option<Helper>,
    _formatting: Busy,
}

impl Behind {
    pub fn start(disk: &Arc<Mutex<Disk>>) -> Self {
        let formatting = Busy::new();
        let has_core = thread::available_parallelism().is_ok_and(|n| BUSY.load(Relaxed) < n.get());
        Self { helper: has_core.then(|| help(disk.clone())).flatten(), _formatting: formatting }
    }

    /// False if there is no thread, or no longer: then `finish` has its error.
    pub fn send(&self, texts: [&[u8]; 2]) -> bool {
        let Some(Helper { full, empty, .. }) = &self.helper else { return false };
        empty.recv().is_ok_and(|mut buffer| {
            buffer.clear();
            texts.iter().for_each(|text| buffer.extend_from_slice(text));
            full.send(buffer).is_ok()
        })
    }

    /// Waits until all that was sent is written.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some(Helper { full, thread, .. }) = self.helper.take() else { return Ok(()) };
        drop(full);
        thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

/// An abandoned file must be gone before the process is.
impl Drop for Behind {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn help(disk: Arc<Mutex<Disk>>) -> Option<Helper> {
    let ((full, to_write), (written, empty)) = (bounded::<Vec<u8>>(BUFFERS), bounded(BUFFERS));
    (0..BUFFERS).for_each(|_| _ = written.send(Vec::new()));
    let busy = Busy::new();
    let run = move || {
        let _busy = busy;
        for buffer in to_write {
            disk.lock().write([&buffer, &[]])?;
            let _ = written.send(buffer);
        }
        Ok(())
    };
    let thread = with_signals_blocked(|| thread::Builder::new().spawn(run)).ok()?;
    Some(Helper { full, empty, thread })
}
