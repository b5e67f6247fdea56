//! What changed between two runs, by function and by kernel routine.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use serde_json::json;

use crate::coverage::Coverage;
use crate::export::json::{CostJson, FORMAT, losses_json, write_value};
use crate::idle::blocked_part;
use crate::names::row_label;
use crate::totals::Totals;

/// Two runs, each without its threads and with their sum: before, then after.
pub struct Diff(pub [(Profile, Totals); 2]);

/// A function in one of the runs.
#[derive(Clone, Debug, Default)]
pub struct Side {
    /// `None` if it comes from stacks.
    pub calls: Option<u64>,
    pub total: Cost,
    pub own: Cost,
    /// The same two without what [`Diff::left_out`] names.
    pub active_total: Cost,
    pub active_own: Cost,
    pub coverage: Option<Coverage>,
}

/// The time that says how long a run was watched, rather than how it changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftOut {
    Idle,
    /// Stacks cover every sleeping thread, and without the waits none is known to have had work.
    Blocked,
    Nothing,
}

impl Diff {
    pub fn left_out(&self) -> LeftOut {
        if self.0.iter().all(|(_, totals)| totals.waits.rows.is_some()) {
            LeftOut::Idle
        } else if self.compares(Group::Sched) && self.0.iter().all(|it| it.1.has_only_frames()) {
            LeftOut::Blocked
        } else {
            LeftOut::Nothing
        }
    }

    /// A function's total and own cost in one run, without what is left out.
    fn active(&self, left_out: LeftOut, run: usize, function: usize) -> [Cost; 2] {
        let (profile, totals) = &self.0[run];
        let costs = [&totals.flat[function].total, &totals.flat[function].own];
        match left_out {
            LeftOut::Idle => {
                let idle = totals.idle(profile);
                [costs[0].without(idle.total(function)), costs[1].without(idle.own(function))]
            }
            LeftOut::Blocked => costs.map(|it| it.without(&blocked_part(it, &profile.events))),
            LeftOut::Nothing => costs.map(Cost::clone),
        }
    }

    /// Each function's figures, the root's too. A run in which it did not run has none.
    ///
    /// Functions are paired by name alone, since two builds seldom have one path.
    pub fn functions(&self) -> Vec<(String, [Option<Side>; 2])> {
        let mut functions: BTreeMap<(String, bool), [Option<Side>; 2]> = BTreeMap::new();
        let left_out = self.left_out();
        for (run, (_, totals)) in self.0.iter().enumerate() {
            for (index, row) in totals.flat.iter().enumerate().filter(|row| totals.is_listed(row.0))
            {
                let sides = functions.entry((row_label(&totals.tree, index), index == 0));
                let side = sides.or_default()[run].get_or_insert_default();
                if !totals.is_frame(index) {
                    side.calls = Some(side.calls.unwrap_or(0).saturating_add(row.calls));
                }
                side.total += &row.total;
                side.own += &row.own;
                let [total, own] = self.active(left_out, run, index);
                side.active_total += &total;
                side.active_own += &own;
                side.coverage = side.coverage.or(Coverage::of(&totals.tree.functions[index]));
            }
        }
        functions.into_iter().map(|((name, _), sides)| (name, sides)).collect()
    }

    /// Whether both runs measured `group`, without which no change in it is known.
    pub fn compares(&self, group: Group) -> bool {
        self.0.iter().all(|(profile, _)| profile.run.measured.contains(group))
    }

    /// The name of the time outside the groups, if that means the same in both runs.
    pub fn remainder(&self) -> Option<&'static str> {
        let [before, after] = self.0.each_ref().map(|(profile, _)| profile.run.measured);
        let remainders = [before, after].map(Remainder::of);
        let is_alike = remainders == [Remainder::User; 2] || before == after;
        (is_alike && self.compares(Group::Kernel)).then(|| remainders[0].name())
    }

    /// Without what is left out.
    pub fn routines(&self) -> BTreeMap<(Group, String), [Amount; 2]> {
        let mut routines: BTreeMap<_, [Amount; 2]> = BTreeMap::new();
        for (side, (profile, _)) in self.0.iter().enumerate() {
            let [whole, _] = self.active(self.left_out(), side, 0);
            for routine in whole.routines(&profile.events) {
                if self.compares(routine.group) {
                    routines.entry((routine.group, routine.name)).or_default()[side] =
                        routine.amount;
                }
            }
        }
        routines
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let [before, after] = self.0.each_ref().map(|(profile, totals)| {
            json!({ "command": profile.run.command, "losses": losses_json(&profile.losses), "total": CostJson(profile, totals.whole()) })
        });
        let functions = self.functions().into_iter().map(|(name, rows)| {
            let [before, after] = [0, 1].map(|side| {
                let profile = &self.0[side].0;
                rows[side].as_ref().map(|row| {
                    json!({
                        "calls": row.calls,
                        "samples": row.own.samples,
                        "throttled": row.coverage.is_some(),
                        "throttled_at_ns": row.coverage.and_then(|coverage| coverage.until_ns),
                        "total": CostJson(profile, &row.total),
                        "self": CostJson(profile, &row.own),
                    })
                })
            });
            json!({ "name": name, "before": before, "after": after })
        });
        let functions: Vec<_> = functions.collect();
        write_value(
            &mut out,
            &json!({ "format": FORMAT, "before": before, "after": after, "functions": functions }),
        )?;
        writeln!(out)
    }
}
