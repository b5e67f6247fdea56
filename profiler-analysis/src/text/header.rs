//! What was profiled, and what the reader should know before trusting the figures.

use ktau_core::model::estimates::Estimates;
use ktau_core::model::profile::Profile;
use ktau_core::text::printable;
use ktau_core::units::{counted, duration};

use super::Page;
use crate::caveats;
use crate::figures::time_and_share;
use crate::names::{command_line, start_of};
use crate::totals::Totals;

/// The command, when and for how long it ran, its losses and its warnings.
pub fn run(page: &mut Page, profile: &Profile) {
    let run = &profile.run;
    page.title(&command_line(profile));
    let mut line = format!("Ran for {}", duration(run.duration_ns));
    if let Some(start) = start_of(run) {
        line += &format!(" from {start}");
    }
    if !run.kernel_release.is_empty() {
        line += &format!(" on Linux {}", printable(&run.kernel_release));
    }
    page.paragraph(&line);
    caveats(page, profile);
}

pub(super) fn caveats(page: &mut Page, profile: &Profile) {
    for line in caveats::of_run(profile).iter() {
        page.warning(line);
    }
}

/// Where the threads ran, the estimates, and what holds for their figures.
pub(super) fn threads(page: &mut Page, profile: &Profile, totals: &Totals) {
    let (whole, wall_ns) = (totals.whole(), totals.whole().wall_ns());
    let mut line = counted(totals.processes.len() as u64, "process");
    match totals.hosts.first() {
        _ if totals.hosts.len() > 1 => {
            line += &format!(" on {}", counted(totals.hosts.len() as u64, "host"))
        }
        Some(host) => line += &format!(" on {}", printable(host)),
        _ => {}
    }
    let estimates = Estimates::of(whole, profile);
    line += &match estimates.overhead_text() {
        Some(overhead) => format!("; estimated overhead {overhead}"),
        None => "; estimated overhead unknown".to_owned(),
    };
    if let Some(unseen_ns) = estimates.unseen_kernel_ns {
        line += &format!("; unseen kernel time {}", time_and_share(unseen_ns, estimates.base_ns()));
    }
    page.paragraph(&line);
    if totals.ktau_ns > wall_ns / 100 {
        page.paragraph(&format!(
            "ktau's own slow paths took {}, which is in no figure",
            duration(totals.ktau_ns)
        ));
    }
    for note in caveats::of_threads(profile, totals).iter() {
        page.paragraph(note);
    }
}
