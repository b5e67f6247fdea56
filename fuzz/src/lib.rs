//! What the targets share.

use std::io::sink;

use ktau_analysis::check::{Budget, check};
use ktau_analysis::export::csv::CsvWriter;
use ktau_analysis::export::folded;
use ktau_analysis::export::json::JsonWriter;
use ktau_analysis::overview::Overview;
use ktau_analysis::ranks::Ranks;
use ktau_analysis::text::{self, Order, Page, Report, Style, View};
use ktau_analysis::totals::Totals;
use ktau_core::model::profile::Profile;

/// Whatever a reader accepts, every report must take, and show as harmless text.
pub fn report(profile: &Profile) {
    let (totals, order) = (&Totals::of(&profile.threads), &Order::default());
    let name = totals.tree.functions.last().map(|function| function.name.clone()).unwrap();
    let mut page = Page::new(Style { width: Some(80), color: false });
    let overview = &Overview::of(profile);
    let _ = text::write_overview(&mut page, (profile, overview), (&View::Flat, order), "ktau");
    let of_one = [View::Function(name.clone()), View::Tail(name.clone())];
    for view in [View::Flat, View::Tree, View::Kernel, View::Noise].iter().chain(&of_one) {
        let _ = Report { profile, totals, order }.write(&mut page, view);
    }
    text::ranks::write(&mut page, profile, &Ranks::of(profile), order);
    assert!(page.take().chars().all(|character| character == '\n' || !character.is_control()));

    let mut budget = Budget { function: name, ..Budget::default() };
    budget.add_limit("p99", "1us").and(budget.add_limit("syscalls/call", "1")).unwrap();
    assert!(!check(profile, totals, &budget).is_empty());
    JsonWriter::begin(sink(), profile, true).and_then(|mut json| json.part(profile)).unwrap();
    CsvWriter::begin(sink(), profile).and_then(|mut csv| csv.part(profile)).unwrap();
    folded::write(sink(), profile, &totals.tree).unwrap();
}
