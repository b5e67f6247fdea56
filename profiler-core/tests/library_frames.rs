//! Which frames get the cost of the standard libraries, and the summary that shows them.

use ktau_core::format::summary;
use ktau_core::model::library_frames::Frames;
use ktau_fixtures::{Fixture, KernelSpan};

/// The frame that ends up with the cost of a stack. `NAME in FILE` is a Python function.
fn holder(stack: &[&str]) -> String {
    let mut profile = Fixture::new("run").stack(stack, 1, &[]).finish();
    let thread = &mut profile.threads[0];
    for function in &mut thread.stacks.as_mut().unwrap().tree.functions {
        if let Some((name, file)) = function.name.clone().split_once(" in ") {
            (function.name, function.file) = (name.into(), file.into());
        }
    }
    let tree = Frames::Program.of(thread);
    assert_eq!(tree.total(), thread.shown_tree().total());
    let node = tree.nodes.iter().find(|node| node.own.samples == 1).unwrap();
    tree.functions[node.function as usize].name.clone()
}

#[test]
fn the_innermost_function_of_the_program_gets_the_cost() {
    assert_eq!(holder(&["main", "log", "fputs@/lib/libc.so.6", "write@/lib/libc.so.6"]), "log");
    assert_eq!(holder(&["main", "qsort@/lib/libc.so.6", "compare"]), "compare");
    assert_eq!(holder(&["main", "sqlite3_step@/lib/libsqlite3.so.0"]), "sqlite3_step");
    assert_eq!(holder(&["main", "save", "__libc_write"]), "save");
    assert_eq!(holder(&["app::save", "std::fs::write", "write@/lib/libc.so.6"]), "app::save");
    assert_eq!(
        holder(&["runtime.goexit", "main.save", "os.WriteFile", "syscall.write"]),
        "main.save"
    );
    assert_eq!(
        holder(&["step", "PMPI_Wait@/lib/libmpi.so.40", "opal_progress@/lib/libopen-pal.so"]),
        "PMPI_Wait"
    );
    let eval = "_PyEval_EvalFrameDefault@/usr/bin/python3.11";
    let python = [eval, "get in /srv/app.py", eval, "send in /usr/lib/python3.11/socket.py", eval];
    assert_eq!(holder(&python), "get");
    assert_eq!(holder(&python[2..]), "send");
}

#[test]
fn a_stack_in_libraries_alone_keeps_its_frames() {
    assert_eq!(holder(&["[unknown]", "write@/lib/libc.so.6"]), "write");
    assert_eq!(holder(&["runtime.goexit", "runtime.gcBgMarkWorker"]), "runtime.gcBgMarkWorker");
}

#[test]
fn the_summary_names_the_busiest_function_and_marks_what_was_sampled() {
    let mut fixture = Fixture::new("run");
    fixture.stack(&["main", "idle"], 0, &[KernelSpan::blocked_in("futex", 900_000_000)]);
    fixture.stack(&["main", "copy", "memcpy@/lib/libc.so.6"], 8, &[]).stack(&["[unknown]"], 1, &[]);
    let text = summary::render(&fixture.finish());
    let first = text.lines().nth(2).unwrap();
    assert!(first.trim_start().starts_with("~8.00 ms") && first.ends_with("copy"), "{text}");
    assert!(text.contains("Only 90.0% of the stacks") && !text.contains("memcpy"), "{text}");
}
