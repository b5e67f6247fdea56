//! What a reader should know before trusting the figures. All of it is safe on a terminal.

use ktau_core::losses::explained_lines;
use ktau_core::profile::{Profile, Role};
use ktau_core::summary::unmeasured_line;
use ktau_core::text::printable;
use ktau_core::units::{counted, duration};

use crate::totals::Totals;

pub fn of_run(profile: &Profile) -> Vec<String> {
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
        unmeasured_line(run.measured).into_iter().chain(explained_lines(profile)).chain(warnings),
    );
    lines
}

pub fn of_threads(totals: &Totals) -> Vec<String> {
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
