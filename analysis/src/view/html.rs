//! The report as one page that needs nothing else.
//!
//! Text from the trace reaches the page only as JSON, and its script shows that only as text.

use super::{tables, text};
use crate::model::{Finding, Gpu, Report, Steps};
use serde_json::{Value, json};

const MOST_ROWS: usize = 2000;
const MOST_STEP_CHARTS: usize = 8;

pub fn render(report: &Report) -> String {
    let mut tables = tables::all(report);
    for table in tables.iter_mut().filter(|table| table.rows.len() > MOST_ROWS) {
        table.title += &format!(" (the first {MOST_ROWS} of {})", table.rows.len());
        table.rows.truncate(MOST_ROWS);
    }
    let finding = |finding: &Finding| {
        let Finding { title, evidence, remedy, .. } = finding;
        json!({"title": title, "stakes": text::stakes(report, finding), "evidence": evidence, "remedy": remedy})
    };
    let gpu = |(gpu, lanes): (&Gpu, _)| {
        let parts =
            [gpu.compute_ns, gpu.exposed_communication_ns, gpu.exposed_copy_ns, gpu.idle_ns];
        json!({"label": report.gpu_label(gpu), "parts": parts, "lanes": lanes})
    };
    let steps = |steps: &Steps| {
        let each = steps.each.iter().map(|step| [step.number as u64, step.duration_ns]);
        let label = format!("{} in {}", steps.name, report.processes[steps.process].label);
        json!({"label": label, "each": Vec::from_iter(each), "outliers": steps.outliers})
    };
    // A page is made to be passed on, and kernel arguments are the program's data.
    let mut faults = report.faults.clone();
    for fault in &mut faults {
        let queued = fault.queues.iter_mut().flat_map(|queue| &mut queue.packets);
        let launches = fault.running.iter_mut().chain(queued).filter_map(|it| it.launch.as_mut());
        launches.for_each(|launch| launch.arguments = None);
    }
    let data = json!({
        "heading": ([text::heading(report), report.errors.clone()].concat()),
        "incidents": [("Faults", text::faults(&faults)), ("Unfinished work", text::hangs(report))],
        "findings": Value::from_iter(report.findings.iter().map(finding)),
        "idleHint": text::idle_hint(report),
        "gpus": Value::from_iter(report.gpus.iter().zip(&report.timeline.gpus).map(gpu)),
        "names": report.timeline.names,
        "resolution": report.timeline.resolution_ns,
        "steps": Value::from_iter(report.steps.iter().take(MOST_STEP_CHARTS).map(steps)),
        "tables": tables,
        "footnote": text::APPROXIMATE,
    });
    format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        script = include_str!("page/page.js"),
        // Without `<`, no text can end the element or open a comment in it.
        data = data.to_string().replace('<', "\\u003c"),
    )
}
