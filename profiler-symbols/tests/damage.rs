//! Damaged files give errors, never a panic, a hang or a signal.

mod support;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use ktau_symbols::{Binary, ElfFile, Error, Mapping, Refusal, launch_files};
use support::{Program, plan, run};

/// Asks a file everything, and says whether its symbols loaded.
fn exercise(path: &Path) -> bool {
    let _ = launch_files(path.as_os_str());
    let Ok(file) = ElfFile::open(path) else { return false };
    let _ = (file.build_id(), file.static_probe("done"));
    let everything = [Mapping { start: 0, end: u64::MAX, offset: 0, executable: true }];
    let _ = file.process_address(0x1000, &everything);
    let Ok(binary) = Binary::load(file) else { return false };
    let _ = binary.find(&"absent".parse().unwrap());
    for function in binary.matching(&"*".parse().unwrap()) {
        let _ = binary.name_at(function.address);
        if let Ok(plan) = binary.plan(&function) {
            assert_eq!(plan.points.iter().filter(|point| point.enters).count(), 1);
        }
    }
    true
}

/// Set `KTAU_MUTATIONS` for a longer search.
#[test]
fn seeded_mutations_never_panic() {
    let rounds = std::env::var("KTAU_MUTATIONS").map_or(500, |rounds| rounds.parse().unwrap());
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    for source in ["flow.c", "names.cpp", "waits.c", "copies.cpp"] {
        // Without padding between segments, more mutations land on something.
        let program = Program::compile(source, &["-O2", "-Wl,-z,noseparate-code,-z,norelro"]);
        let original = fs::read(&program.path).unwrap();
        let file = File::options().write(true).open(&program.path).unwrap();
        let mut loaded = 0;
        for _ in 0..rounds {
            let mut bytes = original.clone();
            for _ in 0..=random(24) {
                let at = random(bytes.len() - 8);
                let extreme = [0, 1, 1 << 31, 1 << 63, u64::MAX - 8, u64::MAX][random(6)];
                match random(2) {
                    0 => bytes[at] = random(256) as u8,
                    _ => bytes[at & !7..][..8].copy_from_slice(&extreme.to_le_bytes()),
                }
            }
            file.write_all_at(&bytes, 0).unwrap();
            loaded += usize::from(exercise(&program.path));
        }
        assert!(loaded > rounds / 2 && loaded < rounds, "{loaded} of {rounds} loaded");
    }
}

#[test]
fn truncation_after_loading_is_a_refusal() {
    let program = Program::compile("flow.c", &["-O2"]);
    let binary = program.load();
    File::options().write(true).open(&program.path).unwrap().set_len(100).unwrap();
    assert_eq!(plan(&binary, "work"), Err(Refusal::NotCode));
    assert!(matches!(ElfFile::open(&program.path), Err(Error::Malformed { .. })));
}

#[test]
fn a_sparse_file_cannot_ask_for_unbounded_memory() {
    let program = Program::compile("flow.c", &[]);
    let bytes = fs::read(&program.path).unwrap();
    let table = u64::from_le_bytes(*bytes[40..].first_chunk().unwrap());
    let file = File::options().write(true).open(&program.path).unwrap();
    for header in (table..bytes.len() as u64).step_by(64) {
        file.write_all_at(&(1u64 << 36).to_le_bytes(), header + 32).unwrap();
    }
    file.set_len(1 << 37).unwrap();
    let error = Binary::load(ElfFile::open(&program.path).unwrap()).unwrap_err();
    assert!(error.to_string().contains("larger than"), "{error}");
}

#[test]
fn a_fifo_is_not_opened() {
    let directory = tempfile::tempdir().unwrap();
    let fifo = directory.path().join("fifo");
    run(Command::new("mkfifo").arg(&fifo));
    assert!(ElfFile::open(&fifo).unwrap_err().to_string().ends_with("not a regular file"));
}
