//! Replaces the impossible figures of a TAU file by what its other rows imply.
//!
//! TAU's compensation for overhead leaves times below zero, and a counter that wraps or a timer
//! that never started leaves absurd ones.

use ktau_core::text::printable;

use super::tau_file::{Row, TauFile};

/// Ten years, in microseconds.
const LONGEST_TIME: f64 = 3.2e14;
/// A counter's sum over many rows must still fit in 64 bits.
const LARGEST_COUNT: f64 = 1e18;

/// What was wrong with a row, and what it holds now. Safe on a terminal.
pub(super) struct Repair {
    pub line: usize,
    pub text: String,
}

/// Whether `part` is above `whole` by more than the file's rounding.
fn exceeds(part: f64, whole: f64) -> bool {
    part > whole * (1.0 + 1e-6) + 1.0
}

pub(super) fn repair(file: &mut TauFile) -> Vec<Repair> {
    let is_time = file.metric.to_uppercase().contains("TIME");
    let possible = 0.0..=if is_time { LONGEST_TIME } else { LARGEST_COUNT };
    let flaw = |row: &Row| match [row.exclusive, row.inclusive] {
        figures if figures.iter().any(|&figure| figure < 0.0) => Some("a figure below zero"),
        figures if !figures.iter().all(|figure| possible.contains(figure)) => {
            Some("an absurd figure")
        }
        [exclusive, inclusive] => {
            exceeds(exclusive, inclusive).then_some("more exclusive than inclusive")
        }
    };
    let is_flat = |row: &Row| row.frames.len() == 1;
    // The first row is the outermost function, so the exclusive figures add up to its inclusive one.
    let whole = file.rows.first().map(|row| row.inclusive).filter(|whole| possible.contains(whole));
    let sound = file.rows.iter().filter(|row| is_flat(row) && flaw(row).is_none());
    let sound_sum: f64 = sound.map(|row| row.exclusive).sum();
    let mut unclaimed = whole.map_or(0.0, |whole| (whole - sound_sum).max(0.0));

    let mut repairs = Vec::new();
    for (index, row) in file.rows.iter_mut().enumerate() {
        let Some(flaw) = flaw(row) else { continue };
        let [exclusive, inclusive] = [row.exclusive, row.inclusive]
            .map(|figure| Some(figure).filter(|it| possible.contains(it)));
        let is_outermost = index == 0;
        row.exclusive = match (exclusive, inclusive) {
            (Some(exclusive), None) => exclusive,
            // The other rows leave room for it, or exceed the whole: the inclusive one is wrong.
            (Some(exclusive), Some(_)) if is_flat(row) && !exceeds(exclusive, unclaimed) => {
                exclusive
            }
            (Some(exclusive), Some(whole)) if is_outermost && exceeds(sound_sum, whole) => {
                exclusive
            }
            (_, Some(inclusive)) if row.subcalls == 0 => inclusive,
            _ if is_flat(row) => unclaimed.min(inclusive.unwrap_or(unclaimed)),
            _ => 0.0,
        };
        let least = row.exclusive + if is_outermost { sound_sum } else { 0.0 };
        row.inclusive = inclusive.filter(|&it| it >= row.exclusive).unwrap_or(least);
        if is_flat(row) {
            unclaimed = (unclaimed - row.exclusive).max(0.0);
        }
        let text = format!(
            "`{}` has {flaw}; it is taken as {:.0} exclusive and {:.0} inclusive",
            printable(&row.frames.join(" => ")),
            row.exclusive,
            row.inclusive
        );
        repairs.push(Repair { line: row.line, text });
    }
    repairs
}
