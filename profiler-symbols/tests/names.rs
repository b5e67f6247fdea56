//! Symbols, patterns, debug files and static probes.

mod support;

use std::fs;
use std::path::Path;

use ktau_symbols::{Binary, ElfFile, Error, NameCache, Root};
use support::{Program, function, names, plan};

#[test]
fn cpp_names_are_bare_unless_overloaded() {
    let binary = Program::compile("names.cpp", &[]).load();
    assert_eq!(names(&binary, "db::open"), ["db::open(char const*)", "db::open(int)"]);
    assert_eq!(names(&binary, "db::open(int)"), ["db::open(int)"]);
    assert_eq!(names(&binary, "_ZN2db4openEi"), ["db::open(int)"]);
    assert_eq!(names(&binary, "db::take(db::Lock&)"), ["db::take"]);
    assert_eq!(names(&binary, "*Lock*"), [""; 0]);
    assert_eq!(names(&binary, "db::name"), ["db::name"]);
    assert_eq!(names(&binary, "db::twice*"), ["db::twice<int>"]);
    assert_eq!(names(&binary, "db::Table::*"), ["db::Table::Table", "db::Table::operator[]"]);
    assert_eq!(names(&binary, "db::Table::operator[]").len(), 1);
}

#[test]
fn rust_names_have_no_hash() {
    let binary = Program::compile("names.rs", &["-O"]).load();
    let found = names(&binary, "*names::store::Table*::load");
    assert_eq!(found.len(), 1);
    assert!(plan(&binary, &found[0]).is_ok());
    assert_eq!(names(&binary, "names::main"), ["names::main"]);
}

#[test]
fn aliases_come_once_under_the_name_asked_for() {
    let binary = Program::compile("flow.c", &["-O2"]).load();
    assert_eq!(names(&binary, "work*"), ["work"]);
    assert_eq!(names(&binary, "work_*"), ["work_alias"]);
    assert_eq!(function(&binary, "work").row_name(), "work (or work_alias)");
    assert_eq!(names(&binary, "with_cold*"), ["with_cold"]);
    let error = binary.find(&"thruogh_table".parse().unwrap()).unwrap_err().to_string();
    assert!(error.ends_with("did you mean `through_table`?"), "{error}");
}

#[test]
fn a_debug_link_is_followed_only_to_the_same_build() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = Program::compile("flow.c", &["-O2", build_id]);
        let unstripped = plan(&program.load(), "with_cold");
        program.objcopy(&["--only-keep-debug", "program.debug"]);
        program.objcopy(&["--strip-all", "--add-gnu-debuglink=program.debug"]);
        assert_eq!(plan(&program.load(), "with_cold"), unstripped);

        let other = Program::compile("flow.c", &["-O1", build_id]);
        fs::copy(&other.path, program.path.with_extension("debug")).unwrap();
        let error = program.load().find(&"with_cold".parse().unwrap()).unwrap_err();
        assert!(matches!(error, Error::NoSymbols { .. }), "{error}");
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_under_another_root() {
    let program = Program::compile("flow.c", &["-O2", "-Wl,--build-id=0xabcdef01"]);
    program.objcopy(&["--only-keep-debug", "symbols"]);
    program.objcopy(&["--strip-all"]);
    let error = program.load().find(&"work".parse().unwrap()).unwrap_err().to_string();
    assert!(error.ends_with("/usr/lib/debug/.build-id/ab/cdef01.debug"), "{error}");

    let directory = program.directory.path().join("usr/lib/debug/.build-id/ab");
    fs::create_dir_all(&directory).unwrap();
    std::os::unix::fs::symlink("/symbols", directory.join("cdef01.debug")).unwrap();
    let root = Root::at(program.directory.path()).unwrap();
    let binary = Binary::load(ElfFile::open_in(&root, Path::new("/program")).unwrap()).unwrap();
    assert!(plan(&binary, "work").is_ok());
}

#[test]
fn hook_addresses_get_names_from_the_same_build_only() {
    let program = Program::compile("names.cpp", &["-Wl,--build-id=0x01020304"]);
    let address = function(&program.load(), "db::take").address;
    let mut cache = NameCache::default();
    assert_eq!(cache.name(&program.path, &[1, 2, 3, 4], address).unwrap(), "db::take");
    assert_eq!(cache.name(&program.path, &[1, 2, 3, 5], address), None);
    assert_eq!(cache.name(&program.path, &[], address), None);
    fs::remove_file(&program.path).unwrap();
    assert_eq!(cache.name(&program.path, &[1, 2, 3, 4], address + 1).unwrap(), "db::take");
    assert_eq!(cache.name(&program.path, &[1, 2, 3, 4], 1 << 40), None);
}

#[test]
fn static_probes_give_every_site_and_the_semaphore() {
    for layout in ["-pie", "-no-pie"] {
        let program = Program::compile("waits.c", &[layout]);
        let (file, bytes) =
            (ElfFile::open(&program.path).unwrap(), fs::read(&program.path).unwrap());
        let probe = file.static_probe("query-start").unwrap();
        assert_eq!(probe, file.static_probe("shop:query__start").unwrap());
        assert_eq!(probe.sites.len(), 2);
        assert_eq!(probe.sites[0].offset + 1, probe.sites[1].offset);
        for site in probe.sites {
            assert_eq!(bytes[site.offset as usize], 0x90);
            assert_eq!(bytes[site.semaphore_offset.unwrap() as usize..][..2], [0x34, 0x12]);
        }
        assert_eq!(file.static_probe("bank:done").unwrap().sites[0].semaphore_offset, None);
        let message = |name| file.static_probe(name).unwrap_err().to_string();
        assert!(message("done").ends_with("did you mean `bank:done` or `shop:done`?"));
        assert!(message("query_start").ends_with("did you mean `query__start`?"));
    }
}
