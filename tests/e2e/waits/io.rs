//! Errors and I/O, against strace.

use std::collections::BTreeMap;
use std::fs;

use ktau_tests::{Process, lab, require_programs, workload, wrapped};

use super::reading::{list, text};

#[test]
fn errors_and_each_files_calls_and_bytes_equal_straces() {
    let lab = lab!();
    require_programs!("strace");
    let (folder, log) = (lab.path("files"), lab.path("strace.log"));
    fs::create_dir(&folder).unwrap();
    let program = workload("waits", &["files_and_errors", &folder]);
    Process::run(&wrapped(&["strace", "-y", "-s0", "-o", &log], &program)).success();
    let (mut errors, mut io) = (BTreeMap::new(), BTreeMap::new());
    let log = fs::read_to_string(log).unwrap();
    for (call, result) in log.lines().filter_map(|line| line.rsplit_once(" = ")) {
        let (routine, arguments) = call.split_once('(').unwrap();
        if let Some(error) = result.strip_prefix("-1 ") {
            *errors.entry((routine, error.split(' ').next().unwrap())).or_insert(0) += 1;
        }
        if ["read", "write", "pread64", "sendfile"].contains(&routine) {
            for (path, _) in arguments.split('<').filter_map(|rest| rest.split_once('>')) {
                let (calls, bytes) = io.entry((path, routine)).or_insert((0, 0));
                (*calls, *bytes) = (*calls + 1, *bytes + result.parse().unwrap_or(0));
            }
        }
    }
    assert!(errors.len() >= 4 && io.len() > 120, "{errors:?} {io:?}");

    let run = lab.ktaud(&["--io"]).launch(&program).finish().success();
    let thread = &run.report.threads[0];
    let rows = |field| list(thread, field).iter();
    let word = |row, field| serde_json::Value::get(row, field).unwrap().as_str().unwrap();
    let number = |row, field| serde_json::Value::get(row, field).unwrap().as_u64().unwrap();
    let found =
        rows("errors").map(|it| ((word(it, "routine"), word(it, "errno")), number(it, "calls")));
    assert_eq!(BTreeMap::from_iter(found), errors);
    let found = rows("io").map(|it| {
        ((word(it, "object"), word(it, "routine")), (number(it, "calls"), number(it, "bytes")))
    });
    assert_eq!(BTreeMap::from_iter(found), io);
    let writing_ns =
        rows("io").filter(|it| it["routine"] == "write").map(|it| number(it, "time_ns"));
    assert_eq!(writing_ns.sum::<u64>(), thread.total.routine("SYSCALL", "write").time_ns);
    let report = text(&run, &["--io", "--top", "0"]);
    assert!(report.contains("files/file 7") && report.contains("ENOTDIR"), "{report}");
}
