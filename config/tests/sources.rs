//! Values, precedence, messages and hand-over.

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use common::*;
use hsatrace_config::{Format, FrontEnd, KernelNames, Settings, Variables};

/// A value for every setting but the filter file, none of them the default.
const CHANGED: Pairs = &[
    ("output", "/out/%rank%"),
    ("name", "app_%p"),
    ("format", "chrome"),
    ("trace", "kernel,hsa"),
    ("api_include", "hsa_queue_*,@wait"),
    ("api_exclude", "hsa_queue_destroy"),
    ("kernel_include", "gemm<float, 4>*,add"),
    ("kernel_exclude", "*fill*"),
    ("range_include", "step *,decode"),
    ("kernel_names", "short"),
    ("communication_kernels", "nccl*,exchange"),
    ("kernel_rename", "on"),
    ("agent_index", "type-relative"),
    ("group_by_queue", "on"),
    ("split", "5000"),
    ("stats", "on"),
    ("summaries", "each,HIP_API+MARKER_API"),
    ("summary_units", "msec"),
    ("summary_output_file", "stdout"),
    ("collection_period", "1:0.5:3,0:2:0"),
    ("collection_period_unit", "min"),
    ("max_api_calls", "1000"),
    ("delay", "500ms"),
    ("duration", "2s"),
    ("start_paused", "on"),
    ("ranks", "0-3,8"),
    ("copy_times", "off"),
    ("backtrace", "@memory"),
    ("keep_last", "64MiB"),
    ("disk_reserve", "1MiB"),
    ("buffers", "shm"),
    ("hang_timeout", "30s"),
    ("queues", "proxy"),
];

fn root() -> &'static Path {
    Path::new("/start")
}

#[test]
fn defaults_record_everything_for_ever() {
    let (settings, errors) = Settings::from_variables(&variables(&[]));
    assert_eq!(errors, []);
    assert_eq!(settings.output, "/start/hsatrace-out/%run%");
    assert_eq!(settings.format, [Format::Csv, Format::Chrome]);
    assert_eq!((settings.kernel_names, settings.queues), (KernelNames::Full, FrontEnd::Shadow));
    assert_eq!((settings.max_api_calls, settings.keep_last), (None, None));
    assert_eq!((settings.delay, settings.duration), (None, None));
    assert_eq!(settings.disk_reserve, 256 << 20);
    assert!(settings.copy_times && !settings.start_paused && settings.backtrace.is_empty());
}

#[test]
fn key_variable_and_flag_mean_the_same_and_are_stored_as_typed() {
    assert_eq!(CHANGED.len() + 1, Settings::default().stored().len());
    let folder = tempfile::tempdir().unwrap();
    for (key, text) in CHANGED {
        fs::write(folder.path().join("c.toml"), format!("{key} = '{text}'")).unwrap();
        let variable = format!("HSATRACE_{}", key.to_uppercase());
        let flag = format!("--{}", key.replace('_', "-"));
        let from_file = load(folder.path(), &[], &["--config", "c.toml"]).unwrap();
        assert_eq!(load(folder.path(), &[(&variable, text)], &[]).unwrap(), from_file);
        assert_eq!(load(folder.path(), &[], &[&flag, text]).unwrap(), from_file);
        assert_eq!(from_file.stored()[*key], *text);
        assert!(!from_file.is_default(key));
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("c.toml"), "name='file'\ndelay='1s'\nmax_api_calls=1").unwrap();
    let pairs = [
        ("HSATRACE_CONFIG", "c.toml"),
        ("HSATRACE_NAME", ""),
        ("HSATRACE_DELAY", "2s"),
        ("HSATRACE_MAX_API_CALLS", "2"),
    ];
    let settings = load(folder.path(), &pairs, &["--max-api-calls=3"]).unwrap();
    assert_eq!(settings.name.as_deref(), Some("file"));
    assert_eq!(settings.delay, Some(Duration::from_secs(2)));
    assert_eq!(settings.max_api_calls, Some(3));
}

