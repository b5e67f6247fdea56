//! The lists that the page refers into, so that each name is in the file once.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;

/// Distinct items, which the page refers to by their places.
#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Numbered<T> {
    pub items: Vec<T>,
    #[serde(skip)]
    places: HashMap<T, u64>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { items: Vec::new(), places: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn place(&mut self, item: T) -> u64 {
        *self.places.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u64 - 1
        })
    }
}
