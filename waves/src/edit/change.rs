//! The changes that a user can ask for.

use super::{Edit, HALTED_BEFORE, STATUS};
use crate::family::{Field, flag};
use crate::number;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const EXEC_IS_ZERO: Field = flag(STATUS, 9);
const VCC_IS_ZERO: Field = flag(STATUS, 10);

/// Spelled as `s4=1`, `v0[5]=1`, `lds:0x40=1` or `private[5]:0x10=1`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    name: String,
    lane: Option<u64>,
    address: Option<u64>,
    value: u64,
}

impl FromStr for Change {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn cut(text: &str, at: char, closing: &str) -> Option<(String, Option<u64>)> {
            let Some((rest, tail)) = text.split_once(at) else { return Some((text.into(), None)) };
            Some((rest.into(), Some(number(tail.trim().strip_suffix(closing)?)?)))
        }
        let parse = || {
            let (rest, value) = cut(text, '=', "")?;
            let (rest, address) = cut(&rest, ':', "")?;
            let (name, lane) = cut(&rest, '[', "]")?;
            Some(Self { name: name.trim().to_lowercase(), lane, address, value: value? })
        };
        parse().ok_or("expected one such as s4=1, v0[5]=0x10, lds:0x40=1 or private[5]:0x10=1")
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let lane = self.lane.map(|lane| format!("[{lane}]")).unwrap_or_default();
        let address = self.address.map(|address| format!(":{address:#x}")).unwrap_or_default();
        write!(out, "{}{lane}{address}={:#x}", self.name, self.value)
    }
}

impl Edit<'_> {
    /// For a stopped wave. A refusal changes nothing.
    pub fn change(&mut self, change: &Change) -> Result<(), String> {
        let (&Change { lane, address, value, .. }, wave) = (change, self.original);
        let (name, shape) = (change.name.as_str(), wave.saved.shape);
        let word = u32::try_from(value).or(Err("the value has more than 32 bits"));
        let lanes = shape.lanes as u64;
        if lane.is_some_and(|lane| lane >= lanes) {
            return Err(format!("the wave has lanes 0 to {}", lanes - 1));
        }
        let within = |what: &str, address: u64, bytes: u64| match address {
            _ if address >= bytes => Err(format!("{what} has only {bytes} bytes")),
            _ if !address.is_multiple_of(4) => Err("the address is not a multiple of 4".into()),
            _ => Ok(address),
        };
        let numbered = |letter: char, count: usize| {
            name.strip_prefix(letter)?.parse().ok().filter(|number: &usize| *number < count)
        };
        let accumulator = numbered('a', wave.accumulators().count());
        let vector =
            numbered('v', wave.vectors().count()).or(accumulator.map(|n| shape.vectors + n));
        match (name, lane, address, vector, numbered('s', wave.scalar_count())) {
            ("lds", None, Some(address), ..) => {
                let offset = within("LDS", address, wave.saved.lds.len() as u64)?;
                self.others.push((wave.saved.lds_address + offset, word?));
            }
            ("private", Some(lane), Some(address), ..) => {
                let scratch = wave.scratch().ok_or("the wave has no private memory")?;
                let offset =
                    within("private memory", address, (scratch.end - scratch.start) / lanes)?;
                self.others.push((scratch.start + offset * lanes + 4 * lane, word?));
            }
            (_, _, None, Some(vector), _) => {
                for lane in lane.map_or(0..lanes, |lane| lane..lane + 1) {
                    self.put_at(4 * (vector * shape.lanes + lane as usize), word?);
                }
            }
            (_, None, None, _, Some(scalar)) => self.put_words(scalar, 1, word?.into()),
            _ => {
                let special = wave.special_places().into_iter().find(|it| it.0 == name);
                let special = special.filter(|_| lane.or(address).is_none());
                let (_, first, count) = special.ok_or("the wave has no such register")?;
                self.change_special(
                    name,
                    first,
                    count,
                    if count == 1 { word?.into() } else { value },
                );
            }
        }
        Ok(())
    }

    fn change_special(&mut self, name: &str, first: usize, count: usize, value: u64) {
        let family = self.original.family;
        let read_only = family.read_only.into_iter().flatten().find(|it| it.0 == name);
        let kept = read_only.map_or(0, |(_, mask)| u64::from(*mask));
        match name {
            "pc" => return self.set_pc(value & !3),
            "exec" => self.put(EXEC_IS_ZERO, value == 0),
            "vcc" => self.put(VCC_IS_ZERO, value == 0),
            "status" => self.put(HALTED_BEFORE, family.halted.bits.of(value as u32)),
            _ => {}
        }
        self.put_words(first, count, value & !kept | self.wave().words(first, count) & kept);
    }
}
