//! The ranks of a job that record.

use std::ops::RangeInclusive;

use crate::definition::{Shape, Syntax};
use crate::error::quoted;
use crate::{Settings, list};

/// A set of ranks, written `0-3,8` or `all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(Option<Vec<RangeInclusive<u32>>>);

impl Ranks {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&rank)))
    }
}

impl std::str::FromStr for Ranks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text)
    }
}

impl Settings {
    /// Whether the process with this rank records. One outside any job counts as rank 0.
    pub fn records_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.contains(rank.unwrap_or(0))
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(format!("{} is not a rank or a rising range; write ranks as 0-3,8", quoted(text))),
    }
}

impl Syntax for Ranks {
    type Value = Self;
    const PLACEHOLDER: &'static str = "RANKS";
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self(None));
        }
        let items = list::split(text)?;
        if items.is_empty() {
            return Err("the list is empty; write ranks as 0-3,8, or all".into());
        }
        Ok(Self(Some(items.iter().map(|item| parse_range(item)).collect::<Result<_, _>>()?)))
    }

    fn show(ranks: &Self) -> String {
        let Some(ranges) = &ranks.0 else { return "all".into() };
        list::join(ranges.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        }))
    }
}
