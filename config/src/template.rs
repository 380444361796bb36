//! Paths with rocprofv3's keys, such as `out/%hostname%/%pid%`.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::error::{hint, nearest, quoted};
use crate::job::keys::{self, KEYS, Key};
use crate::{Job, Settings, Variables};

enum Piece<'a> {
    Text(&'a str),
    /// `%x{25}`: a byte that would otherwise start a key, or is not UTF-8.
    Byte(u8),
    Key(&'static Key),
    Argument(usize),
    Variable(&'a str),
    /// Shaped like a key, but not one.
    Unknown(&'a str),
}

/// The word between `open` and `close` at the start of `text`, and what follows.
fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let (word, rest) = text.strip_prefix(open)?.split_once(close)?;
    let is_word = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word.then_some((word, rest))
}

fn named(word: &str) -> Option<Piece<'static>> {
    let key = KEYS.iter().find(|key| key.name == word).map(Piece::Key);
    key.or_else(|| word.strip_prefix("arg")?.parse().ok().map(Piece::Argument))
}

fn key_names() -> impl Iterator<Item = String> {
    KEYS.iter().map(|key| format!("%{}%", key.name))
}

/// The key at the start of `text`, and what follows.
fn leading_key(text: &str) -> Option<(Piece<'_>, &str)> {
    const VARIABLE_FORMS: [(&str, &str); 5] =
        [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];
    if let Some((name, rest)) = VARIABLE_FORMS.iter().find_map(|(a, b)| enclosed(text, a, b)) {
        return Some((Piece::Variable(name), rest));
    }
    if let Some((hex, rest)) = enclosed(text, "%x{", "}") {
        return Some((Piece::Byte(u8::from_str_radix(hex, 16).ok()?), rest));
    }
    if let Some((word, rest)) = enclosed(text, "{", "}") {
        return Some((named(word)?, rest));
    }
    let mut after_percent = text.strip_prefix('%')?.chars();
    let letter = after_percent.next()?;
    let short = KEYS.iter().find(|key| key.short == Some(letter));
    if let Some((word, rest)) = enclosed(text, "%", "%") {
        if let Some(piece) = named(word) {
            return Some((piece, rest));
        }
        // `%h_%p` is two short keys, but `%rnak%` is a slip and not `%r` followed by `nak%`.
        let is_slip = word.len() > 2
            && word.starts_with(char::is_alphabetic)
            && word.chars().nth(1).is_some_and(char::is_alphabetic)
            && (short.is_none() || nearest(word, KEYS.iter().map(|key| key.name)).is_some());
        if is_slip {
            return Some((Piece::Unknown(&text[..word.len() + 2]), rest));
        }
    }
    Some((Piece::Key(short?), after_percent.as_str()))
}

/// The pieces of `template`, each with the text that it was written as.
fn pieces(mut template: &str) -> impl Iterator<Item = (Piece<'_>, &str)> {
    std::iter::from_fn(move || {
        let first = template.chars().next()?.len_utf8();
        let (piece, rest) = leading_key(template).unwrap_or_else(|| {
            let end = template[first..].find(['%', '{', '$']).map_or(template.len(), |i| first + i);
            (Piece::Text(&template[..end]), &template[end..])
        });
        let written = &template[..template.len() - rest.len()];
        template = rest;
        Some((piece, written))
    })
}

fn is_shell_variable(text: &str) -> bool {
    text.strip_prefix('$').is_some_and(|name| name.chars().next().is_none_or(char::is_alphabetic))
}

pub(crate) fn check(template: &str) -> Result<(), String> {
    if template.contains(char::is_control) {
        return Err(format!("{} holds a control character", quoted(template)));
    }
    pieces(template).try_for_each(|(piece, _)| match piece {
        Piece::Unknown(key) => Err(format!("unknown path key {key}{}", hint(key, key_names()))),
        // As in `$SCRATCH/out` or `${HOME}`, which would become a folder of that very name.
        Piece::Text(text) if is_shell_variable(text) => Err(format!(
            "no shell has expanded the $ in {}; write the path out, or use %env{{NAME}}% for one \
             file name",
            quoted(template)
        )),
        _ => Ok(()),
    })
}

/// A template that expands to exactly `path`.
fn literal(path: &Path) -> String {
    let mut template = String::new();
    let escape = |template: &mut String, bytes: &[u8]| {
        bytes.iter().for_each(|byte| _ = write!(template, "%x{{{byte:02x}}}"));
    };
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if matches!(c, '%' | '{' | '$' | char::REPLACEMENT_CHARACTER) || c.is_control() {
                escape(&mut template, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                template.push(c);
            }
        }
        escape(&mut template, chunk.invalid());
    }
    template
}

