//! Losses and warnings that are no one thread's.

use std::collections::BTreeSet;

use ktau_core::model::losses::{Loss, Losses};

const MAX_WARNINGS: usize = 1000;

#[derive(Clone, Default)]
pub struct Findings {
    pub losses: Losses,
    pub warnings: BTreeSet<String>,
}

impl Findings {
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.insert(warning);
        } else if !self.warnings.contains(&warning) {
            self.losses.add(Loss::WarningsDropped, 1);
        }
    }
}
