//! What stands out. Each rule is a function, and says nothing of a healthy run.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::model::event::{Cause, Event};
use ktau_core::model::remainder::Remainder;
use ktau_core::model::waits::{Wait, WaitKind};
use ktau_core::units::{count, counted, duration, percent};

use super::finding::{Deeper, Finding};
use super::subject::Subject;
use crate::chain::Chain;
use crate::figures::listed;
use crate::names::brief;
use crate::sink::{Sink, culprit, ranked};
use crate::tail::Tail;
use crate::waits::{holdups, total_ns};

/// A time stands out if it is this percentage of the active time,
const LEAST_PERCENT: u64 = 10;
/// or for the kernel, which every program needs, this percentage of the time on the CPU,
const LEAST_KERNEL_PERCENT: u64 = 25;
/// and if it is this long. Starting any process has less of each.
const LEAST_NS: u64 = 10_000_000;
/// With fewer, a share by samples may be off by more than ten points.
const LEAST_SAMPLES: u64 = 100;
/// A function with fewer calls has no typical one.
const LEAST_CALLS: u64 = 20;
/// Explaining a tail walks every call path, so only those of the longest functions are tried.
const MOST_TAILS: usize = 10;

pub(super) fn findings(subject: &Subject) -> Vec<Finding> {
    let rules = [late_rank, held_up, queued, kernel, sampled_kernel, slow_calls];
    let mut found = Vec::from_iter(rules.into_iter().filter_map(|rule| rule(subject)));
    if found.is_empty() {
        found.push(nothing(subject));
    }
    if subject.overview.ranks.is_none() {
        let ranks = count(subject.overview.rank_count as u64);
        let text = format!("The {ranks} ranks are too many to compare in this view.");
        found.push(Finding::plain(text, Some(Deeper::Ranks)));
    }
    found
}

fn exceeds(percent: u64, ns: u64, whole_ns: u64) -> bool {
    ns >= LEAST_NS && u128::from(ns) * 100 >= u128::from(whole_ns) * u128::from(percent)
}

fn stands_out(ns: u64, active_ns: u64) -> bool {
    exceeds(LEAST_PERCENT, ns, active_ns)
}

fn late_rank(subject: &Subject) -> Option<Finding> {
    let ranks = subject.overview.ranks.as_ref()?;
    let mean_ns = subject.times.active_ns().checked_div(ranks.ranks.len() as u64)?;
    let worst = ranks.outliers.iter().find(|it| stands_out(it.excess_ns(), mean_ns))?;
    Some(Finding::notable(worst.explanation(subject.profile), Deeper::Ranks))
}

fn held_up(subject: &Subject) -> Option<Finding> {
    // The time of a child that the run follows is in the report as that child's own.
    let awaits_child = |Wait { reason, .. }: &Wait| {
        reason.kind == WaitKind::Child && reason.woken_by.as_ref().is_some_and(|it| it.is_followed)
    };
    let rows = subject.totals.waits.rows.as_ref()?.iter().filter(|row| !row.reason.is_idle);
    let (children, rows): (Vec<_>, Vec<_>) = rows.partition(|row| awaits_child(row));
    let (ns, active_ns) = (total_ns(rows.iter().copied()), subject.times.active_ns());
    stands_out(ns, active_ns).then_some(())?;
    let chain = Chain::of(holdups(rows).first()?, subject.totals.processes.len() > 1);
    let text = format!(
        "Waits{} held threads up for {}, {} of their active time. The largest: {}.",
        if children.is_empty() { "" } else { " other than for children" },
        duration(ns),
        percent(ns, active_ns),
        chain.sentence()
    );
    Some(Finding::notable(text, Deeper::Waits))
}

fn queued(subject: &Subject) -> Option<Finding> {
    let (ns, active_ns) = (subject.times.queued_ns, subject.times.active_ns());
    stands_out(ns, active_ns).then_some(())?;
    let cause = |event: &Event| match (Sink::of(event)?, &event.cause) {
        (Sink::Throttled, _) => Some("to their cgroup's CPU quota".to_owned()),
        (Sink::CpuWait, Cause::Task { pid, .. }) if subject.totals.pids.contains(pid) => {
            Some("behind each other".to_owned())
        }
        (Sink::CpuWait, Cause::Idle) => Some("while an idle CPU woke up".to_owned()),
        // The processes of a build are many, and each takes little.
        (Sink::CpuWait, Cause::Task { name, .. }) => {
            let cause = Cause::Task { name: name.clone(), pid: 0 };
            Some(format!("behind {}", culprit(&Event { cause, ..event.clone() })?))
        }
        (Sink::CpuWait, _) => Some(format!("behind {}", culprit(event)?)),
        _ => None,
    };
    let (cause, worst) =
        ranked(subject.totals.whole(), &subject.profile.events, cause).into_iter().next()?;
    let text = format!(
        "Threads waited {} for a CPU, {} of their active time. They lost {} of it {cause}.",
        duration(ns),
        percent(ns, active_ns),
        duration(worst.exclusive_ns)
    );
    Some(Finding::notable(text, Deeper::Noise))
}

