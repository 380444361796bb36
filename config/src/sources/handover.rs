//! Resolved settings as text: for the traced program, and for its capture.

use std::collections::BTreeMap;

use super::variables::CONFIG_VARIABLE;
use crate::settings::DEFINITIONS;
use crate::{Error, Origin, Settings};

impl Settings {
    /// The variables that make [`Self::from_env`] give these settings in any folder. Set all of
    /// them: the empty ones hide what the program would otherwise inherit.
    pub fn to_env(&self) -> Vec<(String, String)> {
        let defaults = Self::default();
        let mut resolved = self.clone();
        // The file's effect is already in the function lists, so its path only tells the capture
        // where that came from. A pipe, as from `<(...)`, could not be read again.
        resolved.api_filter_file = (self.api_filter_file.as_ref())
            .filter(|path| path.is_file() && !path.starts_with("/dev") && path.to_str().is_some())
            .cloned();
        let variables = DEFINITIONS.iter().map(|definition| {
            let text = (definition.show)(&resolved);
            let is_set = !self.is_default(definition.key) || text != (definition.show)(&defaults);
            (definition.variable(), if is_set { text } else { String::new() })
        });
        variables.chain([(CONFIG_VARIABLE.into(), String::new())]).collect()
    }

    /// Every setting's value by key. The function lists include the filter file's effect.
    pub fn stored(&self) -> BTreeMap<String, String> {
        DEFINITIONS.iter().map(|entry| (entry.key.to_owned(), (entry.show)(self))).collect()
    }

    /// The way back from [`Self::stored`]. Reads no file. A capture may come from another version:
    /// unknown keys are skipped, and a value that this one cannot read keeps its default and gives
    /// an error. A value equal to its default counts as not set.
    pub fn from_stored(stored: &BTreeMap<String, String>) -> (Self, Vec<Error>) {
        let mut settings = Self::default();
        let mut errors = Vec::new();
        for definition in DEFINITIONS {
            if let Some(text) = stored.get(definition.key)
                && *text != (definition.show)(&settings)
                && let Err(message) = settings.set(definition.key, text)
            {
                errors.push(Origin::Capture.error(format!("{}: {message}", definition.key)));
            }
        }
        (settings, errors)
    }
}
