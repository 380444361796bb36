//! Reads a trace's files as a user's script would: by file name and column name.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const CAPTURE: &str = "capture.htr";

/// A line of a CSV file, or a workload's report.
#[derive(Clone, Debug, PartialEq)]
pub struct Row(BTreeMap<String, String>);

impl Row {
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        let Some(text) = self.0.get(column) else { panic!("no {column} in {self:?}") };
        text
    }

    #[track_caller]
    pub fn number(&self, column: &str) -> u64 {
        let Ok(number) = self.text(column).parse() else { panic!("bad {column} in {self:?}") };
        number
    }

    /// The columns `NAME_X`, `NAME_Y` and `NAME_Z`.
    pub fn xyz(&self, name: &str) -> [u32; 3] {
        ["X", "Y", "Z"].map(|axis| self.number(&format!("{name}_{axis}")).try_into().unwrap())
    }

    pub fn start(&self) -> u64 {
        self.number("Start_Timestamp")
    }

    pub fn end(&self) -> u64 {
        self.number("End_Timestamp")
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Row {
    fn from_iter<T: IntoIterator<Item = (&'a str, &'a str)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(column, text)| (column.into(), text.into())).collect())
    }
}

/// The files of one traced process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trace {
    /// The path of each file, up to and including the underscore after the name.
    prefix: String,
}

impl Trace {
    /// One for each capture in `folder` or below, in order of path.
    pub fn all_under(folder: &Path) -> Vec<Self> {
        let mut traces = Vec::new();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let path = entry.path();
            if entry.file_type().unwrap().is_dir() {
                traces.extend(Self::all_under(&path));
            } else if let Some(prefix) = path.to_str().unwrap().strip_suffix(CAPTURE) {
                traces.push(Self { prefix: prefix.into() });
            }
        }
        traces.sort();
        traces
    }

    /// The files whose paths begin with this and an underscore.
    pub fn named(prefix: &Path) -> Self {
        Self { prefix: format!("{}_", prefix.display()) }
    }

    /// The path of the file that ends in, for example, `"trace.json"`.
    pub fn file(&self, ending: &str) -> PathBuf {
        format!("{}{ending}", self.prefix).into()
    }

    pub fn capture(&self) -> PathBuf {
        self.file(CAPTURE)
    }

    /// The rows of, for example, `"agent_info"`. A kind with no records has no file.
    pub fn csv(&self, kind: &str) -> Vec<Row> {
        let path = self.file(&format!("{kind}.csv"));
        if !path.exists() {
            return Vec::new();
        }
        let mut reader = csv::Reader::from_path(path).unwrap();
        let columns = reader.headers().unwrap().clone();
        reader.records().map(|record| columns.iter().zip(&record.unwrap()).collect()).collect()
    }

    pub fn kernels(&self) -> Vec<Row> {
        self.csv("kernel_trace")
    }

    pub fn copies(&self) -> Vec<Row> {
        self.csv("memory_copy_trace")
    }

    /// The HSA calls.
    pub fn calls(&self) -> Vec<Row> {
        self.csv("hsa_api_trace")
    }

    pub fn calls_to(&self, function: &str) -> Vec<Row> {
        self.calls().into_iter().filter(|call| call.text("Function") == function).collect()
    }

    /// How the CSV files spell each GPU, such as `Agent 1`, in the simulator's order.
    pub fn gpus(&self) -> Vec<String> {
        let agents = self.csv("agent_info");
        let gpus = agents.iter().filter(|agent| agent.text("Agent_Type") == "GPU");
        gpus.map(|gpu| format!("Agent {}", gpu.number("Logical_Node_Id"))).collect()
    }
}
