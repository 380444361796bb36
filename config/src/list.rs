//! Lists written as one text, with commas between the items.
//!
//! Kernel names hold commas, so a comma between paired brackets belongs to its item, and a
//! backslash makes the next comma or bracket an ordinary character.

use std::fmt::Display;

use crate::error::quoted;

const SPECIAL: [char; 8] = ['\\', ',', '<', '>', '(', ')', '[', ']'];

/// The items of a list whose items hold no spaces, so that spaces may separate them too.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

pub(crate) fn split(text: &str) -> Result<Vec<String>, String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut depth = 0_usize;
    let mut comma_in_open_bracket = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.push(chars.next_if(|next| SPECIAL.contains(next)).unwrap_or(c)),
            ',' if depth == 0 => items.push(std::mem::take(&mut item)),
            _ => {
                item.push(c);
                match c {
                    '<' | '(' | '[' => depth += 1,
                    '>' | ')' | ']' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                comma_in_open_bracket = depth > 0 && (comma_in_open_bracket || c == ',');
            }
        }
    }
    if comma_in_open_bracket {
        return Err(format!(
            "{} could be one pattern or several, as a comma follows an unclosed bracket; \
             close the bracket, as in gemm<*>*, or write \\, for a comma that is part of a name",
            quoted(item.trim())
        ));
    }
    items.push(item);
    Ok(items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect())
}

/// The text that [`split`] turns back into `items`.
pub(crate) fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| escape(item.to_string())).collect::<Vec<_>>().join(",")
}

fn escape(item: String) -> String {
    if split(&format!("{item},next")).is_ok_and(|items| items == [&item, "next"]) {
        return item;
    }
    item.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// Appends the items that `list` does not hold yet.
pub(crate) fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_items_survive_joining(items in proptest::collection::vec(r"[a*,<>()\[\]\\]{1,8}", 0..5)) {
            proptest::prop_assert_eq!(split(&join(&items)), Ok(items));
        }
    }
}
