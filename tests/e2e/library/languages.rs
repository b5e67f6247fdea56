//! The examples in Rust, C, C++ and Fortran, built as their comments say.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use ktau_tests::{Finished, Function, Lab, Process, Report, built, lab, require_programs, shell};
use serde_json::json;

use super::{CHECKOUT, by_itself, function_names, named};

const STRICT: &str = "-O1 -Wall -Wextra -Werror";

/// Installs the library in the lab and runs a script there. `$examples` is the folder of examples,
/// and `$ktau` has the compiler's options.
#[track_caller]
pub(super) fn build(lab: &Lab, script: &str) -> Finished {
    let preamble = r#"set -e; "$client/package/install.sh" "$PWD/prefix" "$(dirname "$library")"
        export PKG_CONFIG_PATH="$PWD/prefix/lib/pkgconfig"; examples="$client/examples"
        ktau="$(pkg-config --cflags --libs ktau) -Wl,-rpath,$PWD/prefix/lib""#;
    let mut script = shell(&format!("{preamble}\n{script}"));
    script.env("client", format!("{CHECKOUT}/profiler-client")).env("library", built("libktau.so"));
    Process::run(script.current_dir(lab.directory())).success()
}

pub(super) fn program(lab: &Lab, name: &str) -> Command {
    let mut command = Command::new(lab.path(name));
    command.current_dir(lab.directory());
    command
}

#[test]
fn rust_measures_closures_and_counts_allocations() {
    let query = Command::new(built("examples/query"));
    let output = |pure: &str, fill: &str| {
        let allocated = "Some((3, 300)) allocated";
        format!(
            "pure: {pure} system calls\nfill: {fill} system calls, {allocated}\n3 calls, {fill} system calls\n"
        )
    };
    assert_eq!(Process::run(&query).success().stdout, output("None", "None"));
    let run = lab!().launch(&query);
    assert_eq!(run.ktaud.stdout, output("Some(0)", "Some(3)"));
    run.report.assert_work("fill", 3, 3);
    assert_eq!(run.report.function("fill").more["kind"], "wrapper");
    assert_eq!(named(run.report.thread_with("fill"), "labels", "scalar")["calls"], 3);
    assert!(run.text().contains("examples/query.rs:10"));
}

#[test]
fn c_has_tags_controls_and_queries() {
    require_programs!("pkg-config");
    let lab = lab!();
    build(&lab, &format!("cc {STRICT} $examples/c/features.c $ktau -pthread -o features"));
    let tree = "1 main: 1 calls, 1 threads, open\n2 blur: 8 calls, 2 threads\n1 blur: 1 calls, 2 threads\n";
    let alone = Process::run(&program(&lab, "features")).success();
    assert_eq!(alone.stdout, format!("system calls: not measured\n{tree}"));
    alone.assert_mentions(&["kernel not measured", "[avx2]", "[1 error]"]);

    let run = lab.launch(&program(&lab, "features"));
    assert_eq!(run.ktaud.stdout, format!("system calls: 3\n{tree}"));
    assert_eq!(run.report.warnings, [""; 0]);
    run.report.thread_named("the worker with a long name").assert_work("blur", 1, 3);
    let main = run.report.thread_with("main");
    assert_eq!(function_names(main), ["blur", "main"]);
    main.assert_work("blur", 8, 24);
    assert_eq!(main.total.getppids(), 27);
    assert_eq!(main.function("main").more["kind"], "general");
    assert_eq!(main.function("blur").more["errors"], 1);
    assert_eq!(main.function("blur").more["labels"], json!(["scalar", "avx2", "threads"]));
    for (label, calls) in [("scalar", 6), ("avx2", 2), ("threads", 1)] {
        let label = named(main, "labels", label);
        assert_eq!(label["calls"], calls);
        assert_eq!(label["total"]["groups"]["SYSCALL"]["calls"], 2 * calls);
    }
    let width = named(main, "user_events", "width");
    let figures = ["count", "min", "max", "mean"].map(|figure| width[figure].as_f64());
    assert_eq!(figures, [8.0, 1.0, 8.0, 4.5].map(Some));
    assert_eq!(main.more["metadata"]["filter"], "gaussian");
}

