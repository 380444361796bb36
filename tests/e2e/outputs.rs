//! The files of a real run, as other tools read them.

use std::fs;

use hsatrace_tests::{Row, Trace, Workload, newest_runtime, on_every_runtime, perfetto};

/// rocprofv3's columns, which ours follow.
const COLUMNS: [(&str, &str); 4] = [
    (
        "kernel_trace",
        "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,\
        Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,\
        Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,\
        Grid_Size_X,Grid_Size_Y,Grid_Size_Z,",
    ),
    (
        "memory_copy_trace",
        "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,\
        Start_Timestamp,End_Timestamp,",
    ),
    (
        "hsa_api_trace",
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,",
    ),
    ("agent_info", "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,"),
];

/// Perfetto finds every slice that we wrote, the CSV's kernels and copies on named tracks of a GPU
/// with their exact durations, and an arrow to each from its call.
#[track_caller]
fn assert_perfetto_agrees(trace: &Trace) {
    let timeline = trace.file("trace.json");
    let json: serde_json::Value = serde_json::from_slice(&fs::read(&timeline).unwrap()).unwrap();
    let events = json["traceEvents"].as_array().unwrap().iter();
    let slices = events.filter(|event| event["ph"] == "X" || event["ph"] == "i").count();
    let (kernels, copies, calls) = (trace.kernels(), trace.copies(), trace.calls());
    assert!(slices >= kernels.len() + copies.len() + calls.len());

    let queries = [
        "select count(*) as count from slice",
        "include perfetto module slices.with_context;
         select count(*) as count from thread_slice where category = 'hsa_api' and thread_name != ''",
        "select work.name, work.dur, work.thread_name, work.process_name,
                extract_arg(call.arg_set_id, 'args.corr_id') as call
         from thread_slice work
         left join flow on flow.slice_in = work.id left join slice call on flow.slice_out = call.id
         where work.category in ('kernel_dispatch', 'memory_copy')",
    ];
    let Some([all, host, work]) = perfetto::query(&timeline, queries) else { return };
    assert_eq!(all[0].number("count"), slices as u64);
    assert_eq!(host[0].number("count"), calls.len() as u64);
    for slice in &work {
        let (device, track) = (slice.text("process_name"), slice.text("thread_name"));
        assert!(device.starts_with("GPU "), "{slice:?}");
        assert!(
            ["Stream ", "Queue ", "Copies "].iter().any(|start| track.starts_with(start)),
            "{slice:?}"
        );
    }

    let from_csv = |row: &Row, name| {
        (row.text(name).to_owned(), row.end() - row.start(), row.number("Correlation_Id"))
    };
    let mut expected: Vec<_> = kernels.iter().map(|row| from_csv(row, "Kernel_Name")).collect();
    expected.extend(copies.iter().map(|row| from_csv(row, "Direction")));
    let drawn = |row: &Row| (row.text("name").to_owned(), row.number("dur"), row.number("call"));
    let mut found: Vec<_> = work.iter().map(drawn).collect();
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}

on_every_runtime! {
    fn perfetto_loads_a_hip_program(runtime) {
        assert_perfetto_agrees(&Workload::new(runtime, "hip.hip mixed").run().trace());
    }

    fn the_agents_are_listed_and_a_simulated_one_says_so(runtime) {
        let run = Workload::new(runtime, "queues.cpp every_gpu 1").sim(|sim| sim.gpus = 2).run();
        let agents = run.trace().csv("agent_info");
        let kinds: Vec<_> = agents.iter().map(|agent| agent.text("Agent_Type")).collect();
        assert_eq!(kinds, ["CPU", "GPU", "GPU"]);
        for gpu in &agents[1..] {
            assert_eq!((gpu.text("Name"), gpu.number("Wave_Front_Size")), ("gfx90a", 64));
            assert!(gpu.text("Product_Name").to_lowercase().contains("simulated"), "{gpu:?}");
        }
    }
}

#[test]
fn perfetto_keeps_kernels_that_run_side_by_side() {
    let workload =
        Workload::new(newest_runtime(), "queues.cpp any_order").kernel_time("*=200us~90%");
    assert_perfetto_agrees(&workload.sim(|sim| sim.out_of_order = true).run().trace());
}

#[test]
fn perfetto_keeps_kernels_whose_stamps_overlap() {
    let run = Workload::new(newest_runtime(), "signals.cpp backlog 100")
        .sim(|sim| sim.odd_stamps = vec!["overlap:3".parse().unwrap()])
        .run();
    let kernels = run.trace().kernels();
    assert!(kernels.windows(2).any(|pair| pair[1].start() < pair[0].end()), "times were tidied");
    assert_perfetto_agrees(&run.trace());
}

#[test]
fn csv_files_have_the_names_and_columns_of_rocprofv3() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").set("name", "app").run();
    for (kind, columns) in COLUMNS {
        let text = fs::read_to_string(run.output().join(format!("app_{kind}.csv"))).unwrap();
        let header = text.lines().next().unwrap();
        assert!(
            header.starts_with('"') && header.replace('"', "").starts_with(columns),
            "{header}"
        );
    }
}

#[test]
fn one_line_at_exit_says_where_the_files_are_and_what_they_hold() {
    let run = Workload::new(newest_runtime(), "copies.cpp pipeline").run();
    let message = run.only_message();
    assert!(message.contains(run.output().to_str().unwrap()), "{message}");
    assert!(message.contains("10 kernels, 20 copies"), "{message}");
    assert!(message.contains("0 filtered, 0 unfinished, 0 unseen, 0 lost"), "{message}");
    assert_eq!(run.stdout, "");
}

#[test]
fn the_format_setting_chooses_the_files() {
    for (format, csv, json) in
        [("csv", true, false), ("chrome", false, true), ("none", false, false)]
    {
        let run =
            Workload::new(newest_runtime(), "copies.cpp pipeline").set("format", format).run();
        let exists = |ending| run.trace().file(ending).exists();
        assert_eq!((exists("kernel_trace.csv"), exists("trace.json")), (csv, json), "{format}");
    }
}

#[test]
fn the_trace_setting_chooses_the_records() {
    for (kind, expected) in
        [("kernel", (10, 0, false)), ("copy", (0, 20, false)), ("hsa", (0, 0, true))]
    {
        let run = Workload::new(newest_runtime(), "copies.cpp pipeline").set("trace", kind).run();
        let trace = run.trace();
        assert_eq!(
            (trace.kernels().len(), trace.copies().len(), !trace.calls().is_empty()),
            expected
        );
    }
}
