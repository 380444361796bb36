//! Gathers settings from a file, variables and flags, each overriding the one before.

#[cfg(feature = "cli")]
pub(crate) mod flags;
mod handover;
#[cfg(feature = "cli")]
mod rocprof;
mod toml_file;
pub(crate) mod variables;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::definition::Definition;
use crate::error::quoted;
use crate::filter::file;
use crate::{Error, Origin, Settings, list, template};
use variables::{CONFIG_VARIABLE, Variables};

const LARGEST_FILE: u64 = bytesize::MIB;
const LONGEST_VALUE: usize = 32 << 10;

impl Settings {
    /// The settings of a traced process: the file that `HSATRACE_CONFIG` names, then variables.
    /// A bad setting keeps its default and gives an error. Relative paths are fixed here, so that
    /// a later `chdir` does not move them.
    pub fn from_env() -> (Self, Vec<Error>) {
        Self::from_variables(&Variables::from_env())
    }

    /// As [`Self::from_env`], for a given environment.
    pub fn from_variables(variables: &Variables) -> (Self, Vec<Error>) {
        Loader::start(variables, None).finish()
    }

    /// Whether no file, variable or flag has set `key`, not even to its default value.
    pub fn is_default(&self, key: &str) -> bool {
        debug_assert!(Definition::find(key).is_ok(), "no setting is called {key}");
        !self.given.contains(key)
    }

    /// Sets `key` from the text that its variable would hold. Reads no file.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let definition = Definition::find(key)?;
        check_text(text)?;
        (definition.assign)(self, text.trim())?;
        self.given.insert(definition.key);
        Ok(())
    }

    fn reset(&mut self, definition: &Definition) {
        (definition.assign)(self, definition.default).expect("defaults are valid");
        self.given.remove(definition.key);
    }
}

/// Every value must fit in a variable, which is how a launcher hands it on.
fn check_text(text: &str) -> Result<(), String> {
    if text.len() > LONGEST_VALUE {
        return Err("the value is longer than the limit of 32 KiB".into());
    }
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err(format!("{} is not UTF-8 text", quoted(text)));
    }
    Ok(())
}

struct Loader<'a> {
    variables: &'a Variables,
    settings: Settings,
    errors: Vec<Error>,
    /// Where `api_filter_file` was last set. Only the file that wins is read.
    filter_origin: Option<Origin>,
}

impl<'a> Loader<'a> {
    /// Reads the config file, which a flag may have named, and the variables.
    fn start(variables: &'a Variables, config: Option<(&Path, Origin)>) -> Self {
        let mut loader =
            Self { variables, settings: Settings::default(), errors: vec![], filter_origin: None };
        let from_variable = || {
            let path = variables.path(CONFIG_VARIABLE)?;
            Some((path, Origin::Variable(CONFIG_VARIABLE.into())))
        };
        if let Some((path, origin)) = config.or_else(from_variable) {
            let path = loader.locate(path, Path::new(""));
            match read_text(&path, &origin) {
                Ok(text) => loader.apply_toml(&path, &text),
                Err(error) => loader.errors.push(error),
            }
        }
        loader.apply_variables();
        loader
    }

    /// Sets one setting from a source's text, or reports why the source has no text for it.
    fn apply(&mut self, definition: &Definition, text: Result<String, String>, origin: Origin) {
        if let Err(mut message) = text.and_then(|text| self.settings.set(definition.key, &text)) {
            if matches!(origin, Origin::File { .. }) {
                message = format!("{}: {message}", definition.key);
            }
            self.errors.push(origin.error(message));
            self.settings.reset(definition);
        } else if definition.key == "api_filter_file" {
            self.filter_origin = Some(origin);
        }
    }

    /// The absolute form of `path`, which is relative to `base`, itself relative to the start.
    fn locate(&self, path: &Path, base: &Path) -> PathBuf {
        // No shell expands the `~` in a file or in `--flag=~/path`.
        match (path.strip_prefix("~"), self.variables.path("HOME")) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.variables.current_dir().join(base).join(path),
        }
    }

    fn apply_filter_file(&mut self, path: &Path, origin: &Origin) -> Result<(), Error> {
        let config_folder = match origin {
            Origin::File { path, .. } => path.parent(),
            _ => None,
        };
        let path = self.locate(path, config_folder.unwrap_or(Path::new("")));
        let effect = file::parse(&path, &read_text(&path, origin)?)?;
        list::add_new(&mut self.settings.api_include, effect.include);
        list::add_new(&mut self.settings.api_exclude, effect.exclude);
        self.settings.api_filter_file = Some(path);
        Ok(())
    }

    fn finish(mut self) -> (Settings, Vec<Error>) {
        if let Some((path, origin)) =
            self.settings.api_filter_file.take().zip(self.filter_origin.take())
            && let Err(error) = self.apply_filter_file(&path, &origin)
        {
            self.settings.given.remove("api_filter_file");
            self.errors.push(error);
        }
        self.settings.output = template::anchor(&self.settings.output, self.variables);
        (self.settings, self.errors)
    }
}

/// The text of a file that `origin` named, as UTF-8 with LF line ends. A byte that is not
/// text becomes U+FFFD, which does no harm in a comment and is refused in a value.
fn read_text(path: &Path, origin: &Origin) -> Result<String, Error> {
    let cannot_read = |cause: String| origin.error(format!("cannot read {path:?}: {cause}"));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|cause| cannot_read(cause.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(cannot_read("it is larger than the limit of 1 MiB".into()));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
