//! `hsatrace query`.

use crate::analysing::{self, AnalysisSettings, Selection};
use crate::say;
use anyhow::{Result, ensure};
use hsatrace_analysis::query::{self, Error, Style};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

#[derive(clap::Args)]
#[command(override_usage = "hsatrace query [OPTIONS] [PATH]... <SQL>")]
pub struct Query {
    /// Captures or folders [default: the latest run], then a query on kernels, copies, calls and markers
    #[arg(value_name = "PATH|SQL", required = true)]
    words: Vec<OsString>,
    /// How to print the rows
    #[arg(short, long, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with_all = ["format", "csv"])]
    json: bool,
    /// The same as --format csv
    #[arg(long, conflicts_with = "format")]
    csv: bool,
    #[command(flatten)]
    settings: AnalysisSettings,
}

impl Query {
    pub fn run(mut self) -> Result<ExitCode> {
        let sql = self.words.pop().unwrap_or_default();
        ensure!(!Path::new(&sql).exists(), "{} is a path; the query comes last", sql.display());
        let (sql, settings) = (sql.to_string_lossy(), self.settings.load()?);
        let paths = Vec::from_iter(self.words.iter().map(PathBuf::from));
        let Selection { captures, errors } = Selection::of(&paths, &settings)?;
        let query = query::Query::prepare(&sql, &captures, &settings)?;
        let style = match self.format {
            _ if self.json => Style::Json,
            _ if self.csv => Style::Csv,
            Format::Table => Style::Table,
            Format::Csv => Style::Csv,
            Format::Json => Style::Json,
        };
        analysing::print(|out| {
            query.write(style, out).map_err(|error| match error {
                Error::Io(error) => error,
                other => io::Error::other(other),
            })
        })?;
        query.notes.iter().for_each(say);
        Ok(analysing::end_with(&[errors, query.errors].concat()))
    }
}
