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

/// A program that is running, and does a short job on request.
pub struct Program {
    pub pids: Vec<u32>,
    /// Gives the `seconds` that it took.
    pub job: Box<dyn FnMut() -> Figures>,
    /// Asserts that a profile has all of [`Figures::RUNS`] jobs.
    pub check: Box<dyn Fn(&Report)>,
}

pub fn measure(lab: &Lab, table: &mut Table) {
    compare(lab, table, ("Redis", 5.0), redis(lab));
    compare(lab, table, ("A compile", 2.0), compile(lab));
    compare(lab, table, ("An MPI solver", 1.0), solver(lab));
}

fn compare(lab: &Lab, table: &mut Table, (name, goal): (&str, f64), program: Program) {
    let Program { pids, mut job, check } = program;
    let trial = Trial { lab, pids: &pids, turns: TURNS, check: &check };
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

/// A server, and its benchmark with these options, each on a CPU of its own.
pub fn pinned_redis(lab: &Lab, options: &[&str]) -> (Redis, Command) {
    let redis = Redis::start(lab);
    // Left to themselves, the two share a CPU in some runs and not in others.
    let cpus = rustix::thread::sched_getaffinity(None).expect("a process may ask this");
    let mut cpus = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu));
    let first = cpus.next().expect("there is a CPU");
    let [server, client] = [first, cpus.next().unwrap_or(first)].map(|cpu| cpu.to_string());
    let pid = redis.server.pid();
    Process::run(Command::new("taskset").args(["-cp", &server, &pid.to_string()])).success();
    let load =
        wrapped(&["taskset", "-c", &client], &redis.client_command("redis-benchmark", options));
    (redis, load)
}

pub fn redis(lab: &Lab) -> Program {
    let (redis, load) = pinned_redis(lab, &["-q", "-t", "set,get", "-n", &REQUESTS.to_string()]);
    let pid = redis.server.pid();
    let check = |report: &Report| {
        let replies = report.sum(|thread| thread.total.routine("TCP", "tcp:write").calls);
        assert!(replies >= Figures::RUNS as u64 * 2 * REQUESTS, "every reply is recorded");
    };
    let job = move || {
        let _kept_running = &redis;
        Figures::timed(|| Process::run(&load).success())
    };
    Program { pids: vec![pid], job: Box::new(job), check: Box::new(check) }
}

pub fn compile(lab: &Lab) -> Program {
    let headers = format!("{WORKLOADS}/../../profiler-client/include");
    let compile = format!("cc -O2 -D_GNU_SOURCE -I '{headers}' -c '{WORKLOADS}/family.c'");
    let script =
        format!("echo ready; while read line; do {compile} </dev/null || exit; echo done; done");
    let mut builder = Process::serving(shell(&script).current_dir(lab.directory()));
    let check = |report: &Report| {
        let compilers = report.threads.iter().filter(|thread| thread.name == "cc1");
        assert_eq!(compilers.count(), Figures::RUNS, "every compiler is recorded");
    };
    let pids = vec![builder.pid()];
    let job = move || Figures::timed(|| builder.request(1));
    Program { pids, job: Box::new(job), check: Box::new(check) }
}

pub fn solver(lab: &Lab) -> Program {
    let (source, solver) = (format!("{WORKLOADS}/mpi/bench_solver.c"), lab.path("solver"));
    Process::run(Command::new("mpicc").args(["-O2", &source, "-o", &solver])).success();
    let options = "--allow-run-as-root --oversubscribe -np 2 --mca btl self,vader --mca oob_tcp_if_include lo";
    let mut launcher =
        Process::serving(Command::new("mpirun").args(options.split(' ')).arg(solver));
    let pids = launcher.children();
    let ranks = pids.clone();
    let check = move |report: &Report| {
        for &rank in &ranks {
            assert!(report.thread(rank).total.group("IRQ").calls > 0, "every rank is recorded");
        }
    };
    let job = move || Figures::request(&mut launcher);
    Program { pids, job: Box::new(job), check: Box::new(check) }
}
