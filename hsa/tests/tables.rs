//! Finding slots in the tables of each ROCm release.

use std::sync::atomic::Ordering;

use hsatrace_hsa::{
    api::{FunctionId, id},
    tables::{Tables, UnknownLayout},
};

/// A table whose slot `i` holds `tag + i`, and whose memory ends with it.
fn table(major: usize, bytes: usize, tag: usize) -> &'static mut [usize] {
    let slots = (0..bytes.saturating_sub(16) / 8).map(|index| tag + index);
    [major | bytes << 32, 0].into_iter().chain(slots).collect::<Vec<_>>().leak()
}

const CORE: usize = 1000;
const AMD: usize = 2000;
const IMAGE: usize = 3000;

/// A root of `bytes` bytes. Its finalizer table is blank, as in every ROCr without a finalizer.
fn root(major: usize, bytes: usize, amd_ext: (usize, usize)) -> &'static mut [usize] {
    let mut tools = table(1, 64, 0).to_vec();
    tools[2..].fill(0);
    let child_major = major.min(2);
    let children = [
        table(child_major, 1016, CORE),
        table(amd_ext.0, amd_ext.1, AMD),
        table(0, 0, 0),
        table(child_major, 120, IMAGE),
        tools.leak(),
    ];
    let root = table(major, bytes, 0);
    root[2..]
        .iter_mut()
        .zip(children)
        .for_each(|(slot, child)| *slot = child.as_mut_ptr() as usize);
    root
}

fn open(root: &mut [usize]) -> Result<Tables, UnknownLayout> {
    // SAFETY: the tables are laid out as the runtime's, and never freed.
    unsafe { Tables::new(root.as_mut_ptr().cast()) }
}

fn held(tables: &Tables, id: FunctionId) -> Option<usize> {
    tables.slot(id).map(|slot| slot.load(Ordering::Relaxed))
}

#[test]
fn amd_slots_follow_the_insertions_of_each_release() {
    let functions = [
        id::HSA_AMD_MEMORY_ASYNC_COPY,
        id::HSA_AMD_MEMORY_ASYNC_COPY_ON_ENGINE,
        id::HSA_AMD_MEMORY_COPY_ENGINE_STATUS,
        id::HSA_AMD_AGENT_MEMORY_POOL_GET_INFO,
        id::HSA_AMD_SVM_PREFETCH_ASYNC,
        id::HSA_AMD_SPM_ACQUIRE,
        id::HSA_AMD_SPM_SET_DEST_BUFFER,
        id::HSA_AMD_QUEUE_CU_GET_MASK,
        id::HSA_AMD_PORTABLE_EXPORT_DMABUF,
        id::HSA_AMD_VMEM_ADDRESS_RESERVE,
        id::HSA_AMD_QUEUE_GET_INFO,
        FunctionId(256 + 78),
    ];
    for (release, root, expected) in [
        ("5.2", root(1, 48, (1, 400)), "15 - - 16 46 - - 47 - - - -"),
        ("5.5", root(1, 48, (1, 424)), "15 - - 16 46 47 49 50 - - - -"),
        ("5.6", root(1, 48, (1, 456)), "15 16 17 18 48 49 51 52 53 - - -"),
        ("6.0", root(2, 48, (2, 552)), "15 16 17 18 48 49 51 52 53 55 - -"),
        ("6.3", root(3, 64, (2, 584)), "15 16 17 18 48 49 51 52 53 55 68 -"),
        ("newer", root(3, 64, (2, 760)), "15 16 17 18 48 49 51 52 53 55 68 78"),
    ] {
        let tables = open(root).unwrap();
        let found = functions
            .map(|id| held(&tables, id).map_or("-".into(), |held| (held - AMD).to_string()));
        assert_eq!(found.join(" "), expected, "ROCm {release}");
        assert_eq!(held(&tables, id::HSA_QUEUE_CREATE), Some(CORE + 7));
    }
}

#[test]
fn what_the_runtime_lacks_has_no_slot() {
    let root = root(3, 64, (2, 584));
    let tables = open(root).unwrap();
    assert_eq!(held(&tables, id::HSA_EXT_IMAGE_CREATE), Some(IMAGE + 2));
    for absent in [
        id::HSA_EXT_SAMPLER_CREATE_V2,
        id::HSA_EXT_PROGRAM_CREATE,
        FunctionId(125),
        FunctionId(u16::MAX),
    ] {
        assert_eq!(held(&tables, absent), None, "{absent:?}");
    }

    tables.slot(id::HSA_QUEUE_CREATE).unwrap().store(0, Ordering::Relaxed);
    assert_eq!(held(&tables, id::HSA_QUEUE_CREATE), None);
    root[5] = 0;
    assert_eq!(held(&open(root).unwrap(), id::HSA_EXT_IMAGE_CREATE), None);
}

#[test]
fn tool_slots_exist_from_rocm_6_1_although_they_are_null() {
    assert!(open(root(2, 48, (2, 552))).unwrap().tool_slot(0).is_none());
    let tables = open(root(3, 56, (2, 560))).unwrap();
    assert!(tables.tool_slot(5).is_some());
    assert!(tables.tool_slot(6).is_none());
}

#[test]
fn unknown_layouts_are_refused_with_what_was_found() {
    assert_eq!(
        open(root(1, 48, (1, 408))).unwrap_err().to_string(),
        "the HSA runtime's API tables are not those of ROCm 5.2 to 7.x: root version 1.0 of 48 bytes, \
         core version 1.0 of 1016 bytes, amd_ext version 1.0 of 408 bytes"
    );
    assert!(open(root(3, 64, (3, 624))).is_err());
    assert!(open(root(3, 24, (2, 624))).is_err());
    // Its slots hold no addresses, so following one would crash.
    assert!(open(table(4, 64, 1)).is_err());
    // SAFETY: null is allowed.
    assert!(unsafe { Tables::new(std::ptr::null_mut()) }.is_err());
}
