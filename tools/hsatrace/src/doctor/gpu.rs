//! The self-test of one GPU: what the tracer assumes of it, then the tracer against the runtime.

use super::examiner::{Examiner, Traced};
use super::findings::{Findings, REPORT_IT, Verdict};
use super::probe::{self, Gpu, KERNEL_SYMBOL, Probe, ReadAhead, Timing, Work};
use crate::launch;
use anyhow::{Context, Result, bail, ensure};
use hsatrace_capture::Select;
use hsatrace_capture::event::{Event, Outcome};

/// The runtime knows a GPU's clock rate only roughly this soon after its start.
const DURATION_TOLERANCE: f64 = 0.05;
const DURATION_TOLERANCE_NS: f64 = 1000.0;
/// Some GPUs' clocks are reported to be 0.2 ms off the host's.
const CLOCK_TOLERANCE_NS: u64 = 1_000_000;

pub fn self_test(examiner: &Examiner, index: usize, gpu: &Gpu, findings: &mut Findings) {
    if !probe::has_kernel_for(&gpu.isa) {
        let reason = format!("the self-test has no kernel for {}; tracing may work", gpu.isa);
        findings.add("self-test", Verdict::not_checked(reason));
        return;
    }
    let untraced: Work = match examiner.untraced(Probe::Work(index)) {
        Ok(work) => work,
        Err(cause) => {
            let remedy = "if other programs work on this GPU, report this with --json";
            let detail = format!("a kernel and a copy fail even without tracing: {cause}");
            findings.add("untraced", Verdict::failed(detail, remedy));
            return;
        }
    };
    findings.add("untraced", Verdict::ok("a kernel and a copy run"));
    findings.add("stamps", stamps(&untraced));
    let may_shadow = findings.add("write index", write_index(examiner, index));
    let mut traced = None;
    for queues in ["shadow", "proxy"] {
        let verdict = match may_shadow || queues == "proxy" {
            true => front_end(examiner, index, queues, &mut traced),
            false => Verdict::not_checked("it rests on the write index"),
        };
        findings.add(queues, verdict);
    }
    if let Some((queues, traced)) = traced {
        let [host, gpu] = [
            (untraced.cost.launch_ns, traced.cost.launch_ns, "launch"),
            (untraced.cost.kernel_ns, traced.cost.kernel_ns, "empty kernel"),
        ]
        .map(|(without, with, what)| {
            format!("{without:.0} ns for each {what} untraced, {with:.0} ns with {queues}")
        });
        findings.add("host cost", Verdict::ok(host));
        findings.add("GPU cost", of_hardware(&gpu));
    }
}

/// A simulated GPU passes only because it was written to.
fn of_hardware(detail: &str) -> Verdict {
    match launch::is_simulated() {
        true => Verdict::not_checked("only a real GPU can show this"),
        false => Verdict::ok(detail),
    }
}

fn stamps(untraced: &Work) -> Verdict {
    match untraced.stamps_silent_signals {
        true => of_hardware("signals without an interrupt get time stamps"),
        false => Verdict::failed(
            "signals without an interrupt get no time stamps, so most kernels will have no times",
            REPORT_IT,
        ),
    }
}

fn write_index(examiner: &Examiner, index: usize) -> Verdict {
    let remedy = "set HSATRACE_QUEUES=proxy if that check is ok, and report this with --json";
    match examiner.untraced(Probe::ReadAhead(index)) {
        Ok(ReadAhead { ran_early: false }) => of_hardware("no packet runs before it is published"),
        Ok(_) => Verdict::failed("the GPU ran a packet beyond the queue's write index", remedy),
        Err(cause) => Verdict::failed(cause, remedy),
    }
}

/// Keeps the work of the first that passes.
fn front_end(
    examiner: &Examiner,
    index: usize,
    queues: &'static str,
    passed: &mut Option<(&'static str, Work)>,
) -> Verdict {
    let verdict = examiner.traced(Probe::Work(index), queues).and_then(|traced| {
        if traced.messages.contains("using shadow") {
            return Ok(Verdict::not_checked(traced.messages));
        }
        let agreement = compare(&traced)?;
        passed.get_or_insert((queues, traced.answer));
        Ok(Verdict::ok(agreement))
    });
    verdict.unwrap_or_else(|cause| Verdict::failed(cause, REPORT_IT))
}

fn compare(Traced { answer: work, capture, messages }: &Traced<Work>) -> Result<String> {
    let capture = capture.as_ref().with_context(|| format!("there is no capture. {messages}"))?;
    let (mut kernels, mut copies) = (Vec::new(), Vec::new());
    capture.read(Select { kernels: true, copies: true, ..Select::default() }, |event| {
        match event {
            Event::Dispatch(it) => kernels.push((it.id, it.outcome)),
            Event::Copy(it) => copies.push((it.origin.submit_ns, it.outcome)),
            _ => {}
        }
        Ok(())
    })?;
    let names = Vec::from_iter(capture.catalog().kernels.values().map(|it| it.symbol.as_str()));
    ensure!(names == [KERNEL_SYMBOL], "the kernel {KERNEL_SYMBOL} was recorded as {names:?}");
    let kernels_off = compare_each("kernels", kernels, &work.kernels)?;
    let off = kernels_off.max(compare_each("copies", copies, &work.copies)?);
    Ok(format!(
        "{} kernels and {} copies are timed, within {off} ns of the runtime's durations",
        work.kernels.len(),
        work.copies.len()
    ))
}

/// `recorded` has a key that gives the order of submission. Returns the largest difference.
fn compare_each(what: &str, mut recorded: Vec<(u64, Outcome)>, ran: &[Timing]) -> Result<u64> {
    ensure!(
        recorded.len() == ran.len(),
        "{} of {} {what} were recorded",
        recorded.len(),
        ran.len()
    );
    recorded.sort_by_key(|(key, _)| *key);
    let mut largest = 0;
    for ((_, outcome), timing) in recorded.into_iter().zip(ran) {
        let Outcome::Timed(span) = outcome else { bail!("some {what} have no times") };
        let early = timing.after_ns.saturating_sub(span.start_ns);
        let outside = early.max(span.end_ns.saturating_sub(timing.before_ns));
        ensure!(outside <= CLOCK_TOLERANCE_NS, "some {what} lie {outside} ns from when they ran");
        if let Some(theirs) = timing.runtime_ns {
            let ours = span.duration_ns();
            let allowed = DURATION_TOLERANCE_NS + DURATION_TOLERANCE * theirs as f64;
            ensure!(
                ours.abs_diff(theirs) as f64 <= allowed,
                "one of the {what} took {ours} ns, but {theirs} ns by the runtime"
            );
            largest = largest.max(ours.abs_diff(theirs));
        }
    }
    Ok(largest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hsatrace_capture::event::Span;

    #[test]
    fn missing_misplaced_and_mistimed_work_is_told_apart() {
        let ran = [Timing { after_ns: 5_000_000, before_ns: 6_000_000, runtime_ns: Some(9000) }];
        let check = |start_ns: u64, duration: u64| {
            let span = Span { start_ns, end_ns: start_ns + duration };
            compare_each("kernels", vec![(1, Outcome::Timed(span))], &ran)
        };
        assert_eq!(check(5_500_000, 9020).unwrap(), 20);
        for (result, cause) in [
            (compare_each("kernels", vec![], &ran), "0 of 1 kernels"),
            (check(1_000_000, 9000), "4000000 ns from when"),
            (check(8_000_000, 9000), "2009000 ns from when"),
            (check(5_500_000, 18000), "took 18000 ns, but 9000 ns"),
        ] {
            assert!(result.unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
