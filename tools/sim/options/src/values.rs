//! The values that options take, and their spelling.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The two readings of what a doorbell means to the packet processor, whose firmware is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    Strict,
    Eager,
}

/// `GLOB=TIME`, where the glob has `*` and `?` and matches the mangled name without `.kd`.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelRule {
    pub glob: String,
    pub time: KernelTime,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelTime {
    /// Within `spread_percent` of `mean`, and the same in every run.
    Lasts {
        mean: Duration,
        spread_percent: u32,
    },
    Never,
    /// Its waves execute its instructions.
    Runs,
    Fails(Failure),
    /// Each work-item accesses `bytes` more, from the pointer in the arguments' 64-bit word `word`.
    /// It is a memory fault if any of that is not allocated.
    Accesses {
        word: u32,
        bytes: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A memory fault.
    Fault,
    /// The trap that ends a failed device assert.
    Assert,
    /// An illegal instruction.
    Illegal,
    /// An address outside the GPU's apertures.
    Aperture,
    /// The driver resets the GPU after a hang.
    Reset,
    /// The driver resets the GPU after an uncorrectable memory error.
    Ecc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OddStamps {
    pub oddity: Oddity,
    pub every: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Oddity {
    /// The start stamp lies 27 ns, rounded up to whole ticks, before the previous kernel's end.
    Overlap,
    /// The start and end stamps change places.
    Inverted,
    /// No stamps are written.
    Missing,
}

/// How the driver's debug calls fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugFault {
    Attached,
    Busy,
    Refuse,
    Partial,
    Block,
    Truncate,
    Stutter,
    Stall,
    Rdna,
    Late,
    Hiccup,
    Broken,
}

impl FromStr for DebugFault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use DebugFault::*;
        let all = [
            Attached, Busy, Refuse, Partial, Block, Truncate, Stutter, Stall, Rdna, Late, Hiccup,
            Broken,
        ];
        let found = all.into_iter().find(|fault| fault.text().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| {
            format!("expected one of {}", all.map(|it| it.text()).join(", ".as_ref()).display())
        })
    }
}

impl FromStr for Doorbell {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "strict" => Ok(Self::Strict),
            "eager" => Ok(Self::Eager),
            _ => Err("expected strict or eager".into()),
        }
    }
}

impl FromStr for KernelRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (glob, time) = text.rsplit_once('=').ok_or("expected GLOB=TIME, such as *=20us")?;
        let time = match time.trim().to_lowercase().as_str() {
            "never" => KernelTime::Never,
            "run" => KernelTime::Runs,
            "fault" => KernelTime::Fails(Failure::Fault),
            "assert" => KernelTime::Fails(Failure::Assert),
            "illegal" => KernelTime::Fails(Failure::Illegal),
            "aperture" => KernelTime::Fails(Failure::Aperture),
            "reset" => KernelTime::Fails(Failure::Reset),
            "ecc" => KernelTime::Fails(Failure::Ecc),
            access if access.starts_with("access") => {
                let ["access", word, bytes] = Vec::from_iter(access.split(':'))[..] else {
                    return Err("expected access:WORD:BYTES, such as access:0:4".into());
                };
                KernelTime::Accesses {
                    word: number(word, 0..=511)?,
                    bytes: number(bytes, 1..=u32::MAX)?,
                }
            }
            _ => {
                let (mean, spread) = time.split_once('~').unwrap_or((time, "0"));
                let spread_percent = number(spread.trim().trim_end_matches('%'), 0..=100)?;
                KernelTime::Lasts { mean: duration(mean)?, spread_percent }
            }
        };
        Ok(Self { glob: glob.trim().to_owned(), time })
    }
}

impl FromStr for OddStamps {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (oddity, every) = match text.trim().to_lowercase().split_once(':') {
            Some(("overlap", every)) => (Oddity::Overlap, every.to_owned()),
            Some(("inverted", every)) => (Oddity::Inverted, every.to_owned()),
            Some(("missing", every)) => (Oddity::Missing, every.to_owned()),
            _ => return Err("expected overlap:N, inverted:N or missing:N".into()),
        };
        Ok(Self { oddity, every: number(&every, 1..=u32::MAX)? })
    }
}

fn number<T: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let value = text.trim().parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

pub(crate) fn node_count(text: &str) -> Result<u32, String> {
    number(text, 1..=16)
}

pub(crate) fn cpu(text: &str) -> Result<u32, String> {
    number(text, 0..=1023)
}

pub(crate) fn drift(text: &str) -> Result<f64, String> {
    number(text, -10_000.0..=10_000.0)
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_hours(366 * 24);
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| *time <= YEAR);
    time.ok_or_else(|| "expected a time such as 20us, 1.5ms or 1h, of at most a year".into())
}

pub(crate) fn path(text: &str) -> Result<PathBuf, String> {
    Ok(text.into())
}

pub(crate) fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("expected 1 or 0".into()),
    }
}

/// A value as its variable spells it.
pub(crate) trait Text {
    fn text(&self) -> OsString;
}

macro_rules! spell {
    ($($type:ty: |$value:ident| $text:expr;)+) => {
        $(impl Text for $type {
            fn text(&self) -> OsString {
                let $value = self;
                $text.into()
            }
        })+
    };
}

spell! {
    bool: |on| on.to_string();
    u32: |count| count.to_string();
    f64: |number| number.to_string();
    PathBuf: |path| path;
    Duration: |time| format!("{}ns", time.as_nanos());
    Doorbell: |mode| format!("{mode:?}").to_lowercase();
    DebugFault: |fault| format!("{fault:?}").to_lowercase();
    OddStamps: |odd| format!("{:?}:{}", odd.oddity, odd.every).to_lowercase();
    KernelRule: |rule| match rule.time {
        KernelTime::Lasts { mean, spread_percent } => format!("{}={}ns~{spread_percent}%", rule.glob, mean.as_nanos()),
        KernelTime::Never => format!("{}=never", rule.glob),
        KernelTime::Runs => format!("{}=run", rule.glob),
        KernelTime::Fails(failure) => format!("{}={}", rule.glob, format!("{failure:?}").to_lowercase()),
        KernelTime::Accesses { word, bytes } => format!("{}=access:{word}:{bytes}", rule.glob),
    };
}

impl<T: Text> Text for Option<T> {
    fn text(&self) -> OsString {
        self.as_ref().map(T::text).unwrap_or_default()
    }
}

impl<T: Text> Text for Vec<T> {
    fn text(&self) -> OsString {
        self.iter().map(T::text).collect::<Vec<_>>().join(",".as_ref())
    }
}
