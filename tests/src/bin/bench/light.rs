//! What `--light` costs, beside the profilers that are left on today.

use std::process::Command;
use std::time::{Duration, Instant};

use ktau_tests::{Lab, Process, Signal, eventually, shell, workload, wrapped};

use crate::conditions::WITH_TRACEFS;
use crate::daemon::{at_100_threads, cpu_ns, memory_mb};
use crate::figures::Figures;
use crate::means::Means;
use crate::programs::pinned_redis;
use crate::table::Table;

pub const LEFT_ON: [&str; 3] = ["--light", "--history", "1h"];
/// The peers take seconds to start, and get only some of the turns.
const TURNS: usize = 60;
const TURNS_PER_PEER: usize = 4;
const JOBS: usize = 5;
const REQUESTS: &str = "4000";
/// Long enough for one interval to be written.
const WINDOW: Duration = Duration::from_millis(10_500);

/// Its name, its goal, the turns from one visit to the next, and a visit.
type Condition<'a> = (&'a str, Option<f64>, usize, &'a dyn Fn() -> [f64; 2]);

pub fn measure(lab: &Lab, table: &mut Table, means: &mut Means) {
    system_calls(lab, table);
    redis(lab, table, means);
    let used = at_100_threads(lab.ktaud(&LEFT_ON), WINDOW);
    table.goal(
        "Light ktaud at 100 threads and 10,000 waits a second: % of a core",
        used["cpu_percent"],
        1.0,
    );
    table.goal("The same: its own memory and all eBPF maps, in MB", used["with_maps_mb"], 150.0);
}

fn system_calls(lab: &Lab, table: &mut Table) {
    let mut worker = Process::serving(&workload("bench_kernel", &["on_request"]));
    let bystander = Process::serving(&shell("echo ready; read line"));
    let targets = [None, Some(worker.pid()), Some(bystander.pid())];
    let mut best = targets.map(|_| Figures::default());
    for _ in 0..12 {
        for (best, target) in best.iter_mut().zip(targets) {
            let session = target.map(|pid| lab.ktaud(&LEFT_ON).attach(&[pid]));
            *best = std::mem::take(best).lowest(Figures::request(&mut worker));
            session.map(|session| session.detach());
        }
    }
    let [bare, inside, outside] = &best;
    table.goal(
        "A target's system call under --light / a bare one",
        inside["null_call"] / bare["null_call"],
        1.02,
    );
    table.goal("Another process's / a bare one", outside["null_call"] / bare["null_call"], 1.02);
    table.note(
        "Added to a context switch by --light, in ns",
        crate::kernel::added(bare, inside, "switch"),
    );
}

/// The median of a few jobs' `rps` and `p99_ms`.
fn serve(load: &Command) -> [f64; 2] {
    let job = || {
        let csv = Process::run(load).success().stdout;
        let mut rows = csv.lines().map(|line| line.split(',').map(|cell| cell.trim_matches('"')));
        let cells = Vec::from_iter(
            rows.next().expect("it has a header").zip(rows.next().expect("and a row")),
        );
        ["rps", "p99_latency_ms"].map(|wanted| {
            let (_, value) =
                cells.iter().find(|(name, _)| *name == wanted).expect("it has the column");
            value.parse::<f64>().expect("it is a number")
        })
    };
    job();
    let jobs = [(); JOBS].map(|()| job());
    [0, 1].map(|index| {
        let mut values = jobs.map(|job| job[index]);
        values.sort_by(f64::total_cmp);
        values[JOBS / 2]
    })
}

fn redis(lab: &Lab, table: &mut Table, means: &mut Means) {
    let (redis, load) = pinned_redis(lab, &["--csv", "-t", "get", "-n", REQUESTS]);
    let pid = redis.server.pid();
    let under_ktau = || {
        let session = lab.ktaud(&LEFT_ON).attach(&[pid]);
        let figures = serve(&load);
        assert!(
            session.detach().report.thread(pid).total.group("SCHED").calls > 0,
            "it is recorded"
        );
        figures
    };
    let under = |tracer: Process| {
        let figures = serve(&load);
        assert_eq!(tracer.status(), None, "the peer is running");
        tracer.signal(Signal::INT);
        tracer.finish();
        figures
    };
    let conditions: [Condition; 4] = [
        ("--light --history", Some(2.0), 1, &under_ktau),
        ("nothing", None, TURNS_PER_PEER, &|| serve(&load)),
        ("`perf record -g -F 99`", None, TURNS_PER_PEER, &|| under(perf(lab, pid))),
        ("bpftrace's off-CPU stacks", None, TURNS_PER_PEER, &|| under(off_cpu_stacks(pid))),
    ];
    // Each visit is held against the mean of those before and after it, so drift cancels.
    let mut before = serve(&load);
    for turn in 0..TURNS {
        for (name, goal, _, visit) in conditions.iter().filter(|it| turn % it.2 == 0) {
            let (with, after) = (visit(), serve(&load));
            let [rps, p99] =
                [0, 1].map(|it| 100.0 * (with[it] / before[it].midpoint(after[it])).ln());
            means.add(&format!("Throughput that Redis loses to {name}, in %"), -rps, *goal);
            means.add(&format!("Rise of its p99 under {name}, in %"), p99, None);
            before = after;
        }
    }

    let session = lab.ktaud(&LEFT_ON).attach(&[pid]);
    serve(&load);
    let (daemon, started) = (session.process.pid(), Instant::now());
    let before_ns = cpu_ns(daemon);
    while started.elapsed() < WINDOW {
        serve(&load);
    }
    let percent = 100.0 * (cpu_ns(daemon) - before_ns) / started.elapsed().as_nanos() as f64;
    table.goal("Light ktaud beside Redis under its benchmark: % of a core", percent, 1.0);
    table.goal("The same: with all eBPF maps, in MB", memory_mb(daemon)[1], 150.0);
    session.detach();
}

fn perf(lab: &Lab, pid: u32) -> Process {
    let file = lab.path("perf.data");
    let _ = std::fs::remove_file(&file);
    let mut record = Command::new("perf");
    record.args([
        "record",
        "-q",
        "-N",
        "-B",
        "-g",
        "-F",
        "99",
        "-o",
        &file,
        "-p",
        &pid.to_string(),
    ]);
    let perf = Process::spawn(&record);
    eventually("perf has begun", || std::fs::metadata(&file).ok().filter(|it| it.len() > 0));
    perf
}

/// Time off the CPU by user and kernel stack, as bcc's `offcputime` takes it.
fn off_cpu_stacks(pid: u32) -> Process {
    let script = format!(
        "BEGIN {{ printf(\"ready\\n\"); }}
         tracepoint:sched:sched_switch {{
             if (pid == {pid}) {{ @since[args->prev_pid] = nsecs; @user[args->prev_pid] = ustack; @kernel[args->prev_pid] = kstack; }}
             if (@since[args->next_pid]) {{
                 @off[@user[args->next_pid], @kernel[args->next_pid]] = sum(nsecs - @since[args->next_pid]);
                 delete(@since[args->next_pid]);
             }}
         }}
         END {{ clear(@off); clear(@user); clear(@kernel); }}"
    );
    Process::serving(&wrapped(
        &WITH_TRACEFS,
        Command::new("bpftrace").args(["-B", "none", "-e", &script]),
    ))
}