#[test]
fn flags_take_their_usual_forms() {
    let stored =
        |arguments: &[&str], key| load(root(), &[], arguments).unwrap().stored()[key].clone();
    assert_eq!(stored(&["-f", "chrome", "csv"], "format"), "chrome,csv");
    assert_eq!(stored(&["--trace", "copy", "--trace", "kernel"], "trace"), "kernel,copy");
    assert_eq!(stored(&["-o", "a", "-o", "b"], "name"), "b");
    assert_eq!(stored(&["--start-paused"], "start_paused"), "on");
    assert_eq!(stored(&["--copy-times=false"], "copy_times"), "off");
    assert_eq!(stored(&["--backtrace", "-o", "a"], "backtrace"), "*");
}

#[test]
fn toml_values_need_not_be_strings() {
    let file = "ranks = [0, '2-3']\nkeep_last = 1.5\nbacktrace = true\nmax_api_calls = 1_000\n\
                kernel_include = ['pair<a, *', 'b']";
    let settings = load_file("--config", file).unwrap();
    assert_eq!(settings.stored()["ranks"], "0,2-3");
    assert_eq!((settings.keep_last, settings.max_api_calls), (Some(3 << 19), Some(1000)));
    assert_eq!((settings.backtrace.len(), settings.kernel_include.len()), (1, 2));
}

#[test]
fn times_and_sizes_take_units() {
    for (text, millis) in [("500ms", 500), ("1.5s", 1500), ("2 s", 2000), ("5M", 300_000), ("0", 0)]
    {
        assert_eq!(with(&[("delay", text)]).delay, Some(Duration::from_millis(millis)));
    }
    for (text, bytes) in [("0", 0), ("64", 64 << 20), ("2 GiB", 2 << 30), ("1gb", 1_000_000_000)] {
        assert_eq!(with(&[("disk_reserve", text)]).disk_reserve, bytes);
    }
}

#[test]
fn a_bad_value_is_refused_with_its_remedy() {
    for (key, text, expected) in [
        ("delay", "500", "not a time with a unit"),
        ("duration", "0s", "write off for no limit"),
        ("duration", "999years", "limit of 3650 days"),
        ("keep_last", "0", "below 1MiB"),
        ("disk_reserve", "268435456", "a bare number is MiB"),
        ("disk_reserve", "-1", "not a size"),
        ("max_api_calls", "-1", "not a count"),
        ("format", "cvs", "did you mean csv?"),
        ("format", "csv,none", "cannot be combined"),
        ("trace", "kernels", "did you mean kernel?"),
        ("ranks", "3-1", "rising range"),
        ("name", "../up", "inside the output folder"),
        ("output", "out/%rnak%", "did you mean %rank%?"),
        ("output", "$SCRATCH/out", "no shell has expanded"),
        ("output", "${HOME}/out", "no shell has expanded"),
        ("api_exclude", "hsa_queue_craete", "did you mean hsa_queue_create?"),
        ("api_exclude", "hsa_signal_wait", "did you mean hsa_signal_wait*?"),
        ("api_include", "cuda*", "matches no function"),
        ("api_include", "@poling", "did you mean @polling?"),
        ("kernel_include", "gemm<float,add", "one pattern or several"),
        ("kernel_include", "a\0", "not UTF-8 text"),
        ("kernel_include", &"k".repeat(40_000), "limit of 32 KiB"),
    ] {
        let message = refusal(key, text);
        assert!(message.contains(expected), "{key}: {message}");
    }
}

