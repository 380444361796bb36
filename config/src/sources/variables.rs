//! Settings from `HSATRACE_*` variables.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Loader;
use crate::Origin;
use crate::definition::{Definition, VARIABLE_PREFIX};
use crate::error::nearest;
use crate::settings::DEFINITIONS;

/// Names the config file.
pub const CONFIG_VARIABLE: &str = "HSATRACE_CONFIG";

/// What follows `HSATRACE_` in the variables that are ours but are not settings.
const OTHER_NAMES: [&str; 5] = ["CONFIG", "RUN", "LAUNCHER", "LIBRARY", "SIM"];
const OTHER_FAMILIES: [&str; 2] = ["SIM_", "DEV_"];

/// A process's environment and current folder at one moment. An empty variable counts as unset.
#[derive(Clone)]
pub struct Variables {
    pairs: Vec<(OsString, OsString)>,
    current_dir: PathBuf,
}

impl Variables {
    pub fn from_env() -> Self {
        // If the folder was deleted, using a path under it fails with a message that names it.
        let current_dir = std::env::current_dir().unwrap_or_else(|_| "/proc/self/cwd".into());
        Self::new(std::env::vars_os(), current_dir)
    }

    /// `current_dir` is absolute. The last value of a repeated name holds.
    pub fn new(
        pairs: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        current_dir: impl Into<PathBuf>,
    ) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { pairs, current_dir: current_dir.into() }
    }

    pub(crate) fn current_dir(&self) -> &Path {
        &self.current_dir
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.pairs.iter().rfind(|(key, _)| key == name)?;
        Some(OsStr::from_bytes(value.as_bytes().trim_ascii())).filter(|value| !value.is_empty())
    }

    pub(crate) fn path(&self, name: &str) -> Option<&Path> {
        self.get(name).map(Path::new)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }
}

// The environment may hold secrets, which must not reach a log.
impl std::fmt::Debug for Variables {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Variables")
            .field("current_dir", &self.current_dir)
            .finish_non_exhaustive()
    }
}

fn unknown_variable(suffix: &str) -> String {
    let keys = DEFINITIONS.iter().map(|definition| definition.key).chain(OTHER_NAMES);
    match nearest(suffix, keys) {
        Some(key) => {
            format!("unknown variable; did you mean {VARIABLE_PREFIX}{}?", key.to_ascii_uppercase())
        }
        None => "unknown variable".into(),
    }
}

impl Loader<'_> {
    pub(super) fn apply_variables(&mut self) {
        let variables = self.variables;
        for (name, _) in &variables.pairs {
            if !name.as_bytes().starts_with(VARIABLE_PREFIX.as_bytes()) {
                continue;
            }
            let name = name.to_string_lossy();
            let suffix = &name[VARIABLE_PREFIX.len()..];
            let is_other = OTHER_NAMES.contains(&suffix)
                || OTHER_FAMILIES.iter().any(|family| suffix.starts_with(family));
            let Some(value) = variables.get(&name).filter(|_| !is_other) else { continue };
            let origin = Origin::Variable(name.to_string());
            let is_named = |definition: &&Definition| definition.variable() == name;
            match DEFINITIONS.iter().find(is_named) {
                Some(definition) => {
                    self.apply(definition, Ok(value.to_string_lossy().into()), origin)
                }
                None => self.errors.push(origin.error(unknown_variable(suffix))),
            }
        }
    }
}
