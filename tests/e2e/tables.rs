//! Our table offsets equal those that a C++ compiler finds in each release's own headers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use hsatrace_hsa::{api::FUNCTIONS, tables::Tables};
use hsatrace_tests::{Runtime, compile, on_every_runtime, output_of};

/// Each table's type, its field in the root, and its word in the version macros.
const TABLES: [(&str, &str, &str); 4] = [
    ("CoreApiTable", "core_", "CORE"),
    ("AmdExtTable", "amd_ext_", "AMD_EXT"),
    ("FinalizerExtTable", "finalizer_ext_", "FINALIZER"),
    ("ImageExtTable", "image_ext_", "IMAGE"),
];

on_every_runtime! {
    fn each_function_is_found_where_the_compiler_puts_it(runtime) {
        let (mut image, expected) = lay_out(runtime);
        assert!(expected.len() > 180, "only {} functions in the header", expected.len());

        // Until here the root's pointers are offsets into the image.
        let base = image.as_mut_ptr() as usize;
        image[2..2 + TABLES.len()].iter_mut().for_each(|pointer| *pointer += base);
        // SAFETY: the image holds the root and its four tables, and outlives `tables`.
        let tables = unsafe { Tables::new(base as _) }.unwrap();
        let found: BTreeMap<_, _> = FUNCTIONS
            .iter()
            .filter_map(|function| Some((function.name, tables.slot(function.id)?)))
            .map(|(name, slot)| (name.to_owned(), slot.as_ptr() as usize - base))
            .collect();
        for name in expected.keys().chain(found.keys()) {
            assert_eq!(found.get(name), expected.get(name), "ours and the compiler's: {name}");
        }
    }
}

/// The words of the root and its tables as the compiler lays them out, and each function's offset.
fn lay_out(runtime: Runtime) -> (Vec<usize>, BTreeMap<String, usize>) {
    let header = fs::read_to_string(runtime.include_dir().join("hsa/hsa_api_trace.h")).unwrap();
    let (mut fields, mut statements) = (String::new(), String::new());
    for (table, field, version) in TABLES {
        fields += &format!("{table} {field};\n");
        statements += &format!(
            "all.{field}.version = {{HSA_{version}_API_TABLE_MAJOR_VERSION, sizeof({table})}};
            all.root.{field} = ({table}*)offsetof(All, {field});\n"
        );
        for (function, member) in members(&header, table) {
            statements += &format!(
                r#"all.{field}.{member} = (decltype({function})*)1;
                printf("{function} %zu\n", offsetof(All, {field}.{member}));
                "#
            );
        }
    }
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("tables-{runtime}.cpp"));
    let text = format!(
        r#"#define AMD_INTERNAL_BUILD
        #include <cstdio>
        #include <hsa/hsa_api_trace.h>
        struct All {{ HsaApiTable root; {fields} }} all;
        int main() {{
          all.root.version = {{HSA_API_TABLE_MAJOR_VERSION, sizeof all.root}};
          {statements}
          puts("image");
          for (size_t* word = (size_t*)&all; word < (size_t*)(&all + 1); word++) printf("%zu\n", *word);
        }}"#
    );
    fs::write(&source, text).unwrap();

    let output = output_of(&mut Command::new(compile::program(runtime, &source)));
    let (offsets, image) = output.split_once("image\n").unwrap();
    let offsets = offsets.lines().map(|line| line.split_once(' ').unwrap());
    (
        image.lines().map(|word| word.parse().unwrap()).collect(),
        offsets.map(|(name, offset)| (name.into(), offset.parse().unwrap())).collect(),
    )
}

/// The function and field of each `decltype(function)* field;` in a struct.
fn members<'a>(header: &'a str, table: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let body = header.split_once(&format!("struct {table} {{")).unwrap().1;
    body.split_once("};").unwrap().0.split("decltype(").skip(1).map(|declaration| {
        let (function, rest) = declaration.split_once(')').unwrap();
        (function.trim(), rest.split_once(';').unwrap().0.trim_matches(['*', ' ', '\n']))
    })
}
