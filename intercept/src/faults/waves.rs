//! The waves of a fault or a snapshot.

use super::stepping;
use crate::topology::driver_descriptor;
use crate::tracer::Tracer;
use hsatrace_incident::evidence::Incident;
use hsatrace_incident::model::Hex;
use hsatrace_incident::{WaveGroup, Waves};
use hsatrace_output::names::demangle;
use hsatrace_waves::code::{Symbols, location};
use hsatrace_waves::group::group;
use hsatrace_waves::{Ids, Snapshot};
use parking_lot::Mutex;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::fd::RawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// These two leave time for grouping within `LONG_STEP`.
const COPYING: Duration = Duration::from_secs(5);
const COPYING_AND_SAVING: Duration = Duration::from_secs(9);
/// After a fault nothing moves, so one is enough.
const SAMPLES_ON_REQUEST: u32 = 3;
const MOST_GROUPS: usize = 100;

/// Runs on a thread of its own, under a time limit. `stem` is the report's path without `.json`,
/// unless the disk has refused that.
pub fn section(tracer: &'static Tracer, incident: &Incident, stem: Option<&Path>) -> Waves {
    let start = Instant::now();
    let is_on_request = *incident == Incident::Snapshot;
    if !is_on_request {
        stepping::interrupt("the GPU has reported an error");
    }
    let taken = at_the_driver(Duration::ZERO, |driver, ids| {
        let (samples, ids) =
            if is_on_request { (SAMPLES_ON_REQUEST, Some(ids)) } else { (1, None) };
        hsatrace_waves::take(driver, samples, ids, start + COPYING)
    });
    let snapshot = match taken {
        Err(_) if stepping::is_under_way() => {
            return Waves::missing("`hsatrace step` is under way");
        }
        Ok(snapshot) => snapshot,
        Err(cause) => return Waves::missing(cause),
    };
    let mut waves = summarize(&snapshot);
    // Without waves, the bytes matter only if we could not decode them.
    if let Some(stem) = stem.filter(|_| waves.count > 0 || !waves.notes.is_empty()) {
        let (path, reserve) = (stem.with_added_extension("core"), tracer.settings.disk_reserve);
        let time_left = COPYING_AND_SAVING.saturating_sub(start.elapsed());
        match super::within(time_left, move || save(&snapshot, path, reserve)) {
            Some(Ok(path)) => waves.snapshot = Some(path.to_string_lossy().into()),
            Some(Err(cause)) => waves.notes.insert(0, format!("they could not be saved: {cause}")),
            None => waves.notes.insert(0, "they could not be saved in time".into()),
        }
    }
    waves
}

/// The driver allows one debugger at a time.
pub fn at_the_driver<T, E: ToString>(
    patience: Duration,
    work: impl FnOnce(RawFd, &mut Ids) -> Result<T, E>,
) -> Result<T, String> {
    static IDS: Mutex<Option<Ids>> = Mutex::new(None);
    let mut ids =
        IDS.try_lock_for(patience).ok_or("the driver has not answered an earlier request")?;
    let driver = driver_descriptor().ok_or("the process does not have /dev/kfd open")?;
    work(driver, ids.get_or_insert_default()).map_err(|cause| cause.to_string())
}

fn summarize(snapshot: &Snapshot) -> Waves {
    let (decoded, symbols) = (snapshot.decode(), Symbols::of(&snapshot.code_objects));
    let groups = group(&decoded.waves, &symbols).into_iter().take(MOST_GROUPS).map(|group| {
        let kernel = group.kernel.map(demangle);
        WaveGroup {
            count: group.waves.len(),
            state: group.state.words(),
            pc: Hex(group.pc),
            location: location(kernel.as_deref(), group.offset, group.pc),
            kernel,
            first_wave: decoded.waves[group.waves[0]].id as usize,
            code: Vec::new(),
        }
    });
    let (count, groups) = (decoded.waves.len(), groups.collect());
    Waves { count, groups, notes: decoded.problems, ..Waves::default() }
}

/// For the owner alone, since registers are the program's data. It gets its name when it is whole.
pub fn save(snapshot: &Snapshot, path: PathBuf, reserve: u64) -> io::Result<PathBuf> {
    let partial = path.with_added_extension("partial");
    // A copy is never descriptor 0, 1 or 2, to which a program writes even if they were closed.
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial)?.try_clone();
    let saved = file.and_then(|file| {
        hsatrace_capture::keep_reserve(&file, reserve, snapshot.bytes() as u64)?;
        snapshot.write(BufWriter::new(file))?;
        fs::rename(&partial, &path)
    });
    saved.map(|()| path).inspect_err(|_| _ = fs::remove_file(&partial))
}
