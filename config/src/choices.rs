//! Settings whose values come from a fixed set of words.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use crate::definition::{Shape, Syntax};
use crate::error::not_one_of;
use crate::list;

pub(crate) trait Choice: Copy + 'static {
    const PLACEHOLDER: &'static str;
    const ALL: &'static [Self];
    fn word(self) -> &'static str;
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident $placeholder:literal { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($variant,)*
        }

        impl Choice for $name {
            const PLACEHOLDER: &'static str = $placeholder;
            const ALL: &'static [Self] = &[$(Self::$variant),*];
            fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                OneOf::<Self>::parse(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(self.word())
            }
        }
    };
}

choice! {
    /// An export format.
    Format "FORMAT" {
        Csv = "csv", Chrome = "chrome", Perfetto = "perfetto", Rocpd = "rocpd", Rpd = "rpd",
        Parquet = "parquet", Json = "json",
    }
}

impl Format {
    /// Whether its library is too heavy for libtrace.so.
    pub fn needs_executable(self) -> bool {
        matches!(self, Self::Rocpd | Self::Rpd | Self::Parquet)
    }

    /// Whether one file can hold several processes.
    pub fn merges(self) -> bool {
        matches!(self, Self::Chrome | Self::Perfetto | Self::Rocpd | Self::Rpd)
    }
}

choice! {
    /// How exports number agents: by the driver's node, among those visible, or within their kind.
    AgentIndex "STYLE" { Absolute = "absolute", Relative = "relative", TypeRelative = "type-relative", }
}

choice! {
    /// A unit as rocprofv3 spells it.
    TimeUnit "UNIT" {
        Hour = "hour", Minute = "min", Second = "sec", Milli = "msec", Micro = "usec", Nano = "nsec",
    }
}

choice! {
    /// A kind of record, as rocprofv3's statistics name it.
    StatsDomain "DOMAIN" {
        Hsa = "HSA_API", Hip = "HIP_API", Marker = "MARKER_API", Kernel = "KERNEL_DISPATCH",
        Copy = "MEMORY_COPY", Scratch = "SCRATCH_MEMORY", Rccl = "RCCL_API",
        Allocation = "MEMORY_ALLOCATION",
    }
}

choice! {
    /// How exports spell a kernel's name.
    KernelNames "STYLE" { Full = "full", Short = "short", Mangled = "mangled", }
}

choice! {
    /// Where records wait to be written.
    BufferPlace "PLACE" { Beside = "beside", Shm = "shm", }
}

choice! {
    /// How packets reach the tracer.
    FrontEnd "MODE" { Shadow = "shadow", Proxy = "proxy", }
}

/// The index of `typed` among `choices`, whatever its case.
fn position(typed: &str, choices: &[&str]) -> Result<usize, String> {
    let found = choices.iter().position(|word| word.eq_ignore_ascii_case(typed));
    found.ok_or_else(|| not_one_of(typed, choices))
}

/// The indices of a list's words among `choices`, each once, in the order typed.
fn positions(text: &str, choices: &[&str]) -> Result<Vec<usize>, String> {
    let mut found = Vec::new();
    for word in list::words(text) {
        list::add_new(&mut found, [position(word, choices)?]);
    }
    if found.is_empty() {
        return Err(format!("the list is empty; choose from {}", choices.join(", ")));
    }
    Ok(found)
}

pub(crate) struct OneOf<C>(PhantomData<C>);

impl<C: Choice> Syntax for OneOf<C> {
    type Value = C;
    const PLACEHOLDER: &'static str = C::PLACEHOLDER;

    fn parse(text: &str) -> Result<C, String> {
        Ok(C::ALL[position(text, &Self::choices())?])
    }

    fn show(value: &C) -> String {
        value.word().to_owned()
    }

    fn choices() -> Vec<&'static str> {
        C::ALL.iter().map(|choice| choice.word()).collect()
    }
}

/// A list of formats, in which `none` is the empty one.
pub(crate) struct Formats;

impl Syntax for Formats {
    type Value = Vec<Format>;
    const PLACEHOLDER: &'static str = Format::PLACEHOLDER;
    const SHAPE: Shape = Shape::Arguments;

    fn parse(text: &str) -> Result<Vec<Format>, String> {
        let words = list::words(text).map(|word| match &*word.to_ascii_lowercase() {
            "pftrace" => Ok(Format::Perfetto.word()),
            "otf2" => Err("hsatrace does not write OTF2; for a timeline, use perfetto"),
            _ => Ok(word),
        });
        let words = words.collect::<Result<Vec<_>, _>>()?;
        let chosen = positions(&words.join(","), &Self::choices())?;
        let formats: Vec<_> = chosen.iter().filter_map(|&i| Format::ALL.get(i).copied()).collect();
        if !formats.is_empty() && formats.len() < chosen.len() {
            return Err("none cannot be combined with a format".into());
        }
        Ok(formats)
    }

    fn show(formats: &Vec<Format>) -> String {
        if formats.is_empty() { "none".into() } else { list::join(formats) }
    }

    fn choices() -> Vec<&'static str> {
        [OneOf::<Format>::choices(), vec!["none"]].concat()
    }
}

macro_rules! traced {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// The kinds of record that are wanted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Traced {
            $($(#[$doc])* pub $kind: bool,)*
        }

        impl Traced {
            fn from_fn(wanted: impl Fn(&str) -> bool) -> Self {
                Self { $($kind: wanted(stringify!($kind)),)* }
            }

            fn kinds(self) -> impl Iterator<Item = (&'static str, bool)> {
                [$((stringify!($kind), self.$kind)),*].into_iter()
            }
        }
    };
}

traced! {
    /// Kernel dispatches.
    kernel,
    /// Memory copies.
    copy,
    /// Calls to the HSA runtime.
    hsa,
    /// Calls to HIP, and the streams, graphs and copies that work belongs to.
    hip,
    /// roctx marks and ranges.
    marker,
    /// RCCL operations.
    rccl,
    /// Allocations and frees.
    memory,
}

impl Syntax for Traced {
    type Value = Self;
    const PLACEHOLDER: &'static str = "KINDS";
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self, String> {
        let choices = Self::choices();
        let chosen = positions(text, &choices)?;
        Ok(Self::from_fn(|kind| chosen.iter().any(|&i| choices[i] == kind || choices[i] == "all")))
    }

    fn show(traced: &Self) -> String {
        list::join(traced.kinds().filter_map(|(kind, wanted)| wanted.then_some(kind)))
    }

    fn choices() -> Vec<&'static str> {
        Self::from_fn(|_| true).kinds().map(|(kind, _)| kind).chain(["all"]).collect()
    }
}
