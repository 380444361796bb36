//! `hsatrace doctor`.

use crate::doctor::{self, Examiner, Findings, Probe};
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Doctor {
    /// Print JSON, to paste into a bug report
    #[arg(long)]
    json: bool,
    /// The libhsa-runtime64.so that your program uses, as in PyTorch's wheel
    /// [default: from the library path, $ROCM_PATH or /opt/rocm]
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// The time limit of each test
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = hsatrace_config::parse_time)]
    timeout: Duration,
    /// Makes this process one of the doctor's children.
    #[arg(long, hide = true, value_parser = |text: &str| serde_json::from_str::<Probe>(text))]
    probe: Option<Probe>,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(probe) = self.probe {
            probe.answer(self.runtime)?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut findings = Findings::new(self.json);
        doctor::examine(&Examiner { runtime: self.runtime, limit: self.timeout }, &mut findings);
        findings.conclude()
    }
}
