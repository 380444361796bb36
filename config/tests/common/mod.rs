#![allow(dead_code, reason = "each test file uses a part")]

use std::path::Path;

use clap::{Args, Command, FromArgMatches};
use hsatrace_config::{Errors, Flags, Job, Settings, Variables};
use hsatrace_hsa::api::FUNCTIONS;

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn variables(pairs: Pairs) -> Variables {
    Variables::new(pairs.iter().copied(), "/start")
}

pub fn job(pairs: Pairs) -> Job {
    Job::from_variables(variables(pairs))
}

pub fn with(values: Pairs) -> Settings {
    let mut settings = Settings::default();
    values.iter().for_each(|(key, text)| settings.set(key, text).unwrap());
    settings
}

pub fn refusal(key: &str, text: &str) -> String {
    Settings::default().set(key, text).unwrap_err()
}

pub fn load(folder: &Path, pairs: Pairs, arguments: &[&str]) -> Result<Settings, Errors> {
    let command = Flags::augment_args(Command::new("run").no_binary_name(true));
    let flags = Flags::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap();
    Settings::load_from(&flags, &Variables::new(pairs.iter().copied(), folder))
}

/// The settings that `flag` gives for a file with this content, or the messages. Paths are left out.
pub fn load_file(flag: &str, content: impl AsRef<[u8]>) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), content).unwrap();
    let mut settings = load(folder.path(), &[], &[flag, "file"]).map_err(|errors| {
        errors.to_string().replace(&format!("{}/", folder.path().display()), "")
    })?;
    settings.output.clear();
    settings.api_filter_file = None;
    Ok(settings)
}

pub fn recorded(settings: &Settings) -> Vec<&'static str> {
    let functions = FUNCTIONS.iter().filter(|function| settings.records_function(function));
    functions.map(|function| function.name).collect()
}
