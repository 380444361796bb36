//! rocprofv3's input file: YAML or JSON, with the options of each run under `jobs`.

use yaml_rust2::{Yaml, YamlLoader};

/// The long flag and the values of each option of the file's one job.
pub fn parse(text: &str) -> Result<Vec<(String, Vec<String>)>, String> {
    if text.lines().any(is_counter_line) && !text.contains("jobs") {
        return Err("pmc: hsatrace collects no hardware counters; use rocprofv3".into());
    }
    // YAML is JSON's superset, but for the surrogate pairs in which Python saves an emoji.
    let json = serde_json::from_str::<serde_json::Value>(text).map(|value| value.to_string());
    let documents = YamlLoader::load_from_str(json.as_deref().unwrap_or(text))
        .map_err(|cause| format!("bad YAML or JSON: {cause}"))?;
    let jobs = documents.first().and_then(|document| document["jobs"].as_vec());
    let jobs = jobs.ok_or("there is no list called jobs; a TOML file goes with --config")?;
    let mut options = Vec::new();
    for job in jobs {
        for (key, value) in entries(job)? {
            let key = key.as_str().ok_or("an option's name is not text")?;
            let values = match value {
                Yaml::Null => continue,
                Yaml::Array(items) if items.is_empty() => continue,
                Yaml::Array(items) => items.iter().map(text_of).collect(),
                value => vec![text_of(value)],
            };
            // rocprofv3's schema for these files spells one switch otherwise than its flag.
            options.push((key.replace('_', "-").replace("finalize-", "finalizer-"), values));
        }
    }
    // Several jobs are nearly always passes over counters, which is then the better message.
    if jobs.len() > 1 && !options.iter().any(|(flag, _)| flag.starts_with("pmc")) {
        return Err(format!("it has {} jobs, and hsatrace runs a program only once", jobs.len()));
    }
    Ok(options)
}

fn is_counter_line(line: &str) -> bool {
    line.split_once(':').is_some_and(|(key, _)| key.trim() == "pmc")
}

/// Those that `<<` merges in come last, since the first value of an option counts.
fn entries(job: &Yaml) -> Result<Vec<(&Yaml, &Yaml)>, String> {
    let table = job.as_hash().ok_or("a job is not a table of options")?;
    let mut all = Vec::from_iter(table.iter().filter(|(key, _)| key.as_str() != Some("<<")));
    let merged = match &job["<<"] {
        Yaml::BadValue => &[][..],
        Yaml::Array(tables) => tables,
        table => std::slice::from_ref(table),
    };
    for table in merged {
        all.extend(entries(table)?);
    }
    Ok(all)
}

fn text_of(value: &Yaml) -> String {
    match value {
        Yaml::String(text) | Yaml::Real(text) => text.clone(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(is_on) => is_on.to_string(),
        _ => "(a list or table)".into(),
    }
}
