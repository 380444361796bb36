//! rocprofv3's collection periods, written `delay:length:repeat`.

use std::time::Duration;

use crate::definition::{Shape, Syntax};
use crate::error::quoted;
use crate::{Settings, TimeUnit, list};

/// The times count in `collection_period_unit`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    delay: f64,
    length: f64,
    /// 0 is for ever.
    repeat: usize,
}

impl TimeUnit {
    pub fn duration(self) -> Duration {
        match self {
            Self::Hour => Duration::from_hours(1),
            Self::Minute => Duration::from_mins(1),
            Self::Second => Duration::from_secs(1),
            Self::Milli => Duration::from_millis(1),
            Self::Micro => Duration::from_micros(1),
            Self::Nano => Duration::from_nanos(1),
        }
    }
}

impl Settings {
    /// How long to pause and then to record, in turn. `None` if there are no periods.
    pub fn periods(&self) -> Option<impl Iterator<Item = [Duration; 2]> + use<>> {
        let unit = self.collection_period_unit.duration();
        let turns = move |Period { delay, length, repeat }| {
            let times = [unit.mul_f64(delay), unit.mul_f64(length).max(Duration::from_nanos(1))];
            std::iter::repeat_n(times, if repeat == 0 { usize::MAX } else { repeat })
        };
        let periods = self.collection_period.clone();
        (!periods.is_empty()).then(|| periods.into_iter().flat_map(turns))
    }
}

pub(crate) struct Periods;

fn parse_period(text: &str) -> Option<Period> {
    // In hours, this still fits a `Duration`.
    let time = |text: &str| text.parse().ok().filter(|time| (0.0..=1e15).contains(time));
    let [delay, length, repeat] = Vec::from_iter(text.split(':'))[..] else { return None };
    let length = time(length).filter(|&length| length > 0.0)?;
    Some(Period { delay: time(delay)?, length, repeat: repeat.parse().ok()? })
}

impl Syntax for Periods {
    type Value = Vec<Period>;
    const PLACEHOLDER: &'static str = "PERIOD";
    const SHAPE: Shape = Shape::Arguments;

    fn parse(text: &str) -> Result<Self::Value, String> {
        let period = |word| {
            let advice = "is not delay:length:repeat with a length above 0, as in 10:2:5";
            parse_period(word).ok_or_else(|| format!("{} {advice}", quoted(word)))
        };
        list::words(text).filter(|word| !word.eq_ignore_ascii_case("off")).map(period).collect()
    }

    fn show(periods: &Self::Value) -> String {
        let text = |it: &Period| format!("{}:{}:{}", it.delay, it.length, it.repeat);
        if periods.is_empty() { "off".into() } else { list::join(periods.iter().map(text)) }
    }
}
