//! Creates the capture on a thread of its own, so that a stalled disk does not hold up `hsa_init`.

use crate::failure::guard;
use crossbeam_channel::Receiver;
use hsatrace_capture::catalog::Process;
use hsatrace_capture::control::Listener;
use hsatrace_capture::{Buffers, Definition, Limits, Start, Writer};
use hsatrace_config::{BufferPlace, Claim, Job, Settings};
use std::sync::Arc;
use std::time::Duration;

/// After this, recording begins without the capture, in shared memory.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Opened {
    pub writer: Writer,
    pub listener: Option<Listener>,
}

pub enum Opening {
    Done(Box<Opened>),
    Late(Receiver<Result<Opened, String>>),
}

impl Opening {
    pub fn begin(
        settings: Settings,
        job: Job,
        process: Process,
    ) -> Result<(Self, &'static Buffers), String> {
        let failed = |cause| format!("cannot start a capture: {cause}");
        let start = Arc::new(Start::new().map_err(failed)?);
        let (sender, outcome) = crossbeam_channel::bounded(1);
        let shared = start.clone();
        let run = move || {
            guard(move || {
                let _ = sender.send(open(&shared, &settings, &job, process));
                // Here, because another run's disk may be stalled too.
                hsatrace_capture::seal_abandoned();
            });
        };
        hsatrace_collector::spawn("hsatrace-open", run).map_err(failed)?;
        let opening = match outcome.recv_timeout(PATIENCE) {
            Ok(opened) => Self::Done(Box::new(opened?)),
            Err(_) => Self::Late(outcome),
        };
        Ok((opening, start.buffers().map_err(failed)?))
    }

    pub fn wait(self) -> Result<Opened, String> {
        match self {
            Self::Done(opened) => Ok(*opened),
            Self::Late(outcome) => outcome.recv().map_err(|_| "cannot start a capture")?,
        }
    }
}

fn open(start: &Start, settings: &Settings, job: &Job, process: Process) -> Result<Opened, String> {
    let Claim { file, path } = settings.claim_capture(job).map_err(|e| e.to_string())?;
    let limits = Limits {
        disk_reserve: settings.disk_reserve,
        keep_last: settings.keep_last,
        has_buffers_off_disk: settings.buffers == BufferPlace::Shm,
    };
    let first = Definition::Process(process);
    let writer = start.writer(file, path.clone(), limits, first).map_err(|cause| {
        let _ = std::fs::remove_file(&path);
        format!("cannot write {}: {cause}", path.display())
    })?;
    // Now, so that a program can be reached as soon as its `hsa_init` has returned.
    Ok(Opened { listener: Listener::create(&path).ok(), writer })
}
