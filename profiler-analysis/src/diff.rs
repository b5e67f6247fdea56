//! What changed between two runs, by function and by kernel routine.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::cost::Amount;
use ktau_core::profile::Profile;
use ktau_core::tree::FlatRow;
use serde_json::json;

use crate::export::json::{CostJson, FORMAT, write_value};
use crate::totals::Totals;

/// Two runs, each without its threads and with their sum: before, then after.
pub struct Diff(pub [(Profile, Totals); 2]);

impl Diff {
    /// Each function's rows, the root's too. A run in which it did not run has none.
    pub fn functions(&self) -> Vec<(String, [Option<&FlatRow>; 2])> {
        let mut functions: BTreeMap<(String, bool), [Option<&FlatRow>; 2]> = BTreeMap::new();
        for (side, (_, totals)) in self.0.iter().enumerate() {
            for (index, row) in totals.flat.iter().enumerate() {
                functions.entry((totals.label(index), index == 0)).or_default()[side] = Some(row);
            }
        }
        functions.into_iter().map(|((name, _), rows)| (name, rows)).collect()
    }

    /// Whether both runs measured `group`, without which no change in it is known.
    pub fn compares(&self, group: Group) -> bool {
        self.0.iter().all(|(profile, _)| profile.run.measured.contains(group))
    }

    pub fn routines(&self) -> BTreeMap<(Group, String), [Amount; 2]> {
        let mut routines: BTreeMap<_, [Amount; 2]> = BTreeMap::new();
        for (side, (profile, totals)) in self.0.iter().enumerate() {
            for routine in totals.whole().routines(&profile.events) {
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
            json!({ "command": profile.run.command, "losses": profile.losses, "total": CostJson(profile, totals.whole()) })
        });
        let functions = self.functions().into_iter().map(|(name, rows)| {
            let [before, after] = [0, 1].map(|side| {
                let profile = &self.0[side].0;
                rows[side].map(|row| {
                    json!({ "calls": row.calls, "total": CostJson(profile, &row.total), "self": CostJson(profile, &row.own) })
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