#[test]
fn cpp_has_scopes_and_allocation_counts_through_cmake() {
    require_programs!("cmake", "make", "pkg-config");
    let lab = lab!();
    let configure = format!(
        "cmake -S $examples/cpp -B . -DCMAKE_PREFIX_PATH=$PWD/prefix '-DCMAKE_CXX_FLAGS={STRICT}'"
    );
    let symbols = build(&lab, &format!("{configure} >&2; make >&2; nm stages_disabled")).stdout;
    assert!(!symbols.contains("ktau"), "{symbols}");
    let report = lab.launch(&program(&lab, "stages")).report;
    report.assert_work("stage 0", 2, 2);
    for report in [report, by_itself(&lab, &mut program(&lab, "stages_static")).1] {
        let main = report.thread_with("stage 0");
        let load = "void Image::load(size_t)";
        assert_eq!(function_names(main), ["flush", "flush", "stage 0", "stage 1", load]);
        let sites = main.more["allocation_sites"].as_array().unwrap();
        let sites: Vec<_> =
            sites.iter().map(|site| json!([site["line"], site["count"], site["bytes"]])).collect();
        assert!(
            sites.contains(&json!([16, 3, 3000])) && sites.contains(&json!([23, 3, 15000])),
            "{sites:?}"
        );
    }
    let text = Process::run(ktau_tests::ktau(&["report"]).arg(lab.path("own"))).success().stdout;
    assert!(text.contains("Counter allocated_bytes") && text.contains("10,000  stage 0"), "{text}");
}

