//! Request numbers and arguments of `linux/kfd_ioctl.h`, each up to the last field that we use.

pub const GET_VERSION: u8 = 0x01;
pub const CREATE_QUEUE: u8 = 0x02;
pub const DESTROY_QUEUE: u8 = 0x03;
pub const SET_MEMORY_POLICY: u8 = 0x04;
pub const GET_CLOCK_COUNTERS: u8 = 0x05;
pub const UPDATE_QUEUE: u8 = 0x07;
pub const CREATE_EVENT: u8 = 0x08;
pub const DESTROY_EVENT: u8 = 0x09;
pub const SET_EVENT: u8 = 0x0a;
pub const RESET_EVENT: u8 = 0x0b;
pub const WAIT_EVENTS: u8 = 0x0c;
pub const SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub const GET_TILE_CONFIG: u8 = 0x12;
pub const SET_TRAP_HANDLER: u8 = 0x13;
pub const GET_PROCESS_APERTURES: u8 = 0x14;
pub const ACQUIRE_VM: u8 = 0x15;
pub const ALLOC_MEMORY: u8 = 0x16;
pub const FREE_MEMORY: u8 = 0x17;
pub const MAP_MEMORY: u8 = 0x18;
pub const UNMAP_MEMORY: u8 = 0x19;
pub const SET_CU_MASK: u8 = 0x1a;
pub const ALLOC_QUEUE_GWS: u8 = 0x1e;
pub const SET_XNACK_MODE: u8 = 0x21;
pub const AVAILABLE_MEMORY: u8 = 0x23;
pub const RUNTIME_ENABLE: u8 = 0x25;

pub const QUEUE_AQL: u32 = 2;
pub const QUEUES_SDMA: [u32; 3] = [1, 3, 4];

pub const MEMORY_VRAM: u32 = 1;
pub const MEMORY_USERPTR: u32 = 4;

pub const EVENT_SIGNAL: u32 = 0;
pub const EVENT_HARDWARE: u32 = 3;
pub const EVENT_DEBUG: u32 = 5;
pub const EVENT_MEMORY: u32 = 8;

#[repr(C)]
pub struct CreateQueue {
    pub ring: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub kind: u32,
    pub percentage: u32,
    pub priority: u32,
    pub queue_id: u32,
    pub end_of_pipe_buffer: [u64; 2],
    pub save_area: u64,
    pub save_bytes: u32,
    pub stack_bytes: u32,
}

#[repr(C)]
pub struct RuntimeEnable {
    pub loader_state: u64,
    pub mode: u32,
}

#[repr(C)]
pub struct UpdateQueue {
    pub ring: u64,
    pub queue_id: u32,
    pub ring_bytes: u32,
    pub percentage: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu: u64,
    pub cpu: u64,
    pub system: u64,
    pub system_hertz: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

/// Each pair is a first and a last address.
#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub gpu_vm: [u64; 2],
    pub gpu_id: u32,
}

#[repr(C)]
pub struct AllocMemory {
    pub address: u64,
    pub size: u64,
    pub handle: u64,
    /// For `MEMORY_USERPTR`, the host's address.
    pub mmap_offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct MapMemory {
    pub handle: u64,
    pub gpu_ids: u64,
    pub count: u32,
    pub succeeded: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    pub kind: u32,
    pub auto_reset: u32,
    pub node: u32,
    pub id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut EventData,
    pub count: u32,
    pub wait_for_all: u32,
    pub timeout_ms: u32,
    pub timed_out: u32,
}

#[repr(C)]
pub struct EventData {
    /// A signal event's age; or a memory fault's reasons (two words), address and GPU id.
    pub payload: [u64; 4],
    pub extension: u64,
    pub id: u32,
}
