//! The manual's tables and examples agree with the code.

mod common;

use std::fs;

use hsatrace_config::reference;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");

#[test]
fn the_tables_are_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut current = page.clone();
    for (name, table) in [
        ("settings", reference::settings_table()),
        ("groups", reference::groups_table()),
        ("path keys", reference::path_keys_table()),
    ] {
        let marker = format!("<!-- generated: {name} -->\n");
        let start = current.find(&marker).unwrap() + marker.len();
        let end = start + current[start..].find("<!-- end -->").unwrap();
        current.replace_range(start..end, &format!("\n{table}\n"));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "run UPDATE_DOCS=1 cargo test -p hsatrace-config --test manual");
    }
}

#[test]
fn the_example_files_are_accepted() {
    let page = fs::read_to_string(PAGE).unwrap();
    for (fence, flag) in [("```toml\n", "--config"), ("```xml\n", "--api-filter-file")] {
        let (example, _) = page.split_once(fence).unwrap().1.split_once("```").unwrap();
        assert!(!common::load_file(flag, example).unwrap().api_include.is_empty());
    }
}
