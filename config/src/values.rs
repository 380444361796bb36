//! The syntax of switches, numbers, times, sizes and paths.

use std::marker::PhantomData;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use bytesize::{ByteSize, MIB};

use crate::definition::{Shape, Syntax};
use crate::error::{not_one_of, quoted};
use crate::template;

pub(crate) fn as_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Some(true),
        "off" | "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) struct Switch;

impl Syntax for Switch {
    type Value = bool;
    const PLACEHOLDER: &'static str = "on|off";
    const SHAPE: Shape = Shape::Switch;

    fn parse(text: &str) -> Result<bool, String> {
        let words = ["on", "off", "true", "false", "yes", "no", "1", "0"];
        as_switch(text).ok_or_else(|| not_one_of(text, &words))
    }

    fn show(&on: &bool) -> String {
        if on { "on" } else { "off" }.into()
    }
}

/// A value of `S`, or `off`.
pub(crate) struct OrOff<S>(PhantomData<S>);

impl<S: Syntax> Syntax for OrOff<S> {
    type Value = Option<S::Value>;
    const PLACEHOLDER: &'static str = S::PLACEHOLDER;

    fn parse(text: &str) -> Result<Self::Value, String> {
        let is_off = ["off", "none", "false"].iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_off { Ok(None) } else { S::parse(text).map(Some) }
    }

    fn show(value: &Self::Value) -> String {
        value.as_ref().map_or_else(|| "off".into(), S::show)
    }
}

pub(crate) struct Count;

impl Syntax for Count {
    type Value = u64;
    const PLACEHOLDER: &'static str = "N";

    fn parse(text: &str) -> Result<u64, String> {
        let count = text.replace('_', "").parse();
        count.map_err(|_| format!("{} is not a count; write digits, as in 1000000", quoted(text)))
    }

    fn show(count: &u64) -> String {
        count.to_string()
    }
}

pub(crate) struct Time;

impl Syntax for Time {
    type Value = Duration;
    const PLACEHOLDER: &'static str = "TIME";

    fn parse(text: &str) -> Result<Duration, String> {
        // Keeps sums of times within 64-bit nanoseconds.
        const LONGEST: Duration = Duration::from_hours(24 * 3650);
        // Other tools read a bare number as seconds or as milliseconds, so it is not guessed at.
        // Lower case, because to the parser `5M` is five months.
        match humantime::parse_duration(&text.to_ascii_lowercase()) {
            Ok(time) if time <= LONGEST => Ok(time),
            Ok(_) => Err(format!("{} is longer than the limit of 3650 days", quoted(text))),
            Err(_) => Err(format!("{} is not a time with a unit, as in 500ms or 2s", quoted(text))),
        }
    }

    fn show(time: &Duration) -> String {
        humantime::format_duration(*time).to_string()
    }
}

/// For a flag that is no setting, so that times are written alike everywhere.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    Time::parse(text)
}

/// A time that is not zero, which to some users means "nothing" and to others "no limit".
pub(crate) struct TimeSpan;

impl Syntax for TimeSpan {
    type Value = Duration;
    const PLACEHOLDER: &'static str = Time::PLACEHOLDER;

    fn parse(text: &str) -> Result<Duration, String> {
        match Time::parse(text)? {
            Duration::ZERO => Err("the time must be above zero; write off for no limit".into()),
            time => Ok(time),
        }
    }

    fn show(time: &Duration) -> String {
        Time::show(time)
    }
}

/// A number of bytes, written in MiB or with a unit.
pub(crate) struct Size;

impl Syntax for Size {
    type Value = u64;
    const PLACEHOLDER: &'static str = "SIZE";

    fn parse(text: &str) -> Result<u64, String> {
        const LARGEST: u64 = bytesize::PIB;
        let size = match text.parse::<f64>() {
            Ok(number) if number >= MIB as f64 => {
                return Err(format!("a bare number is MiB; add a unit to {}", quoted(text)));
            }
            Ok(_) => format!("{text}MiB").parse(),
            Err(_) => text.parse(),
        };
        match size {
            Ok(ByteSize(bytes)) if bytes <= LARGEST => Ok(bytes),
            Ok(_) => Err(format!("{} is larger than the limit of 1PiB", quoted(text))),
            Err(_) => Err(format!("{} is not a size, as in 256MiB or 2GiB", quoted(text))),
        }
    }

    fn show(&bytes: &u64) -> String {
        if bytes.is_multiple_of(MIB) { format!("{}MiB", bytes / MIB) } else { format!("{bytes}B") }
    }
}

/// The size of the flight recorder's window.
pub(crate) struct Window;

impl Syntax for Window {
    type Value = u64;
    const PLACEHOLDER: &'static str = Size::PLACEHOLDER;

    fn parse(text: &str) -> Result<u64, String> {
        match Size::parse(text)? {
            ..MIB => Err(format!("{} is below 1MiB; write off to keep everything", quoted(text))),
            bytes => Ok(bytes),
        }
    }

    fn show(bytes: &u64) -> String {
        Size::show(bytes)
    }
}

pub(crate) struct FilePath;

impl Syntax for FilePath {
    type Value = Option<PathBuf>;
    const PLACEHOLDER: &'static str = "FILE";

    fn parse(text: &str) -> Result<Self::Value, String> {
        Ok((!text.is_empty()).then(|| text.into()))
    }

    fn show(path: &Self::Value) -> String {
        path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }
}

/// A folder with path keys.
pub(crate) struct Folder;

impl Syntax for Folder {
    type Value = String;
    const PLACEHOLDER: &'static str = "DIR";

    fn parse(text: &str) -> Result<String, String> {
        if text.is_empty() {
            return Err("the folder is empty; write . for the current one".into());
        }
        template::check(text).map(|()| text.to_owned())
    }

    fn show(folder: &String) -> String {
        folder.clone()
    }
}

/// A file prefix with path keys, which stays inside the output folder.
pub(crate) struct Prefix;

impl Syntax for Prefix {
    type Value = Option<String>;
    const PLACEHOLDER: &'static str = "NAME";

    fn parse(text: &str) -> Result<Self::Value, String> {
        let leaves = |part| matches!(part, Component::RootDir | Component::ParentDir);
        if Path::new(text).components().any(leaves) || text.ends_with('/') {
            return Err(format!(
                "{} is not a file prefix inside the output folder; set the folder with output (-d)",
                quoted(text)
            ));
        }
        template::check(text).map(|()| (!text.is_empty()).then(|| text.to_owned()))
    }

    fn show(prefix: &Self::Value) -> String {
        prefix.clone().unwrap_or_default()
    }
}
