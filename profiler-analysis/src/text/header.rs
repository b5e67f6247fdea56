//! What was profiled, and what the reader should know before trusting the figures.

use ktau_core::Group;
use ktau_core::profile::Profile;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration, percent};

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
    caveats::of_run(profile).iter().for_each(|line| page.warning(line));
}

/// How many threads there are, how their time splits, and the estimates.
pub(super) fn threads(page: &mut Page, profile: &Profile, totals: &Totals) {
    let (whole, wall_ns) = (totals.whole(), totals.whole().wall_ns());
    let mut line = counted(totals.threads.len() as u64, "thread");
    if totals.processes.len() > 1 {
        line += &format!(" in {} processes", count(totals.processes.len() as u64));
    }
    match totals.hosts.first() {
        _ if totals.hosts.len() > 1 => {
            line += &format!(" on {}", counted(totals.hosts.len() as u64, "host"))
        }
        Some(host) if !host.is_empty() => line += &format!(" on {}", printable(host)),
        _ => {}
    }
    line += &format!(": {}", duration(wall_ns));
    let kernel_measured = profile.run.measured.contains(Group::Kernel);
    if kernel_measured {
        let off_cpu_ns = whole.groups(&profile.events)[Group::Sched].exclusive_ns;
        line += &format!(
            ", {} user and {} kernel ({} off the CPU)",
            percent(whole.user_ns, wall_ns),
            percent(whole.kernel_ns(), wall_ns),
            percent(off_cpu_ns, wall_ns)
        );
    }
    page.paragraph(&line);

    let amount = |ns| time_and_share(ns, wall_ns);
    let line = match profile.run.calibration.map(|c| c.estimate(whole, &profile.events)) {
        None => "Estimated overhead: unknown".to_owned(),
        Some(estimates) if kernel_measured => format!(
            "Estimated overhead {}; unseen kernel time {}",
            amount(estimates.overhead_ns),
            amount(estimates.unseen_kernel_ns)
        ),
        Some(estimates) => format!("Estimated overhead {}", amount(estimates.overhead_ns)),
    };
    page.paragraph(&line);
    if totals.ktau_ns > wall_ns / 100 {
        page.paragraph(&format!(
            "ktau's own slow paths took {}, which is in no figure",
            duration(totals.ktau_ns)
        ));
    }
    caveats::of_threads(totals).iter().for_each(|note| page.paragraph(note));
}
