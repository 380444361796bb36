//! `hsatrace env` in a job script.

use hsatrace_tests::{build, compile, newest_runtime, shell};

#[test]
fn its_variables_trace_each_program_from_any_folder() {
    let script = r#"
        mkdir "it's \$here" elsewhere; cp "$LIBRARY" "it's \$here"
        eval "$(HSATRACE_LIBRARY="it's \$here" hsatrace env -d 'my `traces`' -f csv)"
        cd elsewhere
        for run in 1 2; do hsatrace sim -- "$APP" callbacks; done"#;
    let app = compile::program(newest_runtime(), "hip.hip");
    let run = shell(script, &[("LIBRARY", &build().library), ("APP", &app)]).assert_success();
    let traces = run.traces();
    assert_eq!(traces.len(), 2);
    for trace in traces {
        assert!(trace.capture().starts_with(run.folder().join("my `traces`")));
        assert!(!trace.kernels().is_empty() && !trace.file("trace.json").exists());
    }
}
