//! Filters on the runtime's functions.

use std::fmt;
use std::str::FromStr;

use hsatrace_hsa::api::{Function, Library, all_functions};
use wildmatch::WildMatch;

use super::groups::{GROUPS, Group, is_polling};
use crate::definition::{Shape, Syntax};
use crate::error::{hint, not_one_of, quoted};
use crate::values::as_switch;
use crate::{Settings, list};

/// A name, glob or `@group` that matches at least one function.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionPattern(Matcher);

#[derive(Clone, Debug, PartialEq)]
enum Matcher {
    // Filter files list names by the hundred; comparing them is far cheaper than globbing.
    Name(&'static str),
    Glob(WildMatch),
    Group(&'static Group),
}

impl FunctionPattern {
    pub(crate) fn glob(pattern: &str) -> Self {
        Self(Matcher::Glob(WildMatch::new(pattern)))
    }

    pub fn matches(&self, function: &Function) -> bool {
        match &self.0 {
            Matcher::Name(name) => *name == function.name,
            Matcher::Glob(glob) => glob.matches(function.name),
            Matcher::Group(group) => (group.contains)(function),
        }
    }
}

impl FromStr for FunctionPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let groups = || GROUPS.iter().map(|group| group.name);
        if text.starts_with('@') {
            let group = GROUPS.iter().find(|group| group.name.eq_ignore_ascii_case(text));
            let group = group.ok_or_else(|| not_one_of(text, &groups().collect::<Vec<_>>()))?;
            return Ok(Self(Matcher::Group(group)));
        }
        let names = || all_functions().map(|function| function.name);
        if let Some(name) = names().find(|&name| name == text) {
            return Ok(Self(Matcher::Name(name)));
        }
        let matches_any = |glob: &Self| all_functions().any(|function| glob.matches(function));
        let glob = Self::glob(text);
        if matches_any(&glob) {
            return Ok(glob);
        }
        // A stem such as `hsa_signal_wait` stands for its variants, and a glob for its like.
        let widened = format!("{}*", text.to_ascii_lowercase().trim_end_matches('*'));
        let hint = if matches_any(&Self::glob(&widened)) {
            format!("; did you mean {widened}?")
        } else {
            hint(text, names().chain(groups()))
        };
        Err(format!("{} matches no function{hint}", quoted(text)))
    }
}

impl fmt::Display for FunctionPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Matcher::Name(name) => out.write_str(name),
            Matcher::Glob(glob) => glob.fmt(out),
            Matcher::Group(group) => out.write_str(group.name),
        }
    }
}

fn any_matches(patterns: &[FunctionPattern], function: &Function) -> bool {
    patterns.iter().any(|pattern| pattern.matches(function))
}

impl Settings {
    /// Whether calls to `function` are recorded. Ask once per function, not once per call.
    pub fn records_function(&self, function: &Function) -> bool {
        let included = match self.api_include.as_slice() {
            [] => !is_polling(function),
            patterns => any_matches(patterns, function),
        };
        let is_traced = match function.domain.library() {
            Library::Hsa => self.trace.hsa,
            Library::Hip => self.trace.hip,
            Library::Rccl => self.trace.rccl,
        };
        is_traced && included && !any_matches(&self.api_exclude, function)
    }

    /// Whether a recorded HIP call stands for the HSA calls within it, as it does by default.
    pub fn hides_hsa_calls_in_hip(&self) -> bool {
        self.api_include.is_empty()
    }

    /// Whether calls to `function` are recorded with their call stack.
    pub fn wants_backtrace(&self, function: &Function) -> bool {
        any_matches(&self.backtrace, function) && self.records_function(function)
    }
}

pub(crate) struct Functions;

impl Syntax for Functions {
    type Value = Vec<FunctionPattern>;
    const PLACEHOLDER: &'static str = "FUNCTIONS";
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self::Value, String> {
        list::words(text).map(str::parse).collect()
    }

    fn show(patterns: &Self::Value) -> String {
        list::join(patterns)
    }
}

/// Function patterns, or a switch for all or none.
pub(crate) struct FunctionsOrSwitch;

impl Syntax for FunctionsOrSwitch {
    type Value = Vec<FunctionPattern>;
    const PLACEHOLDER: &'static str = Functions::PLACEHOLDER;
    const SHAPE: Shape = Shape::ListOrSwitch;

    fn parse(text: &str) -> Result<Self::Value, String> {
        match as_switch(text) {
            Some(true) => Ok(vec![FunctionPattern::glob("*")]),
            Some(false) => Ok(Vec::new()),
            None => Functions::parse(text),
        }
    }

    fn show(patterns: &Self::Value) -> String {
        if patterns.is_empty() { "off".into() } else { Functions::show(patterns) }
    }
}
