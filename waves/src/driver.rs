//! The kernel driver's debug calls, made by a process on itself. See `linux/kfd_ioctl.h`.

use bytemuck::{Pod, Zeroable};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

const GET_VERSION: libc::c_ulong = 0x8008_4b01;
const DEBUG_TRAP: libc::c_ulong = 0xc020_4b26;
const OLDEST_VERSION: [u32; 2] = [1, 13];
/// Until this is cleared, a new queue cannot be suspended.
const QUEUE_IS_NEW: u64 = 1 << 30;
/// A step, a breakpoint, or any `s_trap` but that of an abort.
pub const WAVE_TRAPPED: u64 = 1 << 1;
pub const RUNTIME_CHANGED: u64 = 1 << 47;
const QUEUE_FAILED: u32 = 1 << 30;
const QUEUE_IS_GONE: u32 = 1 << 31;

#[derive(Clone, Copy)]
enum Operation {
    Enable = 0,
    Disable = 1,
    SendToRuntime = 2,
    Suspend = 6,
    Resume = 7,
    NextEvent = 11,
    Queues = 13,
    Devices = 14,
}

/// What the runtime has told the driver about itself.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Runtime {
    /// The address of its `r_debug`: the trap handler's version, and the list of code objects.
    pub loader: u64,
    pub state: u32,
    /// Whether it asked for each wave to be told its packet and workgroup.
    pub places_waves: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Device {
    pub exceptions: u64,
    /// The first and last address of LDS, scratch and global memory.
    pub apertures: [[u64; 2]; 3],
    pub gpu_id: u32,
    pub location: u32,
    pub pci_ids: [u32; 5],
    pub firmware: u32,
    pub gfx_version: u32,
    pub simds: u32,
    pub waves_per_simd: u32,
    pub arrays_per_xcc: u32,
    pub arrays_per_engine: u32,
    pub xccs: u32,
    pub capability: u32,
    pub debug_properties: u32,
}

impl Device {
    pub fn always_places_waves(&self) -> bool {
        self.debug_properties & 1 << 10 != 0
    }

    /// Without the domain, which the driver leaves out.
    pub fn pci_address(&self) -> String {
        format!("{:02x}:{:02x}.{}", self.location >> 8, self.location >> 3 & 31, self.location & 7)
    }

