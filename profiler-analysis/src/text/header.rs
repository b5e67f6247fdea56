//! What was profiled, and what the reader should know before trusting the figures.

use std::time::{Duration, UNIX_EPOCH};

use ktau_core::Group;
use ktau_core::profile::{Profile, Role};
use ktau_core::summary::{loss_lines, unmeasured_line};
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration, percent};

use super::Page;
use crate::totals::Totals;

/// Such as `2031-05-04T12:00:00.123456Z`.
pub(crate) fn timestamp(unix_ns: u64) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string()
}

/// The command as a shell would take it.
pub(crate) fn command_line(profile: &Profile) -> String {
    const LONGEST: usize = 300;
    let quoted = |word: &String| {
        let plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
        match !word.is_empty() && word.chars().all(plain) {
            true => word.clone(),
            false => format!("'{}'", printable(word).replace('\'', "'\\''")),
        }
    };
    let mut line = profile.run.command.iter().map(quoted).collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST {
        line.replace_range(line.floor_char_boundary(LONGEST).., " ...");
    }
    if line.is_empty() { "(command unknown)".to_owned() } else { line }
}

/// The command, when and for how long it ran, its losses and its warnings.
pub fn run(page: &mut Page, profile: &Profile) {
    let run = &profile.run;
    page.title(&command_line(profile));
    let mut line = format!("Ran for {}", duration(run.duration_ns));
    if run.started_unix_ns != 0 {
        line += &format!(" from {:.19} UTC", timestamp(run.started_unix_ns).replace('T', " "));
    }
    if !run.kernel_release.is_empty() {
        line += &format!(" on Linux {}", printable(&run.kernel_release));
    }
    page.paragraph(&line);
    caveats(page, profile);
}

pub(super) fn caveats(page: &mut Page, profile: &Profile) {
    caveat_lines(profile).iter().for_each(|line| page.warning(line));
}

pub(crate) fn caveat_lines(profile: &Profile) -> Vec<String> {
    let (run, mut lines) = (&profile.run, Vec::new());
    if !run.finished {
        lines.push(
            "This is a snapshot: the run was still going, or its collector was killed.".into(),
        );
    }
    if let Some(steal_ns) = run.steal_ns.filter(|&ns| ns > run.duration_ns / 100) {
        lines.push(format!(
            "The hypervisor took {} from the CPUs, which counts as whatever it interrupted.",
            duration(steal_ns)
        ));
    }
    let warnings =
        profile.warnings.iter().map(|warning| format!("warning: {}", printable(warning)));
    lines.extend(
        unmeasured_line(run.measured).into_iter().chain(loss_lines(profile)).chain(warnings),
    );
    lines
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

    let amount = |ns| format!("{} ({})", duration(ns), percent(ns, wall_ns));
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
    thread_notes(totals).iter().for_each(|note| page.paragraph(note));
}

pub(crate) fn thread_notes(totals: &Totals) -> Vec<String> {
    let mut notes = Vec::new();
    let partial = totals.threads.iter().filter(|thread| thread.partial).count();
    if partial > 0 {
        notes.push(format!(
            "Partial: observation began or ended inside a kernel stay of {}, which is cut short.",
            counted(partial as u64, "thread")
        ));
    }
    if totals.threads.iter().any(|thread| thread.role == Role::KernelWorker) {
        notes.push(
            "Kernel workers, such as io_uring's, have no user time, and their work is not charged \
             to the function that submitted it."
                .into(),
        );
    }
    notes
}
