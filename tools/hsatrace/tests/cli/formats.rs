//! Perfetto, the databases and Parquet, for jobs, selections and parts.

use crate::sandbox::Sandbox;
use crate::synthetic::*;
use hsatrace_capture::catalog::{NameId, Process};
use hsatrace_capture::event::*;
use hsatrace_capture::{Builder, Definition};
use hsatrace_tests::{Row, perfetto};
use rusqlite::Connection;
use std::fs;

const HOSTILE: &str = "=x'); DROP TABLE rocpd_string; --\"\\\n";
const UNIX_NS: u64 = 1_800_000_000_000_000_000;

/// Its host booted `late_ns` after the others, and all ranks begin at one moment.
fn rank(sandbox: &Sandbox, rank: u32, host: &str, late_ns: u64) -> Builder {
    let (host, start_unix_ns) = (host.into(), UNIX_NS + late_ns);
    let process = Process { host, rank: Some(rank), start_unix_ns, ..process("run") };
    // The names sort against the ranks.
    let path = sandbox.path(format!("{}_capture.htr", 9999 - rank));
    builder_of(&path, process, &["_Z1aIiEvv.kd", "_Z1aIfEvv.kd", HOSTILE])
}

fn launches(mut builder: Builder, count: u64) {
    let store = function("hsa_signal_store_screlease");
    (1..=count).for_each(|n| launch(&mut builder, store, n, 3));
    builder.finish().unwrap();
}

/// Each row's columns between spaces.
fn sql(sandbox: &Sandbox, file: &str, query: &str) -> Vec<String> {
    let database = Connection::open(sandbox.path(file)).unwrap();
    let mut statement = database.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(Result::unwrap).collect()
}

fn texts(rows: &[Row]) -> Vec<&str> {
    rows.iter().map(|row| row.text("it")).collect()
}

#[test]
fn counters_flows_and_awkward_times_reach_perfetto() {
    let sandbox = Sandbox::new();
    let mut builder = rank(&sandbox, 0, "node", 0);
    let init = function("hsa_init");
    // The inner call ends first, and shares its start with the outer one.
    builder.add(Event::Call(&call(function("hsa_shut_down"), 2, span(10, 16), &[])));
    builder.add(Event::Call(&call(init, 1, span(10, 30), &[])));
    // The second ends just as the first begins, and the third overlaps both.
    for (id, submit, start, end) in [(1, 20, 200, 300), (2, 22, 100, 200), (3, 24, 150, 250)] {
        builder.add(Event::Dispatch(&dispatch(
            id,
            id as u32,
            origin(1, submit),
            timed(start, end),
        )));
    }
    builder.add(Event::Dispatch(&dispatch(4, 1, origin(4, 400), Outcome::Unfinished)));
    builder.add(Event::Copy(&upload(1000, origin(5, 490), timed(500, 600))));
    builder.add(Event::Copy(&upload(3000, origin(6, 490), timed(550, 650))));
    // A free can be recorded before its allocation, by another thread.
    builder.add(Event::Memory(&memory(MemoryOperation::Free, span(800, 802))));
    builder.add(Event::Memory(&memory(MemoryOperation::Allocate, span(700, 702))));
    builder.finish().unwrap();

    sandbox.hsatrace("export . -f pftrace").expect(0, "9999_results.pftrace (open it");

    let slices = format!(
        "select name || ' ' || (ts - {START}) || '+' || dur it from slice
         where category in ('hsa_api', 'kernel_dispatch') order by ts, dur"
    );
    let counters = format!(
        "select name || ':' || group_concat(' ' || (ts - {START}) || '=' || cast(value as int), '') it
         from counter join counter_track on counter_track.id = track_id group by name"
    );
    let flows = "select count(*) it from flow";
    let path = sandbox.path("9999_results.pftrace");
    let Some([slices, counters, flows]) = perfetto::query(&path, [&slices, &counters, flows])
    else {
        return;
    };
    let hostile = format!("{HOSTILE} 150+100");
    assert_eq!(
        texts(&slices),
        [
            "hsa_shut_down 10+6",
            "hsa_init 10+20",
            "void a<float>() 100+100",
            &hostile,
            "void a<int>() 200+100"
        ]
    );
    assert_eq!(
        texts(&counters),
        [
            "Allocated memory: 702=4096 800=0",
            "Copies host to device bandwidth: 500=10000000000 550=40000000000 600=30000000000 650=0",
            "Queue 1 depth: 20=1 22=2 24=3 200=2 250=1 300=0 400=1",
        ]
    );
    assert_eq!(texts(&flows), ["3"]);
}

