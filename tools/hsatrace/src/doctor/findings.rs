//! The doctor's results, as lines while it works or as JSON at the end.

use super::probe::Gpu;
use crate::launch;
use anyhow::Result;
use hsatrace_output::summary::{counted, printable};
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub const REPORT_IT: &str = "report this, with the output of: hsatrace doctor --json";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    NotChecked,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Verdict {
    status: Status,
    detail: String,
    remedy: Option<String>,
}

impl Verdict {
    pub fn ok(detail: impl Display) -> Self {
        Self { status: Status::Ok, detail: detail.to_string(), remedy: None }
    }

    pub fn not_checked(reason: impl Display) -> Self {
        Self { status: Status::NotChecked, ..Self::ok(reason) }
    }

    pub fn warning(detail: impl Display, remedy: &str) -> Self {
        Self { status: Status::Warning, ..Self::failed(detail, remedy) }
    }

    pub fn failed(detail: impl Display, remedy: &str) -> Self {
        Self { status: Status::Failed, remedy: Some(remedy.into()), ..Self::ok(detail) }
    }

    /// With its remedy, if it failed.
    pub fn failure(&self) -> Option<String> {
        let remedy = self.remedy.as_ref().filter(|_| self.status == Status::Failed)?;
        Some(format!("{}; {remedy}", self.detail))
    }
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    gpu: Option<usize>,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
pub struct Findings {
    hsatrace: &'static str,
    linux: String,
    simulated: bool,
    gpus: Vec<Gpu>,
    checks: Vec<Finding>,
    #[serde(skip)]
    is_json: bool,
}

impl Findings {
    pub fn new(is_json: bool) -> Self {
        Self {
            hsatrace: env!("CARGO_PKG_VERSION"),
            linux: rustix::system::uname().release().to_string_lossy().into(),
            simulated: launch::is_simulated(),
            gpus: Vec::new(),
            checks: Vec::new(),
            is_json,
        }
    }

    /// The findings that follow are about this one.
    pub fn turn_to_gpu(&mut self, index: usize, gpu: &Gpu) {
        self.print("");
        self.print(format_args!("GPU {index}: {}, {}", gpu.isa, gpu.product));
        self.gpus.push(gpu.clone());
    }

    /// Returns false if it failed.
    pub fn add(&mut self, check: &'static str, verdict: Verdict) -> bool {
        let status = verdict.status;
        let label = match status {
            Status::Ok => "ok",
            Status::NotChecked => "not checked",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        self.print(format_args!("{label:<12} {check:<12} {}", verdict.detail));
        if let Some(remedy) = &verdict.remedy {
            self.print(format_args!("{:<25} remedy: {remedy}", ""));
        }
        self.checks.push(Finding { check, gpu: self.gpus.len().checked_sub(1), verdict });
        status != Status::Failed
    }

    pub fn conclude(self) -> Result<ExitCode> {
        let count = |status| self.checks.iter().filter(|it| it.verdict.status == status).count();
        let checks = |count: usize| counted(count as u64, "check", "checks");
        self.print("");
        self.print(match (count(Status::Failed), count(Status::NotChecked)) {
            (0, 0) => "Tracing works here.".into(),
            (0, open) => format!("Nothing failed, but {} could not be made.", checks(open)),
            (failed, _) => format!("{} failed.", checks(failed)),
        });
        if self.is_json {
            writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&self)?)?;
        }
        Ok(ExitCode::from(u8::from(count(Status::Failed) > 0)))
    }

    /// A closed stream must not change the exit status.
    fn print(&self, line: impl Display) {
        if !self.is_json {
            let _ = writeln!(io::stdout(), "{}", printable(&line.to_string()));
        }
    }
}
