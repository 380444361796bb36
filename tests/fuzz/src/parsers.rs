//! Settings and filters. The first byte says how the rest arrives: as a file, or as one variable.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use hsatrace_config::{CONFIG_VARIABLE, Job, Settings, Variables};
use hsatrace_hsa::api::FUNCTIONS;

use crate::Scratch;

const FILTER_FILE: &str = "HSATRACE_API_FILTER_FILE";
const FILE_VARIABLES: [&str; 2] = [CONFIG_VARIABLE, FILTER_FILE];

fn variable_names() -> Vec<String> {
    let keys = Settings::default().stored().into_keys();
    let own = keys.map(|key| format!("HSATRACE_{}", key.to_uppercase()));
    FILE_VARIABLES.map(String::from).into_iter().chain(own).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        (
            CONFIG_VARIABLE,
            "output = 'out_%rank%'\nformat = [\"csv\"]\ndelay = \"2s\"\nkeep_last = 8\n",
        ),
        (
            CONFIG_VARIABLE,
            "\u{feff}# all\r\napi_include = ['hsa_*', '@wait']\r\ncopy_times = false",
        ),
        (FILTER_FILE, "hsa_init # first\nhsa_signal_*, hsa_shut_down\n"),
        (FILTER_FILE, "<trace name=\"HSA\">\n# x\n<parameters api='hsa_init, hsa_amd_*'/></trace>"),
        (FILTER_FILE, "<?xml version='1.0'?><!-- x --><trace name=GPU></trace>"),
        (FILTER_FILE, "<trace name=HSA></tr\nace>"),
        ("HSATRACE_OUTPUT", "~/%env{HOME}%/{pid}/%run%/$ENV{USER}/%argv%"),
        ("HSATRACE_NAME", "%hostname%_%rank%"),
        ("HSATRACE_API_EXCLUDE", "@polling,hsa_amd_*_create"),
        ("HSATRACE_KERNEL_INCLUDE", "void ns::gemm<float, 4>(float*),a\\,b,*relu?"),
        ("HSATRACE_RANKS", "0-3,8"),
        ("HSATRACE_DURATION", "1.5s"),
        ("HSATRACE_DISK_RESERVE", "1.5 GiB"),
        ("HSATRACE_MAX_API_CALLS", "1_000"),
        ("HSATRACE_TRACE", "kernel copy"),
    ];
    let names = variable_names();
    let number = |name| names.iter().position(|known| known == name).unwrap() as u8;
    seeds.map(|(name, text)| [&[number(name)], text.as_bytes()].concat()).into()
}

pub fn feed(scratch: &Scratch, input: &[u8]) {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(variable_names);
    let Some((&number, content)) = input.split_first() else { return };
    let name = NAMES[usize::from(number) % NAMES.len()].as_str();
    // A settings file can name a filter file, which must not lead out of the scratch folder.
    if name == CONFIG_VARIABLE && content.iter().any(|byte| br"/\".contains(byte)) {
        return;
    }
    let value = match FILE_VARIABLES.contains(&name) {
        true => scratch.write("file", content).into_os_string(),
        false => OsStr::from_bytes(content).into(),
    };
    let variables = Variables::new([(name, value)], scratch.0.path());
    let (settings, errors) = Settings::from_variables(&variables);
    for error in errors {
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }

    let (again, errors) = Settings::from_stored(&settings.stored());
    assert_eq!((again.stored(), errors), (settings.stored(), Vec::new()));
    settings.records_kernel(&String::from_utf8_lossy(&content[..content.len().min(64)]));
    FUNCTIONS.iter().step_by(16).for_each(|function| _ = settings.records_function(function));
    if matches!(name, "HSATRACE_OUTPUT" | "HSATRACE_NAME") {
        let job = Job::from_variables(Variables::new([("HSATRACE_RUN", "run")], scratch.0.path()));
        assert!(settings.folder(&job).is_absolute() && !settings.prefix(&job).is_empty());
    }
}
