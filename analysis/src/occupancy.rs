//! How many waves of a kernel fit on one SIMD, by the limits of AMD's gfx9 family.

use crate::model::{Limit, Occupancy};
use hsatrace_capture::catalog::{Agent, Kernel};
use hsatrace_capture::event::Dispatch;

const WAVE_SIZE: u64 = 64;
const SCALAR_REGISTERS: u64 = 800;

/// `None` for other families, where it depends on modes that the capture does not hold.
pub fn of(agent: &Agent, kernel: &Kernel, launch: &Dispatch) -> Option<Occupancy> {
    let version = u32::from_str_radix(agent.name.strip_prefix("gfx")?, 16).ok()?;
    let (vector, accumulation) = (u64::from(kernel.vgprs), u64::from(kernel.accum_vgprs));
    let (most_waves, by_registers, lds_granule) = match version {
        0x90a | 0x940..0x950 => (8, 512_u64.checked_div(vector + accumulation)?, 512),
        0x950..=0x9ff => (8, 512_u64.checked_div(vector + accumulation)?, 1280),
        0x900..0x940 => (10, 256_u64.checked_div(vector.max(accumulation))?, 512),
        _ => return None,
    };
    let property =
        |name, usual| agent.properties.get(name).copied().filter(|&n| n > 0).unwrap_or(usual);
    let work_items: u64 = launch.workgroup.iter().map(|&size| u64::from(size)).product();
    let by_lds = property("lds_size_in_kb", 64)
        .saturating_mul(1024)
        .checked_div(u64::from(launch.lds_bytes).next_multiple_of(lds_granule))
        .map(|groups| groups.saturating_mul(work_items.div_ceil(WAVE_SIZE)))
        .map(|waves| waves.div_ceil(property("simd_per_cu", 4)));
    let limits = [
        (Some(most_waves), Limit::Hardware),
        (Some(by_registers), Limit::Vgprs),
        (SCALAR_REGISTERS.checked_div(kernel.sgprs.into()), Limit::Sgprs),
        (by_lds, Limit::Lds),
    ];
    let limits = limits.into_iter().filter_map(|(waves, limit)| Some((waves?, limit)));
    let (waves, limited_by) = limits.min_by_key(|(waves, _)| *waves)?;
    Some(Occupancy { waves, most_waves, limited_by })
}
