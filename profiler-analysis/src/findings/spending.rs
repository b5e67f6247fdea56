//! Where the time went. These sentences are there for every run.

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::{counted, duration, percent};

use super::finding::{Deeper, Finding};
use super::subject::Subject;
use crate::figures::{listed, marked_time, time_and_share};
use crate::names::brief;
use crate::sink::{Sink, ranked};
use crate::totals::Totals;

const MOST_NAMED: usize = 3;
/// After the first, a function or a program is named if it has one part in this many.
const LEAST_PART: u64 = 20;

pub(super) fn findings(subject: &Subject) -> Vec<Finding> {
    let first = Finding::plain(headline(subject.profile, subject.totals), None);
    [Some(first), programs(subject), functions(subject)].into_iter().flatten().collect()
}

/// The time on the CPU and the time off it, each by itself.
pub(crate) fn headline(profile: &Profile, totals: &Totals) -> String {
    let (times, threads) = (totals.times(profile), totals.threads.len() as u64);
    let on_cpu = times.on_cpu_text(Remainder::of(profile.run.measured));
    let mut text = format!("{} spent {on_cpu}.", counted(threads, "thread"));
    let Cost { samples, kernel_samples, .. } = *totals.whole();
    if profile.run.samples_kernel() && samples > 0 {
        let share = percent(kernel_samples, samples);
        text += &format!(" Of {}, {share} were in the kernel.", counted(samples, "sample"));
    }
    if let Some(off_cpu) = times.off_cpu_text() {
        let they = if threads == 1 { "it" } else { "they" };
        text += &format!(" Off the CPU {they} spent {off_cpu}.");
        let places = ranked(totals.whole(), &profile.events, Sink::blocked_in);
        if let Some((place, _)) =
            places.first().filter(|it| it.1.exclusive_ns > times.blocked_ns / 2)
        {
            text += &format!(" Most blocked time was in {place}.");
        }
    }
    text
}

fn programs(subject: &Subject) -> Option<Finding> {
    let programs = Some(&subject.overview.programs).filter(|programs| programs.len() > 1)?;
    let all_ns = subject.times.on_cpu_ns();
    let shares = programs.iter().map(|program| {
        let ns = program.total.on_cpu_ns(&subject.profile.events);
        (ns, format!("{} ({}, {})", brief(&program.name), duration(ns), percent(ns, all_ns)))
    });
    Some(Finding::plain(leaders(subject, "program", shares)?, Some(Deeper::Programs)))
}

fn functions(subject: &Subject) -> Option<Finding> {
    let functions = subject.functions_by(|own| own.on_cpu_ns(&subject.profile.events));
    let shares = functions.iter().map(|&(function, ns, own)| {
        let (name, share) =
            (subject.totals.label(function), percent(ns, subject.times.on_cpu_ns()));
        (ns, format!("{} ({}, {share})", brief(&name), marked_time(ns, 1, own)))
    });
    let mut text = leaders(subject, "function", shares)?;
    let &(first, first_ns, _) = functions.first()?;
    let outside_ns = subject.outside_functions().on_cpu_ns(&subject.profile.events);
    if outside_ns > first_ns {
        let outside = time_and_share(outside_ns, subject.times.on_cpu_ns());
        text += &format!(" More, {outside}, lies outside the recorded functions.");
    }
    Some(Finding::plain(text, Some(Deeper::Function(first))))
}

/// `shares` are times and phrases, the longest first.
fn leaders(
    subject: &Subject,
    noun: &str,
    mut shares: impl Iterator<Item = (u64, String)>,
) -> Option<String> {
    let least_ns = subject.times.on_cpu_ns() / LEAST_PART;
    let first = shares.next().filter(|&(ns, _)| ns > 0)?;
    let others = shares.take(MOST_NAMED - 1).take_while(|&(ns, _)| ns >= least_ns);
    let named = Vec::from_iter([first].into_iter().chain(others).map(|(_, phrase)| phrase));
    let (plural, verb) = if named.len() > 1 { ("s", "are") } else { ("", "is") };
    let place =
        if subject.profile.run.measured.contains(Group::Sched) { " on the CPU" } else { "" };
    Some(format!("The {noun}{plural} with most time{place} {verb} {}.", listed(named)))
}
