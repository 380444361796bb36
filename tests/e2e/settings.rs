//! Each setting, through the real library. `output`, `name`, `format` and `trace` are in `launcher`
//! and `outputs`, `queues` is in every `verify`, and the rest are in `control`, `records` and
//! `flight_recorder`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use hsatrace_capture::read_process;
use hsatrace_tests::{Run, Trace, Workload, newest_runtime, on_every_runtime};
use tempfile::TempDir;

use crate::commanded::{commanded, count, ctl, launches, step};

const ADVANCE: &str = "void physics::advance<float, 3>(float*, int)";

/// Twice: alpha, beta, `ADVANCE`, an allocation, a fill, a free and `hsa_status_string`.
fn mixed() -> Workload {
    Workload::new(newest_runtime(), "commanded.cpp mixed 2")
}

fn functions(trace: &Trace) -> Vec<String> {
    let names = trace.calls().into_iter().map(|call| call.text("Function").to_owned());
    BTreeSet::from_iter(names).into_iter().collect()
}

fn kernel_names(run: &Run) -> Vec<String> {
    run.trace().kernels().iter().map(|kernel| kernel.text("Kernel_Name").to_owned()).collect()
}

/// As an editor on Windows might save it.
fn untidy_file(name: &str, lines: &[&str]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, format!("\u{feff}\r\n {} \r\n", lines.join("\t\r\n\r\n  "))).unwrap();
    (folder, path)
}

#[test]
fn polling_is_recorded_only_on_request() {
    const POLL: &str = "hsa_queue_load_read_index_scacquire";
    assert_eq!(mixed().run().trace().calls_to(POLL), []);
    assert_eq!(mixed().set("api_include", "*").run().trace().calls_to(POLL).len(), 8);
}

#[test]
fn functions_are_chosen_by_name_glob_and_group_and_exclusion_wins() {
    let chosen = mixed().set("api_include", "hsa_status_string, hsa_queue_*e, @copy, @wait");
    let run = chosen.set("api_exclude", "*_index_*,@signal").run();
    assert_eq!(
        functions(&run.trace()),
        ["hsa_amd_memory_fill", "hsa_queue_create", "hsa_status_string"]
    );
}

on_every_runtime! {
    fn without_any_call_kernels_and_copies_keep_their_names_and_times(runtime) {
        Workload::new(runtime, "copies.cpp pipeline").set("api_exclude", "*").verify(10, |run| {
            assert_eq!((run.trace().calls(), run.trace().copies().len()), (vec![], 20));
        });
    }
}

