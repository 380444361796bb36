//! Lays the descriptions out as Rust files.

use std::collections::BTreeMap;

use crate::{describe::Function, types::Types};

const PREAMBLE: &str = "\
// Written by `cargo xtask generate` from ROCm's headers. Do not edit.
#![cfg_attr(rustfmt, rustfmt_skip)]
";

/// Each file's name and text.
pub fn files(
    functions: &[Function],
    types: &Types,
) -> impl Iterator<Item = (&'static str, String)> {
    let ids = lines(functions, |f| {
        format!("pub const {}: FunctionId = FunctionId({});", f.name.to_uppercase(), f.id)
    });
    let structs =
        lines(&types.structs, |(name, shape)| format!("pub const {name}: Shape = {shape};"));
    let attributes = lookups(&types.attributes, "Shape", |shape| format!("&{shape}"));
    let descriptions = lines(functions, description);
    [
        ("id.rs", format!("use super::FunctionId;\n\n{ids}")),
        ("functions.rs", format!("use super::*;\n\n/// In the order of their ids.\npub const FUNCTIONS: &[Function] = &[\n{descriptions}];\n")),
        ("signatures.rs", signatures(functions)),
        ("structs.rs", format!("use super::*;\n\n{structs}")),
        ("enums.rs", enums(types)),
        ("attributes.rs", format!("use super::*;\n\n{attributes}")),
    ]
    .into_iter()
    .map(with_preamble)
}

pub fn hip_files(calls: String, types: &Types) -> [(&'static str, String); 2] {
    [("hip_calls.rs", calls), ("hip_enums.rs", enums(types))].map(with_preamble)
}

fn with_preamble((name, body): (&'static str, String)) -> (&'static str, String) {
    (name, format!("{PREAMBLE}\n{body}"))
}

fn enums(types: &Types) -> String {
    lookups(&types.enums, "str", |name| format!("{name:?}"))
}

fn description(function: &Function) -> String {
    let Function { id, name, domain, params, returns, blocking } = function;
    let params =
        params.iter().map(|param| param.description.as_str()).collect::<Vec<_>>().join(", ");
    format!(
        "    Function {{ id: FunctionId({id}), name: {name:?}, domain: Domain::{domain}, blocking: {blocking}, \
         returns: {returns}, params: &[{params}] }},"
    )
}

fn signatures(functions: &[Function]) -> String {
    let rows = lines(functions, |function| {
        let params =
            function.params.iter().enumerate().map(|(index, param)| match param.by_value {
                Some(size) => format!("a{index}: $crate::api::ByValue<{size}>"),
                None => format!("a{index}: u64"),
            });
        format!(
            "        ({}, {}, ({})),",
            function.id,
            function.name,
            params.collect::<Vec<_>>().join(", ")
        )
    });
    format!(
        "/// Expands to `m! {{ (id, name, (a0: u64, ...)), ... }}`, with a comma after every function.
/// Each parameter's type is an [`Argument`](crate::api::Argument), and any result fits a `u64`.
#[macro_export]
macro_rules! for_each_function {{
    ($m:ident) => {{ $m! {{
{rows}    }} }};
}}
"
    )
}

/// A function for each table, whose `match` the compiler turns into an indexed load.
fn lookups(
    tables: &BTreeMap<String, BTreeMap<u32, String>>,
    result: &str,
    expression: impl Fn(&str) -> String,
) -> String {
    lines(tables, |(name, entries)| {
        let arms = lines(entries, |(value, entry)| {
            format!("    {value:#x} => Some({}),", expression(entry))
        });
        format!(
            "pub fn {name}(value: u32) -> Option<&'static {result}> {{ match value {{\n{arms}    _ => None,\n}} }}"
        )
    })
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}
