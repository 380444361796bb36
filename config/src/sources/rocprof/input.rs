//! rocprofv3's input file: YAML or JSON, with the options of each run under `jobs`.

use yaml_rust2::{Yaml, YamlLoader};

/// The long flag and the values of each option of the file's one job.
pub fn parse(text: &str) -> Result<Vec<(String, Vec<String>)>, String> {
    if text.lines().any(|line| line.starts_with("pmc:")) {
        return Err("pmc: hsatrace collects no hardware counters; use rocprofv3".into());
    }
    let documents =
        YamlLoader::load_from_str(text).map_err(|cause| format!("bad YAML or JSON: {cause}"))?;
    let jobs = documents.first().and_then(|document| document["jobs"].as_vec());
    let jobs = jobs.ok_or("there is no list called jobs; a TOML file goes with --config")?;
    let mut options = Vec::new();
    for job in jobs {
        for (key, value) in job.as_hash().ok_or("a job is not a table of options")? {
            let key = key.as_str().ok_or("an option's name is not text")?;
            let values = match value {
                Yaml::Null => continue,
                Yaml::Array(items) if items.is_empty() => continue,
                Yaml::Array(items) => items.iter().map(text_of).collect(),
                value => vec![text_of(value)],
            };
            options.push((key.replace('_', "-"), values));
        }
    }
    // Several jobs are nearly always passes over counters, which is then the better message.
    if jobs.len() > 1 && !options.iter().any(|(flag, _)| flag.starts_with("pmc")) {
        return Err(format!("it has {} jobs, and hsatrace runs a program only once", jobs.len()));
    }
    Ok(options)
}

fn text_of(value: &Yaml) -> String {
    match value {
        Yaml::String(text) | Yaml::Real(text) => text.clone(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(is_on) => is_on.to_string(),
        _ => "(a list or table)".into(),
    }
}
