//! What a capture lacks, and so what may not be concluded from it.

use crate::host::Host;
use crate::host::roles::{Role, role};
use crate::scope::Scope;
use crate::work::Devices;
use hsatrace_capture::catalog::Ending;
use hsatrace_hsa::api::{FUNCTIONS, Function, Library, hip};

pub struct Coverage {
    /// If not, a GPU that seems idle may not be.
    pub has_all_work: bool,
    /// If not, a wait can pass for a slow launch, and a wait for results for a needless one.
    pub has_all_pauses: bool,
    /// If not, an object that seems leaked may not be.
    pub has_all_destruction: bool,
    /// HIP can copy a result, or read an event, without any HSA call. If its own calls are
    /// missing, a wait for that passes for a needless one.
    pub has_reasons_for_waits: bool,
}

impl Coverage {
    pub fn of(scope: &Scope, host: &Host, devices: &Devices) -> Self {
        let (catalog, counts, recorded) =
            (scope.capture.catalog(), &devices.counts, &scope.recorded);
        let is_sound = counts.lost + counts.damaged_blocks == 0 && catalog.ending != Ending::Cut;
        let has_all_calls = is_sound && catalog.notes.iter().all(|it| catalog.asides.contains(it));
        let records = |function: &Function, is_needed: fn(Role) -> bool| {
            !is_needed(role(function)) || recorded.records_function(function)
        };
        let is_pause = |role| matches!(role, Role::Launch | Role::Wait | Role::Copy | Role::Signal);
        let of_hsa =
            || FUNCTIONS.iter().filter(|function| function.domain.library() == Library::Hsa);
        Self {
            has_reasons_for_waits: !catalog.process.has_hip || host.last_hip_call_ns.is_some(),
            has_all_work: is_sound
                && [counts.filtered, counts.unseen, devices.unordered] == [0; 3]
                && recorded.trace.kernel
                && recorded.trace.copy,
            has_all_pauses: has_all_calls
                && match host.last_hip_call_ns {
                    Some(_) => hip::CALLS.iter().all(|call| records(&call.function, is_pause)),
                    // A HIP call that a filter left out hides the HSA calls within it.
                    None if catalog.process.has_hip && !recorded.api_exclude.is_empty() => false,
                    None => of_hsa().all(|function| records(function, is_pause)),
                },
            has_all_destruction: has_all_calls
                && catalog.ending == Ending::Closed
                && of_hsa()
                    .all(|function| records(function, |role| matches!(role, Role::Destroy(_)))),
        }
    }
}