#[test]
fn every_message_names_its_source() {
    let file = "# comment\napi_inclde = []\n\ndelay = 5\n[hsatrace]\n";
    assert_eq!(
        load_file("--config", file).unwrap_err(),
        "file:2: unknown setting \"api_inclde\"; did you mean api_include?\n\
         file:4: delay: \"5\" is not a time with a unit, as in 500ms or 2s\n\
         file:5: unknown section \"hsatrace\"; settings go at the top level of the file"
    );
    let syntax = load_file("--config", "\nname = app").unwrap_err();
    assert!(syntax.starts_with("file:2: bad TOML in \"name = app\""), "{syntax}");
    let errors = load(root(), &[("HSATRACE_OUPUT", "x")], &["--queues", "proxi"]).unwrap_err();
    assert_eq!(
        errors.to_string(),
        "HSATRACE_OUPUT: unknown variable; did you mean HSATRACE_OUTPUT?\n\
         --queues: \"proxi\" is not one of shadow, proxy; did you mean proxy?"
    );
    let missing = load(root(), &[("HSATRACE_CONFIG", "no.toml")], &[]).unwrap_err().to_string();
    assert!(missing.starts_with("HSATRACE_CONFIG: cannot read \"/start/no.toml\""), "{missing}");
    assert!(load_file("--config", vec![b'\n'; 2 << 20]).unwrap_err().contains("limit of 1 MiB"));
}

#[test]
fn the_library_keeps_the_good_settings_beside_a_bad_one() {
    let pairs = [("HSATRACE_DELAY", "soon"), ("HSATRACE_QUEUES", " proxy\r")];
    let (settings, errors) = Settings::from_variables(&variables(&pairs));
    assert_eq!((settings.delay, settings.queues, errors.len()), (None, FrontEnd::Proxy, 1));
}

#[test]
fn other_variables_are_neither_refused_nor_stored() {
    let names =
        ["SIM_GPUS", "RUN", "LAUNCHER", "LIBRARY", "DEV_ROCM"].map(|n| format!("HSATRACE_{n}"));
    let mut pairs: Vec<_> = names.iter().map(|name| (name.as_str(), "secret")).collect();
    pairs.extend([("TOKEN", "secret"), ("HSATRACE_NAME", "%env{TOKEN}%")]);
    let stored = load(root(), &pairs, &[]).unwrap().stored();
    assert!(!format!("{stored:?} {:?}", variables(&pairs)).contains("secret"));
}

#[test]
fn the_library_gets_the_launchers_settings_in_any_folder() {
    let folder = tempfile::Builder::new().prefix("50%p {rank} $x").tempdir().unwrap();
    fs::create_dir(folder.path().join("etc")).unwrap();
    fs::write(folder.path().join("etc/skip.txt"), "hsa_init").unwrap();
    let mut file: String = CHANGED[1..].iter().map(|(k, v)| format!("{k} = '{v}'\n")).collect();
    file += "api_filter_file = 'skip.txt'";
    fs::write(folder.path().join("etc/c.toml"), file).unwrap();
    let inherited = [("HSATRACE_CONFIG", "etc/c.toml"), ("HSATRACE_KERNEL_EXCLUDE", "old")];
    let launcher = load(folder.path(), &inherited, &["--kernel-exclude="]).unwrap();

    let inherited = inherited.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let environment = Variables::new(inherited.into_iter().chain(launcher.to_env()), "/elsewhere");
    let (library, errors) = Settings::from_variables(&environment);
    assert_eq!(errors, []);
    assert_eq!(library.stored(), launcher.stored());
    assert_eq!(library.stored()["api_exclude"], "hsa_queue_destroy,hsa_init");
    let job = job(&[("HSATRACE_RUN", "r")]);
    assert_eq!(library.folder(&job), folder.path().join("hsatrace-out/r"));
}

#[test]
fn hand_over_tells_a_default_from_the_same_value_asked_for() {
    let is_default = |arguments: &[&str]| {
        let handed = load(root(), &[], arguments).unwrap().to_env();
        Settings::from_variables(&Variables::new(handed, "/")).0.is_default("format")
    };
    assert!(is_default(&[]));
    assert!(!is_default(&["-f", "csv,chrome"]));
}

#[test]
fn stored_settings_of_another_version_are_read_as_far_as_possible() {
    let settings = with(CHANGED);
    let mut stored = settings.stored();
    assert_eq!(Settings::from_stored(&stored), (settings, vec![]));
    stored.extend([("newer".into(), "1".into()), ("queues".into(), "newer".into())]);
    let (read, errors) = Settings::from_stored(&stored);
    assert_eq!((read.kernel_names, errors.len()), (KernelNames::Short, 1));
}
