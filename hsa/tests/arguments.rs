//! Recording a call's arguments and formatting them again.

use std::ptr;

use hsatrace_hsa::api::{
    self, Argument, FUNCTIONS, Function, FunctionId, HandleKind, HandleNames, Returns, When, id,
};
use proptest::prelude::*;

const GPU: u64 = 0xa0;
const INVALID_ARGUMENT: u64 = 0x1001;
/// A pointer that faults when followed.
const WILD: u64 = 0x10;
/// What a caller may leave above a 32-bit argument.
const GARBAGE: u64 = 0xdead_beef << 32;

struct OneGpu;

impl HandleNames for OneGpu {
    fn name(&self, kind: HandleKind, handle: u64, out: &mut Vec<u8>) {
        if (kind, handle) == (HandleKind::Agent, GPU) {
            out.extend(b"GPU 0");
        }
    }
}

/// The address of a copy of `values` that ends where an unreadable page begins.
fn guarded<T: bytemuck::Pod>(values: &[T]) -> u64 {
    const ROOM: usize = 1 << 16;
    let bytes: &[u8] = bytemuck::cast_slice(values);
    // SAFETY: only the first half of a fresh mapping is opened and written.
    unsafe {
        let start = libc::mmap(
            ptr::null_mut(),
            2 * ROOM,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        assert_eq!(libc::mprotect(start, ROOM, libc::PROT_READ | libc::PROT_WRITE), 0);
        let copy = start.cast::<u8>().add(ROOM.checked_sub(bytes.len()).unwrap());
        copy.copy_from(bytes.as_ptr(), bytes.len());
        copy as u64
    }
}

fn format(function: &Function, words: &[u64], result: u64) -> String {
    let mut text = Vec::new();
    function.format_arguments(words, result, &OneGpu, &mut text);
    String::from_utf8(text).unwrap()
}

fn round_trip(id: FunctionId, args: &[u64], result: u64) -> String {
    let function = api::function(id).unwrap();
    assert_eq!(args.len(), function.params.len());
    let mut words = Vec::new();
    // SAFETY: each test passes pointers to as much as the real function would have touched.
    unsafe { function.record_arguments(args, result, &mut |word| words.push(word)) };
    assert!(words.len() <= function.max_words());
    format(function, &words, function.clean_result(result))
}

#[track_caller]
fn assert_shows(id: FunctionId, args: &[u64], result: u64, part: &str) {
    let text = round_trip(id, args, result);
    assert!(text.contains(part), "{text} lacks {part}");
}

#[test]
fn scalars_are_shown_by_type_without_register_garbage() {
    let queue = guarded(&[0x7000_u64]);
    assert_eq!(
        round_trip(
            id::HSA_QUEUE_CREATE,
            &[GPU, GARBAGE | 64, GARBAGE | 1, 0, 0xf0, 0, 16, queue],
            GARBAGE
        ),
        format!(
            "agent=0xa0 (GPU 0), size=64, type=HSA_QUEUE_TYPE_SINGLE, callback=0x0, data=0xf0, \
             private_segment_size=0, group_segment_size=16, queue={queue:#x}->0x7000"
        )
    );
    assert_eq!(
        round_trip(id::HSA_SIGNAL_STORE_RELAXED, &[0x40, -1_i64 as u64], 7),
        "signal=0x40, value=-1"
    );
    assert_eq!(round_trip(id::HSA_AMD_PORTABLE_CLOSE_DMABUF, &[0xffff_fffe], 0), "dmabuf=-2");
    assert_eq!(round_trip(id::HSA_AMD_PROFILING_ASYNC_COPY_ENABLE, &[0xff00], 0), "enable=false");
}

#[test]
fn results_are_shown_by_type() {
    for (id, raw, expected) in [
        (id::HSA_INIT, GARBAGE, "HSA_STATUS_SUCCESS"),
        (id::HSA_INIT, 40, "HSA_STATUS_ERROR_INVALID_MEMORY_POOL"),
        (id::HSA_INIT, 999, "999"),
        (id::HSA_SIGNAL_LOAD_RELAXED, u64::MAX, "-1"),
        (id::HSA_AMD_SIGNAL_WAIT_ANY, GARBAGE | 2, "2"),
        (id::HSA_SIGNAL_STORE_RELAXED, 5, ""),
    ] {
        let (function, mut text) = (api::function(id).unwrap(), Vec::new());
        function.format_result(function.clean_result(raw), &mut text);
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
    assert_eq!(api::status_name(0x3000), Some("HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED"));
}

#[test]
fn an_attribute_decides_how_much_of_its_value_is_read() {
    let info = |attribute, value, part| {
        assert_shows(id::HSA_AGENT_GET_INFO, &[GPU, attribute, value], 0, part)
    };
    info(0, guarded(b"gfx90a\0"), "attribute=HSA_AGENT_INFO_NAME, value=\"gfx90a\"");
    info(0, guarded(&[b'x'; 64]), "xx\"");
    info(7, guarded(&[1_u16, 2, 3]), "value=[1, 2, 3]");
    info(9, guarded(&[1_u32, 2, 3]), "value={x=1, y=2, z=3}");
    info(17, guarded(&[1_u32]), "->HSA_DEVICE_TYPE_GPU");
    info(0xa010, guarded(&[1_u8]), "->true");
    info(0xa002, guarded(&[104_u32]), "attribute=HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT");
    // The header says size_t and size_t[2], but the runtime may write one uint32_t.
    info(0x3000, guarded(&[8_u32]), "->8");
    info(0x3003, guarded(&[0_u32]), "2D_MAX_ELEMENTS, value=0x");
    info(0xbeef, WILD, "attribute=48879, value=0x10");
    // A symbol's name has no NUL, and its length is another attribute.
    assert_shows(id::HSA_EXECUTABLE_SYMBOL_GET_INFO, &[1, 2, WILD], 0, "_NAME, value=0x10");
}

#[test]
fn strings_are_escaped_and_cut() {
    let lookup =
        |name: &[u8], result| round_trip(id::HSA_ISA_FROM_NAME, &[guarded(name), 0], result);
    assert_eq!(lookup(b"\0", 0), "name=\"\", isa=0x0");
    assert_eq!(lookup(b"a\"\\\n\xff\xc3\xa9\0", 0), r#"name="a\"\\\n\xffé", isa=0x0"#);
    assert_eq!(lookup(b"gfx0\0", 0x1017), "name=\"gfx0\", isa=0x0");
    let longest = "k".repeat(2048);
    assert_eq!(
        lookup(format!("{longest}\0").as_bytes(), 0),
        format!("name=\"{longest}\", isa=0x0")
    );
    assert_eq!(
        lookup(format!("{longest}k\0").as_bytes(), 0),
        format!("name=\"{longest}\"..., isa=0x0")
    );
}

#[test]
fn arrays_are_copied_by_their_count_and_cut() {
    let copy = |count, signals| [1, GPU, 2, 3, 4096, count, signals, 0x80];
    assert_shows(
        id::HSA_AMD_MEMORY_ASYNC_COPY,
        &copy(GARBAGE | 2, guarded(&[1_u64, 2])),
        0,
        "dep_signals=[0x1, 0x2],",
    );
    assert_shows(id::HSA_AMD_MEMORY_ASYNC_COPY, &copy(0, WILD), 0, "dep_signals=[],");
    assert_shows(
        id::HSA_AMD_MEMORY_ASYNC_COPY,
        &copy(33, guarded(&[7_u64; 33])),
        0,
        "0x7]..., completion",
    );
    assert_shows(
        id::HSA_AMD_MEMORY_LOCK,
        &[1, 8, WILD, 0xffff_ffff, 0],
        0,
        "agents=[], num_agent=-1",
    );
    assert_shows(
        id::HSA_AMD_QUEUE_CU_SET_MASK,
        &[WILD, 64, guarded(&[3_u32, 0])],
        0,
        "cu_mask=[3, 0]",
    );
}

#[test]
fn an_older_programs_shorter_struct_is_not_overrun() {
    let info = guarded(&[16_u32, 1, 0x1000, 0]);
    let shown = "info={size=16, type=HSA_EXT_POINTER_TYPE_HSA, agentBaseAddress=0x1000}";
    assert_shows(id::HSA_AMD_POINTER_INFO, &[1, info, 0, WILD, WILD], 0, shown);
}

#[test]
fn pointers_that_the_runtime_ignores_are_not_followed() {
    assert_shows(id::HSA_EXECUTABLE_FREEZE, &[1, WILD], 0, "options=0x10");
    assert_shows(id::HSA_EXECUTABLE_CREATE_ALT, &[1, 0, WILD, 0], 0, "options=0x10");
    assert_shows(id::HSA_AMD_SIGNAL_CREATE, &[1, 1, WILD, 1, 0], 0, "consumers=0x10");
    let timed_out = [1, guarded(&[0x40_u64]), WILD, WILD, 5, 0, WILD];
    assert_shows(id::HSA_AMD_SIGNAL_WAIT_ANY, &timed_out, u32::MAX.into(), "satisfying_value=0x10");
}

#[test]
fn no_function_follows_null_or_a_failed_calls_pointers() {
    for function in FUNCTIONS {
        let count = function.params.len();
        assert!(!round_trip(function.id, &vec![0; count], 0).contains("->"), "{}", function.name);
        if let Returns::Status(_) = function.returns {
            let text = round_trip(function.id, &vec![WILD; count], INVALID_ARGUMENT);
            assert!(!text.contains("->"), "{}", function.name);
        }
    }
}

#[test]
fn a_wait_in_progress_shows_its_signals_and_no_output() {
    let function = api::function(id::HSA_AMD_SIGNAL_WAIT_ANY).unwrap();
    let (args, mut words) = ([2, guarded(&[0x40_u64, 0x80]), WILD, WILD, 5, 0, WILD], Vec::new());
    // SAFETY: the signals are there.
    unsafe { function.record_entry(&args, &mut |word| words.push(word)) };
    assert_eq!(
        format(function, &words, 0),
        "signal_count=2, signals=[0x40, 0x80], conds=0x10, values=0x10, timeout_hint=5, \
         wait_hint=HSA_WAIT_STATE_BLOCKED, satisfying_value=0x10"
    );
}

#[test]
fn the_wrappers_signatures_agree_with_the_descriptions() {
    let mut described = FUNCTIONS.iter();
    macro_rules! check {
        ($(($id:literal, $name:ident, ($($arg:ident: $type:ty),*)),)*) => {$(
            let function = described.next().unwrap();
            assert_eq!((function.id, function.name), (FunctionId($id), stringify!($name)));
            let sizes: &[usize] = &[$(argument_size::<$type>()),*];
            assert_eq!(function.params.len(), sizes.len());
            assert_eq!(sizes.iter().any(|&size| size != 8), function.id == id::HSA_EXT_PROGRAM_FINALIZE);
        )*};
    }
    fn argument_size<T: Argument>() -> usize {
        size_of::<T>()
    }
    hsatrace_hsa::for_each_function!(check);
    assert!(described.next().is_none());
}

#[test]
fn every_description_is_within_the_recorders_limits() {
    for function in FUNCTIONS {
        assert_eq!(api::function(function.id).unwrap().name, function.name);
        assert_eq!(function.id.place().unwrap().0, function.domain);
        assert!(function.max_words() <= 600, "{}", function.name);
        // Only a status says whether a call succeeded.
        let needs_status = |param: &api::Param| {
            matches!(param.target, Some((_, When::Success | When::SuccessOr(_))))
        };
        assert!(
            matches!(function.returns, Returns::Status(_))
                || !function.params.iter().any(needs_status)
        );
    }
    assert!(
        api::function(FunctionId(125)).is_none() && api::function(FunctionId(u16::MAX)).is_none()
    );
}

proptest! {
    #[test]
    fn damaged_words_still_name_every_parameter(
        // Small words pass for attributes, and the second kind for the headers of copies.
        words in prop::collection::vec(prop_oneof![0..24_u64, (0..40_u64, 0..8_u64).prop_map(|(n, i)| n << 8 | i), any::<u64>()], 0..24),
    ) {
        for function in FUNCTIONS {
            let text = format(function, &words, 0);
            prop_assert!(function.params.iter().all(|param| text.contains(param.name)), "{}", text);
        }
    }
}
