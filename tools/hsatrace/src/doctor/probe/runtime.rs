//! Loads the HSA runtime, and calls it as a program does. Nothing is ever freed.

use super::Gpu;
use anyhow::{Context, Result, bail, ensure};
use hsatrace_hsa::api::{self, FunctionId, id};
use hsatrace_hsa::runtime::{RUNTIME, SUCCESS, collect, pointer};
use libloading::Library;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, mem};

const FILE_NAME: &str = "libhsa-runtime64.so.1";

const AGENT_NAME: u32 = 0;
const AGENT_DEVICE: u32 = 17;
const AGENT_PRODUCT_NAME: u32 = 0xA009;
const DEVICE_CPU: u32 = 0;
const DEVICE_GPU: u32 = 1;
const POOL_SEGMENT: u32 = 0;
const POOL_ALLOWS_ALLOCATION: u32 = 5;
const SEGMENT_GLOBAL: u32 = 0;

pub struct Runtime {
    pub path: String,
}

#[derive(Clone, Copy)]
pub struct Agent(pub u64);

pub struct Agents {
    pub cpu: Agent,
    pub gpus: Vec<Agent>,
}

impl Runtime {
    /// Fills [`RUNTIME`] with its exported functions.
    pub fn load(chosen: Option<PathBuf>) -> Result<Self> {
        let roots = env::var_os("ROCM_PATH").into_iter().chain(["/opt/rocm".into()]);
        let installed = roots.map(|root| Path::new(&root).join("lib").join(FILE_NAME));
        let path = chosen.map(std::path::absolute).transpose()?;
        let usual = [FILE_NAME.into()].into_iter().chain(installed.filter(|path| path.exists()));
        let mut failures = Vec::new();
        for path in path.map_or_else(|| usual.collect(), |path| vec![path]) {
            // SAFETY: it is the library that the user's programs load.
            match unsafe { Library::new(&path) } {
                Ok(library) => return Self::bind(library),
                Err(error) => failures.push(anyhow::Error::from(error).root_cause().to_string()),
            }
        }
        bail!("the HSA runtime cannot be loaded: {}", failures.join("; "))
    }

    fn bind(library: Library) -> Result<Self> {
        for function in api::FUNCTIONS.iter() {
            // SAFETY: only the address is taken.
            let address = unsafe { library.get::<usize>(function.name) };
            RUNTIME.set(function.id, address.map_or(0, |address| *address));
        }
        mem::forget(library);
        ensure!(RUNTIME.has(id::HSA_INIT), "that library is not an HSA runtime");
        // SAFETY: the address lies in a library that stays loaded, so `dladdr` gives its name.
        let path = unsafe {
            let mut found: libc::Dl_info = mem::zeroed();
            libc::dladdr(RUNTIME.get(id::HSA_INIT) as *const c_void, &mut found);
            Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()))
        };
        Ok(Self { path: path.canonicalize()?.display().to_string() })
    }

    pub fn start(&self) -> Result<Agents> {
        let mut handles = Vec::<u64>::new();
        // SAFETY: `hsa_init` ignores the argument, and `collect` takes this context.
        unsafe {
            call(id::HSA_INIT, [0])?;
            call(id::HSA_ITERATE_AGENTS, [collect as *const () as u64, pointer(&mut handles)])?;
        }
        let of_kind = |kind| {
            // SAFETY: the runtime gave the handle, and the attribute is a `u32`.
            let kind_of =
                |handle| unsafe { RUNTIME.info(id::HSA_AGENT_GET_INFO, handle, AGENT_DEVICE) };
            Vec::from_iter(
                handles.iter().filter(|&&it| kind_of(it) == Some(kind)).map(|&it| Agent(it)),
            )
        };
        let cpu = of_kind(DEVICE_CPU).first().copied().context("the runtime shows no CPU")?;
        Ok(Agents { cpu, gpus: of_kind(DEVICE_GPU) })
    }
}

impl Agent {
    pub fn describe(self) -> Gpu {
        let text = |attribute| {
            // SAFETY: the handle is the runtime's, and both names have 64 bytes.
            let words =
                unsafe { RUNTIME.info::<[u64; 8]>(id::HSA_AGENT_GET_INFO, self.0, attribute) };
            let bytes = words.unwrap_or_default().map(u64::to_ne_bytes).concat();
            CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()
        };
        Gpu { isa: text(AGENT_NAME), product: text(AGENT_PRODUCT_NAME) }
    }

    /// The address of new memory of this agent's, which `gpu` can reach.
    pub fn allocate(self, bytes: usize, mut gpu: Agent) -> Result<u64> {
        let (mut pools, mut address) = (Vec::<u64>::new(), 0u64);
        // SAFETY: the handles are the runtime's, and each place has its attribute's type.
        unsafe {
            let arguments = [self.0, collect as *const () as u64, pointer(&mut pools)];
            call(id::HSA_AMD_AGENT_ITERATE_MEMORY_POOLS, arguments)?;
            let info = id::HSA_AMD_MEMORY_POOL_GET_INFO;
            let pool = pools.into_iter().find(|&pool| {
                RUNTIME.info(info, pool, POOL_SEGMENT) == Some(SEGMENT_GLOBAL)
                    && RUNTIME.info(info, pool, POOL_ALLOWS_ALLOCATION) == Some(1u8)
            });
            let pool = pool.context("an agent has no memory")?;
            call(id::HSA_AMD_MEMORY_POOL_ALLOCATE, [pool, bytes as u64, 0, pointer(&mut address)])?;
            call(id::HSA_AMD_AGENTS_ALLOW_ACCESS, [1, pointer(&mut gpu.0), 0, address])?;
        }
        Ok(address)
    }
}

/// Calls a function that returns a status.
///
/// # Safety
/// `arguments` are valid for it.
pub unsafe fn call<const N: usize>(function: FunctionId, arguments: [u64; N]) -> Result<()> {
    let name = api::function(function).map_or("", |function| function.name);
    ensure!(RUNTIME.has(function), "the runtime lacks {name}");
    // SAFETY: the entry exists, and the caller vouches for the arguments.
    let status = unsafe { RUNTIME.call(function, arguments) } as u32;
    ensure!(
        status == SUCCESS,
        "{name} returned {}",
        api::status_name(status).unwrap_or("an error")
    );
    Ok(())
}
