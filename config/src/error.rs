//! One-line messages that say where a bad setting is and what was probably meant.

use std::fmt;
use std::path::{Path, PathBuf};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File { path: PathBuf, line: Option<usize> },
    Variable(String),
    Flag(String),
    Capture,
}

impl Origin {
    /// The line of the file `path` that holds byte `offset` of its `text`.
    pub(crate) fn in_file(path: &Path, text: &str, offset: usize) -> Self {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self::File { path: path.to_owned(), line: Some(line) }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Error {
        // The messages of the parsers that we use quote users' text as it is.
        Error {
            origin: self.clone(),
            message: message.into().replace(char::is_control, "\u{fffd}"),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, line: Some(line) } => write!(out, "{}:{line}", path.display()),
            Self::File { path, line: None } => write!(out, "{}", path.display()),
            Self::Variable(name) => out.write_str(name),
            Self::Flag(name) => write!(out, "--{name}"),
            Self::Capture => out.write_str("the capture's settings"),
        }
    }
}

/// A bad setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct Error {
    pub origin: Origin,
    pub message: String,
}

/// Every bad setting of a run, shown one a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Errors(pub Vec<Error>);

/// Users' text for a message: quoted, on one line and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(100)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// The candidate that `typed` is most likely a misspelling of.
pub(crate) fn nearest<S: AsRef<str>>(typed: &str, all: impl IntoIterator<Item = S>) -> Option<S> {
    let typed = typed[..typed.floor_char_boundary(100)].to_lowercase();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let similarity = strsim::normalized_damerau_levenshtein(&typed, &candidate);
        let is_part = typed.len() > 2 && (candidate.contains(&typed) || typed.contains(&candidate));
        if is_part { similarity.max(0.6 + similarity / 10.0) } else { similarity }
    };
    all.into_iter()
        .map(|candidate| (score(candidate.as_ref()), candidate))
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The tail of a message: a suggestion if there is a good one, else nothing.
pub(crate) fn hint<S: AsRef<str>>(typed: &str, all: impl IntoIterator<Item = S>) -> String {
    nearest(typed, all).map(|best| format!("; did you mean {}?", best.as_ref())).unwrap_or_default()
}

/// The message for a word outside a short, fixed set.
pub(crate) fn not_one_of(typed: &str, choices: &[&str]) -> String {
    format!("{} is not one of {}{}", quoted(typed), choices.join(", "), hint(typed, choices))
}
