//! Compares ktau's times with the scheduler's own. It is a benchmark rather than a test, because a
//! hypervisor or a busy machine can spoil it. `cargo xtask accuracy` runs it.

mod whole_stacks;

use std::process::ExitCode;

use ktau_tests::{Cost, Lab, workload};

const ON_CPU_TOLERANCE: f64 = 0.02;
const RUN_QUEUE_TOLERANCE: f64 = 0.05;
const SHARE_TOLERANCE_POINTS: f64 = 3.0;
const LEAST_KERNEL_SHARE: f64 = 0.9;
const LEAST_WHOLE_SHARE: f64 = 0.99;

fn main() -> ExitCode {
    let run = Lab::quiet().launch(&workload("accuracy", &["all"]));
    let mut good = true;
    println!(
        "{:<16}{:<11}{:>10}{:>12}{:>12}{:>10}",
        "work", "time", "ktau ms", "kernel ms", "difference", "steal ms"
    );
    for line in run.ktaud.stdout.lines() {
        let (region, figures) = line.split_once(' ').expect("the workload names a region");
        let figures: Vec<f64> = figures.split(' ').filter_map(|word| word.parse().ok()).collect();
        let [cpu_ns, queue_ns, steal_ns] = figures[..] else { panic!("three figures in `{line}`") };
        let cost = &run.report.function(region).total;
        let row = |what: &str, ours_ns: u64, theirs_ns: f64, tolerance: f64| {
            let excess_ns = ours_ns as f64 - theirs_ns;
            // ktau bills stolen time to whatever was running, and the scheduler may not.
            let within =
                (-tolerance * theirs_ns..=tolerance * theirs_ns + steal_ns).contains(&excess_ns);
            let [ours, theirs, steal] = [ours_ns as f64, theirs_ns, steal_ns].map(|ns| ns / 1e6);
            let (percent, verdict) = (100.0 * excess_ns / theirs_ns, verdict(within));
            println!(
                "{region:<16}{what:<11}{ours:>10.1}{theirs:>12.1}{percent:>+11.2}%{steal:>10.0}  {verdict}"
            );
            within
        };
        good &= row("on CPU", cost.wall_ns - cost.group("SCHED").time_ns, cpu_ns, ON_CPU_TOLERANCE);
        // Without a rival there is too little waiting to compare.
        if region.starts_with("contended") {
            let waits = ["runqueue", "preempted"].map(|name| cost.routine("SCHED", name).time_ns);
            good &= row("run queue", waits.iter().sum(), queue_ns, RUN_QUEUE_TOLERANCE);
        }
    }
    good &= kernel_share(&run.report.function("getppid").total);
    good &= sampled_shares();
    println!();
    whole_stacks::measure(|program, whole, events| {
        let enough = whole >= LEAST_WHOLE_SHARE;
        let (percent, verdict) = (100.0 * whole, verdict(enough));
        println!("{program}: {percent:.2}% of {events} events have whole stacks  {verdict}");
        good &= enough;
    });
    if good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A loop of system calls is nearly all kernel time, though the hooks see only part of it.
fn kernel_share(cost: &Cost) -> bool {
    let off_cpu_ns = cost.group("SCHED").time_ns;
    let share =
        |kernel_ns: u64| (kernel_ns - off_cpu_ns) as f64 / (cost.wall_ns - off_cpu_ns) as f64;
    let seen_ns = cost.group("KERNEL").time_ns;
    let estimated = share(seen_ns + cost.estimated_unseen_kernel_ns.unwrap_or(0));
    let enough = estimated >= LEAST_KERNEL_SHARE;
    println!(
        "\ngetppid loop: {:.1}% kernel as measured, {:.1}% with the estimate  {}",
        100.0 * share(seen_ns),
        100.0 * estimated,
        verdict(enough)
    );
    enough
}

/// Each function's share of user time by samples, against its share by the program's own clock.
fn sampled_shares() -> bool {
    let command = workload("frames", &["split", "2000"]);
    let run = Lab::quiet().ktaud(&["--stacks"]).launch(&command).finish().success();
    let stacks = run.report.threads[0].stacks();
    let names = ["most", "some", "least"];
    let sampled_ns = names.map(|name| stacks.function(name).total.user_ns.unwrap_or(0) as f64);
    let own_ns: Vec<f64> = run.ktaud.stdout.split_whitespace().flat_map(str::parse).collect();
    let percent = |all: &[f64], index: usize| 100.0 * all[index] / all.iter().sum::<f64>();
    println!();
    let mut good = true;
    for (index, name) in names.into_iter().enumerate() {
        let (ours, theirs) = (percent(&sampled_ns, index), percent(&own_ns, index));
        let within = (ours - theirs).abs() <= SHARE_TOLERANCE_POINTS;
        println!(
            "{name}: {ours:.1}% of user time by samples, {theirs:.1}% by its clock  {}",
            verdict(within)
        );
        good &= within;
    }
    good
}

fn verdict(good: bool) -> &'static str {
    if good { "ok" } else { "MISSED" }
}
