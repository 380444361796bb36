//! The settings for rocprofv3's summaries.

use crate::choices::{Choice, OneOf};
use crate::definition::{Shape, Syntax};
use crate::{Settings, StatsDomain, list};

/// A printed table of statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Summary {
    All,
    /// One table for each domain.
    Each,
    Group(Vec<StatsDomain>),
}

impl StatsDomain {
    pub const ALL: &[Self] = <Self as Choice>::ALL;

    pub fn word(self) -> &'static str {
        Choice::word(self)
    }
}

impl Settings {
    pub fn wants_statistics(&self) -> bool {
        self.stats || !self.summaries.is_empty()
    }
}

pub(crate) struct Summaries;

impl Syntax for Summaries {
    type Value = Vec<Summary>;
    const PLACEHOLDER: &'static str = "TABLES";
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self::Value, String> {
        let summary = |word: &str| match &*word.to_ascii_lowercase() {
            "all" => Ok(Summary::All),
            "each" => Ok(Summary::Each),
            _ => word.split('+').map(OneOf::parse).collect::<Result<_, _>>().map(Summary::Group),
        };
        list::words(text).filter(|word| !word.eq_ignore_ascii_case("off")).map(summary).collect()
    }

    fn show(summaries: &Self::Value) -> String {
        let word = |summary: &Summary| match summary {
            Summary::All => "all".into(),
            Summary::Each => "each".into(),
            Summary::Group(group) => Vec::from_iter(group.iter().map(|it| it.word())).join("+"),
        };
        if summaries.is_empty() { "off".into() } else { list::join(summaries.iter().map(word)) }
    }
}

/// `stderr`, `stdout`, or the end of a file's name.
pub(crate) struct Stream;

impl Syntax for Stream {
    type Value = String;
    const PLACEHOLDER: &'static str = "NAME";

    fn parse(text: &str) -> Result<String, String> {
        if text.is_empty() || text.contains('/') {
            return Err("write stderr, stdout or a name without a folder, which follows the \
                        prefix of the other files"
                .into());
        }
        let stream = ["stderr", "stdout"].into_iter().find(|it| it.eq_ignore_ascii_case(text));
        Ok(stream.unwrap_or(text).into())
    }

    fn show(name: &String) -> String {
        name.clone()
    }
}
