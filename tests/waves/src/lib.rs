//! Snapshots of random waves. Every bit is random unless a decoder would reject that, so two
//! decoders agree on them only if they agree on the position and width of every field.

use bytemuck::{bytes_of, cast_slice};
use fastrand::Rng;
use hsatrace_waves::Snapshot;
use hsatrace_waves::code::CodeObject;
use hsatrace_waves::driver::{Device, Queue, Runtime};
use hsatrace_waves::family::{self, Bits, Family, Field};
use hsatrace_waves::queue::{Dispatch, SCRATCH_BASE, SCRATCH_SHAPE};
use hsatrace_waves::save_area::{CONTROL_BYTES, EVENT_WORD, Header, STATE_WORD, Shape};

/// The driver's version numbers of a GPU of each family.
pub const GPUS: [u32; 9] = [90000, 90006, 90008, 90010, 90402, 90500, 100300, 110000, 120001];

const LOADER: u64 = 0x1000;
const DESCRIPTOR: u64 = 0x2000;
const SLOTS: u64 = 16;
const AREA_BYTES: u32 = 64 << 20;
/// A queue's `amd_queue_t`, ring, save areas and scratch lie at multiples of this.
const REGION: u64 = 1 << 36;
const SCRATCH_SLOTS_PER_ENGINE: u32 = 500;

/// A loaded image with this many kernels. The first is the one that every packet launches.
pub fn code_object(kernels: u64) -> CodeObject<'static> {
    const DYNAMIC: u64 = 64 + 2 * 56;
    const SYMBOLS: u64 = DYNAMIC + 3 * 16;
    let (mut symbols, mut names) = (Vec::new(), String::new());
    for number in 0..kernels {
        symbols.extend([names.len() as u64, 64 * number, 64]);
        names += &format!("kernel{number}.kd\0");
    }
    let strings = SYMBOLS + 24 * kernels;
    let size = strings + names.len() as u64;
    let header = [0x0001_0102_464c_457f, 0, 0x1_00e0_0003, 0, 64, 0, 56 << 48 | 64 << 32, 2];
    let segments = [[1, 0, 0, 0, size, size, 0], [2, DYNAMIC, DYNAMIC, 0, 48, 48, 0]];
    let words =
        [&header, segments.as_flattened(), &[6, SYMBOLS, 5, strings, 0, 0], &symbols].concat();
    let bytes = [cast_slice(&words), names.as_bytes()].concat().into();
    CodeObject { uri: "memory://1".into(), base: DESCRIPTOR, is_file: false, bytes }
}

#[derive(Clone, Copy)]
pub struct Recipe {
    pub gpu: u32,
    pub queues: u32,
    pub xccs: u32,
    /// For each queue on each XCC.
    pub workgroups: u32,
    pub size: Size,
    pub handler_version: u32,
    /// As with `HSA_ENABLE_DEBUG=1`.
    pub places_waves: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Any,
    /// The fewest registers.
    Tiny,
    /// Workgroups that fill a gfx942's compute unit: 32 waves, 512 KiB of registers, 64 KiB of LDS.
    ComputeUnit,
}

fn put(word: &mut u32, bits: Bits, value: u32) {
    *word = bits.replaced(*word, value);
}

impl Recipe {
    pub fn small(gpu: u32) -> Self {
        let xccs = if (90400..=90500).contains(&gpu) { 2 } else { 1 };
        let size = Size::Any;
        Self { gpu, queues: 2, xccs, workgroups: 3, size, handler_version: 10, places_waves: true }
    }

    pub fn file(self, seed: u64) -> Vec<u8> {
        let mut file = Vec::new();
        self.snapshot(seed).write(&mut file).unwrap();
        file
    }

    pub fn snapshot(self, seed: u64) -> Snapshot<'static> {
        let family = Family::of(self.gpu).unwrap();
        let engines = family.engine.of(u32::MAX) + 1;
        let device = Device {
            apertures: [1, 2, 0].map(|n: u64| {
                [n << 48, n << 48 | if n == 0 { (1 << 47) - 1 } else { 0xffff_ffff }]
            }),
            gpu_id: 77,
            gfx_version: self.gpu,
            simds: 64,
            waves_per_simd: 8,
            arrays_per_xcc: 2 * engines,
            arrays_per_engine: 2,
            xccs: self.xccs,
            capability: 0x2003_8000,
            ..Device::default()
        };
        let runtime = Runtime { loader: LOADER, state: 1, places_waves: self.places_waves.into() };
        let mut snapshot = Snapshot {
            driver_version: [1, 14],
            runtime,
            devices: vec![device],
            ..Snapshot::default()
        };
        snapshot.memory.insert(LOADER, [bytes_of(&self.handler_version), &[0; 60]].concat());
        snapshot.memory.insert(DESCRIPTOR, vec![0; 64]);
        let random = Rng::with_seed(seed);
        let mut maker = Maker { recipe: self, family, engines, random, snapshot };
        (0..self.queues).for_each(|id| maker.add_queue(id));
        maker.snapshot
    }
}

