//! A start and a stop.

use std::path::Path;
use std::process::Command;

use ktau_tests::{Lab, Process, built, workload, wrapped};

use crate::figures::Figures;
use crate::table::Table;

/// The workloads' batches times their calls.
pub const SCOPE_CALLS: u64 = 101 * 10_000;
const PEER_CALLS: u64 = 101 * 5000;

pub fn measure(lab: &Lab, table: &mut Table, tau: Option<&Path>) {
    let attached = |options: &[&str], command: &Command| {
        Figures::best(|| {
            let run = lab.ktaud(options).launch(command).finish().success();
            assert_eq!(run.report.function("scope").calls, SCOPE_CALLS, "every call is recorded");
            Figures::parse(&run.ktaud.stdout)
        })
    };
    let in_floors = |figures: &Figures, name: &str| figures[name] / figures["cycles"];

    let rust = Command::new(built("examples/bench_scopes"));
    let figures = attached(&[], &rust);
    let scope_ns = figures["scope"];
    table.note("Two cycle-counter reads, the floor, in ns", figures["cycles"]);
    table.note("A scope in Rust, attached, in ns", scope_ns);
    table.goal("A scope in Rust / floor", in_floors(&figures, "scope"), 1.5);
    if let Some(tracy_ns) = figures.get("tracy") {
        table.note("A scope in Rust / Tracy's", scope_ns / tracy_ns);
    }

    let plain = attached(&[], &workload("bench_scopes", &["plain"]));
    table.goal("`KTAU_SCOPE` / floor", in_floors(&plain, "scope"), 1.5);
    table.goal("`ktau_start` and `ktau_stop` / floor", in_floors(&plain, "named"), 1.5);
    let shared = attached(&[], &workload("bench_shared", &["plain"]));
    table.goal("`KTAU_SCOPE` through libktau.so / floor", in_floors(&shared, "scope"), 2.0);
    table.goal(
        "`ktau_start` and `ktau_stop` through libktau.so / floor",
        in_floors(&shared, "named"),
        2.0,
    );

    table.goal("A scope among 10,000 call paths / on one", plain["paths"] / plain["scope"], 1.3);
    table.note(
        "A scope that is not the expected one / one that is",
        plain["unforeseen"] / plain["scope"] - 1.0,
    );
    let threads = attached(&[], &workload("bench_scopes", &["threads"]));
    table.goal(
        "A scope on two threads / on one, each in floors",
        in_floors(&threads, "scope") / in_floors(&plain, "scope"),
        1.3,
    );
    let slowest = attached(&["--slowest", "10"], &workload("bench_scopes", &["plain"]));
    table.goal(
        "A scope with `--slowest 10` / without",
        in_floors(&slowest, "scope") / in_floors(&plain, "scope"),
        1.2,
    );

    let above_empty = |figures: Figures| (figures["scope"] - figures["empty"]) / figures["cycles"];
    table.goal(
        "A dormant scope in Rust above an empty call / floor",
        above_empty(Figures::of(&rust)),
        0.1,
    );
    table.goal(
        "A dormant `KTAU_SCOPE` above an empty call / floor",
        above_empty(Figures::of(&workload("bench_shared", &["plain"]))),
        0.1,
    );

    let single = Figures::best(|| {
        let run = lab.launch(&workload("bench_scopes", &["after_syscall"]));
        assert_eq!(
            run.report.function("outer").total.getppids(),
            3 * 101 * 100,
            "every call is recorded"
        );
        Figures::parse(&run.ktaud.stdout)
    });
    let net = |figures: &Figures, name: &str| figures[name] - figures["nothing"];
    let in_quiet_ones = |figures: &Figures| net(figures, "noisy") / net(figures, "quiet");
    table.goal("A boundary after a system call / a quiet one", in_quiet_ones(&single), 2.0);
    let mut alone = workload("bench_scopes", &["after_syscall"]);
    let alone = Figures::of(alone.env("PROFILEDIR", lab.path("alone")));
    table.note("The same without ktaud, so with nothing to charge", in_quiet_ones(&alone));

    measure_skips(lab, table);
    measure_threads(lab, table);

    let uftrace = ["uftrace", "record", "--no-libcall", "--no-event", "-d", &lab.path("uftrace")];
    let peer_ns = Figures::of(&wrapped(&uftrace, &workload("bench_peer", &["plain"])))["traced"];
    table.goal("A scope / uftrace's entry and exit", scope_ns / peer_ns, 0.4);
    table.note(
        "A scope / two `getrusage` calls",
        scope_ns / Figures::of(&workload("bench_scopes", &["plain"]))["rusage"],
    );
    if let Some(tau) = tau {
        table.goal("A scope / flat TAU's", scope_ns / tau_ns(lab, tau), 0.2);
    }
}

/// Calls that are left out, and recorded ones while others could be.
fn measure_skips(lab: &Lab, table: &mut Table) {
    let attached = |settings: &[(&str, &str)]| {
        let mut command = workload("bench_skips", &["plain"]);
        command.envs(settings.iter().copied());
        Figures::best(|| Figures::parse(&lab.launch(&command).ktaud.stdout))
    };
    let (dormant, recorded) = (Figures::of(&workload("bench_skips", &["plain"])), attached(&[]));
    let throttled = attached(&[("KTAU_THROTTLE", "on")]);
    let excluded = attached(&[("KTAU_EXCLUDE", "scope,named,hooked")]);
    let watched = attached(&[
        ("KTAU_THROTTLE", "on"),
        ("KTAU_THROTTLE_PERCALL", "0"),
        ("KTAU_EXCLUDE", "main"),
    ]);
    for (way, title) in
        [("scope", "`KTAU_SCOPE`"), ("named", "A call by name"), ("hooked", "A hooked call")]
    {
        let left_out_ns = throttled[way].max(excluded[way]) - dormant[way];
        table.goal(
            &format!("{title}, throttled or excluded, above a dormant one, in ns"),
            left_out_ns,
            5.0,
        );
        table.goal(
            &format!("{title} with throttling and patterns on / off"),
            watched[way] / recorded[way],
            1.05,
        );
    }
}

fn measure_threads(lab: &Lab, table: &mut Table) {
    let command = workload("bench_threads", &["plain"]);
    let figures = Figures::best(|| {
        let run = lab.launch(&command);
        assert_eq!(run.report.losses["threads_not_recorded"], 0, "every thread records");
        Figures::parse(&run.ktaud.stdout)
    });
    table.note("A thread that records, from its start to its join, in ns", figures["recording"]);
    table.goal(
        "The same / a bare thread without ktaud",
        figures["recording"] / Figures::of(&command)["bare"],
        2.0,
    );
}

/// With TAU's static library, which is its faster one.
fn tau_ns(lab: &Lab, tau: &Path) -> f64 {
    let (program, library) = (lab.path("tau-peer"), tau.join("x86_64/lib/libtau.a"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/bench_peer.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-D_GNU_SOURCE", "-DWITH_TAU", "-DPROFILING_ON", source, "-o", &program]);
    compiler.arg("-I").arg(tau.join("include")).arg(library).args(["-lstdc++", "-lm"]);
    Process::run(&compiler).success();
    let mut command = Command::new(program);
    command.arg("plain").env("TAU_THROTTLE", "0").current_dir(lab.directory());
    let figures = Figures::of(&command);
    let profile = std::fs::read_to_string(lab.path("profile.0.0.0")).expect("TAU wrote a profile");
    assert!(profile.contains(&format!("\"traced\" {PEER_CALLS} ")), "TAU recorded every call");
    figures["traced"]
}
