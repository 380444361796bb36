//! The rules for HSA. What is read or written when comes from ROCr's source.

use crate::rules::{Pointer::*, Rules, Table};

pub const RULES: Rules = Rules {
    header: "hsa/hsa_api_trace.h",
    // Makes the header look for its neighbours beside itself.
    compiler_flags: &["-DAMD_INTERNAL_BUILD"],
    tables: &[
        Table { name: "CoreApiTable", domain: "Core", first_id: 0 },
        Table { name: "AmdExtTable", domain: "AmdExt", first_id: 256 },
        Table { name: "ImageExtTable", domain: "Image", first_id: 512 },
        Table { name: "FinalizerExtTable", domain: "Finalizer", first_id: 576 },
    ],
    status: "hsa_status_t",
    blocking: &[
        "hsa_(amd_)?signal_(group_)?wait_.*",
        "hsa_memory_copy|hsa_amd_memory_fill",
        "hsa_ext_image_(import|export|copy|clear)",
        "hsa_amd_ais_file_.*|hsa_amd_spm_set_dest_buffer",
        // These wait for the GPU to take new code, or to let go of a queue.
        "hsa_executable_freeze|hsa_queue_(destroy|inactivate)",
    ],
    handles: &[
        ("hsa_agent_s", "Agent"),
        (r"hsa_queue_s \*", "Queue"),
        ("hsa_signal_s", "Signal"),
        ("hsa_region_s", "Region"),
        ("hsa_amd_memory_pool_s", "MemoryPool"),
        ("hsa_executable_s", "Executable"),
        ("hsa_executable_symbol_s", "Symbol"),
    ],
    enum_extensions: &[
        ("hsa_status_t", "HSA_(EXT_)?STATUS_.*"),
        ("hsa_agent_info_t", "HSA_(AMD|EXT)_AGENT_INFO_.*"),
        ("hsa_region_info_t", "HSA_AMD_REGION_INFO_.*"),
    ],
    placeholders: "HSA_AGENT_INFO_LAST",
    attribute_types: &[
        // On a GPU without images, only the first element is written.
        ("HSA_EXT_AGENT_INFO_IMAGE_[23]D.*", "void"),
        // Documented as size_t, but written as uint32_t.
        ("HSA_EXT_AGENT_INFO_.*", "uint32_t"),
        ("HSA_AMD_AGENT_INFO_(PRODUCT_NAME|UUID)", "char[64]"),
        ("HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS", "uint32_t"),
        (
            "HSA_EXECUTABLE_SYMBOL_INFO_(KERNEL_OBJECT|VARIABLE_ADDRESS)|HSA_AMD_REGION_INFO_BASE",
            "void*",
        ),
        ("HSA_EXECUTABLE_SYMBOL_INFO_INDIRECT_FUNCTION_OBJECT", "void"),
    ],
    pointers: &[
        (r".*_get_info(_alt)?\.value", Attribute("attribute")),
        (r".*\.symbol_name", AlsoOn("HSA_STATUS_ERROR_INVALID_SYMBOL_NAME")),
        (r".*\.variable_name", AlsoOn("HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED")),
        (r"hsa_isa_from_name\.name", AlsoOn("HSA_STATUS_ERROR_INVALID_ISA_NAME")),
        // Only the loader parses its options.
        (
            r"hsa_(executable_(create|freeze|validate)|code_object_|ext_program_).*\.options",
            Address,
        ),
        // Ignored for a signal without an interrupt.
        (r"hsa_amd_signal_create\.consumers", Address),
        (r".*\.consumers", Counted("num_consumers")),
        (r".*\.dep_signals", Counted("num_dep_signals")),
        (r".*\.(mapping_)?agents", Counted("num_agents?")),
        (r"hsa_signal_group_create\.signals", Counted("num_signals")),
        (r"hsa_amd_signal_wait_.*\.signals", AlwaysCounted("signal_count")),
        (r"hsa_amd_signal_wait_any\.satisfying_value", Unless(u32::MAX)),
        // Read only up to the first signal that satisfies its condition.
        (r".*_wait_.*\.(conds|conditions|(compare_|satisfying_)?values)", Address),
        (r".*\.attribute_list", Counted("attribute_count")),
        (r"hsa_amd_vmem_set_access\.desc", Counted("desc_cnt")),
        (r".*\.cu_mask", Bits("num_cu_mask_count")),
        (r"hsa_amd_pointer_info\.info", SelfSized),
        // Written only for some arguments or outcomes.
        (r"hsa_amd_pointer_info\.(num_agents_)?accessible", Address),
        (r".*_major_extension_supported\.version_minor", Address),
        (r"hsa_amd_(spm_set_dest_buffer|ais_file_.*)\..*", Address),
        // Reserved, or of a length that no argument gives.
        (r"hsa_amd_(agents_allow_access|enable_logging)\.flags", Address),
        (r"hsa_amd_image_create\.image_layout|hsa_ext_program_add_module\.module", Address),
    ],
};
