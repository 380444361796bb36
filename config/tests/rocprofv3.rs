//! rocprofv3's command line gives the same settings as our own.

mod common;

use std::path::Path;
use std::time::Duration;

use clap::{Args, Command};
use hsatrace_config::{Flags, Settings};

fn load(line: &str) -> Settings {
    common::load(Path::new("/start"), &[], &Vec::from_iter(line.split_whitespace())).unwrap()
}

#[test]
fn each_line_equals_one_of_ours() {
    for (theirs, ours) in [
        ("--kernel-trace", "--trace kernel,hip --api-exclude hip*,__hip*"),
        ("--hip-trace --marker-trace", "--trace hip,marker"),
        ("-r", "--trace kernel,copy,memory,marker,rccl,hip --api-exclude __hip*"),
        ("--hsa-trace=no -s", "--trace kernel,copy,memory,marker,rccl,hip"),
        (
            "--hsa-core-trace --hsa-amd-trace",
            "--trace hsa --api-include * --api-exclude @image,@finalizer,@polling",
        ),
        ("--rccl-trace false", "--trace kernel,copy,memory,marker,hip,hsa"),
        (
            "--output-format pftrace csv --output-file a --output-directory b",
            "-f perfetto csv -o a -d b",
        ),
        ("-T", "--kernel-names short"),
        ("-M -T", "--kernel-names mangled"),
        ("--selected-regions --profile-mpi-ranks 0-3", "--start-paused --ranks 0-3"),
        (
            "-S -D --summary-groups H.*|MARKER_API",
            "--summaries each,HSA_API+HIP_API+MARKER_API,all",
        ),
        ("--log-level info --att=no --kernel-include-regex gemm", ""),
    ] {
        let (theirs, stored) = (load(theirs), load(ours).stored());
        assert_eq!(theirs.stored(), stored, "{ours}");
        assert_eq!(Settings::from_stored(&stored).1, []);
    }
}

#[test]
fn what_we_do_not_do_is_refused_by_name() {
    for (line, cause) in [
        ("--pmc SQ_WAVES", "hardware counters"),
        ("--pc-sampling-beta-enabled", "PC sampling"),
        ("--att", "thread trace"),
        ("--attach 7", "cannot attach"),
    ] {
        let command = Flags::augment_args(Command::new("run").no_binary_name(true));
        let message = command.try_get_matches_from(line.split(' ')).unwrap_err().to_string();
        assert!(
            message.contains(line.split(' ').next().unwrap()) && message.contains(cause),
            "{message}"
        );
    }
    assert!(common::refusal("format", "csv,otf2").contains("does not write OTF2"));
    assert!(common::refusal("collection_period", "1:2").contains("delay:length:repeat"));
}

#[test]
fn periods_follow_each_other_in_their_unit() {
    let settings = load("-P 1:2:2 0.5:3:0 --collection-period-unit msec");
    let micros = |times: [Duration; 2]| times.map(|time| time.as_micros());
    let turns = Vec::from_iter(settings.periods().unwrap().map(micros).take(4));
    assert_eq!(turns, [[1000, 2000], [1000, 2000], [500, 3000], [500, 3000]]);
}

#[test]
fn an_input_file_is_yaml_or_json_with_one_job() {
    let mut expected = load("--kernel-trace -T -f csv json -o app").stored();
    expected.insert("output".into(), String::new());
    for text in [
        "\u{feff}jobs:\r\n  - kernel_trace: true # all\r\n    truncate_kernels: yes\r\n    \
         output_format: [csv, json]\r\n    output_file: app\r\n    pmc: []\r\n",
        "{\n\t\"jobs\": [{\n\t\t\"kernel_trace\":true, \"truncate_kernels\": true,\n\t\t\
         \"output_format\": [\"csv\", \"json\"], \"output_file\": \"app\"}]\n}",
        r#"{"note": "\ud83d\ude80", "jobs": [{"kernel_trace": true, "truncate_kernels": true,
            "hsa_finalize_trace": false, "list_metrics": false, "output_format": ["csv", "json"],
            "output_file": "app"}]}"#,
        "usual: &usual {kernel_trace: true, truncate_kernels: true, output_file: other}\n\
         jobs: [{<<: *usual, output_format: [csv, json], output_file: app}]",
    ] {
        assert_eq!(common::load_file("-i", text).unwrap().stored(), expected);
    }
    for (text, message) in [
        ("jobs: [{pmc: [A]}, {pmc: [B]}]", "--pmc: hsatrace collects no hardware counters"),
        ("pmc: SQ_WAVES", "file: pmc: hsatrace collects no hardware counters"),
        ("# pass 1\n  pmc : SQ_WAVES", "hsatrace collects no hardware counters"),
        ("jobs: [{stats: true}, {stats: false}]", "it has 2 jobs"),
        ("jobs: [{kernel_trase: true}]", "did you mean kernel_trace?"),
        ("jobs: [", "bad YAML or JSON"),
    ] {
        let found = common::load_file("-i", text).unwrap_err();
        assert!(found.contains(message), "{found}");
    }
}