#[test]
fn repeated_calls_keep_their_own_arguments_in_every_format() {
    let sandbox = Sandbox::new();
    let mut builder = rank(&sandbox, 0, "node", 0);
    let store = function("hsa_signal_store_screlease");
    // In the middle, more than the exporters remember.
    let values = [7, 8, 7, 7, 8].into_iter().chain(100..12_000).chain([7, 7, 7, 8]);
    let values = Vec::from_iter(values);
    for (n, &value) in (1..).zip(&values) {
        builder.add(Event::Call(&call(store, n, span(10 * n, 10 * n + 5), &[0x10, value])));
    }
    builder.finish().unwrap();

    sandbox.hsatrace("export . -f csv pftrace rpd").expect(0, "");

    let expected = Vec::from_iter(values.iter().map(|it| format!("signal=0x10, value={it}")));
    assert!(column(&sandbox.path("9999_hsa_api_trace.csv"), "Arguments") == expected);
    assert!(sql(&sandbox, "9999_results.rpd", "select args from api order by start") == expected);
    let arguments = "select extract_arg(arg_set_id, 'debug.arguments') it from slice
         where category = 'hsa_api' order by ts";
    if let Some([found]) = perfetto::query(&sandbox.path("9999_results.pftrace"), [arguments]) {
        assert!(texts(&found) == expected);
    }
}

#[test]
fn a_job_is_one_file_in_order_of_rank_and_on_one_clock() {
    const LATE_NS: u64 = 7_000_000_000;
    let sandbox = Sandbox::new();
    // They share one pid, as in containers. The last one's reading of the wall clock is a bit off.
    for (number, host, late_ns) in [(0, "b", LATE_NS), (1, "a", 0), (2, "a", 40)] {
        launches(rank(&sandbox, number, host, late_ns), 1 + u64::from(number));
    }

    let run = sandbox.hsatrace("export . -f chrome perfetto rocpd rpd");

    run.expect(0, "3 processes: 6 kernels").expect(0, "2 hosts are aligned by wall clock");
    assert_eq!(sandbox.files("results.db"), ["job_results.db"]);
    let first_ns = START + 1271 + 5003;
    let starts = [first_ns + LATE_NS, first_ns, first_ns].map(|ns| ns.to_string());
    let rocpd = |query| sql(&sandbox, "job_results.db", query);
    assert_eq!(
        rocpd("select rank || hostname || pid from processes"),
        ["0b4242", "1a4242", "2a4242"]
    );
    assert_eq!(rocpd("select start || '' from kernels where dispatch_id = 1 order by id"), starts);
    assert_eq!(rocpd("select name from kernels where dispatch_id = 2"), [HOSTILE; 2]);
    assert_eq!(rocpd("select name || '=' || value from region_args")[1], "value=1");
    let rpd = |query| sql(&sandbox, "job_results.rpd", query);
    assert_eq!(rpd("select min(start) || '' from nop group by node"), starts);
    assert_eq!(rpd("select kernelName from kernel where sequenceId = 2"), [HOSTILE; 2]);

    let query = "select (ts - min(ts) over ()) it from slice
                 where category = 'kernel_dispatch' and name like '%float%' order by ts";
    for file in ["job_results.pftrace", "job_trace.json"] {
        let queries = [query, "select count(*) it from flow"];
        if let Some([offsets, flows]) = perfetto::query(&sandbox.path(file), queries) {
            assert_eq!((texts(&offsets), texts(&flows)), (vec!["0", "0", "7000000000"], vec!["6"]));
        }
    }

    sandbox
        .hsatrace("export . -f rocpd --separate --ranks 1-2")
        .expect(0, "2 processes: 5 kernels");
    assert_eq!(sandbox.files(".db"), ["9997_results.db", "9998_results.db", "job_results.db"]);
    sandbox.hsatrace("export . --ranks 5").expect(1, "no process has one of the ranks");
}

#[test]
fn many_captures_merge_with_few_open_files() {
    let sandbox = Sandbox::new();
    launches(rank(&sandbox, 0, "node", 0), 2);
    let capture = fs::read(sandbox.path("9999_capture.htr")).unwrap();
    (1..512).for_each(|at| fs::write(sandbox.path(format!("{at}_capture.htr")), &capture).unwrap());

    let run = sandbox.shell("ulimit -n 128; $HSATRACE export . -f perfetto chrome rocpd rpd");

    run.expect(0, "512 processes: 1024 kernels");
    assert_eq!(sql(&sandbox, "job_results.db", "select count(*) || '' from kernels"), ["1024"]);
}

