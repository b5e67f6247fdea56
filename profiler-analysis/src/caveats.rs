//! What a reader should know before trusting the figures. All of it is safe on a terminal.

use ktau_core::format::summary::unmeasured_line;
use ktau_core::model::cost::Cost;
use ktau_core::model::estimates::Estimates;
use ktau_core::model::profile::{Profile, Role};
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::units::{counted, duration, some_of};

use crate::names::quoted;
use crate::processes::Program;
use crate::totals::Totals;

pub const PERCENTILE_ERROR: &str = "percentiles are at most 6.25% high";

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
        unmeasured_line(run.measured)
            .into_iter()
            .chain(profile.losses.explained_lines())
            .chain(warnings),
    );
    lines
}

/// What was counted and what was sampled, if any function comes from stacks.
pub fn of_stacks(profile: &Profile, totals: &Totals) -> Vec<String> {
    if !totals.has_frames() {
        return Vec::new();
    }
    let subject = if totals.has_only_frames() { "Functions" } else { "Functions without calls" };
    let rest = Remainder::of(profile.run.measured).name();
    let user_time = match totals.whole().samples {
        0 => format!("They ran too briefly for a sample, so their {rest} time is unknown."),
        samples => {
            format!("Their {rest} time (~) is shared out by {}.", counted(samples, "sample"))
        }
    };
    let origin = format!("{subject} come from stacks. Kernel figures are counted. {user_time}");
    [origin].into_iter().chain(totals.unwinding.warning()).collect()
}

/// For formats that have no place beside a function: what [`of_stacks`] says, and what the figures
/// of each throttled function cover.
pub fn of_functions(profile: &Profile, totals: &Totals) -> Vec<String> {
    let throttled = totals.throttled(0..totals.flat.len());
    let throttled = throttled.map(|(index, it)| it.sentence(&totals.label(index), &profile.run));
    of_stacks(profile, totals).into_iter().chain(throttled).collect()
}

pub fn of_threads(profile: &Profile, totals: &Totals) -> Vec<String> {
    let mut notes = of_stacks(profile, totals);
    let partial = totals.threads.iter().filter(|thread| thread.partial).count();
    if partial > 0 {
        notes.push(format!(
            "Partial: observation began or ended inside a kernel span of {}, which is cut short.",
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

/// Says what an [overview](crate::overview) has left out, if anything.
pub fn of_launcher(profile: &Profile, launcher: &[Program]) -> Option<String> {
    let sum =
        |figure: &dyn Fn(&Program) -> u64| launcher.iter().map(figure).fold(0, u64::saturating_add);
    let on_cpu_ns = sum(&|it| it.total.on_cpu_ns(&profile.events));
    Some(format!(
        "These are the MPI ranks alone. Left out: {} without a rank ({}), with {} of wall time{}. \
         `--program {}` shows that program.",
        counted(sum(&|it| it.processes), "process"),
        some_of(launcher.iter().map(|it| it.name.as_str())),
        duration(sum(&|it| it.total.wall_ns())),
        match profile.run.measured.contains(ktau_core::Group::Sched) {
            true => format!(" and {} on the CPU", duration(on_cpu_ns)),
            false => String::new(),
        },
        quoted(&launcher.first()?.name),
    ))
}

/// The estimates for a function's cost, if one of them is at least half of what it lies in.
pub fn dominating_estimates(profile: &Profile, cost: &Cost, is_frame: bool) -> Option<Estimates> {
    let estimates = Estimates::of(cost, profile);
    // An estimate matters where it changes the picture, not in a function that only sleeps.
    let dominates = |ns: Option<u64>, base_ns: u64| {
        ns.is_some_and(|ns| ns > (base_ns / 2).max(cost.wall_ns() / 10))
    };
    // Samples are too few to say what part of a frame's user time is the way into the kernel.
    let unseen_ns = estimates.unseen_kernel_ns.filter(|_| !is_frame);
    (dominates(estimates.overhead_ns, estimates.base_ns()) || dominates(unseen_ns, cost.user_ns))
        .then_some(estimates)
}
