//! Arguments and results, and the records other than kernels and copies.

use hsatrace_capture::Capture;
use hsatrace_tests::{
    CLOCK_TOLERANCE_NS, Row, Runtime, Trace, Workload, build, compile, newest_runtime,
    on_every_runtime,
};

use crate::commanded::export;

fn column<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row.text(name)).collect()
}

fn address(number: u64) -> String {
    format!("{number:#018x}")
}

on_every_runtime! {
    fn arguments_and_results_read_as_in_the_source(runtime) {
        let run = Workload::new(runtime, "records.cpp arguments").run();
        let (calls, handles) = (run.trace().calls(), &run.reports("handles")[0]);
        let [gpu, queue, doorbell] = ["gpu", "queue", "doorbell"].map(|name| handles.number(name));
        let assert_shows = |function: &str, result: &str, parts: &[&str]| {
            let named = Vec::from_iter(calls.iter().filter(|call| call.text("Function") == function));
            let shows = |call: &&Row| call.text("Result") == result && parts.iter().all(|part| call.text("Arguments").contains(part));
            assert!(named.iter().any(shows), "{parts:?} in {named:#?}");
        };
        let (ok, agent) = ("HSA_STATUS_SUCCESS", format!("agent={gpu:#x} (GPU 0)"));
        assert_shows("hsa_queue_create", ok, &[&agent, "size=1024, type=HSA_QUEUE_TYPE_MULTI", &format!("->{queue:#x} (queue 1)")]);
        assert_shows("hsa_signal_store_screlease", "", &[&format!("signal={doorbell:#x} (doorbell of queue 1), value=0")]);
        assert_shows("hsa_agent_get_info", ok, &[&agent, "attribute=HSA_AGENT_INFO_WAVEFRONT_SIZE", "->64"]);
        assert_shows("hsa_agent_get_info", ok, &["attribute=HSA_AGENT_INFO_NAME", "\"gfx90a\""]);
        assert_shows("hsa_signal_wait_scacquire", "-5", &["HSA_SIGNAL_CONDITION_LT", "=-4", "HSA_WAIT_STATE_BLOCKED"]);
        assert_shows("hsa_executable_get_symbol_by_name", "HSA_STATUS_ERROR_INVALID_SYMBOL_NAME", &[r#"symbol_name="no \"such\", kernel""#]);
    }

    fn allocations_and_frees_have_their_owner_size_and_call(runtime) {
        let mut workload = Workload::new(runtime, "records.cpp allocations");
        if runtime != Runtime::V5_2 {
            let stand_in = compile::tool(runtime, "virtual_memory");
            workload = workload.env("HSA_TOOLS_LIB", format!("{} {}", stand_in.display(), build().library.display()));
        }
        let run = workload.run();
        let (trace, allocated) = (run.trace(), run.reports("allocated"));
        let (rows, calls) = (trace.csv("memory_allocation_trace"), trace.calls());
        assert_eq!(allocated.len(), if runtime == Runtime::V5_2 { 3 } else { 4 });
        assert_eq!(rows.len(), 2 * allocated.len(), "the one that failed has no row");
        let expected = [
            ("Agent 1", "", ["hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free"]),
            ("Agent 0", "", ["hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free"]),
            ("Agent 0", "", ["hsa_memory_allocate", "hsa_memory_free"]),
            ("Agent 1", "VMEM_", ["hsa_amd_vmem_handle_create", "hsa_amd_vmem_handle_release"]),
        ];
        for ((pair, truth), (agent, kind, functions)) in rows.chunks(2).zip(allocated).zip(expected) {
            assert_eq!((pair[0].text("Agent_Id"), pair[0].text("Allocation_Size")), (agent, truth.text("bytes")));
            for ((row, operation), function) in pair.iter().zip(["ALLOCATE", "FREE"]).zip(functions) {
                assert_eq!(row.text("Operation"), format!("MEMORY_ALLOCATION_{kind}{operation}"));
                assert_eq!(row.text("Address"), address(truth.number("address")));
                let call = calls.iter().find(|call| call.text("Correlation_Id") == row.text("Correlation_Id")).unwrap();
                assert_eq!(call.text("Function"), function);
                assert!([call.start(), row.start(), row.end(), call.end()].is_sorted());
            }
        }
    }

    fn scratch_is_granted_and_taken_back_around_the_kernels_that_need_it(runtime) {
        Workload::new(runtime, "records.cpp scratch").verify(4, |run| {
            let (mut events, kernels) = (run.trace().csv("scratch_memory_trace"), run.trace().kernels());
            if runtime == Runtime::V5_2 {
                return assert_eq!(events, [], "it has no tools table");
            }
            events.sort_by_key(Row::start);
            let is_on = |event: &Row, queue| (event.text("Agent_Id"), event.text("Queue_Id")) == ("Agent 1", queue);
            // ROCm 7 also reports what it frees to make room, and when it destroys a queue.
            let is_extra = |event: &mut Row| event.text("Operation").ends_with("FREE") && event.number("Alloc_Flags") == 0;
            let extra = Vec::from_iter(events.extract_if(.., is_extra));
            if runtime == Runtime::V7_2 {
                assert!(is_on(&extra[0], "2") && is_on(&extra[extra.len() - 1], "1"), "{extra:?}");
            }
            let operations = ["SCRATCH_MEMORY_ALLOC", "SCRATCH_MEMORY_ALLOC", "SCRATCH_MEMORY_FREE"];
            assert_eq!(column(&events[..3], "Operation"), operations);
            assert_eq!(column(&events[..3], "Alloc_Flags"), ["0", "1", "1"]);
            assert!(events.len() == 4 && events[..3].iter().all(|event| is_on(event, "2")), "{events:?}");
            for (event, kernel) in [(&events[0], &kernels[0]), (&events[1], &kernels[2])] {
                assert!(event.number("Allocation_Size") >= 64 * kernel.number("Scratch_Size"));
                assert!(event.start() <= event.end().min(kernel.start() + CLOCK_TOLERANCE_NS));
            }
            assert!(kernels[2].end() <= events[2].start() + CLOCK_TOLERANCE_NS);
        });
    }

    fn barriers_name_the_signals_that_they_wait_on(runtime) {
        Workload::new(runtime, "records.cpp barriers").verify(0, |run| {
            let (barriers, truth) = (run.trace().csv("barrier_trace"), &run.reports("barriers")[0]);
            let [first, second, either, both] = ["first", "second", "either", "both"].map(|name| address(truth.number(name)));
            assert_eq!(column(&barriers, "Kind"), ["BARRIER_OR", "BARRIER_AND"]);
            assert_eq!(column(&barriers, "Dependency_Signals"), [&format!("{first} {second}"); 2]);
            assert_eq!(column(&barriers, "Completion_Signal"), [either, both]);
            assert!(barriers[0].end() <= truth.number("between") + CLOCK_TOLERANCE_NS);
            assert!(barriers[1].end() + CLOCK_TOLERANCE_NS >= truth.number("between"));
        });
    }

    fn a_killed_program_shows_what_each_thread_waited_for(runtime) {
        let mut program = Workload::new(runtime, "records.cpp waits").spawn();
        program.wait_for("waiter");
        let capture = Trace::all_under(&program.output())[0].capture();
        program.wait_until("both waits", || export(&capture).1.csv("unfinished").len() == 2);
        program.signal(libc::SIGKILL);
        let run = program.finish();
        let waits = export(&capture).1.csv("unfinished");
        assert_eq!(column(&waits, "Status"), ["NEVER_RETURNED"; 2]);
        for waiter in run.reports("waiter") {
            let wait = waits.iter().find(|wait| wait.text("Thread_Id") == waiter.text("id")).unwrap();
            let (one, other) = (waiter.number("one"), waiter.number("other"));
            let (function, signals) = match waiter.number("kind") {
                0 => ("hsa_signal_wait_scacquire", format!("signal={one:#x}, ")),
                _ => ("hsa_amd_signal_wait_any", format!("signals=[{one:#x}, {other:#x}]")),
            };
            assert!(wait.text("Name") == function && wait.text("Arguments").contains(&signals), "{wait:?}");
        }
    }
}

#[test]
fn queues_and_code_objects_have_their_lifetimes() {
    let run = Workload::new(newest_runtime(), "records.cpp lifetimes").run();
    let (lives, queues, objects) =
        (run.reports("life"), run.trace().csv("queue_info"), run.trace().csv("code_object_info"));
    assert_eq!(column(&queues, "Slots"), column(&lives, "slots"));
    assert!(
        objects.len() == 2 && column(&objects, "Uri").iter().all(|uri| uri.contains("basic.hsaco"))
    );
    for (rows, begin, end) in [
        (queues, "Create_Timestamp", "Destroy_Timestamp"),
        (objects, "Load_Timestamp", "Unload_Timestamp"),
    ] {
        for (row, life) in rows.iter().zip(&lives) {
            let [before, during, after] =
                ["before", "during", "after"].map(|name| life.number(name));
            assert!(
                [before, row.number(begin), during, row.number(end), after].is_sorted(),
                "{row:?}"
            );
        }
    }
}

#[test]
fn a_function_newer_than_the_description_keeps_its_slot() {
    let runtime = newest_runtime();
    let workload = Workload::new(runtime, "commanded.cpp mixed 1").env("TRACER", &build().library);
    let run = workload.env("HSA_TOOLS_LIB", compile::tool(runtime, "newer_runtime")).run();
    let table = &run.reports("table")[0];
    assert!(table.number("wrapped") > 30 && table.number("newer_changed") == 0, "{table:?}");
    assert_eq!(run.trace().kernels().len(), 3);
}

#[test]
fn a_backtrace_leads_to_the_lines_that_made_the_call() {
    let workload = Workload::new(newest_runtime(), "records.cpp stacks");
    let run = workload.launched(&["--backtrace", "hsa_status_*"]).run();
    let (frames, calls) = (run.trace().csv("backtrace"), run.trace().calls_to("hsa_status_string"));
    assert!(frames.iter().all(|frame| frame.text("Function") == "hsa_status_string"));
    assert!(frames.iter().all(|frame| !frame.text("Module").ends_with("libtrace.so")));
    assert_eq!(calls.len(), 3);
    let lines = run.reports("frame");
    for call in calls {
        let is_own = |frame: &&Row| {
            frame.text("Correlation_Id") == call.text("Correlation_Id")
                && frame.text("File").ends_with("records.cpp")
        };
        let own = Vec::from_iter(frames.iter().filter(is_own).cloned());
        assert_eq!(column(&own, "Line"), [lines[1].text("line"), lines[0].text("line")]);
        assert!(own[0].text("Caller").contains("ask_for_text"));
    }
    let modules = Capture::open(&run.trace().capture()).unwrap().catalog().modules.clone();
    let of_program = modules.iter().filter(|module| module.path.ends_with("/records"));
    assert_eq!(of_program.count(), 1, "another library's unloading defines no module again");
}