#[test]
fn a_long_timeline_is_cut_into_parts_that_hold_each_record_once() {
    let sandbox = Sandbox::new();
    let mut builder = rank(&sandbox, 0, "node", 0);
    builder.add(Event::Memory(&memory(MemoryOperation::Allocate, span(1, 2))));
    launches(builder, 300);

    sandbox.hsatrace("export . -f perfetto chrome --split 100").expect(0, "and 11 more");
    sandbox.hsatrace("export . -f perfetto chrome --split 300").expect(0, "and 3 more");

    let parts = [sandbox.files(".pftrace"), sandbox.files(".json")];
    assert_eq!(parts[0], ["9999.part001_results.pftrace", "9999.part002_results.pftrace"]);
    let queries = [
        "select count(*) it from slice where category in ('hsa_api', 'kernel_dispatch')",
        "select cast(max(value) as int) it from counter",
    ];
    for parts in parts {
        let read = |part: &String| perfetto::query(&sandbox.path(part), queries);
        let Some([first, second]) = read(&parts[0]).zip(read(&parts[1])).map(<[_; 2]>::from) else {
            break;
        };
        assert_eq!([first[0][0].number("it"), second[0][0].number("it")], [300, 300]);
        assert!(parts[0].ends_with("json") || texts(&second[1]) == ["4096"]);
    }
    sandbox.hsatrace("export . -f perfetto").expect(0, "");
    assert_eq!(sandbox.files(".pftrace"), ["9999_results.pftrace"]);
    sandbox.hsatrace("export . -f perfetto --split 1").expect(1, "600 parts, and the limit is 256");
}

#[test]
fn each_selection_takes_its_part_and_counts_the_rest_as_filtered() {
    let sandbox = Sandbox::new();
    let mut builder = rank(&sandbox, 0, "node", 0);
    builder.define(Definition::Name(NameId(1), "step, 2".into()));
    let (start_ns, end_ns) = (START + 1900, Some(START + 2100));
    let (kind, text) = (MarkerKind::Nested, "step, 2");
    let range = Marker { kind, text, thread: THREAD, correlation: 9, depth: 0, start_ns, end_ns };
    builder.add(Event::Marker(&range));
    for id in 1..=3 {
        let at = 1000 * id;
        builder.add(Event::Call(&call(function("hsa_init"), id, span(at, at + 10), &[])));
        let outcome = timed(at + 200, at + 200 + 100 * id);
        builder.add(Event::Dispatch(&dispatch(id, id as u32, origin(id, at), outcome)));
    }
    builder.finish().unwrap();

    for (flags, ids, calls) in [
        ("--from 2300ns", "23", 1),
        ("--from 1300ns --to 2199ns", "1", 1),
        ("--range 'step\\, *'", "2", 1),
        ("--match a", "12", 0),
        ("--match 'a<float>' --match 'hsa_*'", "2", 3),
        ("--min-duration 200ns", "23", 0),
        ("--gpus 0", "123", 3),
        ("--gpu 1", "", 3),
    ] {
        let run = sandbox.hsatrace(&format!("export . -f rpd {flags}"));
        let filtered = format!("; {} filtered", 3 - ids.len());
        run.expect(0, &format!("0 copies, {calls} call")).expect(0, &filtered);
        let joined = "select sequenceId || '' from rocpd_op o join rocpd_api_ops on op_id = o.id
                      join api on api.id = api_id";
        assert_eq!(sql(&sandbox, "9999_results.rpd", joined).concat(), ids, "{flags}");
    }
    sandbox.hsatrace("export . --from 2s --to 1s").expect(1, "--from is later than --to");
}

