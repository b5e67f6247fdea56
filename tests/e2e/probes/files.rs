//! The files that probes go into: their layouts, their symbols, and those that come and go.

use std::path::Path;
use std::process::Command;

use ktau_tests::{Lab, Process, eventually, lab, shell, workload};

use super::{ask, assert_nested, launch_unharmed, probed, probing, source};

/// Runs a script in the lab, with `arguments` from `$0` on.
#[track_caller]
fn prepare(lab: &Lab, script: &str, arguments: &[&str]) {
    Process::run(shell(script).args(arguments).current_dir(lab.directory())).success();
}

fn nested(lab: &Lab, program: &str) -> Command {
    let mut command = Command::new(lab.path(program));
    command.arg("nested");
    command
}

#[test]
fn every_layout_gives_the_same_counts() {
    let lab = lab!();
    // Rust brings lld along.
    let lld =
        Path::new(env!("CARGO")).with_file_name("../lib/rustlib/x86_64-unknown-linux-gnu/bin");
    let script = r#"cc -O2 -D_GNU_SOURCE -fPIE -c "$0" -o probed.o &&
        cc -pthread probed.o -pie -o pie && cc -pthread probed.o -no-pie -o fixed &&
        cc -pthread probed.o -static -o static && cc -pthread probed.o -B"$1/gcc-ld" -fuse-ld=lld -o lld &&
        objcopy --only-keep-debug pie stripped.debug &&
        objcopy --strip-all --add-gnu-debuglink=stripped.debug pie stripped"#;
    prepare(&lab, script, &[&source("probed.c"), lld.to_str().unwrap()]);
    for layout in ["pie", "fixed", "static", "lld", "stripped"] {
        eprintln!("{layout}");
        assert_nested(&launch_unharmed(&lab, &["outer", "inner"], &nested(&lab, layout)).report);
    }
}

/// Under the process's own root, so that the machine's /usr/lib/debug stays as it is.
#[test]
fn a_debug_file_is_found_by_build_id_and_only_if_of_that_build() {
    let lab = lab!();
    let script = r#"cc -O2 -D_GNU_SOURCE -c "$0" -o probed.o && mkdir -p root/usr/lib/debug/.build-id/ab &&
        cc -pthread -static probed.o -Wl,--build-id=0xabcdef01 -o whole && strip whole -o root/stripped &&
        cc -pthread -static probed.o -Wl,--build-id=0xabcdef02 -o another"#;
    prepare(&lab, script, &[&source("probed.c")]);
    let install = |build| {
        let script = "objcopy --only-keep-debug $0 root/usr/lib/debug/.build-id/ab/cdef01.debug";
        prepare(&lab, script, &[build]);
    };
    let mut target =
        Process::serving(Command::new("chroot").args([&lab.path("root"), "/stripped", "serve"]));
    let mut profile = || {
        let session = probing(&lab, &["inner"]).attach(&[target.pid()]);
        target.request(10);
        session.detach().report
    };
    install("another");
    let report = profile();
    assert!(report.threads_with("inner").is_empty());
    assert_eq!(report.warnings_about("/usr/lib/debug/.build-id/ab/cdef01.debug"), 1);
    install("whole");
    profile().assert_work("inner", 1, 10);
}

#[test]
fn a_file_without_symbols_has_thread_totals_and_a_message() {
    let lab = lab!();
    probed(&lab, "nested");
    prepare(&lab, "strip probed", &[]);
    let run = launch_unharmed(&lab, &["outer"], &nested(&lab, "probed"));
    run.ktaud.assert_mentions(&["no function symbols", "debug file"]);
    assert_eq!(run.report.warnings_about("no function symbols"), 1);
    assert_eq!(run.report.sum(|thread| thread.total.getppids()), 69);
}

#[test]
fn symbols_come_from_the_mapped_file_after_an_upgrade() {
    let lab = lab!();
    let mut target = Process::serving(&probed(&lab, "serve"));
    prepare(&lab, "rm probed && cp /bin/true probed", &[]);
    let session = probing(&lab, &["inner"]).attach(&[target.pid()]);
    target.request(10);
    session.detach().report.assert_work("inner", 1, 10);
}

/// `libNAME.so`, whose function `run_NAME` calls getppid so often.
fn plugin(lab: &Lab, name: &str, getppids: u32) -> String {
    let code = format!(
        "int getppid(void); static void run_{name}(void) {{ for (int n = {getppids}; n--;) getppid(); }}
         void (*entry)(void) = run_{name};"
    );
    prepare(lab, r#"echo "$0" | cc -xc -shared -fPIC -o "lib$1.so" -"#, &[&code, name]);
    lab.path(&format!("lib{name}.so"))
}

#[test]
fn plugins_loaded_later_at_one_address_have_their_own_rows() {
    let lab = lab!();
    let plugins = [plugin(&lab, "apple", 10), plugin(&lab, "berry", 20)];
    let mut host = Process::serving(&lab.public(&workload("plugin_host", &[])));
    let session = probing(&lab, &["libapple:run_*", "libberry:run_*"]).attach(&[host.pid()]);
    let places = plugins.map(|plugin| {
        // Loading it again runs none of it.
        eventually("it is probed", || ask(&mut host, &plugin).ends_with("probed").then_some(()));
        ask(&mut host, "")
    });
    assert_eq!(places[0], places[1]);
    let report = session.detach().report;
    report.assert_work("run_apple", 1, 10);
    report.assert_work("run_berry", 1, 20);
    assert_eq!(report.losses["probes_placed_late"], 2);
    assert_eq!(report.warnings_about("first calls may be missing"), 2);
}

#[test]
fn a_plugin_that_can_be_foreseen_is_probed_from_its_first_call() {
    let lab = lab!();
    let plugin = plugin(&lab, "apple", 10);
    let host = lab.public(&workload("plugin_host", &[]));
    let mut session = probing(&lab, &["libapple:run_apple"]).launch(&host);
    session.process.send(&format!("{plugin}\n"));
    let report = session.finish().success().report;
    report.assert_work("run_apple", 1, 10);
    assert_eq!(report.losses["probes_placed_late"], 0);
}