#[test]
fn an_rcp_list_excludes_and_roctracer_xml_includes() {
    let left_out = ["hsa_queue_create", "hsa_signal_store_screlease", "hsa_executable_freeze"];
    let (_folder, list) = untidy_file("exclude.txt", &left_out);
    let run = mixed().set("api_filter_file", list).run();
    let mut expected = functions(&mixed().run().trace());
    assert_eq!(expected.extract_if(.., |name| left_out.contains(&name.as_str())).count(), 3);
    assert_eq!(functions(&run.trace()), expected);
    run.assert_trace_matches_log();

    let parameters = r#"<parameters api="hsa_queue_create, hsa_amd_memory_pool_allocate"/>"#;
    let (_folder, xml) =
        untidy_file("input.xml", &[r#"<trace name="HSA">"#, parameters, "</trace>"]);
    let run = mixed().set("api_filter_file", xml).run();
    assert_eq!(functions(&run.trace()), ["hsa_amd_memory_pool_allocate", "hsa_queue_create"]);
}

#[test]
fn kernels_are_chosen_by_name_and_the_rest_are_counted() {
    for (include, exclude, expected) in [
        ("beta", "", &[2, 5][..]),
        ("", "physics::*", &[1, 2, 4, 5]),
        ("advance<float, 3>, *a", "al?ha", &[2, 3, 5, 6]),
        ("gemm", "", &[]),
    ] {
        let workload = mixed().set("kernel_include", include).set("kernel_exclude", exclude);
        let run = workload.run();
        assert_eq!(launches(&run.trace()), expected);
        assert_eq!(count(run.only_message(), "filtered"), 6 - expected.len() as u64);
        let kernels = run.trace().kernels();
        assert!(kernels.iter().all(|it| it.number("Dispatch_Id") == it.number("Grid_Size_X")));
    }
}

#[test]
fn kernel_names_are_full_short_or_mangled() {
    for (style, name) in
        [("", ADVANCE), ("short", "advance"), ("mangled", "_ZN7physics7advanceIfLi3EEEvPT_i.kd")]
    {
        assert_eq!(kernel_names(&mixed().set("kernel_names", style).run())[2], name);
    }
}

#[test]
fn max_api_calls_is_exact_with_many_threads() {
    for limit in [0, 1, 12_345] {
        let workload = Workload::new(newest_runtime(), "calls.cpp threads 16 2000");
        let run = workload.set("max_api_calls", limit.to_string()).set("format", "csv").run();
        assert_eq!(run.trace().calls().len(), limit);
        assert!(run.only_message().contains("max_api_calls was reached"));
    }
    let run = mixed().launched(&["--max-api-calls", "5"]).run();
    run.assert_trace_matches_log();
    assert!(run.trace().calls().len() == 5 && run.stderr.contains("max_api_calls was reached"));
    assert!(!mixed().set("max_api_calls", "9999").run().stderr.contains("max_api_calls"));
}

#[test]
fn delay_and_duration_choose_one_stretch() {
    const DELAY_NS: u64 = 300_000_000;
    const DURATION_NS: u64 = 2_000_000_000;
    let mut program = commanded().set("delay", "300ms").set("duration", "2s").spawn();
    // Until it has stopped recording, however late a loaded machine lets that happen.
    let launched = loop {
        let launched = step(&mut program, "mixed 1").number("launched");
        let status = ctl(program.output(), "status").remove(0);
        if status.contains(": paused") && count(&status, "call") > 0 {
            break launched;
        }
    };
    let last = step(&mut program, "mixed 1").number("launched");
    let run = program.finish().assert_success();

    let (trace, numbers) = (run.trace(), launches(&run.trace()));
    let began_ns = read_process(&trace.capture()).unwrap().start_ns;
    let submitted = trace.kernels().into_iter().map(|kernel| kernel.number("Submit_Timestamp"));
    assert!(submitted.min().unwrap() >= began_ns + DELAY_NS);
    assert!(numbers.iter().copied().eq(numbers[0]..=numbers[numbers.len() - 1]));
    assert!(numbers[numbers.len() - 1] <= launched);
    assert!(
        run.reports("done").pop().unwrap().number("before") >= began_ns + DELAY_NS + DURATION_NS
    );
    let recorded = (numbers.len() + trace.copies().len()) as u64;
    assert_eq!(recorded + count(run.only_message(), "filtered"), last / 3 * 4);
}

#[test]
fn collection_periods_record_in_turns() {
    let workload = commanded().set("collection_period", "300:2000:1,3600000:1:0");
    let mut program = workload.set("collection_period_unit", "msec").spawn();
    loop {
        step(&mut program, "mixed 1");
        let status = ctl(program.output(), "status").remove(0);
        if status.contains(": paused") && count(&status, "call") > 0 {
            break;
        }
    }
    let last = step(&mut program, "mixed 1").number("launched");
    let run = program.finish().assert_success();

    let began_ns = read_process(&run.trace().capture()).unwrap().start_ns;
    assert!(run.trace().calls().iter().all(|call| call.start() >= began_ns + 300_000_000));
    assert!(!launches(&run.trace()).contains(&last));
}

#[test]
fn resume_overrules_a_delay() {
    let mut program = commanded().set("delay", "1h").spawn();
    step(&mut program, "mixed 1");
    ctl(program.output(), "resume");
    step(&mut program, "mixed 1");
    assert_eq!(launches(&program.finish().assert_success().trace()), [4, 5, 6]);
}

#[test]
fn only_the_chosen_ranks_write_anything() {
    for (rank, is_traced) in [("0", true), ("2", false), ("4", true)] {
        let run = mixed().set("ranks", "0,3-5").env("OMPI_COMM_WORLD_RANK", rank).run();
        assert_eq!((run.output().exists(), !run.messages().is_empty()), (is_traced, is_traced));
        assert_eq!(run.log().dispatches().count(), 6);
    }
}

#[test]
fn without_copy_times_copies_are_listed_as_untimed() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").set("copy_times", "off").run();
    let (trace, untimed) = (run.trace(), run.trace().csv("unfinished"));
    assert_eq!((trace.kernels().len(), trace.copies().len(), untimed.len()), (10, 0, 20));
    assert!(
        untimed.iter().all(|copy| copy.text("Status") == "UNTIMED" && copy.number("Bytes") > 1000)
    );
}

#[test]
fn disk_reserve_stops_the_writing_and_says_so() {
    let run = mixed().set("disk_reserve", "1000TiB").run();
    assert_eq!(run.trace().kernels(), []);
    assert!(count(run.only_message(), "lost") > 6 && run.only_message().contains("disk_reserve"));
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file_and_the_capture_stores_the_result() {
    let lines = ["kernel_include = ['alpha']", "api_include = 'hsa_queue_create'"];
    let (_folder, file) = untidy_file("trace.toml", &lines);
    let from_file = mixed().set("config", file);
    let with_variable = from_file.clone().set("kernel_include", "beta");
    let with_flag = with_variable.clone().launched(&["--kernel-include", "advance"]);
    for (workload, stored, name) in [
        (from_file, "alpha", "alpha"),
        (with_variable, "beta", "beta"),
        (with_flag, "advance", ADVANCE),
    ] {
        let run = workload.run();
        assert_eq!(kernel_names(&run), [name, name]);
        assert_eq!(functions(&run.trace()), ["hsa_queue_create"]);
        assert_eq!(
            read_process(&run.trace().capture()).unwrap().settings["kernel_include"],
            stored
        );
    }
}

#[test]
fn a_bad_setting_stops_the_launcher_and_the_library_says_the_same_and_goes_on() {
    let (_folder, toml) = untidy_file("trace.toml", &["queues = 'shadow'", "api_inclde = '*'"]);
    let (_folder, list) = untidy_file("exclude.txt", &["hsa_queue_create", "hsa_queue_destory"]);
    for (key, value, words) in [
        ("config", toml, ["trace.toml:4", "did you mean api_include?"]),
        ("api_filter_file", list, ["exclude.txt:4", "did you mean hsa_queue_destroy?"]),
        ("api_exclude", "cuda*".into(), ["HSATRACE_API_EXCLUDE", "matches no function"]),
        ("max_api_call", "5".into(), ["HSATRACE_MAX_API_CALL", "HSATRACE_MAX_API_CALLS?"]),
        ("delay", "5".into(), ["HSATRACE_DELAY", "with a unit"]),
    ] {
        let workload = mixed().set(key, value);
        let refused = workload.clone().launched(&[]).spawn().finish();
        assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(2), ""));
        let message = refused.only_message();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");

        let run = workload.run();
        assert_eq!(run.messages()[0], message);
        run.assert_trace_matches_log();
    }
}

on_every_runtime! {
    fn hidden_gpus_shift_the_index_but_not_the_node_or_the_pci_address(runtime) {
        let workload = Workload::new(runtime, "queues.cpp every_gpu 1").env("ROCR_VISIBLE_DEVICES", "3,1");
        let run = workload.sim(|sim| (sim.cpu_nodes, sim.gpus) = (2, 4)).run();
        let agents = run.trace().csv("agent_info");
        let shown = agents.iter().map(|agent| ["Gpu_Index", "Node_Id", "Pci_Address"].map(|column| agent.text(column)));
        assert_eq!(
            Vec::from_iter(shown),
            [["", "0", ""], ["", "1", ""], ["0", "5", "0000:13:00.0"], ["1", "3", "0000:11:00.0"]]
        );
        let used = BTreeSet::from_iter(run.log().dispatches().map(|entry| entry.gpu));
        assert_eq!((used, run.trace().kernels().len()), ([1, 3].into(), 40));
    }
}
