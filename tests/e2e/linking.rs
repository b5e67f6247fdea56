//! The library in each way that a program can take it in.

use std::fs;
use std::process::Command;

use ktau_tests::{Process, built, lab, require_programs, workload, workload_path};

#[test]
fn shared_static_and_stripped_programs_count_alike() {
    let lab = lab!();
    for program in ["shared", "static"] {
        for report in lab.launch_and_attach(&workload(program, &["regions"])) {
            report.assert_work("outer", 1, 10);
            report.assert_work("inner", 1, 5);
            report.function("outer").total.assert_syscalls(&[("getppid", 15)]);
        }
    }
}

#[test]
fn plugins_at_one_address_keep_their_own_names() {
    let lab = lab!();
    let [plugin, _] = ["plugin_a", "plugin_b"].map(workload_path);
    let folder = plugin.with_file_name("").display().to_string();
    let report = lab.launch_unharmed(&workload("shared", &["plugins", &folder])).success().report;
    for (letter, calls) in [("a", 10), ("b", 20)] {
        report.assert_work(&format!("region {letter}"), 1, calls);
        let scope = report.function(&format!("scope {letter}"));
        assert_eq!((scope.calls, scope.total.getppids()), (1, calls));
    }
}

#[test]
fn the_library_may_come_and_go_with_a_plugin() {
    let lab = lab!();
    let plugin = workload_path("plugin_a").display().to_string();
    let report = lab.launch_unharmed(&workload("loader", &["unload", &plugin])).success().report;
    report.assert_work("region a", 2, 20);
}

#[test]
fn without_a_collector_a_linked_program_leaves_no_trace() {
    let lab = lab!();
    let mut command = workload("family", &["children"]);
    let alone = Process::run(command.current_dir(lab.directory())).success();
    assert_eq!((alone.stdout.as_str(), alone.stderr.as_str()), ("", ""));
    assert_eq!(fs::read_dir(lab.directory()).unwrap().count(), 0);
}

#[test]
fn each_shared_library_can_be_found_under_its_soname() {
    require_programs!("readelf");
    for library in ["libktau.so", "libktau_mpi.so", "libktau_openmp.so", "libktau_kokkos.so"] {
        let soname = format!("{library}.0");
        let dynamic = Process::run(Command::new("readelf").arg("--dynamic").arg(built(library)));
        assert!(dynamic.stdout.contains(&format!("soname: [{soname}]")), "{}", dynamic.stdout);
        assert_eq!(fs::read_link(built(&soname)).unwrap().to_str(), Some(library));
    }
}
