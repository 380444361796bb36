//! Named sets of functions. They go by name, so that a function added to the tables joins its groups.

use hsatrace_hsa::api::{Domain, Function};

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
        meaning: "Waits on signals",
        contains: |f| mentions(f, &["_signal_wait_", "_signal_group_wait_"]),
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
            mentions(f, &words) || mentions(f, &["_interop_", "_dmabuf", "_deallocation_"])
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
];
