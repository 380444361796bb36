//! Thousands of waves as a few groups.

use crate::code::Symbols;
use crate::{Motion, Stop, Wave};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The waves of one kernel that are at one PC for one reason.
pub struct Group<'a> {
    pub gpu_id: u32,
    /// Mangled.
    pub kernel: Option<&'a str>,
    /// From the kernel's first instruction, unless the PC is in a function that it called.
    pub offset: Option<u64>,
    pub pc: u64,
    pub state: State,
    /// Their positions in the snapshot, in order.
    pub waves: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Stopped(Vec<Stop>),
    Halted,
    Running(Option<Motion>),
    InBarrier(Option<Motion>),
}

impl State {
    pub fn of(wave: &Wave) -> Self {
        match wave.stops() {
            stops if !stops.is_empty() => Self::Stopped(stops),
            _ if wave.is_halted() => Self::Halted,
            _ if wave.is_in_barrier() => Self::InBarrier(wave.motion),
            _ => Self::Running(wave.motion),
        }
    }

    pub fn words(&self) -> String {
        match self {
            Self::Stopped(stops) => {
                Vec::from_iter(stops.iter().map(|stop| stop.words())).join(", ")
            }
            Self::Halted => "halted".into(),
            Self::Running(motion) => motion.map_or("running", Motion::word).into(),
            Self::InBarrier(Some(motion)) => format!("at a barrier, {}", motion.word()),
            Self::InBarrier(None) => "at a barrier".into(),
        }
    }
}

/// The likeliest culprits first: stopped waves, then stuck ones, and larger groups before smaller.
pub fn group<'a>(waves: &[Wave], symbols: &Symbols<'a>) -> Vec<Group<'a>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (position, wave) in waves.iter().enumerate() {
        let key = (wave.device.gpu_id, wave.pc(), symbols.locate(wave), State::of(wave));
        by_key.entry(key).or_default().push(position);
    }
    let groups = by_key.into_iter().map(|((gpu_id, pc, (kernel, offset), state), waves)| Group {
        gpu_id,
        kernel,
        offset,
        pc,
        state,
        waves,
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_cached_key(|group| (group.state.clone(), Reverse(group.waves.len())));
    groups
}
