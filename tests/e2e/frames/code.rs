//! Code that comes and goes, lies in another root, or is gone from the disk.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, lab, shell, workload, workload_path};

use super::launch;

/// A library whose `run` calls getppid so often, in a function of this name.
///
/// An `int` would be the upper half of a word that looks like a pointer. Each call would then have a
/// new stack until ktaud had unwound three, and the count would depend on how soon that is.
fn plugin(lab: &Lab, name: &str, count: u32) -> String {
    let (source, library) = (lab.path(&format!("{name}.c")), lab.path(&format!("{name}.so")));
    let text = format!(
        "#include <unistd.h>\n\
         void {name}(void) {{ for (long i = 0; i < {count}; i++) getppid(); }}\n\
         void run(void) {{ {name}(); }}\n"
    );
    fs::write(&source, text).unwrap();
    Process::run(Command::new("cc").args(["-g", "-shared", "-fPIC", &source, "-o", &library]))
        .success();
    library
}

#[test]
fn libraries_that_take_each_others_place_keep_their_names_files_and_lines() {
    let lab = lab!();
    let libraries = [plugin(&lab, "first", 3000), plugin(&lab, "other", 5000)];
    let paths = [&libraries[..], &libraries].concat().join(":");
    let stacks = launch(&lab, &workload("frames", &["plugins", &paths])).report.threads[0].stacks();
    assert_eq!(["first", "other"].map(|it| stacks.getppids_in(it)), [6000, 10_000]);
    let first = stacks.function("first");
    assert_eq!(
        (&first.object, &first.file),
        (&Some(lab.path("first.so")), &Some(lab.path("first.c")))
    );
    assert_eq!(first.line, Some(2));
}

#[test]
fn a_program_that_was_replaced_on_disk_keeps_its_names() {
    let lab = lab!();
    let mut target = Process::serving(&lab.public(&workload("frames", &["serve"])));
    fs::remove_file(lab.path("frames")).unwrap();
    fs::copy(workload_path("unlinked"), lab.path("frames")).unwrap();
    let session = lab.ktaud(&["--stacks"]).attach(&[target.pid()]);
    target.request(100);
    let report = session.detach().report;
    assert_eq!(report.thread(target.pid()).stacks().getppids_in("ask"), 100);
}

#[test]
fn a_program_in_a_container_is_read_from_its_own_root() {
    let lab = lab!();
    let inside = lab.path("inside");
    fs::create_dir(&inside).unwrap();
    let script = format!(
        "exec unshare --mount --pid --fork sh -c \
         'mount -t tmpfs none {inside} && cp {} {inside}/app && exec {inside}/app serve'",
        workload_path("frames").display()
    );
    let mut session = lab.ktaud(&["--stacks"]).launch(&shell(&script));
    session.process.await_stdout("ready");
    session.process.request(100);
    session.snapshot(|report| report.threads.iter().any(|thread| thread.total.getppids() >= 100));
    let stacks = session.finish().success().report.thread_named("app").stacks();
    assert_eq!(stacks.getppids_in("ask"), 100);
    assert_eq!(stacks.function("ask").object, Some(format!("{inside}/app")));
}

#[test]
fn short_processes_have_whole_stacks_and_their_command_lines() {
    let lab = lab!();
    let script = shell("for n in $(seq 50); do /bin/true $n '' 'a b'; done; /bin/true $(seq 9000)");
    for option in ["--stacks", "--no-stacks"] {
        let report = lab.ktaud(&[option]).launch(&script).finish().success().report;
        let short = report.threads.iter().filter(|thread| thread.name == "true");
        let mut lines: Vec<Vec<String>> = short
            .map(|thread| serde_json::from_value(thread.more["command_line"].clone()).unwrap())
            .collect();
        let long = lines.pop().unwrap();
        assert_eq!((&long[1000][..], &long[long.len() - 1][..]), ("1000", "..."));
        let expected = (1..=50).map(|n| ["/bin/true", &n.to_string(), "", "a b"].map(String::from));
        assert_eq!(lines, Vec::from_iter(expected));
        if option == "--stacks" {
            assert!(report.whole_share() > 0.99, "{}", report.whole_share());
        } else {
            assert!(report.threads.iter().all(|thread| thread.more["stacks"].is_null()));
        }
    }
}
