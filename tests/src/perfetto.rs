//! Perfetto's own trace processor, as an independent reader of our timelines.

use std::path::Path;
use std::process::Command;

use hsatrace_test_runtimes::{PERFETTO, perfetto_engine, workspace};
use serde_json::{Map, Value};

use crate::process::output_of;
use crate::{Row, tally};

/// Loads `trace` and returns each query's rows, or `None` if Perfetto is not installed.
/// Fails if Perfetto reports an error or a loss, or leaves a slice open.
pub fn query<const N: usize>(trace: &Path, queries: [&str; N]) -> Option<[Vec<Row>; N]> {
    const PROBLEMS: &str = "
        select name, value from stats where severity in ('error', 'data_loss') and value > 0
        union all select name, dur from slice where dur < 0";
    let mut node = Command::new("node");
    node.arg(workspace().join("tests/perfetto/query.mjs")).arg(perfetto_engine()?).arg(trace);
    tally::count(PERFETTO);
    let output = output_of(node.arg(PROBLEMS).args(queries));
    let mut results = output.lines().map(rows);
    assert_eq!(results.next().unwrap(), [], "Perfetto's complaints about {}", trace.display());
    Some(queries.map(|_| results.next().unwrap()))
}

fn rows(line: &str) -> Vec<Row> {
    let objects: Vec<Map<String, Value>> = serde_json::from_str(line).unwrap();
    let row = |object: &Map<String, Value>| {
        object.iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap_or(""))).collect()
    };
    objects.iter().map(row).collect()
}
