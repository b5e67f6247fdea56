//! Names and addresses that are not one to one: each count is right, or its row says what it holds.

use std::fs;
use std::process::Command;

use ktau_tests::{Lab, Process, Report, lab, shell};

use super::{launch_unharmed, probing};

const PROLOGUE: &str = "#include <unistd.h>\n#define KEEP __attribute__((noipa))\n";

/// Runs a script that builds `app` from these files.
fn build(lab: &Lab, files: &[(&str, &str)], script: &str) -> Command {
    for (name, text) in files {
        fs::write(lab.path(name), [PROLOGUE, text].concat()).unwrap();
    }
    Process::run(shell(script).current_dir(lab.directory())).success();
    Command::new(lab.path("app"))
}

/// Each row as `NAME FILE: CALLS`.
fn rows(report: &Report) -> Vec<String> {
    let mut rows = Vec::new();
    for row in &report.threads[0].functions {
        let file = row.more["file"].as_str().unwrap_or_default();
        rows.push(format!("{}: {}", [&row.name, file].join(" ").trim_end(), row.calls));
    }
    rows.sort();
    rows
}

#[test]
fn destructors_folded_functions_and_split_ones() {
    let lab = lab!();
    let source = r#"
        volatile int sink;
        struct Node { __attribute__((noinline)) virtual ~Node(); };
        Node::~Node() { sink = getppid(); }
        KEEP void destroy(Node *node) { delete node; }
        extern "C" KEEP void first(int n) { sink += 5 * n; }
        extern "C" KEEP void second(int n) { sink += 5 * n; }
        KEEP static void rest() __asm__("commit.part.0");
        static void rest() { getppid(), getppid(); }
        int main() {
            for (int n = 0; n < 7; n++) destroy(new Node);
            { Node on_the_stack; }
            first(1), second(2), second(3);
            rest(), rest();
        }"#;
    let script = "g++ -O2 -ffunction-sections -fuse-ld=gold -Wl,--icf=all app.cc -o app";
    let app = build(&lab, &[("app.cc", source)], script);
    let report = launch_unharmed(&lab, &["Node::~Node", "first", "commit"], &app).report;
    assert_eq!(rows(&report), ["Node::~Node: 8", "commit.part.0: 2", "first (or second): 3"]);
    report.assert_work("Node::~Node", 8, 8);
    assert_eq!(report.warnings_about("has split"), 1);
    assert_eq!(report.warnings_about("not probed"), 0);
}

#[test]
fn namesakes_in_source_files_and_libraries_have_their_own_rows() {
    let lab = lab!();
    let unit = |name: &str, calls: u32| {
        format!(
            "static KEEP void step(void) {{ getppid(); }}
             void {name}(void) {{ for (int n = 0; n < {calls}; n++) step(); }}"
        )
    };
    let main = "void a(void), b(void), c(void), d(void); int main(void) { a(), b(), c(), d(); }";
    let units = [unit("a", 1), unit("b", 2), unit("c", 4), unit("d", 8)];
    let files = [("a.c", &*units[0]), ("b.c", &units[1]), ("c.c", &units[2]), ("d.c", &units[3])];
    let script = r#"for name in c d; do cc -O2 -fPIC -shared $name.c -o libunit$name.so; done
        cc -O2 main.c a.c b.c -L. -lunitc -lunitd -Wl,-rpath,"$PWD" -o app"#;
    let app = build(&lab, &[&files[..], &[("main.c", main)]].concat(), script);
    let run = launch_unharmed(&lab, &["step"], &app);
    assert_eq!(rows(&run.report), ["step a.c: 1", "step b.c: 2"]);
    run.ktaud.assert_mentions(&["step (a.c)", "step (b.c)"]);
    assert!(run.text().contains("step (b.c)"), "{}", run.text());
    let report = launch_unharmed(&lab, &["libunit*:step"], &app).report;
    assert_eq!(rows(&report), ["step libunitc.so: 4", "step libunitd.so: 8"]);
}

#[test]
fn an_indirect_function_of_libc_is_counted() {
    let lab = lab!();
    let source = r#"#include <string.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            char text[300] = {0};
            memset(text, 'x', 299);
            for (int n = 0; n < atoi(words[1]); n++) count += strnlen(text, n);
            return count == 0;
        }"#;
    let mut app = build(&lab, &[("app.c", source)], "cc -O1 -fno-builtin app.c -o app");
    let report = launch_unharmed(&lab, &["libc:strnlen"], app.arg("250")).report;
    assert_eq!(rows(&report), ["strnlen: 250"]);
    assert_eq!(report.losses["probe_exits_unpaired"], 0);
}

#[test]
fn a_request_that_is_refused_whole_is_an_error_and_one_reason_is_given_once() {
    let lab = lab!();
    let source = r#"
        #define BROKEN(name) __asm__(".type " #name ",@function\n" #name ": .byte 6\n.size " #name ",1");
        BROKEN(broken_1) BROKEN(broken_2) BROKEN(broken_3)
        int main(void) { getppid(); }"#;
    let app = build(&lab, &[("app.c", source)], "cc app.c -o app");
    let refusal = probing(&lab, &["broken_*"]).launch(&app).process.finish();
    assert_eq!(refusal.status, 125);
    refusal.assert_mentions(&["nothing that was asked for can be probed", "broken_2"]);

    let run = launch_unharmed(&lab, &["broken_*", "main"], &app);
    run.report.assert_work("main", 1, 1);
    assert_eq!(run.ktaud.stderr.matches("not probed").count(), 1, "{}", run.ktaud.stderr);
}

#[test]
fn a_program_of_another_machine_is_refused_as_that() {
    let lab = lab!();
    let script =
        "printf '.globl _start\n_start: hlt\n' | as --32 -o app.o && ld -m elf_i386 app.o -o app";
    let refusal = probing(&lab, &["_start"]).launch(&build(&lab, &[], script)).process.finish();
    assert_eq!(refusal.status, 125);
    refusal.assert_mentions(&["not 64-bit x86 code"]);
}
