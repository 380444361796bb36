//! What each function means for the findings. It goes by name, so that new functions find their role.

use hsatrace_hsa::api::{self, Function, FunctionId, Library, Returns};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Other,
    Launch,
    /// Changes a signal, which for a doorbell is a launch.
    Signal,
    /// Waits for the GPU, and does nothing else.
    Wait,
    /// Holds the host up for a reason of its own, or asks how far the GPU is.
    Hold,
    Copy,
    Create(Object),
    Destroy(Object),
    ShutDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Object {
    Allocation,
    Queue,
    Signal,
}

#[derive(Clone, Copy, Default)]
pub struct Meaning {
    pub function: Option<&'static Function>,
    pub role: Role,
    pub library: Option<Library>,
    /// Programs call it to find out what exists, so an error is an answer.
    pub is_question: bool,
}

impl Meaning {
    pub fn of(id: u16) -> Self {
        let Some(function) = api::function(FunctionId(id)) else { return Self::default() };
        let questions = [
            "_get_",
            "iterate",
            "_info",
            "_status",
            "_supported",
            "_query",
            "_validate",
            "_from_name",
        ];
        Self {
            function: Some(function),
            role: role(function),
            library: Some(function.domain.library()),
            is_question: questions.iter().any(|word| function.name.contains(word)),
        }
    }

    #[inline]
    pub fn is_failure(&self, result: u64) -> bool {
        const HSA_INFO_BREAK: u64 = 1;
        const NCCL_IN_PROGRESS: u64 = 7;
        let goes_on =
            if self.library == Some(Library::Rccl) { NCCL_IN_PROGRESS } else { HSA_INFO_BREAK };
        result != 0 && result != goes_on && self.can_fail()
    }

    /// As far as a trace shows.
    pub fn can_fail(&self) -> bool {
        self.function.is_some_and(|function| matches!(function.returns, Returns::Status(_)))
    }
}

pub fn role(function: &Function) -> Role {
    let name = function.name;
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let begins = |words: &[&str]| words.iter().any(|word| name.starts_with(word));
    match function.domain.library() {
        Library::Rccl => Role::Launch,
        Library::Hip if has(&["Node", "HostFunc"]) => Role::Other,
        Library::Hip if has(&["Launch", "Memset"]) && !function.blocking => Role::Launch,
        Library::Hip if has(&["Synchronize"]) => Role::Wait,
        Library::Hip if has(&["Memcpy"]) => Role::Copy,
        Library::Hip if has(&["Async"]) => Role::Other,
        Library::Hip if has(&["Malloc", "HostAlloc", "hipMemAlloc"]) => {
            Role::Create(Object::Allocation)
        }
        Library::Hip if begins(&["hipFree", "hipHostFree"]) => Role::Destroy(Object::Allocation),
        Library::Hip if has(&["Query", "ElapsedTime"]) => Role::Hold,
        Library::Hsa if has(&["_signal_wait_", "_signal_group_wait_"]) => Role::Wait,
        Library::Hsa if begins(&["hsa_signal_store", "hsa_signal_subtract", "hsa_signal_add"]) => {
            Role::Signal
        }
        Library::Hsa if has(&["memory_async_copy", "_batch_copy", "hsa_memory_copy"]) => Role::Copy,
        Library::Hsa => match name {
            "hsa_memory_allocate"
            | "hsa_amd_memory_pool_allocate"
            | "hsa_amd_vmem_handle_create" => Role::Create(Object::Allocation),
            "hsa_memory_free" | "hsa_amd_memory_pool_free" | "hsa_amd_vmem_handle_release" => {
                Role::Destroy(Object::Allocation)
            }
            "hsa_queue_create" | "hsa_soft_queue_create" | "hsa_amd_queue_intercept_create" => {
                Role::Create(Object::Queue)
            }
            "hsa_queue_destroy" => Role::Destroy(Object::Queue),
            "hsa_signal_create" | "hsa_amd_signal_create" | "hsa_amd_ipc_signal_attach" => {
                Role::Create(Object::Signal)
            }
            "hsa_signal_destroy" => Role::Destroy(Object::Signal),
            "hsa_shut_down" => Role::ShutDown,
            _ if function.blocking => Role::Hold,
            _ => Role::Other,
        },
        Library::Hip if function.blocking => Role::Hold,
        Library::Hip => Role::Other,
    }
}
