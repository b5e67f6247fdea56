//! A wait for the CPU is divided among the tasks that held it.

use ktau_tests::{Cost, Run, lab, real_time_turn, require, workload};

use crate::traces::{assert_replays_exactly, json};

fn wait_ns(cost: &Cost) -> u64 {
    ["preempted", "runqueue"].iter().map(|name| cost.routine("SCHED", name).time_ns).sum()
}

/// A task holds its CPU while the hypervisor steals that, and its CPU clock stands still.
#[track_caller]
fn assert_blamed(run: &Run, name: &str, cpu_ns: u64, tolerance_ns: u64) {
    let causes = run.report.thread_named("victim").total.causes.iter();
    let causes = causes.filter(|cause| cause["task"] == name);
    let share_ns: u64 = causes.map(|cause| cause["time_ns"].as_u64().unwrap()).sum();
    let steal_ns = json(&run.output)["run"]["steal_ns"].as_u64().unwrap();
    let within = cpu_ns.saturating_sub(tolerance_ns).max(1)..=cpu_ns + steal_ns + tolerance_ns;
    assert!(within.contains(&share_ns), "{name} is blamed for {share_ns} ns, not {within:?}");
}

/// Each line of the output is a rival's name, and its time on its own CPU clock.
#[track_caller]
fn assert_shares_match_cpu_clocks(run: &Run, rivals: usize) {
    let victim = &run.report.thread_named("victim").total;
    assert_eq!(run.ktaud.stdout.lines().count(), rivals);
    for (name, cpu_ns) in run.ktaud.stdout.lines().filter_map(|line| line.rsplit_once(' ')) {
        assert_blamed(run, name, cpu_ns.parse().unwrap(), wait_ns(victim) / 20);
    }
}

#[test]
fn each_of_several_rivals_is_blamed_for_its_own_time() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--trace"]);
    let run = ktaud.launch(&workload("blame", &["several_at_once"])).finish().success();
    assert_shares_match_cpu_clocks(&run, 5);
    assert_replays_exactly(&lab, &run);
}

#[test]
fn short_frequent_bursts_are_named_after_many_other_kinds_of_event() {
    let (lab, _turn) = (lab!(), real_time_turn());
    let run = lab.launch(&workload("blame", &["short_bursts"]));
    let victim = &run.report.thread_named("victim").total;
    assert!(victim.routines.len() + victim.causes.len() > 128);
    let cpu_ns: u64 = run.ktaud.stdout.trim().strip_prefix("rival ").unwrap().parse().unwrap();
    assert_blamed(&run, "bursts", cpu_ns, cpu_ns / 5);
}

#[test]
fn blame_follows_a_waiting_thread_to_another_cpu() {
    let lab = lab!();
    require!(std::thread::available_parallelism().unwrap().get() >= 2, "two CPUs");
    assert_shares_match_cpu_clocks(&lab.launch(&workload("blame", &["across_cpus"])), 2);
}

#[test]
fn folding_culprits_changes_no_total() {
    let lab = lab!();
    let ktaud = lab.ktaud(&["--probe", "work", "--keep-hot"]);
    let run = ktaud.launch(&workload("blame", &["crowd"])).finish().success();
    let victim = run.report.thread_with("work");
    assert!(run.report.losses["culprits_folded"] > 0);
    assert_eq!(victim.more["lifetime_ns"], victim.total.wall_ns + victim.ktau_ns);
    assert!(victim.total.wall_ns >= run.ktaud.stdout.trim().parse().unwrap());
}

#[test]
fn reading_many_culprits_costs_a_region_no_page_fault() {
    let report = lab!().launch(&workload("crowded", &["twice"])).report;
    let cost = &report.function("crowded").total;
    assert!(cost.causes.len() > 40, "{:?}", cost.causes);
    assert_eq!(cost.group("EXCEPT").calls, 0);
}

#[test]
fn an_ordinary_run_has_no_unpaired_switch_and_one_call_for_each() {
    let ktaud = lab!().ktaud(&["--counter", "context-switches"]);
    let run = ktaud.launch(&workload("blame", &["naps"])).finish().success();
    let counts = run.ktaud.stdout.trim().split_once(' ').unwrap();
    let [before, after] = <[&str; 2]>::from(counts).map(|count| count.parse::<u64>().unwrap());
    let thread = &run.report.thread_named("victim");
    assert_eq!(run.report.losses["switches_unpaired"], 0);
    // The kernel counts from the fork and ktau from the exec. The thread's last few come later.
    let calls = thread.total.group("SCHED").calls;
    let is_between = (after - before..after + 20).contains(&calls);
    assert!(after - before >= 500 && is_between, "{calls} against {before} and {after}");
    // Among so many, a kernel that hides wake-ups and switches is likely to hide one.
    let [blocked, queued] = ["blocked", "runqueue"].map(|it| thread.total.routine("SCHED", it));
    let counters = &json(&run.output)["threads"][0]["total"]["counters"];
    assert_eq!((queued.calls, &counters["context-switches"]), (blocked.calls, &calls.into()));
}
