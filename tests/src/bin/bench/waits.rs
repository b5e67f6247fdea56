//! What waits add to ktau's own cost, and how much of real programs' blocked time they explain.

use std::process::Command;

use ktau_tests::{Lab, Nginx, Postgres, Process, Redis, Report, fetch_page, shell, workload};

use crate::figures::Figures;
use crate::table::Table;

const TURNS: usize = 6;
const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");

pub fn measure(lab: &Lab, table: &mut Table) {
    let mut worker = Process::serving(&workload("waits", &["ping_pong"]));
    let pid = worker.pid();
    let ([bare, without, with], _) = in_turns(lab, pid, || Figures::request(&mut worker));
    let [bare, without, with] = [bare, without, with].map(|figures| figures["switch"]);
    table.note("Added by waits to a switch between threads on a pipe, in ns", with - without);
    table.goal("Such a switch, traced, with waits / without", with / without, 1.25);
    table.note("What ktau adds to it, with waits / without", (with - bare) / (without - bare));

    let redis = Redis::with_options(lab, &["--appendonly", "yes", "--appendfsync", "everysec"]);
    let load = redis.client_command("redis-benchmark", &["-q", "-t", "set,get", "-n", "2500"]);
    program(lab, table, "Redis with an append-only file", redis.server.pid(), || run(&load));
    drop(redis);

    let postgres = Postgres::start(lab);
    run(&postgres.client("pgbench", &["-iq"]));
    let load = postgres.client("pgbench", &["-n", "-c", "4", "-t", "60"]);
    program(lab, table, "PostgreSQL under pgbench", postgres.server.pid(), || run(&load));
    drop(postgres);

    let nginx = Nginx::start(lab);
    let load = || (0..500).for_each(|_| drop(fetch_page(&nginx.port, "/page")));
    program(lab, table, "nginx", nginx.server.pid(), load);
    drop(nginx);

    let compile = format!("cc -O1 -D_GNU_SOURCE -I '{WORKLOADS}/../../profiler-client/include' -c");
    let sources = ["bare", "mixed", "noisy", "app"].map(|name| format!("'{WORKLOADS}/{name}.c'"));
    let build = format!("printf '%s\\0' {} | xargs -0 -P2 -n1 {compile}", sources.join(" "));
    let script = format!("echo ready; while read line; do {build} || exit; echo done; done");
    let mut builder = Process::serving(shell(&script).current_dir(lab.directory()));
    let pid = builder.pid();
    program(lab, table, "A parallel build", pid, || builder.request(1));
}

fn run(command: &Command) {
    Process::run(command).success();
}

fn program(lab: &Lab, table: &mut Table, name: &str, pid: u32, mut job: impl FnMut()) {
    let ([bare, without, with], report) =
        in_turns(lab, pid, || Figures::best(|| Figures::timed(&mut job)));
    let points = 100.0 * (with["seconds"] - without["seconds"]) / bare["seconds"];
    table.goal(&format!("{name}: slowdown that waits add, in points"), points, 2.0);
    let name = format!("{name}: blocked time with neither object nor waker, in %");
    table.goal(&name, unexplained_percent(&report), 5.0);
}

/// The best figures of `work` alone, without waits and with them, and the last profile with them.
fn in_turns(lab: &Lab, pid: u32, mut work: impl FnMut() -> Figures) -> ([Figures; 3], Report) {
    let (mut best, mut last): ([Figures; 3], _) = Default::default();
    for _ in 0..TURNS {
        let bare = work();
        let [without, with] = [&["--no-waits"][..], &[]].map(|options| {
            let session = lab.ktaud(options).attach(&[pid]);
            let figures = work();
            last = Some(session.detach().report);
            figures
        });
        for (best, figures) in best.iter_mut().zip([bare, without, with]) {
            *best = std::mem::take(best).lowest(figures);
        }
    }
    (best, last.expect("there was a turn"))
}

fn unexplained_percent(report: &Report) -> f64 {
    let waits =
        report.threads.iter().flat_map(|it| it.more["waits"].as_array().expect("it has waits"));
    let (mut all_ns, mut unexplained_ns) = (0.0, 0.0);
    for wait in waits {
        let time_ns = wait["time_ns"].as_f64().expect("it is a number");
        all_ns += time_ns;
        if wait["woken_by"].is_null() && (wait["object"].is_null() || wait["object"] == "[other]") {
            unexplained_ns += time_ns;
        }
    }
    100.0 * unexplained_ns / all_ns
}
