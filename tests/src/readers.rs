//! pandas, DuckDB and other programs of other people, as independent readers of our exports.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use hsatrace_test_runtimes::{PYTHON_READERS, installed_marker, readers_folder, workspace};

use crate::process::output_of;
use crate::tally;

/// For each kind of record, how many there are and their nanoseconds.
pub type Totals = BTreeMap<String, [u64; 2]>;

/// What a function of `tests/readers/read.py` finds, or `None` if the readers are not installed.
pub fn totals(reader: &str, path: &Path) -> Option<Totals> {
    let folder = readers_folder();
    installed_marker(&folder).exists().then(|| {
        tally::count(PYTHON_READERS);
        let mut python = Command::new("python3");
        python.arg(workspace().join("tests/readers/read.py")).arg(reader).arg(path);
        let paths = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let paths = std::env::split_paths(&paths).filter(|path| path.is_absolute());
        python.env("PYTHONPATH", std::env::join_paths([folder].into_iter().chain(paths)).unwrap());
        serde_json::from_str(output_of(&mut python).lines().last().unwrap()).unwrap()
    })
}
