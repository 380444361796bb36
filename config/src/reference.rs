//! The manual's tables, as Markdown, from the definitions that the code itself uses.

use crate::filter::groups::GROUPS;
use crate::job::keys::KEYS;
use crate::settings::DEFINITIONS;

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let head = [header, ["---"; N]].map(|cells| cells.map(str::to_owned));
    head.into_iter().chain(rows).map(line).collect()
}

pub fn settings_table() -> String {
    let rows = DEFINITIONS.iter().map(|setting| {
        let short = setting.short.map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
        [
            format!("`{}`", setting.key),
            format!("{short}`--{}`", setting.flag()),
            format!("`{}`", setting.placeholder),
            setting.meaning(),
            setting.described_default(),
        ]
    });
    table(["Key", "Flag", "Value", "Meaning", "Default"], rows)
}

pub fn groups_table() -> String {
    let rows = GROUPS.iter().map(|group| [format!("`{}`", group.name), group.meaning.into()]);
    table(["Group", "Functions"], rows)
}

pub fn path_keys_table() -> String {
    let rows = KEYS.iter().map(|key| {
        let short = key.short.map(|letter| format!(", `%{letter}`")).unwrap_or_default();
        [format!("`%{}%`{short}", key.name), key.meaning.into()]
    });
    table(["Key", "Value"], rows)
}
