//! Function, kernel and rank filters, and the files that hold them.

mod common;

use common::*;
use hsatrace_config::Settings;
use hsatrace_hsa::api::{FUNCTIONS, all_functions};

const FILTER: &str = "--api-filter-file";
const LIST: &str = "# noisy\nhsa_agent_get_info\nhsa_system_get_info # too\n";
const XML: &str = r#"# rocprof -i
<metric range="1:4"></metric>
<trace name="HSA">
  # <parameters api="hsa_shut_down"></parameters>
  <parameters api="hsa_init, hsa_queue_create
      hsa_queue_destroy">
  </parameters>
</trace>
<trace name=HIP><parameters list="hipMalloc"/></trace>
"#;

#[test]
fn only_polling_is_left_out_by_default() {
    let mut all = recorded(&Settings::default());
    let polling = recorded(&with(&[("api_include", "@polling")]));
    assert_eq!(polling.len(), 6);
    assert!(polling.iter().all(|name| name.contains("_load_") && !all.contains(name)));
    all.extend(polling);
    assert_eq!(all.len(), FUNCTIONS.len());
}

#[test]
fn an_include_list_replaces_the_default_and_exclude_wins() {
    let mut settings =
        with(&[("api_include", "hsa_signal_load_*, hsa_ini?"), ("api_exclude", "*_relaxed")]);
    assert_eq!(recorded(&settings), ["hsa_init", "hsa_signal_load_scacquire"]);
    settings.set("trace", "kernel").unwrap();
    assert!(recorded(&settings).is_empty());
}

#[test]
fn groups_hold_what_their_names_say() {
    for (group, member, other) in [
        ("@signal", "hsa_amd_signal_create", "hsa_queue_create"),
        ("@wait", "hsa_amd_signal_wait_any", "hsa_signal_create"),
        ("@queue", "hsa_soft_queue_create", "hsa_signal_create"),
        ("@memory", "hsa_amd_vmem_map", "hsa_code_object_reader_create_from_memory"),
        ("@copy", "hsa_amd_memory_async_copy_on_engine", "hsa_amd_memory_copy_engine_status"),
        ("@executable", "hsa_executable_freeze", "hsa_init"),
        ("@core", "hsa_init", "hsa_amd_memory_fill"),
        ("@amd", "hsa_amd_memory_fill", "hsa_init"),
        ("@image", "hsa_ext_sampler_create", "hsa_ext_program_create"),
        ("@finalizer", "hsa_ext_program_create", "hsa_ext_image_create"),
    ] {
        let names = recorded(&with(&[("api_include", group)]));
        assert!(names.contains(&member) && !names.contains(&other), "{group}");
    }
}

#[test]
fn only_recorded_calls_get_a_backtrace() {
    let settings = with(&[("backtrace", "hsa_init,hsa_shut_down"), ("api_exclude", "hsa_init")]);
    let traced = FUNCTIONS.iter().filter(|function| settings.wants_backtrace(function));
    assert_eq!(traced.map(|function| function.name).collect::<Vec<_>>(), ["hsa_shut_down"]);
}

#[test]
fn an_rcp_list_excludes() {
    let expected = with(&[("api_exclude", "hsa_agent_get_info,hsa_system_get_info")]);
    assert_eq!(recorded(&load_file(FILTER, LIST).unwrap()), recorded(&expected));
}

#[test]
fn roctracer_xml_includes() {
    let names = |xml| recorded(&load_file(FILTER, xml).unwrap());
    assert_eq!(names(XML), ["hsa_init", "hsa_queue_create", "hsa_queue_destroy"]);
    assert_eq!(names("<trace name='HSA'><parameters list='hsa_init'/></trace>"), ["hsa_init"]);
    assert_eq!(names("<trace name='HSA'></trace>"), recorded(&Settings::default()));
    assert!(names("<trace name='GPU'/>\n#<trace name='HSA'/>").is_empty());

    let of_hip = |xml| {
        let settings = load_file(FILTER, xml).unwrap();
        let is_recorded =
            |name| settings.records_function(all_functions().find(|it| it.name == name).unwrap());
        ["hipMalloc", "hipFree"].map(is_recorded)
    };
    assert_eq!(of_hip(XML), [true, false]);
    assert_eq!(of_hip("<trace name='HSA'/>"), [false, false]);
    assert_eq!(
        of_hip("<trace name='HSA'><parameters api='hsa_init'/></trace><trace name='HIP'/>"),
        [true, true]
    );
}

