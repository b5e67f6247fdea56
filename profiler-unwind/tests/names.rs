//! Names frames from symbols, debug files and a debuginfod server.

mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use ktau_symbols::ElfFile;
use ktau_unwind::{AddressSpace, Debuginfod, Object};
use support::{Program, functions, path};

/// The functions below `main` at the first mark, each as `NAME FILE:LINE`.
fn places(program: &Program, debuginfod: &Debuginfod) -> Vec<String> {
    let names = functions(&program.start(&[]).run_to_mark().unwind(), debuginfod);
    assert!(names.iter().all(|name| name.object == program.path.to_str().unwrap()));
    let file = |path: &str| path.replace(env!("CARGO_MANIFEST_DIR"), "");
    names[2..].iter().map(|it| format!("{} {}:{}", it.name, file(&it.file), it.line)).collect()
}

const WITH_DEBUG_INFORMATION: [&str; 3] = [
    "left /tests/programs/calls.c:21",
    "inlined /tests/programs/calls.c:16",
    "leaf /tests/programs/calls.c:14",
];

/// Answers each request with `body`, or with 404, and passes on the request's first line.
fn serve(body: Option<Vec<u8>>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = sender.send(head[0].clone());
            let (status, body) = body.as_ref().map_or(("404 No", &[][..]), |body| ("200 OK", body));
            write!(stream, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(body).unwrap();
        }
    });
    (url, requests)
}

fn split_off_debug_file(program: &Program) -> Vec<u8> {
    program.run(&["objcopy", "--only-keep-debug", "--compress-debug-sections", "program", "debug"]);
    program.run(&["strip", "program"]);
    std::fs::read(program.directory.path().join("debug")).unwrap()
}

#[test]
fn debug_information_gives_files_lines_and_inlined_functions() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let program = Program::compile("calls.c", &[version]);
        assert_eq!(places(&program, &Debuginfod::default()), WITH_DEBUG_INFORMATION);
        split_off_debug_file(&program);
        program.run(&["objcopy", "--add-gnu-debuglink=debug", "program"]);
        assert_eq!(places(&program, &Debuginfod::default()), WITH_DEBUG_INFORMATION);
    }
}

#[test]
fn a_function_without_a_name_is_its_file_and_the_offset_of_its_start() {
    let program = Program::compile("calls.c", &[]);
    let symbols = program.run(&["nm", "program"]);
    let expected = ["_start", "main", "left", "leaf"].map(|name| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        format!("program+0x{};", line[..16].trim_start_matches('0'))
    });
    program.run(&["strip", "program"]);
    assert_eq!(path(&program.start(&[]).run_to_mark().unwind()), expected.concat());

    // Some tools remove the section headers too.
    let mut bytes = std::fs::read(&program.path).unwrap();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    std::fs::write(program.directory.path().join("bare"), bytes).unwrap();
    program.run(&["cp", "bare", "program"]);
    assert_eq!(path(&program.start(&[]).run_to_mark().unwind()), expected.concat());
}

#[test]
fn a_debug_file_is_downloaded_once_from_the_first_server_that_has_it() {
    let program = Program::compile("calls.c", &["-g", "-Wl,--build-id=0x0123abcd"]);
    let ((without, _), (with, requests)) =
        (serve(None), serve(Some(split_off_debug_file(&program))));
    let cache = program.directory.path().join("cache");
    for _ in 0..2 {
        let debuginfod = Debuginfod::new(&format!("{without} {with}"), Some(cache.clone()));
        assert_eq!(places(&program, &debuginfod), WITH_DEBUG_INFORMATION);
        assert_eq!(debuginfod.warnings(), [""; 0]);
    }
    assert_eq!(Vec::from_iter(requests.try_iter()), ["GET /buildid/0123abcd/debuginfo HTTP/1.1"]);
    assert!(cache.join("0123abcd/debuginfo").is_file());
}

#[test]
fn another_builds_debug_file_is_not_used_and_a_broken_server_is_named() {
    let program = Program::compile("calls.c", &["-s"]);
    let (wrong, _) =
        serve(Some(split_off_debug_file(&Program::compile("calls.c", &["-g", "-O1"]))));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let broken = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let debuginfod = Debuginfod::new(&format!("{broken} {wrong}"), None);
    assert!(places(&program, &debuginfod).iter().all(|place| place.starts_with("program+0x")));
    let warnings = debuginfod.warnings();
    assert!(warnings.len() == 1 && warnings[0].contains(&broken), "{warnings:?}");
}

#[test]
fn a_damaged_file_still_gives_frames_and_names() {
    let program = Program::compile("calls.c", &["-g"]);
    let mut tracee = program.start(&["large"]);
    let (registers, stack) = (tracee.run_to_mark().registers(), tracee.stack());
    let is_program = |(object, _): &(&std::sync::Arc<Object>, u64)| object.path() == program.path;
    let (_, bias) = tracee.space.objects().find(is_program).unwrap();
    let (intact, copy) =
        (std::fs::read(&program.path).unwrap(), program.path.with_extension("bad"));
    let mut random = 1_u64;
    for _ in 0..300 {
        let mut bytes = intact.clone();
        for _ in 0..100 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            bytes[(random >> 33) as usize % intact.len()] = (random >> 24) as u8;
        }
        std::fs::write(&copy, bytes).unwrap();
        let Ok(file) = ElfFile::open(&copy) else { continue };
        let mut space: AddressSpace = tracee.space.clone();
        let object = std::sync::Arc::new(Object::new(file));
        space.load(&object, bias);
        let unwound = ktau_unwind::Unwinder::default().unwind(&space, &registers, &stack);
        assert!(!unwound.frames.is_empty());
        for address in (0x1000..0x1600).step_by(40) {
            assert!(!object.names(address, &Debuginfod::default()).is_empty());
        }
    }
}
