//! A call of a function that `--instrument` has patched, beside uftrace's `-P`, and the time to start.

use std::process::Command;

use ktau_core::driver::patch_interface::LEAN_VECTOR_REGISTERS;
use ktau_tests::{Lab, Process, built, ktau, workload, wrapped};

use crate::figures::Figures;
use crate::table::Table;

/// Of the two functions together, in a run of the workload.
const CALLS: u64 = 2 * 101 * 5000;

pub fn measure(lab: &Lab, table: &mut Table) {
    check_lean_path(lab);
    let command = workload("bench_instrument", &["plain"]);
    let instrumented = |throttle: &str| {
        let ktaud = lab.ktaud(&["--instrument", "patched", "--instrument", "patched_other"]);
        let run = ktaud.env("KTAU_THROTTLE", throttle).launch(&command).finish().success();
        let calls = ["patched", "patched_other"].map(|name| run.report.function(name));
        let calls = calls.map(|it| it.calls + it.more["skipped_calls"].as_u64().unwrap_or(0));
        assert_eq!(calls[0] + calls[1], CALLS, "every call is counted");
        Figures::parse(&run.ktaud.stdout)
    };
    let bare = Figures::of(&command);
    let [own, throttled] = ["off", "on"].map(|throttle| Figures::best(|| instrumented(throttle)));
    let data = lab.path("uftrace");
    let uftrace = ["uftrace", "record", "--no-libcall", "--no-event", "-d", &data];
    let peer =
        Figures::of(&wrapped(&[&uftrace[..], &["-P", "^patched(_other)?$"]].concat(), &command));
    let traced = Process::run(Command::new("uftrace").args(["report", "-d", &data])).success();
    assert!(traced.stdout.contains("patched_other"), "uftrace has patched the functions");

    let added = |figures: &Figures, name| figures[name] - bare[name];
    table.goal("--instrument adds to a call, in ns", added(&own, "patched"), 50.0);
    table.goal("The same / uftrace's -P", added(&own, "patched") / added(&peer, "patched"), 0.5);
    table.goal("--instrument adds to calls in random order, in ns", added(&own, "mixed"), 50.0);
    table.note("--instrument adds to a throttled call, in ns", added(&throttled, "patched"));
    measure_start(lab, table);
}

fn measure_start(lab: &Lab, table: &mut Table) {
    let mut redis = Command::new("redis-check-rdb");
    redis.arg("--version");
    let patterns = ["--instrument", "*", "--instrument", "libc:*"];
    let list =
        Process::run(ktau(&["run"]).args(patterns).args(["--list", "--", "redis-check-rdb"]));
    let functions = list.success().stdout.matches("\tinstrumented\n").count();
    let seconds = |options: &[&str]| {
        let run = || lab.ktaud(options).launch(&redis).process.finish().success();
        Figures::best(|| Figures::timed(run))["seconds"]
    };
    let added = seconds(&patterns) - seconds(&["--no-stacks"]);
    table.goal(
        "Seconds to instrument 5,000 functions of Redis and libc",
        added * 5000.0 / functions as f64,
        1.0,
    );
}

/// Only an optimised library saves so few registers, so no test sees that path.
fn check_lean_path(lab: &Lab) {
    let registers = workload("instrumented_shapes", &["registers"]);
    lab.ktaud(&["--instrument", "changes_nothing"]).launch(&registers).finish().success();
    for function in ["try_enter", "try_leave"].into_iter().filter(|_| !cfg!(debug_assertions)) {
        let mut objdump = Command::new("objdump");
        objdump.args(["--demangle", &format!("--disassemble=ktau::ffi::patched::{function}")]);
        let code = Process::run(objdump.arg(built("libktau.so"))).success().stdout;
        assert!(code.contains("rdtsc"), "objdump shows {function}");
        let mut unsaved = (LEAN_VECTOR_REGISTERS..16).map(|number| format!("%xmm{number}"));
        let is_lean = !unsaved.any(|it| code.contains(&it))
            && !code.contains("%ymm")
            && !code.contains("GLIBC");
        assert!(is_lean, "{function} changes registers that are not saved:\n{code}");
    }
}