#[test]
fn a_window_reads_no_distant_block_but_finds_the_ends_of_its_work() {
    use hsatrace_capture::clock::boot_ns;
    let sandbox = Sandbox::new();
    let (path, start_ns) = (sandbox.path("app_capture.htr"), boot_ns());
    let mut builder = builder_of(&path, Process { start_ns, ..process("run") }, &["k"]);
    let mut times = Vec::new();
    for id in 0..80 {
        let now = boot_ns();
        let by = Origin { submit_ns: now, ..origin(id, 0) };
        let outcome = Outcome::Timed(Span { start_ns: now, end_ns: now + 1 });
        builder.add(Event::Dispatch(&dispatch(id, 1, by, outcome)));
        builder.flush();
        times.push((now - start_ns, path.metadata().unwrap().len() as usize));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    builder.finish().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    [5, 75].into_iter().for_each(|id| bytes[times[id].1 - 1] ^= 0xff);
    fs::write(&path, bytes).unwrap();

    sandbox.hsatrace("export . -f none").expect(1, "damaged");
    let window = format!("export . -f csv --from {}ns --to {}ns", times[39].0, times[41].0);
    sandbox.hsatrace(&window).expect(0, "3 kernels, 0 copies, 0 calls; 77 filtered, 0 unfinished");

    assert_eq!(column(&sandbox.path("app_kernel_trace.csv"), "Dispatch_Id"), ["39", "40", "41"]);
}

#[test]
fn a_failed_export_leaves_no_file_and_keeps_the_earlier_one() {
    let sandbox = Sandbox::new();
    launches(rank(&sandbox, 0, "node", 0), 20_000);
    fs::write(sandbox.path("9999_results.db"), "earlier").unwrap();
    let capture = fs::read(sandbox.path("9999_capture.htr")).unwrap();

    for format in ["perfetto", "json", "rocpd", "rpd", "parquet"] {
        let run = sandbox.shell(&format!("ulimit -f 16; $HSATRACE export . -f {format}"));
        run.expect(1, "cannot write").expect(1, "20000 kernels");
    }

    let files = sandbox.files("").into_iter().filter(|file| sandbox.path(file).is_file());
    assert_eq!(Vec::from_iter(files), ["9999_capture.htr", "9999_results.db"]);
    assert_eq!(fs::read(sandbox.path("9999_results.db")).unwrap(), b"earlier");
    assert!(fs::read(sandbox.path("9999_capture.htr")).unwrap() == capture);
}

#[test]
fn statistics_merge_by_the_name_shown_and_are_spelled_as_in_rocprofv3() {
    let sandbox = Sandbox::new();
    let mut builder = rank(&sandbox, 0, "node", 0);
    for (id, kernel, ns) in [(1, 1, 100_000), (2, 2, 300_000), (3, 3, 1)] {
        builder.add(Event::Dispatch(&dispatch(id, kernel, origin(id, 0), timed(10, 10 + ns))));
    }
    builder.finish().unwrap();

    let flags = "-T --stats -f none -D -u usec --summary-output-file sums";
    sandbox.hsatrace(&format!("export . {flags}")).expect(0, "3 kernels");

    let read = |name: &str| fs::read_to_string(sandbox.path(format!("9999_{name}"))).unwrap();
    let stats = read("kernel_stats.csv");
    assert_eq!(
        stats.lines().nth(1),
        Some("\"a\",2,400000,200000.000000,100.00,100000,300000,141421.356237")
    );
    assert!(stats.ends_with("\",1,1,1.000000,2.500e-04,1,1,0.00000000e+00\n"), "{stats}");
    assert_eq!(column(&sandbox.path("9999_domain_stats.csv"), "Name"), ["KERNEL_DISPATCH"]);
    let summary = read("sums.txt").split_whitespace().collect::<String>();
    assert!(
        summary.starts_with("ROCPROFV3KERNEL_DISPATCHSUMMARY:|NAME|DOMAIN|CALLS|DURATION(usec)|")
    );
    assert!(summary.contains("|a|KERNEL_DISPATCH|2|400|2.000e+02|99.999750|100|300|1.414e+02|"));
}

#[test]
fn view_serves_the_trace_once_and_only_under_its_address() {
    use std::io::{Read, Write};
    let sandbox = Sandbox::new();
    launches(rank(&sandbox, 0, "node", 0), 3);
    sandbox.hsatrace("export . -f perfetto").expect(0, "");
    let running = sandbox.start_hsatrace("view . --no-open --port 0 2>&1");
    let shown = running.wait_for("serving");
    let address = shown.split_once("?url=http://").unwrap().1.lines().next().unwrap();
    let (host, route) = address.split_at(address.find('/').unwrap());
    assert!(host.starts_with("127.0.0.1:"));
    let get = |route: &str| {
        let (mut stream, mut answer) = (std::net::TcpStream::connect(host).unwrap(), Vec::new());
        write!(stream, "GET {route} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            .unwrap();
        stream.read_to_end(&mut answer).unwrap();
        answer
    };

    assert!(get("/9999_results.pftrace").starts_with(b"HTTP/1.1 404"));
    let answer = get(route);

    assert!(answer.ends_with(&fs::read(sandbox.path("9999_results.pftrace")).unwrap()));
    assert!(String::from_utf8_lossy(&answer).contains("Allow-Origin: https://ui.perfetto.dev\r\n"));
    running.wait().expect(0, "");
}
