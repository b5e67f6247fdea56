//! `python -m ktau` beside cProfile, and Python's stacks.

use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, built, is_installed};

use crate::figures::Figures;
use crate::table::Table;

pub fn measure(lab: &Lab, table: &mut Table) {
    // One for each kind of hook.
    for version in ["3.11", "3.14"] {
        let interpreter = format!("cpython-{version}");
        if !is_installed(&interpreter) {
            eprintln!("Python {version} is not measured: xtask needs micromamba to install it");
            continue;
        }
        let python = |options: &[&str]| {
            let mut python = Command::new(&interpreter);
            python.args(options).arg(format!("{CHECKOUT}/tests/workloads/python/bench_calls.py"));
            python.env("PYTHONPATH", format!("{CHECKOUT}/profiler-python"));
            python.env("LD_LIBRARY_PATH", built("libktau.so").with_file_name(""));
            python
        };
        let under_ktaud = |options: &[&str], command: Command| {
            let run = || lab.ktaud(options).launch(&command).finish().success();
            Figures::best(|| Figures::parse(&run().ktaud.stdout))
        };
        let bare = Figures::of(&python(&[]));
        let peer = Figures::of(&python(&["-m", "cProfile", "-o", &lab.path("cprofile")]));
        let hooked = under_ktaud(&[], python(&["-m", "ktau"]));
        let with_builtins = under_ktaud(&[], python(&["-m", "ktau", "--builtins"]));
        let name = |what: &str| format!("Python {version}: {what}");
        table.note(&name("added to a call, in ns"), hooked["calls"] - bare["calls"]);
        table.goal(&name("small calls / under cProfile"), hooked["calls"] / peer["calls"], 1.0);
        let ratio = |figures: &Figures| figures["library"] / peer["library"];
        table.goal(&name("`ast.unparse` / under cProfile"), ratio(&hooked), 1.0);
        table.goal(&name("the same with `--builtins`"), ratio(&with_builtins), 1.0);
        let [stacks, totals] = [&[][..], &["--no-stacks"]].map(|it| under_ktaud(it, python(&[])));
        let added_ns = stacks["system_calls"] - totals["system_calls"];
        table.note(&name("stacks add to a system call under 22 frames, in ns"), added_ns);
    }
}