struct Maker {
    recipe: Recipe,
    family: &'static Family,
    engines: u32,
    random: Rng,
    snapshot: Snapshot<'static>,
}

/// What the waves of one save area have in common.
#[derive(Clone, Copy)]
struct Setting {
    first_packet: u64,
    packets: u64,
    scratch: u64,
    scratch_per_wave: u64,
}

impl Maker {
    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.random.fill(&mut bytes);
        bytes
    }

    fn add_queue(&mut self, id: u32) {
        let [runtime, ring, save_area, scratch] =
            [1, 2, 3, 4].map(|n| (4 * u64::from(id) + n) * REGION);
        let queue = Queue {
            ring,
            write_pointer: runtime + 56,
            read_pointer: runtime + 128,
            save_area,
            id,
            gpu_id: self.snapshot.devices[0].gpu_id,
            ring_bytes: SLOTS as u32 * 64,
            kind: Queue::AQL,
            save_bytes_per_xcc: AREA_BYTES,
            ..Queue::default()
        };
        let (first_packet, packets) = (self.random.u64(..1 << 40), self.random.u64(1..SLOTS));
        let (header, descriptor) = (Dispatch::KIND.into(), DESCRIPTOR);
        let (workgroup, grid) = ([256, 1, 1], [1 << 20, 1, 1]);
        let packet =
            Dispatch { header, dimensions: 1, workgroup, grid, descriptor, ..Dispatch::default() };
        self.snapshot.memory.insert(ring, bytes_of(&packet).repeat(SLOTS as usize));

        let blocks = if self.recipe.size == Size::Any { self.random.u32(1..5) } else { 1 };
        let scratch_per_wave = u64::from(blocks) * self.family.scratch_block_bytes;
        let slots = SCRATCH_SLOTS_PER_ENGINE * self.engines;
        let per_xcc = u64::from(slots) * scratch_per_wave;
        // From gfx11 on, the register counts the slots of one engine.
        let counted = if self.recipe.gpu >= 110000 { SCRATCH_SLOTS_PER_ENGINE } else { slots };
        let mut fields = vec![0; 256];
        let mut set = |offset: u64, bytes: &[u8]| {
            fields[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        };
        set(56, bytes_of(&(first_packet + packets)));
        set(128, bytes_of(&first_packet));
        set(128 + SCRATCH_SHAPE, bytes_of(&(blocks << 12 | counted)));
        set(128 + SCRATCH_BASE, bytes_of(&[scratch, per_xcc]));
        self.snapshot.memory.insert(runtime, fields);

        for (xcc, area) in queue.save_areas(&self.snapshot.devices[0]).enumerate() {
            let scratch = scratch + xcc as u64 * per_xcc;
            self.add_area(area, Setting { first_packet, packets, scratch, scratch_per_wave });
        }
        self.snapshot.queues.push(queue);
    }

    fn state(&mut self) -> (u32, Shape) {
        let family = self.family;
        loop {
            let state = match self.recipe.size {
                Size::Any => self.random.u32(..) & !EVENT_WORD,
                Size::Tiny => 1 << 6 & family.scalar_blocks.map_or(0, |_| u32::MAX),
                Size::ComputeUnit => 15 << 24 | 128 << 9 | 7 << 6 | 7,
            } | STATE_WORD;
            // No hardware gives a wave more registers than it can name.
            let shape = Shape::of(family, state)
                .filter(|shape| shape.vectors + shape.shared <= 256 && shape.accumulators <= 256);
            if let Some(shape) = shape {
                return (state, shape);
            }
        }
    }

    fn add_area(&mut self, address: u64, setting: Setting) {
        let family = self.family;
        let mut stack = vec![self.random.u32(..), self.random.u32(..)];
        // From the highest address down.
        let mut parts = Vec::new();
        for _ in 0..self.recipe.workgroups {
            let (state, shape) = self.state();
            stack.extend([self.random.u32(..) | EVENT_WORD, state]);
            stack.extend((1..family.state_words).map(|_| self.random.u32(..)));
            let packet = setting.first_packet + self.random.u64(..setting.packets);
            let workgroup = [(); 4].map(|()| self.random.u32(..));
            let count =
                if self.recipe.size == Size::ComputeUnit { 32 } else { self.random.u32(1..4) };
            for position in 0..count {
                let mut word = self.random.u32(..) & !(EVENT_WORD | STATE_WORD);
                put(&mut word, family.first_in_group, (position == 0).into());
                put(&mut word, family.last_in_group, (position == count - 1).into());
                // dbgapi reads a wave's slot even if it has no scratch, so that must not be another's.
                let (has_scratch, lowest) = (family.has_scratch.of(word), family.scratch_slot.1);
                put(&mut word, Bits(lowest, lowest), has_scratch);
                stack.push(word);
                let lds_bytes = if position == 0 { shape.lds_bytes } else { 0 };
                parts.push(self.bytes(family.gap_bytes + lds_bytes));
                let control = self.control_words(packet % SLOTS, workgroup);
                let mut registers = self.bytes(shape.register_bytes() - CONTROL_BYTES);
                registers.extend(cast_slice(&control));
                self.add_scratch(word, shape, &mut registers, setting);
                parts.push(registers);
            }
        }
        parts.push(cast_slice(&stack).to_vec());
        let stack_bytes = 4 * stack.len() as u32;
        let stack_offset = (64 + stack_bytes).next_multiple_of(64) - stack_bytes;
        let used = parts.iter().map(Vec::len).sum::<usize>() as u32;
        let (waves_end, waves_bytes) = (stack_offset + used, used - stack_bytes);
        let header = Header { stack_offset, stack_bytes, waves_end, waves_bytes };
        let mut head = [bytes_of(&header), bytes_of(&[waves_end, 4096])].concat();
        head.resize(stack_offset as usize, 0);
        parts.push(head);
        parts.reverse();
        self.snapshot.memory.insert(address, parts.concat());
    }

    fn control_words(&mut self, slot: u64, [x, y, z, has_y_and_z]: [u32; 4]) -> [u32; 32] {
        let (family, random) = (self.family, &mut self.random);
        let mut words = [(); 32].map(|()| random.u32(..));
        let mut set = |field: Field, value: u32| put(&mut words[field.word], field.bits, value);
        let whole = |word| Field { word, bits: Bits(31, 0) };
        let is_busy = self.recipe.size == Size::ComputeUnit;
        let pc =
            |random: &mut Rng| if is_busy { 4 * random.u32(..500) } else { random.u32(..) & !3 };
        set(whole(family::PC), pc(random));
        set(whole(family::PC + 1), if is_busy { 1 } else { random.u32(..1 << 16) });
        if let Some((_, low)) = family.parking {
            set(low, pc(random));
        }

        let is_trapped = if is_busy { random.u8(..) == 0 } else { random.bool() };
        // Mostly few reasons, so that one cannot hide another.
        let flags = [family.math_raised.word, family.page_fault.word];
        for word in flags {
            let sparse = random.u32(..) & random.u32(..) & random.u32(..);
            set(whole(word), if is_trapped { sparse } else { 0 });
        }
        // dbgapi 7.2.4 gives up on the whole process if a wave has freed its vector registers.
        family.vectors_freed.into_iter().for_each(|freed| set(freed, 0));
        set(family.halted, is_trapped.into());
        set(family::SKIP_EXPORT, is_trapped.into());
        if let Some(mark) = family.handler_has_run {
            set(mark, is_trapped.into());
        }
        // Where nothing clears this mark, a running wave may have an earlier wave's.
        if is_trapped || self.recipe.places_waves && family.handler_has_run.is_none() {
            set(family::STOPPED_BY_HANDLER, is_trapped.into());
        }
        if self.recipe.places_waves {
            set(family::PLACE_UNKNOWN, 0);
            set(family.packet_slot, slot as u32);
            family.workgroup.into_iter().zip([x, y, z]).for_each(|(axis, value)| set(axis, value));
            family.has_y_and_z.into_iter().for_each(|mark| set(mark, has_y_and_z));
        }
        words
    }

    fn add_scratch(&mut self, word: u32, shape: Shape, registers: &mut [u8], setting: Setting) {
        let family = self.family;
        let slot = SCRATCH_SLOTS_PER_ENGINE * family.engine.of(word) + family.scratch_slot.of(word);
        let start = setting.scratch + u64::from(slot) * setting.scratch_per_wave;
        if family.scratch_in_register {
            let word = if family.aliased_scalars > 2 {
                shape.scalars.min(108) - 6
            } else {
                shape.scalars + 9
            };
            registers[shape.scalar_offset() + 4 * word..][..8].copy_from_slice(bytes_of(&start));
        }
        if family.has_scratch.of(word) != 0 {
            let bytes = self.bytes(setting.scratch_per_wave as usize);
            self.snapshot.memory.insert(start, bytes);
        }
    }
}
