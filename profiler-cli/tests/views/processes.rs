use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, KernelSpan};

use crate::Written;

/// `make` runs 1,000 compilers, each through a driver. The drivers' pids are reused.
fn build() -> Profile {
    let mut fixture = Fixture::new("run");
    let mut node = 0;
    let mut process = |command: &str, frame, samples, pids| {
        fixture.stack(&[frame], samples, &[KernelSpan::blocked_in("wait4", 1000)]);
        let thread = fixture.end_thread(node);
        (thread.pid, thread.parent_pid) = pids;
        thread.command_line = Some(command.split(' ').map(str::to_owned).collect());
        node += 1;
    };
    process("make all", "remake", 5, (2, 1));
    for unit in 0..1000 {
        let driver = 10 + unit % 7;
        process(&format!("/usr/bin/gcc -c {unit}.c"), "execute", 1, (driver, 2));
        let samples = if unit == 617 { 5000 } else { 10 };
        process(&format!("/usr/lib/cc1 {unit}.c"), "optimize", samples, (5000 + unit, driver));
    }
    fixture.finish()
}

#[test]
fn a_build_is_summed_by_program() {
    let dir = Written::new(&build());
    let rows = [
        "1,000 1,000 15.0 s 93.7% 15.0 ms 15.0 s 1.00 ms cc1\n1,000 1,000 1.00 s",
        "=== cc1\n",
        "optimize\n",
    ];
    dir.says("report . --by program", 0, &rows);
    assert!(!dir.says("report . --program gcc", 0, &["execute\n"]).contains("optimize"));
}

#[test]
fn the_process_tree_leads_to_the_costly_command_and_sums_the_rest() {
    let rows = ["100.0% 16.0 s 5.00 ms 5.00 ms 5.00 ms 2 make all\n\
         31.3% 5.00 s 1.00 ms 1.00 ms 1.00 ms 11 ├ gcc -c 617.c\n\
         31.3% 5.00 s 5.00 s 5.00 s 5.00 s 5617 │ └ cc1 617.c\n\
         68.7% 11.0 s └ (1,998 more: 999 cc1, 999 gcc)\n"];
    let dir = Written::new(&build());
    dir.says("report . --by process --top 3", 0, &rows);
    assert!(dir.says("report . --by process", 0, &[]).lines().count() < 130);
}

#[test]
fn processes_with_functions_keep_their_sections_and_parents_make_no_circle() {
    let mut fixture = Fixture::new("run");
    for node in 0..5 {
        fixture.calls(&["f"], 1, 1000, &[]).end_thread(node).parent_pid =
            1000 + 100 * ((node + 1) % 5);
    }
    let text =
        Written::new(&fixture.finish()).says("report . --by process", 0, &["100.0% 5.00 us"]);
    assert_eq!(text.matches("=== ").count(), 5);
}
