//! Starts a child process's engine from its parent's.

use super::arena::Backing;
use super::layout::Offset;
use super::state::Engine;

impl<B: Backing> Engine<B> {
    /// Opens the child's [part](super::Site::in_child) of each call that was open in `parent`. Only
    /// what never changes is read from its memory, which the parent process may still be using.
    pub fn restart_calls_of(&mut self, parent: &Self) -> Option<()> {
        let depth = parent.open_nodes().count();
        let path = self.arena.push_scratch(depth * size_of::<Offset>())?;
        let place = |level: usize| path + (level * size_of::<Offset>()) as u32;
        for (node, level) in parent.open_nodes().zip((0..depth).rev()) {
            *self.arena.at(place(level)) = node;
        }
        for level in 0..depth {
            self.enter(&parent.site(*self.arena.get(place(level))).in_child());
        }
        Some(())
    }

    /// Continues from all that a parent process had recorded.
    pub fn continue_from(&mut self, parent: &Engine<impl Backing>) -> Option<()> {
        self.arena.overwrite(parent.bytes())?;
        self.at = parent.at;
        self.mark_as_copy();
        Some(())
    }

    /// Tells readers that all up to now was recorded by a parent process.
    pub fn mark_as_copy(&mut self) {
        self.arena.header().origin_ns = self.at.charged_ns.max(1);
    }
}
