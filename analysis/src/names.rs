//! Small numbers for texts, so that records stay small.

use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Names {
    numbers: FxHashMap<Arc<str>, u32>,
    texts: Vec<Arc<str>>,
}

impl Names {
    /// Counts from 0.
    pub fn number(&mut self, text: &str) -> u32 {
        self.number_below(usize::MAX, text).unwrap_or_default()
    }

    /// `None` for a new text once there are `limit`.
    #[inline]
    pub fn number_below(&mut self, limit: usize, text: &str) -> Option<u32> {
        if let Some(&number) = self.numbers.get(text) {
            return Some(number);
        }
        let number = (self.texts.len() < limit).then_some(self.texts.len() as u32)?;
        self.texts.push(text.into());
        self.numbers.insert(self.texts[number as usize].clone(), number);
        Some(number)
    }

    pub fn text(&self, number: u32) -> &Arc<str> {
        &self.texts[number as usize]
    }

    pub fn into_texts(self) -> Vec<Arc<str>> {
        self.texts
    }
}

/// The element at `index`, after growing the list to have it.
#[inline]
pub fn slot<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}
