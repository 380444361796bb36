//! The doctor's children: small HSA programs, each of which prints one line of JSON.

mod code_object;
mod device;
mod kernel;
mod runtime;
mod work;

pub use kernel::SYMBOL as KERNEL_SYMBOL;
pub use work::{ReadAhead, Timing, Work};

use anyhow::Result;
use device::Device;
use runtime::Runtime;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::path::PathBuf;

/// The numbers are GPUs, in the runtime's order.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Probe {
    Locate,
    Survey,
    Work(usize),
    ReadAhead(usize),
}

#[derive(Serialize, Deserialize)]
pub struct Located {
    pub path: String,
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Gpu {
    /// As in `gfx90a`.
    pub isa: String,
    pub product: String,
}

pub fn has_kernel_for(isa: &str) -> bool {
    kernel::Kernel::for_isa(isa).is_some()
}

impl Probe {
    pub fn answer(self, runtime: Option<PathBuf>) -> Result<()> {
        let runtime = Runtime::load(runtime)?;
        let answer = match self {
            Self::Locate => serde_json::to_string(&Located { path: runtime.path }),
            Self::Survey => {
                let gpus = runtime.start()?.gpus.iter().map(|gpu| gpu.describe()).collect();
                serde_json::to_string(&Survey { gpus })
            }
            Self::Work(gpu) => serde_json::to_string(&Work::run(&Device::open(&runtime, gpu)?)?),
            Self::ReadAhead(gpu) => {
                serde_json::to_string(&ReadAhead::run(&Device::open(&runtime, gpu)?)?)
            }
        };
        Ok(writeln!(io::stdout(), "\n{}", answer?)?)
    }
}
