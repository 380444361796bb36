use hsatrace_capture::catalog::*;
use hsatrace_capture::event::*;

pub fn kernel(id: u64, queue: u32, submit_ns: u64) -> Dispatch {
    Dispatch {
        id,
        kernel: KernelId(1),
        agent: AgentId(0),
        queue: QueueId(queue),
        packet: id,
        grid: [1; 3],
        workgroup: [1; 3],
        lds_bytes: 0,
        scratch_bytes: 0,
        origin: Origin { submit_ns, ..Origin::default() },
        context: Context::default(),
        outcome: Outcome::Unfinished,
    }
}