#[test]
fn compiled_out_there_is_no_code_and_no_library() {
    require_programs!("pkg-config", "nm");
    let script = format!(
        "for example in c/features.c tau/solver.c; do for compiler in cc 'c++ -x c++'; do
            $compiler {STRICT} -O0 -DKTAU_DISABLE -I prefix/include $examples/$example -pthread -o out
            ./out >&2; nm out
        done; done"
    );
    let symbols = build(&Lab::default(), &script).stdout;
    let is_ours = |line: &&str| line.contains("ktau");
    assert_eq!(symbols.lines().filter(is_ours).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_header_declares_what_the_library_exports() {
    require_programs!("pkg-config", "nm");
    let lab = Lab::default();
    let names = |script: &str| -> BTreeSet<String> {
        let text = build(&lab, script).stdout;
        let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        words
            .filter(|word| word.starts_with("ktau_") && !word.ends_with('_'))
            .map(str::to_owned)
            .collect()
    };
    let header = "cc -std=c99 -pedantic -Werror -x c prefix/include/ktau/tau_library.h";
    let mut declared = names(&format!(
        "{header} -fsyntax-only; {header} -E -P | sed 's/\\(struct\\|enum\\) [a-z_]*//g'"
    ));
    declared.remove("ktau_region");
    assert_eq!(declared, names("nm -D --defined-only prefix/lib/libktau.so"));
}

#[test]
fn compiler_hooks_name_functions_across_dlclose() {
    require_programs!("pkg-config");
    let lab = lab!();
    build(
        &lab,
        "for work in encode decode; do
            cc -finstrument-functions -shared -fPIC -DWORK=$work $examples/hooks/plugin.c -o $work.so
        done
        c++ -O2 -finstrument-functions -fPIE -pie $examples/hooks/host.cpp $ktau -ldl -o host",
    );
    let mut host = program(&lab, "host");
    host.args(["./encode.so", "./decode.so", "./encode.so"]);
    let launched = lab.launch_unharmed(&host).success().report;
    launched.assert_work("encode", 4, 4);
    for report in [launched, by_itself(&lab, &mut host).1] {
        let calls = |name: &str| {
            let functions = report.thread_with("main").functions.iter();
            functions
                .filter(|function| function.name.contains(name))
                .map(|function| function.calls)
                .collect::<Vec<_>>()
        };
        let names = ["encode", "decode", "app::run_plugin", "app::factorial<int>"];
        assert_eq!(names.map(calls), [[4], [2], [3], [5]]);
        assert_eq!(report.function("run").calls, 3);
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn compiler_hooks_work_in_a_child_that_was_forked_with_the_loader_locked() {
    let lab = lab!();
    let script = "echo 'int getppid(void); void in_library(void) { getppid(); }' |
        cc -xc -finstrument-functions -shared -fPIC -o library.so -";
    Process::run(ktau_tests::shell(script).current_dir(lab.directory())).success();
    let report =
        lab.launch(&ktau_tests::workload("hooked_fork", &[&lab.path("library.so")])).report;
    report.assert_work("in_library", 1, 1);
    assert_eq!(report.function("in_program").total.getppids(), 3);
}

#[test]
fn compiler_hooks_name_functions_of_static_programs() {
    let lab = lab!();
    let script = r#"echo 'void work(void) {} int main(void) { work(), work(); }' |
        cc -xc -finstrument-functions $1 - -xnone "$0" -o static"#;
    for layout in ["-static", "-static-pie", "-no-pie"] {
        let mut compile = ktau_tests::shell(script);
        compile.arg(ktau_tests::built("libktau.a")).arg(layout).current_dir(lab.directory());
        Process::run(&compile).success();
        lab.launch(&program(&lab, "static")).report.assert_work("work", 2, 0);
    }
}

#[test]
fn programs_for_tau_compile_unchanged() {
    require_programs!("pkg-config");
    let lab = lab!();
    let source = format!("{STRICT} $examples/tau/solver.c $ktau");
    build(&lab, &format!("cc {source} -o solver; c++ -x c++ {source} -o solver++"));
    lab.launch(&program(&lab, "solver++")).report.assert_work("relax void (int)", 2, 2);

    let (_, report) = by_itself(&lab, program(&lab, "solver").env("TAU_CALLPATH_DEPTH", "2"));
    let main = report.thread_with("main");
    assert_eq!(
        function_names(main),
        ["main", "relax void (int)", "set up", "sweep[0]", "sweep[1]", "write"]
    );
    assert_eq!(named(main, "user_events", "residual")["deviation"], 2.0);
    assert_eq!(
        named(main, "user_events", "bytes : main => sweep[1] => relax void (int)")["count"],
        1
    );
    assert_eq!(main.more["metadata"]["solver"], "jacobi");
    let file = fs::read_to_string(lab.path("own/profile.3.0.0")).unwrap();
    assert_eq!(file.lines().map(|line| line.matches("=>").count()).max(), Some(1), "{file}");
}

#[test]
fn perfstubs_finds_the_preloaded_library() {
    require_programs!("pkg-config");
    let lab = lab!();
    build(&lab, &format!("cc {STRICT} $examples/perfstubs/stubs.c -ldl -o stubs"));
    let mut stubs = Command::new("env");
    stubs.arg(format!("LD_PRELOAD={}", lab.path("prefix/lib/libktau.so"))).arg(lab.path("stubs"));
    let report = lab.launch(&stubs).report;
    assert_eq!(function_names(report.thread_with("put")), ["close", "put", "step[0]", "step[1]"]);
    report.assert_work("put", 2, 2);
    assert_eq!(report.function("put").more["line"], 42);
    assert_eq!(named(report.thread_with("put"), "user_events", "bytes")["sum"], 200.0);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn fortran_has_a_module() {
    require_programs!("pkg-config", "gfortran");
    let lab = lab!();
    let sources = "$(pkg-config --variable=fortran_module ktau) $examples/fortran/heat.f90";
    build(&lab, &format!("gfortran -std=f2008 {STRICT} {sources} $ktau -o heat"));
    let report = lab.launch_unharmed(&program(&lab, "heat")).success().report;
    let main = report.thread_with("sweep");
    main.assert_work("sweep", 20, 0);
    assert_eq!(named(main, "labels", "array syntax")["calls"], 20);
    assert_eq!(named(main, "user_events", "heat")["count"], 20);
}

/// Calls, polls, getppid calls with callees, and suspended time, over all threads.
fn async_figures(report: &Report, name: &str) -> [u64; 4] {
    let sum = |figure: &dyn Fn(&Function) -> u64| {
        report.sum(|thread| thread.find(name).map_or(0, figure))
    };
    let more = |key: &str| sum(&|function| function.more[key].as_u64().unwrap());
    [
        sum(&|function| function.calls),
        more("polls"),
        sum(&|function| function.total.getppids()),
        more("suspended_ns"),
    ]
}

#[test]
fn tasks_and_spans_borrow_nothing_from_their_workers() {
    let lab = lab!();
    let run = lab.launch(&Command::new(built("examples/tasks")));
    assert!(run.text().contains("Async functions"));
    let report = run.report;
    // A worker that is held up may find a timer over at its first poll, so only these are sure.
    for (name, getppids) in
        [("Client::wait", 10), ("busy", 1000), ("cancelled", 3), ("request", 10)]
    {
        let [calls, polls, made, _] = async_figures(&report, name);
        assert_eq!((calls, made), (1, getppids), "{name}");
        assert!(polls > 1, "{name}");
    }
    let [.., suspended_ns] = async_figures(&report, "Client::wait");
    let running_ns =
        report.sum(|thread| thread.find("Client::wait").map_or(0, |it| it.total.wall_ns));
    assert!(suspended_ns > 0 && suspended_ns + running_ns >= 199_000_000);
    assert_eq!(async_figures(&report, "Client::prepare"), [10, 0, 10, 0]);
    assert_eq!(async_figures(&report, "decode"), [5, 0, 10, 0]);
    assert!(
        report.threads.iter().flat_map(|thread| &thread.functions).all(|function| !function.open)
    );
    assert_eq!(report.warnings, [""; 0]);
}
