//! Function filters in the formats of other tools: RCP's exclude list and roctracer's XML.

use std::path::Path;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::error::{not_one_of, quoted};
use crate::{Error, FunctionPattern, Origin, list};

/// What a filter file adds to `api_include` and `api_exclude`.
#[derive(Default)]
pub(crate) struct Effect {
    pub include: Vec<FunctionPattern>,
    pub exclude: Vec<FunctionPattern>,
}

pub(crate) fn parse(path: &Path, text: &str) -> Result<Effect, Error> {
    // roctracer's XML has `#` comments too, and people use them to switch elements off.
    let lines = text.lines().map(|line| if line.trim_start().starts_with('#') { "" } else { line });
    let text = lines.collect::<Vec<_>>().join("\n");
    let is_xml = text.trim_start().starts_with('<');
    if is_xml { parse_roctracer(path, &text) } else { parse_exclude_list(path, &text) }
}

fn parse_exclude_list(path: &Path, text: &str) -> Result<Effect, Error> {
    let mut effect = Effect::default();
    for (number, line) in (1..).zip(text.lines()) {
        let origin = Origin::File { path: path.to_owned(), line: Some(number) };
        for word in list::words(line.split_once('#').map_or(line, |(names, _)| names)) {
            effect.exclude.push(word.parse().map_err(|message: String| origin.error(message))?);
        }
    }
    Ok(effect)
}

/// The values of the attributes with one of these names. rocprof's files often leave out quotes.
fn attributes(element: &BytesStart, names: &[&str]) -> Result<Vec<String>, String> {
    let mut values = Vec::new();
    for attribute in element.html_attributes() {
        let attribute = attribute.map_err(|cause| format!("bad XML: {cause}"))?;
        if names.iter().any(|name| name.as_bytes() == attribute.key.as_ref()) {
            values.push(String::from_utf8_lossy(&attribute.value).trim().to_owned());
        }
    }
    Ok(values)
}

/// The `name` of a `trace` element.
fn domain(trace: &BytesStart) -> Result<&'static str, String> {
    const DOMAINS: [&str; 5] = ["HSA", "HIP", "GPU", "KFD", "rocTX"];
    let name = attributes(trace, &["name"])?.pop().ok_or("a trace element needs a name")?;
    let known = DOMAINS.into_iter().find(|domain| domain.eq_ignore_ascii_case(&name));
    known.ok_or_else(|| not_one_of(&name, &DOMAINS))
}

/// The function names in a `parameters` element.
fn listed_functions(parameters: &BytesStart) -> Result<Vec<String>, String> {
    // roctracer reads `api`, but rocprof's help calls it `list`.
    let lists = attributes(parameters, &["api", "list"])?;
    if lists.is_empty() && !parameters.attributes_raw().trim_ascii().is_empty() {
        let found = String::from_utf8_lossy(parameters.attributes_raw().trim_ascii());
        return Err(format!("parameters needs an api attribute, but has {}", quoted(&found)));
    }
    Ok(lists.iter().flat_map(|names| list::words(names)).map(str::to_owned).collect())
}

fn is_blank(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [] | [b'#', ..])
}

fn parse_roctracer(path: &Path, text: &str) -> Result<Effect, Error> {
    let error_at = |offset, message: String| Origin::in_file(path, text, offset).error(message);
    let mut reader = Reader::from_str(text);
    let mut effect = Effect::default();
    let (mut domains, mut listed) = (Vec::new(), Vec::new());
    // The domain and offset of the `trace` element that is open.
    let mut open = None;
    loop {
        let offset = reader.buffer_position() as usize;
        let here = |message| error_at(offset, message);
        let event = reader.read_event().map_err(|cause| here(format!("bad XML: {cause}")))?;
        match &event {
            Event::Start(element) | Event::Empty(element) => match element.name().as_ref() {
                b"trace" => {
                    let domain = domain(element).map_err(here)?;
                    domains.push(domain);
                    open = matches!(event, Event::Start(_)).then_some((domain, offset));
                }
                b"parameters" if matches!(open, Some(("HSA" | "HIP", _))) => {
                    for name in listed_functions(element).map_err(here)? {
                        listed.extend(open.map(|(domain, _)| domain));
                        let at = || offset + text[offset..].find(&name).unwrap_or(0);
                        effect.include.push(name.parse().map_err(|why| error_at(at(), why))?);
                    }
                }
                other if matches!(open, Some(("HSA" | "HIP", _))) => {
                    return Err(here(not_one_of(&String::from_utf8_lossy(other), &["parameters"])));
                }
                _ => {}
            },
            Event::Text(stray) if matches!(open, Some(("HSA" | "HIP", _))) && !is_blank(stray) => {
                return Err(here("list the functions as <parameters api=\"...\">".into()));
            }
            Event::End(element) if element.name().as_ref() == b"trace" => open = None,
            Event::Eof => break,
            _ => {}
        }
    }
    if let Some((_, offset)) = open {
        return Err(error_at(offset, "bad XML: this trace element is never closed".into()));
    }
    if domains.is_empty() {
        let origin = Origin::File { path: path.to_owned(), line: None };
        return Err(origin.error("no <trace name=\"HSA\"> or other trace element in this XML"));
    }
    let has_list = !effect.include.is_empty();
    for (domain, all) in [("HSA", "hsa_*"), ("HIP", "*hip*")] {
        if !domains.contains(&domain) {
            effect.exclude.push(FunctionPattern::glob(all));
        } else if has_list && !listed.contains(&domain) {
            effect.include.push(FunctionPattern::glob(all));
        }
    }
    Ok(effect)
}