fn kernel(subject: &Subject) -> Option<Finding> {
    let (times, events) = (subject.times, &subject.profile.events);
    exceeds(LEAST_KERNEL_PERCENT, times.kernel_ns, times.on_cpu_ns()).then_some(())?;
    let on_cpu = |event: &Event| Sink::of(event).filter(Sink::is_on_cpu);
    let (sink, amount) = ranked(subject.totals.whole(), events, on_cpu).into_iter().next()?;
    let is_it = |event: &Event| Sink::of(event).as_ref() == Some(&sink);
    let group_of =
        |event: &Event| event.shares().find(|it| it.exclusive && is_it(event)).map(|it| it.group);
    let &(group, _) = ranked(subject.totals.whole(), events, group_of).first()?;
    let functions = subject.functions_by(|own| {
        let amounts = own.named(events).filter(|(event, _)| is_it(event));
        amounts.map(|(_, amount)| amount.exclusive_ns).fold(0, u64::saturating_add)
    });
    let source = functions.first().map(|&(function, ns, _)| {
        let name = brief(&subject.totals.label(function));
        format!(", {} of that in {name}", percent(ns, amount.exclusive_ns))
    });
    let text = format!(
        "The kernel took {}{} of the {}. Its largest part is {sink}, with {} in {}{}.",
        if subject.remainder == Remainder::User { "" } else { "at least " },
        percent(times.kernel_ns, times.on_cpu_ns()),
        if subject.remainder == Remainder::OnOrOffCpu { "time" } else { "time on the CPU" },
        duration(amount.exclusive_ns),
        counted(amount.calls, "event"),
        source.unwrap_or_default()
    );
    Some(Finding::notable(text, Deeper::Group(group)))
}

/// Without hooks on system calls, only the samples tell.
fn sampled_kernel(subject: &Subject) -> Option<Finding> {
    let whole = Some(subject.totals.whole()).filter(|whole| whole.samples >= LEAST_SAMPLES)?;
    exceeds(LEAST_KERNEL_PERCENT, whole.sampled_kernel_ns(), whole.user_ns).then_some(())?;
    let &(function, samples, _) = subject.functions_by(|own| own.kernel_samples).first()?;
    let text = format!(
        "Going by samples, the kernel took ~{} of the undivided time, {} of that in {}.",
        percent(whole.kernel_samples, whole.samples),
        percent(samples, whole.kernel_samples),
        brief(&subject.totals.label(function))
    );
    Some(Finding::notable(text, Deeper::Function(function)))
}

fn slow_calls(Subject { profile, totals, .. }: &Subject) -> Option<Finding> {
    let has_tail =
        |&at: &usize| totals.flat[at].calls >= LEAST_CALLS && !totals.across[at].slowest.is_empty();
    let mut functions = Vec::from_iter((1..totals.flat.len()).filter(has_tail));
    functions.sort_by_cached_key(|&at| Reverse(totals.flat[at].total.wall_ns()));
    let tails = functions.into_iter().take(MOST_TAILS);
    let tails = tails.filter_map(|at| Some((at, Tail::of(profile, totals, at).ok()?)));
    let (function, tail) = tails
        .filter(|(_, tail)| tail.blamed().next().is_some() && tail.excess_ns() >= LEAST_NS)
        .max_by_key(|(_, tail)| tail.excess_ns())?;
    let text = format!("{} has slow calls. {}", brief(&tail.function), tail.explanation());
    Some(Finding::notable(text, Deeper::Tail(function)))
}

/// It vouches only for what was measured.
fn nothing(subject: &Subject) -> Finding {
    let has_sched = subject.profile.run.measured.contains(Group::Sched);
    let unknown = [
        (subject.times.idle_ns.is_none() && (subject.times.blocked_ns > 0 || !has_sched))
            .then_some("what held threads up"),
        (!has_sched).then_some("waits for a CPU"),
        (subject.remainder != Remainder::User).then_some("the kernel's exact share"),
        subject.overview.ranks.is_none().then_some("differences between ranks"),
    ];
    let text = match listed(unknown.into_iter().flatten().map(str::to_owned)) {
        none if none.is_empty() => "Nothing stands out.".to_owned(),
        unknown => format!("Nothing stands out in what is known here, which leaves out {unknown}."),
    };
    Finding::plain(text, None)
}
