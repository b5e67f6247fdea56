//! The files of running processes, and of commands about to run.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ktau_symbols::{Binary, ElfFile, Error, find_note, launch_files, mapped_files};
use support::{Program, names, run};

/// A running `waits.c`, with the two addresses that it printed.
struct Waiting(Child, Vec<u64>);

impl Waiting {
    fn start(program: &Program) -> Self {
        let mut command = Command::new(&program.path);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let addresses = line.split(' ').map(|word| u64::from_str_radix(&word[2..], 16).unwrap());
        Self(child, addresses.collect())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.0.wait();
    }
}

#[test]
fn a_replaced_program_is_read_as_it_was_mapped() {
    let program = Program::compile("waits.c", &[]);
    let id = ElfFile::open(&program.path).unwrap().id();
    let process = Waiting::start(&program);
    fs::rename(&Program::compile("flow.c", &[]).path, &program.path).unwrap();

    let files = mapped_files(process.0.id()).unwrap();
    assert_eq!(files.iter().filter(|file| file.is_program).count(), 1);
    assert_eq!(files[0].path, program.path);
    let file = files[0].open().unwrap();
    assert_eq!(file.id(), id);
    assert_eq!(ElfFile::open(file.attach_path()).unwrap().id(), id);
    assert_eq!(names(&Binary::load(file).unwrap(), "w*"), [""; 0]);
}

#[test]
fn a_note_of_a_stripped_file_is_found_in_its_process() {
    for flags in [&["-pie"][..], &["-no-pie"], &["-static-pie"], &["-Wl,-z,noseparate-code"]] {
        let program = Program::compile("waits.c", flags);
        let symbols = run(Command::new("nm").arg(&program.path));
        let zeroed = symbols.lines().find_map(|line| line.strip_suffix(" B zeroed")).unwrap();
        let in_bss = u64::from_str_radix(zeroed, 16).unwrap() + 60000;
        program.objcopy(&["--strip-all"]);
        let process = Waiting::start(&program);

        let mapped = mapped_files(process.0.id()).unwrap().remove(0);
        let file = mapped.open().unwrap();
        let (address, descriptor) = find_note(&file, "test", 7).unwrap();
        assert_eq!(descriptor, b"abcd");
        assert_eq!(find_note(&file, "test", 8), None);
        assert_eq!(file.process_address(address, &mapped.mappings), Some(process.1[0]));
        assert_eq!(file.process_address(in_bss, &mapped.mappings), Some(process.1[1]));
        assert_eq!(file.process_address(address, &[]), None);
    }
}

#[test]
fn the_forecast_names_the_files_that_get_mapped() {
    let library = Program::compile("names.cpp", &["-shared", "-fpic", "-Wl,-soname,libdb.so.1"]);
    for tags in ["-Wl,--enable-new-dtags", "-Wl,--disable-new-dtags"] {
        let needed = library.path.to_str().unwrap();
        let flags = ["-Wl,--no-as-needed", needed, "-Wl,-rpath,$ORIGIN/lib", tags];
        let program = Program::compile("waits.c", &flags);
        fs::create_dir(program.path.with_file_name("lib")).unwrap();
        fs::copy(needed, program.path.with_file_name("lib/libdb.so.1")).unwrap();

        let files = launch_files(program.path.as_os_str()).unwrap();
        let forecast = [&files.program].into_iter().chain(&files.loader).chain(&files.libraries);
        let forecast: BTreeSet<_> = forecast.map(|file| file.path().to_owned()).collect();
        let process = Waiting::start(&program);
        let mapped = mapped_files(process.0.id()).unwrap().into_iter().map(|file| file.path);
        assert_eq!(forecast, mapped.collect());
        assert!(forecast.len() >= 5 && !files.is_script);
    }
}

#[test]
fn a_script_stands_for_its_interpreter() {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, "#! /bin/sh -e\ntrue\n").unwrap();
    let files = launch_files(script.path().as_os_str()).unwrap();
    assert!(files.is_script);
    assert_eq!(files.program.id(), launch_files("sh".as_ref()).unwrap().program.id());
    let missing = launch_files("ktau-no-such-program".as_ref());
    assert!(matches!(missing, Err(Error::NoSuchProgram { .. })));
}
