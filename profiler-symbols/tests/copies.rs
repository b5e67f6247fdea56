//! Names and addresses that are not one to one.

mod support;

use std::fs;
use std::process::Command;

use ktau_symbols::{Binary, ElfFile, Refusal, Role};
use support::{Program, function, names, plan, run};

/// What each function that matches would be counted as, or why it would not be.
fn rows(binary: &Binary, pattern: &str) -> Vec<String> {
    let found = binary.find(&pattern.parse().unwrap()).unwrap();
    let row = |function: &ktau_symbols::Function| match (binary.plan(function), &function.source) {
        (Ok(_), None) => function.row_name(),
        (Ok(_), Some(source)) => format!("{} in {source}", function.row_name()),
        (Err(Refusal::Forwarder), _) => "forwarder".to_owned(),
        (Err(refusal), _) => panic!("{function:?}: {refusal}"),
    };
    let mut rows: Vec<_> = found.iter().map(row).collect();
    rows.sort();
    rows
}

/// Builds `program` with a script, from sources that are given by name and text.
fn build(sources: &[(&str, &str)], script: &str) -> Program {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in sources {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    run(Command::new("sh").args(["-ec", script]).current_dir(&directory));
    Program { path: directory.path().join("program"), directory }
}

#[test]
fn a_destructor_that_only_calls_another_is_left_out() {
    let shared = ["-O2", "-fPIC", "-shared"];
    let without_stubs = ["-O2", "-fPIC", "-shared", "-fno-plt"];
    for flags in [&["-O0"][..], &["-O2"], &shared, &without_stubs] {
        let binary = Program::compile("copies.cpp", flags).load();
        assert_eq!(rows(&binary, "Apart::~Apart"), ["Apart::~Apart", "forwarder"], "{flags:?}");
        assert_eq!(rows(&binary, "_ZN5ApartD0Ev"), ["Apart::~Apart (deleting)"]);
    }
}

#[test]
fn copies_share_a_row_unless_a_call_may_pass_through_two() {
    let binary = Program::compile("copies.cpp", &["-O2"]).load();
    assert_eq!(rows(&binary, "Inlined::~Inlined"), ["Inlined::~Inlined"; 2]);
    assert_eq!(rows(&binary, "Maybe::~Maybe"), ["Maybe::~Maybe", "Maybe::~Maybe (deleting)"]);
    assert_eq!(rows(&binary, "cloned"), ["cloned", "cloned", "forwarder"]);
    assert_eq!(rows(&binary, "split"), ["split.part.0"]);
    assert_eq!(function(&binary, "split.part.0").role, Role::Part);
}

#[test]
fn folded_functions_name_each_other() {
    let flags = ["-O2", "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"];
    let binary = Program::compile("copies.cpp", &flags).load();
    assert_eq!(rows(&binary, "rare"), ["rare (or often)"]);
    assert_eq!(rows(&binary, "often"), ["often (or rare)"]);
}

#[test]
fn an_indirect_function_is_its_implementations() {
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-fno-pie", "-no-pie"]] {
        let binary = Program::compile("copies.cpp", flags).load();
        assert_eq!(rows(&binary, "either"), ["either (or narrow)", "either (or wide)"]);
        assert_eq!(plan(&binary, "unknown"), Err(Refusal::IndirectFunction));
    }
}

#[test]
fn static_functions_of_one_name_are_told_apart() {
    let source = |user: &str| {
        format!(
            "static __attribute__((noipa)) int help(int n) {{ return n + *\"{user}\"; }} int {user}(int n) {{ return help(n); }}"
        )
    };
    let (first, second, third) = (source("a"), source("b"), source("c"));
    let sources = [
        ("one.c", &*first),
        ("two.c", &*second),
        ("more/two.c", &*third),
        ("main.c", "int help(void) { return 0; } int main(void) {}"),
    ];
    let program = build(&sources, "gcc -O2 -fno-ipa-icf one.c two.c more/two.c main.c -o program");
    let expected = ["help", "help in one.c", "help in two.c", "help in two.c#2"];
    assert_eq!(rows(&program.load(), "help"), expected);

    program.objcopy(&["--strip-debug"]);
    let mut found = rows(&program.load(), "help");
    found.dedup();
    assert_eq!(found.len(), 4, "{found:?}");
}

#[test]
fn an_outdated_version_says_so() {
    let source = r#"int old(int n) { return n + 1; } int new(int n) { return n + 2; }
        __asm__(".symver old, twice@V1; .symver new, twice@@V2");"#;
    let versions = "V1 { global: twice; local: *; }; V2 { global: twice; } V1;";
    let program = build(
        &[("a.c", source), ("versions", versions)],
        "gcc -O2 -shared -fPIC a.c -Wl,--version-script=versions -o program",
    );
    for _ in ["whole", "stripped"] {
        assert_eq!(rows(&program.load(), "twice"), ["twice", "twice@V1"]);
        assert_eq!(rows(&program.load(), "twice@V1"), ["twice@V1"]);
        program.objcopy(&["--strip-all"]);
    }
}

#[test]
fn mini_debug_info_names_a_stripped_files_functions() {
    let program = Program::compile("flow.c", &["-O2"]);
    let whole = program.load();
    program.objcopy(&["--only-keep-debug", "mini"]);
    program.objcopy(&["--strip-all"]);
    assert_eq!(names(&program.load(), "with_cold"), [""; 0]);
    run(Command::new("xz").arg("mini").current_dir(&program.directory));
    let packed = program.directory.path().join("mini.xz");
    let with_section = |bytes: &[u8]| {
        fs::write(&packed, bytes).unwrap();
        program.objcopy(&["--add-section", ".gnu_debugdata=mini.xz", "packed"]);
        Binary::load(ElfFile::open(program.path.with_file_name("packed")).unwrap()).unwrap()
    };
    let bytes = fs::read(&packed).unwrap();
    let binary = with_section(&bytes);
    assert_eq!(plan(&binary, "with_cold").unwrap(), plan(&whole, "with_cold").unwrap());
    assert_eq!(binary.name_at(function(&whole, "with_cold").address), Some("with_cold"));
    assert_eq!(names(&with_section(&bytes[..bytes.len() / 2]), "with_cold"), [""; 0]);
}
