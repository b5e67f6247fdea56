//! `--kokkos`, with the Kokkos that Debian has in Trilinos.

use std::process::Command;

use ktau_tests::{Process, lab, require};

use super::jobs::{callees, compile};

#[test]
fn kernels_regions_sections_and_copies_are_rows() {
    let lab = lab!();
    let has_kokkos = std::fs::exists("/usr/include/trilinos/Kokkos_Core.hpp").unwrap();
    require!(has_kokkos, "libtrilinos-kokkos-dev is not installed");
    compile(
        &lab,
        "c++ -g0 -I/usr/include/trilinos -ltrilinos_kokkoscore",
        "kernels.cpp",
        "kernels",
    );
    let program = Command::new(lab.path("kernels"));
    let run = lab.ktaud(&["--kokkos"]).launch(&program).finish().success();
    assert_eq!(run.ktaud.stdout, "1498500\n");

    let thread = run.report.thread_with("solve");
    let callees = |name: &str| {
        let callees = callees(&run.output, thread, name).into_iter();
        callees.map(|it| format!("{} {}", it.calls, it.name)).collect::<Vec<_>>()
    };
    assert_eq!(callees("solve"), ["3 Kokkos::parallel_for fill", "3 Kokkos::parallel_reduce sum"]);
    assert_eq!(callees("output"), ["1 Kokkos::deep_copy values to copy"]);
    let events = thread.more["user_events"].as_array().unwrap();
    for name in ["Kokkos::deep_copy bytes", "Kokkos bytes allocated in Host for values"] {
        assert!(events.iter().any(|it| it["name"] == name && it["sum"] == 8000.0), "{events:?}");
    }
    assert!(thread.functions.iter().all(|function| !function.open));

    let mut beside_another = lab.ktau_run("none", &["--kokkos"], &program);
    let refusal = Process::run(beside_another.env("KOKKOS_TOOLS_LIBS", "/another.so"));
    assert_eq!((refusal.status, refusal.stdout.as_str()), (125, ""));
    refusal.assert_mentions(&["unset KOKKOS_TOOLS_LIBS"]);
}