    /// Such as `gfx90a`.
    pub fn architecture(&self) -> String {
        let version = self.gfx_version;
        format!("gfx{}{}{:x}", version / 10000, version / 100 % 100, version % 100)
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Queue {
    pub exceptions: u64,
    pub ring: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub save_area: u64,
    pub id: u32,
    pub gpu_id: u32,
    pub ring_bytes: u32,
    pub kind: u32,
    pub save_bytes_per_xcc: u32,
    pub reserved: u32,
}

const _: () = assert!(size_of::<Device>() == 120 && size_of::<Queue>() == 64);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the driver's interface is version {0}.{1}, and the debug calls came with 1.13")]
    OldDriver(u32, u32),
    #[error("a debugger is attached")]
    DebuggerAttached,
    #[error("the runtime has not enabled debugging; ROCr does so from 5.7 on")]
    OldRuntime,
    #[error("another process is being debugged on this GPU")]
    Busy,
    #[error("the driver refused to {0}: {1}")]
    Call(&'static str, io::Error),
    #[error("cannot read the process's memory: {0}")]
    Memory(io::Error),
}

/// While it lives, the process is in debug mode, which shuts other debuggers out and makes
/// `s_trap 3` halt a wave. So it should not live long.
pub struct Debugger {
    driver: RawFd,
    pub version: [u32; 2],
    pub runtime: Runtime,
    /// The driver writes a byte for each exception that we get.
    events: (PipeReader, PipeWriter),
}

impl Debugger {
    /// `driver` is this process's descriptor of `/dev/kfd`. We get the `exceptions` in the
    /// runtime's place.
    pub fn attach(driver: RawFd, exceptions: u64) -> Result<Self, Refusal> {
        let refused = |error| Refusal::Call("enable debugging", error);
        let mut version = [0u32; 2];
        // SAFETY: the request writes these two numbers.
        if unsafe { libc::ioctl(driver, GET_VERSION, &raw mut version) } < 0 {
            return Err(refused(io::Error::last_os_error()));
        }
        if version < OLDEST_VERSION {
            return Err(Refusal::OldDriver(version[0], version[1]));
        }
        let (events, mut runtime) = (event_pipe().map_err(refused)?, Runtime::default());
        let sizes = pair(size_of::<Runtime>() as u32, events.1.as_raw_fd() as u32);
        // SAFETY: `runtime` has the size that is given.
        unsafe {
            call(driver, Operation::Enable, &mut [exceptions, &raw mut runtime as u64, sizes])
        }
        .map_err(|error| match error.raw_os_error() {
            Some(libc::EALREADY) => Refusal::DebuggerAttached,
            _ => refused(error),
        })?;
        let debugger = Self { driver, version, runtime, events };
        match runtime.state {
            0 => Err(Refusal::OldRuntime),
            1 => Ok(debugger),
            _ => Err(Refusal::Busy),
        }
    }

    pub fn devices(&self) -> Result<Vec<Device>, Refusal> {
        self.list(Operation::Devices, 0).map_err(|error| Refusal::Call("list the GPUs", error))
    }

    pub fn queues(&self) -> Result<Vec<Queue>, Refusal> {
        let queues = self.list(Operation::Queues, QUEUE_IS_NEW);
        queues.map_err(|error| Refusal::Call("list the queues", error))
    }

    fn list<T: Pod>(&self, operation: Operation, clear: u64) -> io::Result<Vec<T>> {
        let mut entries = vec![T::zeroed(); 64];
        loop {
            let room = entries.len();
            let sizes = pair(room as u32, size_of::<T>() as u32);
            let mut arguments = [clear, entries.as_mut_ptr() as u64, sizes];
            // SAFETY: there is room for that many entries of that size.
            unsafe { call(self.driver, operation, &mut arguments) }?;
            entries.resize(arguments[2] as u32 as usize, T::zeroed());
            if entries.len() <= room {
                return Ok(entries);
            }
        }
    }

    /// Returns early once there may be an event.
    pub fn wait(&self, timeout: Duration) {
        let mut pipe =
            libc::pollfd { fd: self.events.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is a list of one.
        unsafe { libc::poll(&mut pipe, 1, timeout.as_millis() as i32) };
        let _ = (&self.events.0).read(&mut [0; 4096]);
    }

    /// Some exceptions, and the id of their queue if they have one.
    pub fn next_event(&self) -> Result<Option<(u64, u32)>, Refusal> {
        let mut arguments = [WAVE_TRAPPED | RUNTIME_CHANGED, 0, 0];
        // SAFETY: it takes no pointers.
        match unsafe { call(self.driver, Operation::NextEvent, &mut arguments) } {
            Ok(()) => Ok(Some((arguments[0], (arguments[1] >> 32) as u32))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(Refusal::Call("report its events", error)),
        }
    }

    pub fn forward_trap(&self, queue: &Queue) -> Result<(), Refusal> {
        let mut arguments = [WAVE_TRAPPED, pair(queue.gpu_id, queue.id), 0];
        // SAFETY: it takes no pointers.
        unsafe { call(self.driver, Operation::SendToRuntime, &mut arguments) }
            .map_err(|error| Refusal::Call("pass a trap on to the runtime", error))
    }

    /// Makes the GPUs write these queues' waves to their save areas.
    pub fn suspend(&self, ids: &[u32]) -> Result<Suspended<'_>, Refusal> {
        let mut marked = ids.to_vec();
        let mut arguments = [0, marked.as_mut_ptr() as u64, pair(marked.len() as u32, 0)];
        if !ids.is_empty() {
            // SAFETY: the list has that many ids.
            unsafe { call(self.driver, Operation::Suspend, &mut arguments) }
                .map_err(|error| Refusal::Call("suspend the queues", error))?;
        }
        // One that failed can also be marked as gone.
        let failed = ids.iter().zip(&marked).filter(|(_, marked)| *marked & QUEUE_FAILED != 0);
        let failed = failed.map(|(id, _)| *id).collect();
        marked.retain(|id| id & (QUEUE_FAILED | QUEUE_IS_GONE) == 0);
        Ok(Suspended { debugger: self, ids: marked, failed })
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        // SAFETY: they take no pointers.
        unsafe {
            // A runtime that has shut down meanwhile waits for this answer, even after we have left.
            let _ = call(self.driver, Operation::SendToRuntime, &mut [RUNTIME_CHANGED, 0, 0]);
            // It also resumes any queue that is still suspended.
            let _ = call(self.driver, Operation::Disable, &mut [0; 3]);
        }
    }
}

/// The queues run again when this is dropped. One that was destroyed meanwhile is in neither list.
pub struct Suspended<'a> {
    debugger: &'a Debugger,
    pub ids: Vec<u32>,
    pub failed: Vec<u32>,
}

impl Suspended<'_> {
    /// Leaves the queues for the end of debugging to resume.
    pub fn until_detached(mut self) {
        self.ids.clear();
    }
}

impl Drop for Suspended<'_> {
    fn drop(&mut self) {
        let mut arguments = [self.ids.as_mut_ptr() as u64, pair(self.ids.len() as u32, 0), 0];
        if !self.ids.is_empty() {
            // SAFETY: the list has that many ids.
            let _ = unsafe { call(self.debugger.driver, Operation::Resume, &mut arguments) };
        }
    }
}

/// Neither end blocks, since a full pipe would hold up the driver.
fn event_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // A copy is never descriptor 0, 1 or 2, which a program uses even if they were closed.
    let ends = (reader.try_clone()?, writer.try_clone()?);
    for end in [ends.0.as_raw_fd(), ends.1.as_raw_fd()] {
        // SAFETY: the descriptor is open.
        unsafe { libc::fcntl(end, libc::F_SETFL, libc::O_NONBLOCK) };
    }
    Ok(ends)
}

fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

/// # Safety
/// The addresses among `arguments` are of what `operation` calls for.
unsafe fn call(driver: RawFd, operation: Operation, arguments: &mut [u64; 3]) -> io::Result<()> {
    let [first, second, third] = *arguments;
    let mut request = [pair(std::process::id(), operation as u32), first, second, third];
    // SAFETY: the request has the size that `DEBUG_TRAP` states, and the caller vouches for the rest.
    while unsafe { libc::ioctl(driver, DEBUG_TRAP, &raw mut request) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    arguments.copy_from_slice(&request[1..]);
    Ok(())
}
