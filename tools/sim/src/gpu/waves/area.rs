//! Moves waves to their queue's save area and back.

use hsatrace_sim_options::DebugFault;

use super::crew::Crew;
use super::wave::STALE;
use crate::gpu::Context;
use crate::gpu::memory::{Fault, Memory};
use crate::gpu::ring::Ring;

pub const GAP_WORDS: usize = 16;

/// Returns the address of each workgroup's LDS and then of its waves' registers.
pub fn write(crews: &[Crew], ring: &Ring, context: &Context) -> Result<Vec<u64>, Fault> {
    // The parts are listed from the highest address down, and the places count words from there.
    let (mut stack, mut parts, mut places, mut depth) = (vec![0, 0], Vec::new(), Vec::new(), 0);
    for crew in crews {
        stack.push(crew.state_word);
        for group in &crew.groups {
            for (number, wave) in group.waves.iter().enumerate() {
                let (is_first, is_last) = (number == 0, number == group.waves.len() - 1);
                stack.push(u32::from(is_first) << 17 | u32::from(is_last) << 16 | wave.stack_word);
                parts.push(&[STALE; GAP_WORDS][..]);
                depth += GAP_WORDS;
                for part in is_first.then_some(&group.lds).into_iter().chain([&wave.registers]) {
                    parts.push(part);
                    depth += part.len();
                    places.push(depth);
                }
            }
        }
    }
    if context.options.debug_fault == Some(DebugFault::Truncate) && depth > 0 {
        stack.pop();
    }
    let (layout, stack_bytes) = (ring.layout, 4 * stack.len() as u32);
    let words: Vec<u32> = stack.iter().chain(parts.into_iter().rev().flatten()).copied().collect();
    let start = layout.stack_bytes.checked_sub(stack_bytes).ok_or(Fault(layout.save_area))?;
    let used = 4 * words.len() as u32;
    let header = [start, stack_bytes, start + used, used - stack_bytes];
    for (offset, words) in [(0, &header[..]), (start, &words)] {
        let bytes = size_of_val(words);
        let place = context.memory.pointer(layout.save_area + u64::from(offset), bytes as u64)?;
        // SAFETY: that many bytes are mapped there, and they are the GPU's to write.
        unsafe { place.copy_from(words.as_ptr().cast(), bytes) };
    }
    let end = layout.save_area + u64::from(start + used);
    Ok(places.into_iter().map(|depth| end - 4 * depth as u64).collect())
}

pub fn read(crews: &mut [Crew], addresses: &[u64], memory: &Memory) -> Result<(), Fault> {
    let parts = crews.iter_mut().flat_map(|crew| &mut crew.groups).flat_map(|group| {
        [&mut group.lds].into_iter().chain(group.waves.iter_mut().map(|wave| &mut wave.registers))
    });
    for (part, &address) in parts.zip(addresses) {
        let bytes = size_of_val(&part[..]);
        let place = memory.pointer(address, bytes as u64)?;
        // SAFETY: that many bytes are mapped there, and any bytes make words.
        unsafe { place.copy_to(part.as_mut_ptr().cast(), bytes) };
    }
    Ok(())
}
