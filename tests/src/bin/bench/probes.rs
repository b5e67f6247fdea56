//! A call of a probed function.

use std::process::Command;

use ktau_tests::{Lab, Process, workload, workload_path};

use crate::empty;
use crate::figures::Figures;
use crate::table::Table;

pub fn measure(lab: &Lab, table: &mut Table) {
    let (program, command) = (workload_path("bench_kernel"), workload("bench_kernel", &["probes"]));
    let listing =
        Process::run(Command::new("objdump").args(["-F", "--disassemble=probed"]).arg(&program))
            .stdout;
    let offset = listing
        .split_once("<probed> (File Offset: 0x")
        .and_then(|(_, rest)| u64::from_str_radix(rest.split_once(')')?.0, 16).ok());
    let entry = offset.expect("objdump shows the function");
    let link = empty::attach_uprobes(&program, &[entry, entry + 2]);
    let floor_ns = Figures::of(&command)["probed_call"];
    drop(link);

    let probed = Figures::best(|| {
        let run = lab.ktaud(&["--probe", "probed"]).launch(&command).finish().success();
        assert_eq!(run.report.function("probed").calls, 101 * 200, "every call is recorded");
        Figures::parse(&run.ktaud.stdout)
    });
    table.note("A call with two empty uprobes, in ns", floor_ns);
    table.goal("A probed call / with empty uprobes", probed["probed_call"] / floor_ns, 1.25);
}