#[test]
fn a_bad_filter_file_is_refused_at_its_line() {
    for (content, expected) in [
        ("\nhsa_int", "file:2: \"hsa_int\" matches no function; did you mean hsa_init?"),
        ("<trace name='HSA'>\n<parameters api='hsa_init\nhsa_x'/></trace>", "file:3: \"hsa_x\""),
        ("<trace name='HSA'>\n<parameter api='hsa_init'/></trace>", "file:2: \"parameter\""),
        ("<trace name='HSA'><parameters apis='hsa_init'/></trace>", "file:1: parameters needs"),
        ("<trace name='HSA'>hsa_init</trace>", "file:1: list the functions as"),
        ("\n<trace name='HSA'>", "file:2: bad XML"),
        ("<trace name='HAS'/>", "file:1: \"HAS\" is not one of"),
        ("<html></html>", "file: no <trace"),
    ] {
        let message = load_file(FILTER, content).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn files_mean_the_same_however_they_were_saved() {
    let config = "name = 'café'\napi_exclude = [\n'@wait', # slow\n]\n";
    for (flag, clean) in [(FILTER, LIST), (FILTER, XML), ("--config", config)] {
        let marked = format!("\u{feff}{clean}");
        let saved: [Vec<u8>; 7] = [
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            clean.replace('\n', "\r\n").into(),
            clean.replace('\n', "\r").into(),
            format!("\n {}", clean.replace('\n', " \t\n\n  ")).into(),
            [b"# caf\xe9\n", clean.as_bytes()].concat(),
        ];
        let expected = load_file(flag, clean).unwrap();
        for (index, bytes) in saved.iter().enumerate() {
            assert_eq!(load_file(flag, bytes).as_ref(), Ok(&expected), "{index} of {clean}");
        }
    }
}

#[test]
fn a_value_in_another_encoding_is_refused() {
    let message = load_file("--config", b"\nname = 'caf\xe9'").unwrap_err();
    assert_eq!(message, "file:2: name: \"caf\u{fffd}\" is not UTF-8 text");
}

#[test]
fn a_kernel_is_matched_by_any_of_its_spellings() {
    let name = "void ns::gemm<float, Tile<4> >(float*, int) [clone .kd]";
    let matches = |pattern| with(&[("kernel_include", pattern)]).records_kernel(name);
    let whole = "void ns::gemm<float, Tile<4> >(float*, int)";
    for pattern in ["gemm", "ns::gemm", "gemm<float,Tile<4>>", "*Tile*", "add,ge?m", whole, name] {
        assert!(matches(pattern), "{pattern}");
    }
    for pattern in ["gem", "ns", "float", "gemm<double*>", "GEMM"] {
        assert!(!matches(pattern), "{pattern}");
    }
    assert!(with(&[("kernel_include", "add")]).records_kernel("(anonymous namespace)::add(int)"));
}

#[test]
fn excluding_a_kernel_wins() {
    let settings = with(&[("kernel_include", "add*"), ("kernel_exclude", "*_slow")]);
    let kept = ["add", "add_slow(int)", "mul"].map(|name| settings.records_kernel(name));
    assert_eq!(kept, [true, false, false]);
    assert!(settings.filters_kernels() && !Settings::default().filters_kernels());
}

#[test]
fn a_process_without_a_rank_counts_as_rank_zero() {
    let settings = with(&[("ranks", "0-2, 8")]);
    let ranks = [None, Some(2), Some(3), Some(8)];
    assert_eq!(ranks.map(|rank| settings.records_rank(rank)), [true, true, false, true]);
    assert!(!with(&[("ranks", "1")]).records_rank(None));
}
