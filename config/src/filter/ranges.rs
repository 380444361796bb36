//! The filter on roctx ranges.

use wildmatch::WildMatch;

use crate::definition::{Shape, Syntax};
use crate::{Settings, list};

/// A glob on a range's text. Only `*` and `?` are special.
pub type RangePattern = WildMatch;

impl Settings {
    /// Whether a range with this text is one in which to record.
    #[inline]
    pub fn selects_range(&self, text: &[u8]) -> bool {
        self.range_include.iter().any(|glob| glob.matches(&String::from_utf8_lossy(text)))
    }
}

pub(crate) struct Ranges;

impl Syntax for Ranges {
    type Value = Vec<RangePattern>;
    const PLACEHOLDER: &'static str = "RANGES";
    const SHAPE: Shape = Shape::Phrases;

    fn parse(text: &str) -> Result<Self::Value, String> {
        Ok(list::split(text)?.iter().map(|glob| WildMatch::new(glob)).collect())
    }

    fn show(patterns: &Self::Value) -> String {
        list::join(patterns)
    }
}
