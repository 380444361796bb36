//! The waves of a fault or a snapshot.

use crate::tracer::Tracer;
use hsatrace_incident::Waves;
use hsatrace_incident::evidence::Incident;
use std::path::Path;

/// Runs on a thread of its own, under a time limit. `stem` is the report's path without `.json`,
/// unless the disk has refused that.
pub fn section(_: &'static Tracer, _: &Incident, _stem: Option<&Path>) -> Waves {
    Waves::missing("this version of hsatrace does not read them")
}
