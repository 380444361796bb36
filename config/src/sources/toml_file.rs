//! Settings from a TOML file.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::Loader;
use crate::Origin;
use crate::definition::Definition;
use crate::error::quoted;

fn scalar_text(value: &DeValue) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(on) => Ok(on.to_string()),
        DeValue::Float(number) => Ok(number.as_str().to_owned()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .map_err(|cause| cause.to_string()),
        other => Err(format!("expected a string, number or boolean, found {}", other.type_str())),
    }
}

/// The text that the setting's variable would hold for this value.
fn value_text(definition: &Definition, value: &DeValue) -> Result<String, String> {
    match value {
        DeValue::Array(items) if definition.shape.is_list() => {
            let items = items.iter().map(|item| scalar_text(item.get_ref()));
            Ok(definition.shape.join(&items.collect::<Result<Vec<_>, _>>()?))
        }
        _ => scalar_text(value),
    }
}

impl Loader<'_> {
    pub(super) fn apply_toml(&mut self, path: &Path, text: &str) {
        let origin = |offset| Origin::in_file(path, text, offset);
        let table = match DeTable::parse(text) {
            Ok(table) => table.into_inner(),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let before = text.get(..offset).unwrap_or_default();
                let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next();
                let (cause, line) = (error.message(), quoted(line.unwrap_or_default().trim()));
                self.errors.push(origin(offset).error(format!("bad TOML in {line}: {cause}")));
                return;
            }
        };
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        for (key, value) in entries {
            let origin = origin(key.span().start);
            let (key, value) = (key.get_ref(), value.get_ref());
            match Definition::find(key) {
                Ok(definition) => self.apply(definition, value_text(definition, value), origin),
                Err(_) if value.is_table() => self.errors.push(origin.error(format!(
                    "unknown section {}; settings go at the top level of the file",
                    quoted(key)
                ))),
                Err(message) => self.errors.push(origin.error(message)),
            }
        }
    }
}
