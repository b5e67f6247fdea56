//! Whole programs. Each does a short job many times, so that some fall in a quiet moment.

use std::process::Command;

use ktau_tests::{Lab, Process, Redis, Report, shell, wrapped};

use crate::conditions::Condition::{Bare, EmptyPrograms, Scripted, Traced};
use crate::conditions::Trial;
use crate::figures::Figures;
use crate::table::Table;

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
const TURNS: usize = 8;
const LEAST_SLOWDOWN_PERCENT: f64 = 1.0;
/// Of each of two commands, in one job.
const REQUESTS: u64 = 2500;

pub fn measure(lab: &Lab, table: &mut Table) {
    redis(lab, table);
    compile(lab, table);
    solver(lab, table);
}

fn compare(
    table: &mut Table,
    (name, goal): (&str, f64),
    trial: Trial,
    mut job: impl FnMut() -> Figures,
) {
    let [bare, again, floor, traced, scripted] =
        trial.run([Bare, Bare, EmptyPrograms, Traced, Scripted], || Figures::best(&mut job));
    let slowdown = |figures: &Figures| 100.0 * (figures["seconds"] / bare["seconds"] - 1.0);
    table.goal(&format!("{name}: slowdown, in %"), slowdown(&traced), goal);
    table.note(&format!("{name}: by empty programs, in %"), slowdown(&floor));
    table.note(&format!("{name}: by the bpftrace script, in %"), slowdown(&scripted));
    table.note(&format!("{name}: by nothing, which shows the noise, in %"), slowdown(&again));
    // A ratio to noise would mean nothing.
    if slowdown(&scripted) > LEAST_SLOWDOWN_PERCENT {
        let ratio = slowdown(&traced) / slowdown(&scripted);
        table.goal(&format!("{name}: slowdown / the bpftrace script's"), ratio, 0.5);
    }
}

fn redis(lab: &Lab, table: &mut Table) {
    let redis = Redis::start(lab);
    // Left to themselves, the two share a CPU in some runs and not in others.
    let cpus = rustix::thread::sched_getaffinity(None).expect("a process may ask this");
    let mut cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu));
    let first = cpus.next().expect("there is a CPU");
    let [server, client] = [first, cpus.next().unwrap_or(first)].map(|cpu| cpu.to_string());
    let pid = redis.server.pid();
    Process::run(Command::new("taskset").args(["-cp", &server, &pid.to_string()])).success();
    let options = ["-q", "-t", "set,get", "-n", &REQUESTS.to_string()];
    let load =
        wrapped(&["taskset", "-c", &client], &redis.client_command("redis-benchmark", &options));
    let check = |report: &Report| {
        let replies = report.sum(|thread| thread.total.routine("TCP", "tcp:write").calls);
        assert!(replies >= Figures::RUNS as u64 * 2 * REQUESTS, "every reply is recorded");
    };
    let trial = Trial { lab, pids: &[pid], turns: TURNS, check: &check };
    compare(table, ("Redis", 5.0), trial, || Figures::timed(|| Process::run(&load).success()));
}

fn compile(lab: &Lab, table: &mut Table) {
    let headers = format!("{WORKLOADS}/../../profiler-client/include");
    let compile = format!("cc -O2 -D_GNU_SOURCE -I '{headers}' -c '{WORKLOADS}/family.c'");
    let script =
        format!("echo ready; while read line; do {compile} </dev/null || exit; echo done; done");
    let mut builder = Process::serving(shell(&script).current_dir(lab.directory()));
    let check = |report: &Report| {
        let compilers = report.threads.iter().filter(|thread| thread.name == "cc1");
        assert_eq!(compilers.count(), Figures::RUNS, "every compiler is recorded");
    };
    let trial = Trial { lab, pids: &[builder.pid()], turns: TURNS, check: &check };
    compare(table, ("A compile", 2.0), trial, || Figures::timed(|| builder.request(1)));
}

fn solver(lab: &Lab, table: &mut Table) {
    let (source, solver) = (format!("{WORKLOADS}/mpi/bench_solver.c"), lab.path("solver"));
    Process::run(Command::new("mpicc").args(["-O2", &source, "-o", &solver])).success();
    let options = "--allow-run-as-root --oversubscribe -np 2 --mca btl self,vader --mca oob_tcp_if_include lo";
    let mut launcher =
        Process::serving(Command::new("mpirun").args(options.split(' ')).arg(solver));
    let ranks = launcher.children();
    let check = |report: &Report| {
        for &rank in &ranks {
            assert!(report.thread(rank).total.group("IRQ").calls > 0, "every rank is recorded");
        }
    };
    let trial = Trial { lab, pids: &ranks, turns: TURNS, check: &check };
    compare(table, ("An MPI solver", 1.0), trial, || Figures::request(&mut launcher));
}
