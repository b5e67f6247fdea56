//! The manual against the code.

use std::collections::BTreeSet;

use ktau_core::model::losses::Loss;

#[test]
fn the_table_of_losses_has_every_kind_and_no_other() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/losses.md"));
    let page = page.unwrap();
    let cells = page.lines().filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(listed, Loss::ALL.iter().map(|loss| loss.name()).collect());
}
