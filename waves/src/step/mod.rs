//! Steps one wave of this process, from where it is or from a breakpoint.
//!
//! The whole plan is carried out here, so that no wave ever waits for another process or a disk.

mod breakpoints;
mod crowd;
mod dialogue;
mod difference;
mod session;
mod target;

pub use dialogue::{Ending, Event, MOST_STEPS, Message, Plan, Transcript};
pub use session::{Observer, run};

use crate::driver::Refusal;
use crate::edit::Edit;
use crate::family::Family;
use crate::take::take_code;
use crate::{Memory, Snapshot};
use std::io;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

const COPYING: Duration = Duration::from_secs(20);

/// Checks that this process can be stepped, and returns only its GPUs and its code objects: all of
/// them, or those that waves are in.
pub fn prepare(driver: RawFd, wants_all_code: bool) -> Result<Snapshot<'static>, Failure> {
    let snapshot = take_code(driver, wants_all_code, Instant::now() + COPYING)?;
    for device in snapshot.queues.iter().filter_map(|queue| snapshot.device_of(queue)) {
        if Family::of(device.gfx_version).is_none_or(|family| family.read_only.is_none()) {
            return Err(Failure::UnsupportedGpu(device.architecture()));
        }
    }
    match snapshot.handler_version() {
        version if !Edit::HANDLERS.contains(&version) => Err(Failure::UnsupportedHandler(version)),
        _ => Ok(Snapshot { queues: Vec::new(), memory: Memory::default(), ..snapshot }),
    }
}

/// `None` while the plan goes on.
type Verdict = Result<Option<Ending>, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot reach the process's memory: {0}")]
    Memory(#[from] io::Error),
    #[error("waves of {0} cannot be stepped, only those of gfx900 to gfx950")]
    UnsupportedGpu(String),
    #[error("the runtime's trap handler has version {0}; stepping needs that of ROCr 6.2 to 7.2")]
    UnsupportedHandler(u32),
    #[error("{0}")]
    Incomplete(String),
    #[error("there is no wave {0}: it has ended, or no snapshot has shown it")]
    UnknownWave(u32),
    #[error("no breakpoint can be put at {0:#x}: {1}")]
    BadBreakpoint(u64, &'static str),
    #[error("cannot set {0}: {1}")]
    BadChange(String, String),
    #[error("wave {0} has stopped by itself ({1}), and is left to the runtime")]
    ForeignStop(u32, String),
    #[error("the breakpoint stopped no wave within {0:?}; {1} passed it")]
    NotReached(Duration, u64),
    #[error("wave {0} did not advance within {1:?}: {2}")]
    Stalled(u32, Duration, &'static str),
    #[error("the program has shut the runtime down")]
    ShutDown,
    #[error("interrupted, since {0}")]
    Interrupted(&'static str),
    #[error("the program could not be restored, and may hang or abort: {0}")]
    NotRestored(Box<Failure>),
}
