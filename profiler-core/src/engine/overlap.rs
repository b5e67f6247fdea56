//! Ends calls that are known to be open, also where they overlap without nesting.
//!
//! ```text
//! a  |------------|             a: one call, on the path a
//! b        |------:-----|       b: one call, on the path a > b and then on the path b
//! ```

use super::arena::Backing;
use super::layout::{EngineLoss, FunctionRecord, NodeRecord, ROOT};
use super::site::{OwnedSite, Stop};
use super::state::Engine;

/// How a call ended. The numbers are stored in traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Returned,
    /// By an exception or a `longjmp`, at some time before now.
    Unwound,
    /// Nobody knows when. The call counts, and has no duration.
    Missing,
}

impl<B: Backing> Engine<B> {
    /// Ends the call that has `inner` open calls inside it. Those go on under its caller, and keep
    /// their starts. Unless `inner` is 0, this allocates.
    pub fn leave_outer(&mut self, inner: u32, exit: Exit) {
        if inner == 0 || self.at.overflow_depth > 0 {
            return self.leave_innermost(exit);
        }
        let describe = |node| {
            (OwnedSite::from(self.site(node)), self.arena.get::<NodeRecord>(node).entered_ns)
        };
        let going_on: Vec<_> = self.open_nodes().take(inner as usize).map(describe).collect();
        let Some(outer) = self.open_nodes().nth(inner as usize) else { return };

        // Keeping a slow call merges its charges, which the inner calls must still tell apart.
        let log = self.at.charge_log;
        let charges = log.entries(&mut self.arena).to_vec();
        while self.at.current != outer {
            self.end_skips_inside();
            self.move_out();
        }
        self.leave_innermost(exit);
        self.at.charge_log = log;
        log.entries(&mut self.arena).copy_from_slice(&charges);

        for (site, entered_ns) in going_on.iter().rev() {
            self.enter(&site.borrow());
            if self.at.overflow_depth == 0 {
                let node = self.arena.at::<NodeRecord>(self.at.current);
                (node.calls, node.entered_ns) = (node.calls - 1, *entered_ns);
            }
        }
    }

    /// Ends whatever was entered last, even a label, which no stop means.
    fn leave_innermost(&mut self, exit: Exit) {
        match exit {
            _ if self.at.overflow_depth > 0 => self.leave(Stop::Innermost),
            _ if self.at.current == ROOT => {}
            Exit::Returned => self.close(),
            Exit::Unwound => self.unwind(),
            Exit::Missing => self.abandon(),
        }
    }

    fn abandon(&mut self) {
        const WHY: &str = "started again before it had ended, so that call counts with no time. \
            Name all of its ends, as in --usdt 'begin..done|abort'";
        let function = self.current_node().function;
        self.count(EngineLoss::Unwound);
        self.arena.at::<FunctionRecord>(function).unwound += 1;
        self.warn_of_site(self.site_at(function).key, WHY);
        self.end_skips_inside();
        self.move_out();
    }
}
