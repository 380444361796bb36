//! Filters on kernel names.
//!
//! People name a kernel as they see it in their source (`gemm`), in a short export or in a full one
//! (`void ns::gemm<float, 4>(float*)`), so a pattern is tried on each of these spellings.

use std::fmt;

use wildmatch::WildMatch;

use crate::definition::{Shape, Syntax};
use crate::{Settings, list};

/// A glob on a kernel's demangled name. Only `*` and `?` are special.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelPattern {
    text: String,
    glob: WildMatch,
}

impl KernelPattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), glob: WildMatch::new(&without_optional_spaces(text)) }
    }

    /// The patterns of a list with commas.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        Kernels::parse(text)
    }

    /// Whether one of them matches some spelling of a function's name.
    pub fn any_matches(patterns: &[Self], demangled: &str) -> bool {
        let name = without_optional_spaces(demangled);
        let spellings = spellings(&name);
        patterns.iter().any(|pattern| spellings.iter().any(|name| pattern.glob.matches(name)))
    }

    /// For a text that is no function's name.
    pub fn any_matches_whole(patterns: &[Self], text: &str) -> bool {
        let text = without_optional_spaces(text);
        patterns.iter().any(|pattern| pattern.glob.matches(&text))
    }
}

impl fmt::Display for KernelPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// Demanglers and people differ on `<float, 4>` against `<float,4>`, and on `> >` against `>>`.
fn without_optional_spaces(name: &str) -> String {
    let mut tight = String::with_capacity(name.len());
    for word in name.split_whitespace() {
        let optional = tight.ends_with([',', '<', '(']) || word.starts_with([',', '>', ')']);
        if !tight.is_empty() && !optional {
            tight.push(' ');
        }
        tight.push_str(word);
    }
    tight
}

/// `name` with and without its return type, namespaces, template arguments and parameters.
fn spellings(name: &str) -> Vec<&str> {
    let (mut qualified, mut bare) = (0, 0);
    let mut ends = Vec::new();
    let mut depth = 0_usize;
    for (at, c) in name.char_indices() {
        match c {
            // A suffix such as ` [clone .kd]` starts no new name.
            ' ' if depth == 0 && name[at..].starts_with(" [") => {
                ends.push(at);
                break;
            }
            ' ' if depth == 0 => (qualified, bare) = (at + 1, at + 1),
            ':' if depth == 0 && name[..at].ends_with(':') => bare = at + 1,
            '<' | '(' | '[' => {
                ends.extend((depth == 0).then_some(at));
                depth += 1;
            }
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    ends.retain(|&end| end > bare);
    ends.push(name.len());
    let mut starts = vec![0, qualified, bare];
    starts.dedup();
    starts.iter().flat_map(|&start| ends.iter().map(move |&end| &name[start..end])).collect()
}

impl Settings {
    /// Whether [`Self::records_kernel`] can say no. If not, names need no demangling.
    pub fn filters_kernels(&self) -> bool {
        !self.kernel_include.is_empty() || !self.kernel_exclude.is_empty()
    }

    /// Whether the kernel filters let this name through; `trace.kernel` is a separate question.
    /// Ask once per kernel, not once per dispatch.
    pub fn records_kernel(&self, demangled: &str) -> bool {
        (self.kernel_include.is_empty()
            || KernelPattern::any_matches(&self.kernel_include, demangled))
            && !KernelPattern::any_matches(&self.kernel_exclude, demangled)
    }

    pub fn is_communication(&self, demangled: &str) -> bool {
        KernelPattern::any_matches(&self.communication_kernels, demangled)
    }
}

pub(crate) struct Kernels;

impl Syntax for Kernels {
    type Value = Vec<KernelPattern>;
    const PLACEHOLDER: &'static str = "KERNELS";
    const SHAPE: Shape = Shape::Phrases;

    fn parse(text: &str) -> Result<Self::Value, String> {
        Ok(list::split(text)?.iter().map(|item| KernelPattern::new(item)).collect())
    }

    fn show(patterns: &Self::Value) -> String {
        list::join(patterns)
    }
}
