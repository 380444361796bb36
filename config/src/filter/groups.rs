//! Named sets of functions. They go by name, so that a function added to the tables joins its groups.

use hsatrace_hsa::api::{Domain, Function, Library};

#[derive(Debug)]
pub(crate) struct Group {
    pub name: &'static str,
    pub meaning: &'static str,
    pub contains: fn(&Function) -> bool,
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

fn mentions(function: &Function, words: &[&str]) -> bool {
    words.iter().any(|word| function.name.contains(word))
}

pub(crate) fn is_polling(function: &Function) -> bool {
    ["hsa_signal_load_", "hsa_queue_load_"].iter().any(|start| function.name.starts_with(start))
}

pub(crate) static GROUPS: &[Group] = &[
    Group { name: "@polling", meaning: "Loads of signals and queue indices", contains: is_polling },
    Group {
        name: "@signal",
        meaning: "Everything on signals, loads and waits included",
        contains: |f| mentions(f, &["_signal_"]),
    },
    Group {
        name: "@wait",
        meaning: "Waits on signals, and HIP's synchronisation",
        contains: |f| mentions(f, &["_signal_wait_", "_signal_group_wait_", "Synchronize"]),
    },
    Group {
        name: "@queue",
        meaning: "Everything on queues, index operations included",
        contains: |f| mentions(f, &["_queue_"]),
    },
    Group {
        name: "@memory",
        meaning: "Pools, regions, allocation, access, virtual and shared memory, copies and fills",
        contains: |f| {
            let words =
                ["_memory_", "_region", "_vmem_", "_svm_", "_pointer_info", "_allow_access"];
            let more = ["_interop_", "_dmabuf", "_deallocation_", "Mem", "Malloc", "Alloc", "Free"];
            mentions(f, &words) || mentions(f, &more)
        },
    },
    Group {
        name: "@copy",
        meaning: "Calls that copy or fill memory or images",
        contains: |f| {
            let moves_memory = f.name.contains("_memory_") && mentions(f, &["_copy", "_fill"]);
            let images = ["_image_copy", "_image_import", "_image_export", "_image_clear"];
            (moves_memory && !f.name.ends_with("_engine_status") && !f.name.contains("_get_"))
                || mentions(f, &images)
                || (mentions(f, &["Memcpy", "Memset"]) && !mentions(f, &["Graph"]))
        },
    },
    Group {
        name: "@executable",
        meaning: "Executables, code objects and their symbols",
        contains: |f| mentions(f, &["_executable_", "_code_object_", "_code_symbol_"]),
    },
    Group { name: "@core", meaning: "The core table", contains: |f| f.domain == Domain::Core },
    Group {
        name: "@amd",
        meaning: "AMD's extension table",
        contains: |f| f.domain == Domain::AmdExt,
    },
    Group { name: "@image", meaning: "The image table", contains: |f| f.domain == Domain::Image },
    Group {
        name: "@finalizer",
        meaning: "The finalizer table",
        contains: |f| f.domain == Domain::Finalizer,
    },
    Group { name: "@hsa", meaning: "All of HSA", contains: |f| f.domain.library() == Library::Hsa },
    Group { name: "@hip", meaning: "All of HIP", contains: |f| f.domain.library() == Library::Hip },
    Group {
        name: "@compiler",
        meaning: "The two HIP calls that the compiler puts before each `<<<...>>>` launch",
        contains: |f| f.domain == Domain::HipCompiler,
    },
    Group { name: "@rccl", meaning: "All of RCCL", contains: |f| f.domain == Domain::Rccl },
    Group {
        name: "@launch",
        meaning: "HIP calls that launch a kernel or a graph",
        contains: |f| mentions(f, &["Launch"]) && !mentions(f, &["HostFunc"]),
    },
];
