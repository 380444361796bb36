//! Will tracing work here, and if not, why.
//!
//! Whatever touches the runtime is a [`Probe`] in a child process, so that a crash or a hang
//! becomes a finding.

mod examiner;
mod findings;
mod gpu;
mod machine;
mod probe;

pub use examiner::Examiner;
pub use findings::Findings;
pub use machine::driver;
pub use probe::Probe;

use findings::Verdict;
use probe::{Located, Survey};

pub fn examine(examiner: &Examiner, findings: &mut Findings) {
    machine::check_settings(findings);
    machine::check_neighbours(findings);
    let prerequisites = [
        findings.add("library", machine::library()),
        findings.add("driver", driver()),
        findings.add("runtime", runtime(examiner)),
    ];
    let survey = (prerequisites == [true; 3]).then(|| survey(examiner, findings)).flatten();
    let Some(Survey { gpus }) = survey else {
        findings.add("self-test", Verdict::not_checked("a check above failed"));
        return;
    };
    for (index, gpu) in gpus.iter().enumerate() {
        findings.turn_to_gpu(index, gpu);
        gpu::self_test(examiner, index, gpu, findings);
    }
}

fn runtime(examiner: &Examiner) -> Verdict {
    match examiner.untraced(Probe::Locate) {
        Ok(Located { path }) => Verdict::ok(path),
        Err(cause) => Verdict::failed(
            cause,
            "load your ROCm module, set ROCM_PATH, or name libhsa-runtime64.so with --runtime",
        ),
    }
}

/// `None` if the runtime has no GPU, or does not let itself be traced.
fn survey(examiner: &Examiner, findings: &mut Findings) -> Option<Survey> {
    let survey = examiner.untraced::<Survey>(Probe::Survey);
    let verdict = match &survey {
        Ok(Survey { gpus }) if gpus.is_empty() => Verdict::failed(
            "the runtime shows no GPU",
            "check ROCR_VISIBLE_DEVICES, and that the job or container was given a GPU",
        ),
        Ok(Survey { gpus }) => {
            Verdict::ok(Vec::from_iter(gpus.iter().map(|gpu| gpu.isa.as_str())).join(", "))
        }
        Err(cause) => Verdict::failed(
            format!("the runtime does not start, even untraced: {cause}"),
            "check that the job or container was given a GPU, and that rocminfo works",
        ),
    };
    (findings.add("GPUs", verdict) && findings.add("loading", loading(examiner)))
        .then_some(survey.ok()?)
}

fn loading(examiner: &Examiner) -> Verdict {
    match examiner.traced::<Survey>(Probe::Survey, "shadow") {
        Ok(traced) if traced.capture.is_some() => {
            Verdict::ok("the runtime loads the tracer, which knows the layout of its tables")
        }
        Ok(traced) if traced.messages.is_empty() => Verdict::failed(
            "the runtime skipped the tracer",
            "see that nothing changes HSA_TOOLS_LIB; try HSA_TOOLS_DISABLE_REGISTER=1",
        ),
        Ok(traced) => Verdict::failed(
            format!("the tracer did not start: {}", traced.messages),
            "install the newest hsatrace; if that does not help, report this with --json",
        ),
        Err(cause) => Verdict::failed(cause, findings::REPORT_IT),
    }
}
