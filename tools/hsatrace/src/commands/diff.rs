//! `hsatrace diff`.

use crate::analysing::{self, Analysing, Selection};
use crate::captures;
use anyhow::{Result, ensure};
use hsatrace_analysis::view::units::{brief, percent};
use hsatrace_analysis::{diff, view};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Diff {
    /// A capture or a folder. Alone, a folder whose last two runs are compared [default: the output folder]
    #[arg(value_name = "BEFORE")]
    before: Option<PathBuf>,
    /// A capture, or a folder to take the latest run from
    #[arg(value_name = "AFTER")]
    after: Option<PathBuf>,
    /// Exit with 1 if a kernel, all kernels or the steps got slower by more than this, as in 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Print every row as JSON
    #[arg(long)]
    json: bool,
    /// The most rows of each table on the terminal
    #[arg(long, value_name = "N", default_value_t = 10)]
    rows: usize,
    #[command(flatten)]
    analysing: Analysing,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let (digits, has_sign) = text.trim().strip_suffix('%').map_or((text, false), |it| (it, true));
    match digits.trim().parse::<f64>() {
        Ok(number) if !has_sign && number > 0.0 && number < 1.0 => Err(format!(
            "write {number}% or {}%, as this could be either",
            (number * 1e8).round() / 1e6
        )),
        Ok(number) if number >= 0.0 && number.is_finite() => Ok(number / 100.0),
        _ => Err("expected a percentage, as in 5% or 2.5%".into()),
    }
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let settings = self.analysing.settings.load()?;
        let [before, after] = match (self.before, self.after) {
            (Some(before), Some(after)) => {
                [Selection::of(&[before], &settings)?, Selection::of(&[after], &settings)?]
            }
            (folder, _) => captures::last_two_runs(folder, &settings)?,
        };
        let reports = [self.analysing.report(before, false)?, self.analysing.report(after, false)?];
        let diff = diff::compare(reports.each_ref(), self.fail_above);
        if self.json {
            analysing::print_json(&diff)?;
        } else {
            let text = view::diff::render(&diff, self.rows, analysing::width());
            analysing::print_text(&text)?;
        }

        let mut errors = [&reports[0].errors[..], &reports[1].errors].concat();
        if let Some(gate) = self.fail_above {
            for report in &reports {
                let (run, counts) = (&report.run, &report.counts);
                ensure!(counts.kernels > 0, "run {run} has no kernels, so the gate cannot pass");
                ensure!(counts.lost == 0, "run {run} lost records, so the gate cannot pass");
                ensure!(
                    report.faults.is_empty(),
                    "run {run} had a GPU fault, so the gate cannot pass"
                );
            }
            let told =
                |name: &String| format!("slower by more than {}: {}", percent(gate), brief(name));
            errors.extend(diff.regressions.iter().map(told));
        }
        Ok(analysing::end_with(&errors))
    }
}