/// `template` made absolute, so that it means the same folder after a `chdir`.
pub(crate) fn anchor(template: &str, variables: &Variables) -> String {
    let current = literal(variables.current_dir());
    let fixed: String = pieces(template)
        .map(|(piece, written)| match piece {
            Piece::Key(key) if key.name == "cwd" => &current,
            _ => written,
        })
        .collect();
    match (Path::new(&fixed).strip_prefix("~"), variables.path("HOME")) {
        (Ok(rest), Some(home)) => Path::new(&literal(home)).join(rest),
        _ => Path::new(&current).join(fixed),
    }
    .display()
    .to_string()
}

fn expand<'a>(pieces: impl Iterator<Item = Piece<'a>>, job: &Job) -> PathBuf {
    let mut path = Vec::new();
    // As in rocprofv3, an argument that is not there takes the separators after it along.
    let mut after_missing = false;
    for piece in pieces {
        let trim = std::mem::take(&mut after_missing);
        match piece {
            Piece::Text(text) if trim => {
                path.extend(text.trim_start_matches(['-', '/', '_']).bytes())
            }
            Piece::Text(text) | Piece::Unknown(text) => path.extend(text.bytes()),
            Piece::Byte(byte) => path.push(byte),
            Piece::Key(key) => path.extend((key.value)(job).bytes()),
            Piece::Variable(name) => {
                path.extend(keys::file_name(job.variables.text(name).unwrap_or_default()).bytes());
            }
            Piece::Argument(index) => match keys::arguments().get(index) {
                Some(argument) => path.extend(argument.bytes()),
                None => after_missing = true,
            },
        }
    }
    OsString::from_vec(path).into()
}

fn expand_all(template: &str, job: &Job) -> PathBuf {
    expand(pieces(template).map(|(piece, _)| piece), job)
}

impl Settings {
    /// The absolute folder for this process's files.
    pub fn folder(&self, job: &Job) -> PathBuf {
        expand_all(&anchor(&self.output, &job.variables), job).components().collect()
    }

    /// The deepest folder that holds the files of every process of this run. It is
    /// [`Self::folder`] unless `output` has a key that differs between processes, such as `%pid%`.
    pub fn shared_folder(&self, job: &Job) -> PathBuf {
        let is_shared = |part: &&str| {
            pieces(part).all(|(piece, _)| match piece {
                Piece::Key(key) => key.shared,
                Piece::Argument(_) | Piece::Variable(_) => false,
                Piece::Text(_) | Piece::Byte(_) | Piece::Unknown(_) => true,
            })
        };
        let template = anchor(&self.output, &job.variables);
        let shared: String = template.split_inclusive('/').take_while(is_shared).collect();
        expand_all(&shared, job).components().collect()
    }

    /// The wanted start of this process's file names, relative to the folder. It may hold `/`.
    pub fn prefix(&self, job: &Job) -> String {
        let name = expand_all(self.name.as_deref().unwrap_or_default(), job);
        // A key may have expanded to nothing, at either end.
        match name.to_string_lossy().trim_start_matches('/') {
            name if name.is_empty() || name.ends_with('/') => format!("{name}{}", job.label()),
            name => name.to_owned(),
        }
    }
}
