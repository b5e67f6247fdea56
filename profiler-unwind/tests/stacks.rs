//! Unwinds real programs, which are stopped with ptrace.

mod support;

use ktau_unwind::{Frame, Place, StackCopy};
use support::{Program, path};

const BUILDS: [&[&str]; 6] = [
    &[],
    &["-O0"],
    &["-no-pie", "-static"],
    &["-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables"],
    &["-g", "-fno-asynchronous-unwind-tables"],
    &["-Wl,-z,noseparate-code"],
];

#[test]
fn frames_of_every_shape_unwind_in_every_build() {
    let deep = format!("main;{}leaf;", "recurse;".repeat(3001));
    for flags in BUILDS {
        let program = Program::compile("calls.c", flags);
        let cases = [
            ("large", &["main;large;aligned;sized_at_run_time;leaf;"][..]),
            ("deep", &[&deep]),
            ("signal", &["main;interrupted;", "handler;leaf;"]),
            ("coroutine", &["right;leaf;"]),
        ];
        for (place, parts) in cases {
            let unwound = program.start(&[place]).run_to_mark().unwind();
            let path = path(&unwound);
            assert!(parts.iter().all(|part| path.contains(part)), "{place} {flags:?}: {path}");
            assert!(unwound.is_whole, "{place} {flags:?}: {path}");
        }
    }
}

#[test]
fn other_languages_unwind_and_have_bare_names() {
    let cases = [
        ("calls.cpp", &[][..], "main;shop::Cart<int>::~Cart;shop::Cart<int>::add;"),
        ("calls.rs", &[], "calls::main;calls::outer;calls::inner;"),
        ("calls.f90", &["-fno-inline"], "MAIN__;solve_;"),
    ];
    for (source, flags, expected) in cases {
        let unwound = Program::compile(source, flags).start(&[]).run_to_mark().unwind();
        assert!(unwound.is_whole && path(&unwound).contains(expected), "{}", path(&unwound));
    }
}

#[test]
fn every_instruction_unwinds_through_stubs_the_loader_and_the_vdso() {
    let program = Program::compile("calls.c", &["-Wl,-z,lazy"]);
    let mut tracee = program.start(&["everywhere"]);
    tracee.run_to_mark();
    let mut objects = std::collections::BTreeSet::new();
    loop {
        assert!(tracee.step());
        let unwound = tracee.unwind();
        let path = path(&unwound);
        assert!(unwound.is_whole && path.starts_with("_start;main;"), "{:x?}", unwound.frames);
        if !path.contains("everywhere;") && !path.contains("aligned;") {
            break;
        }
        let Frame::Native { object, .. } = &unwound.frames[0] else { panic!("{path}") };
        objects.insert(object.path().file_name().unwrap().to_str().unwrap().to_owned());
    }
    assert_eq!(Vec::from_iter(objects), ["[vdso]", "ld-linux-x86-64.so.2", "libc.so.6", "program"]);
}

#[test]
fn the_loader_unwinds_before_the_program_has_started() {
    let mut tracee = Program::compile("calls.c", &[]).start(&[]);
    tracee.read_mappings();
    for _ in 0..500 {
        let unwound = tracee.unwind();
        assert!(unwound.is_whole, "{:x?}", unwound.frames);
        assert!(tracee.step());
    }
}

#[test]
fn the_evidence_tells_callers_with_frames_of_one_size_apart() {
    let program = Program::compile("calls.c", &[]);
    let mut tracee = program.start(&[]);
    let [left, right, left_again] = [(); 3].map(|()| {
        let unwound = tracee.run_to_mark().unwind();
        let evidence = unwound.evidence.clone().unwrap();
        for &(place, word) in &evidence {
            let Place::Stack(address) = place else { panic!("no frame pointer is needed") };
            assert_eq!(tracee.word(address), Some(word));
        }
        assert_eq!(evidence.len(), unwound.frames.len() - 1);
        (tracee.registers().stack_pointer(), evidence)
    });
    assert_eq!(left.0, right.0);
    assert_eq!((left.1[0], left.1[1].0), (right.1[0], right.1[1].0));
    assert_ne!(left.1[1], right.1[1]);
    assert_eq!(left.1[..2], left_again.1[..2]);
}

#[test]
fn a_large_frame_is_reported_and_need_not_be_copied() {
    let program = Program::compile("calls.c", &[]);
    let mut tracee = program.start(&["large"]);
    let whole = tracee.run_to_mark().unwind();
    let [frame] = &whole.large_frames[..] else { panic!("{:?}", whole.large_frames) };
    assert!((99_000..101_000).contains(&(frame.unread.end - frame.unread.start)));
    assert!(frame.function.contains(&tracee.word(frame.unread.start - 8).unwrap()));

    let mut stack = tracee.stack();
    stack.words.retain(|(address, _)| !frame.unread.contains(address));
    assert_eq!(tracee.unwind_copy(&stack).frames, whole.frames);
    stack.words.retain(|&(address, _)| address < frame.unread.start);
    let cut = tracee.unwind_copy(&stack);
    assert_eq!((cut.is_whole, &path(&cut)[..]), (false, "large;aligned;sized_at_run_time;leaf;"));
    assert_eq!(cut.large_frames, whole.large_frames);
}

#[test]
fn a_stack_of_nonsense_ends() {
    let program = Program::compile("calls.c", &["-O0"]);
    let mut tracee = program.start(&["large"]);
    let stack = tracee.run_to_mark().stack();
    let pointers: Vec<u64> = stack.words.iter().map(|it| it.1).filter(|&it| it > 1 << 40).collect();
    for seed in 1..200_usize {
        let shuffled = stack.words.iter().enumerate().take(2000).map(|(index, &(address, _))| {
            (address, pointers[(index * seed + index / seed) % pointers.len()])
        });
        let unwound = tracee.unwind_copy(&StackCopy { words: shuffled.collect(), top: 0 });
        assert!(unwound.frames.len() <= 2001);
    }
}

#[test]
fn go_unwinds_by_its_table_and_by_frame_pointers_when_stripped() {
    for flags in [&[][..], &["-ldflags=-s -w"], &["-ldflags=-s -w", "-buildmode=pie"]] {
        let program = Program::compile("calls.go", flags);
        let mut tracee = program.start(&[]);
        let by_table = tracee.run_to_mark().unwind();
        let expected = "runtime.goexit;runtime.main;main.main;main.outer;main.inner;";
        assert!(by_table.is_whole && path(&by_table).starts_with(expected), "{}", path(&by_table));
        let inner = &support::functions(&by_table, &Default::default())[4];
        assert!(inner.file.ends_with("programs/calls.go") && inner.line == 12, "{inner:?}");

        let registers = tracee.registers();
        let links = std::iter::successors(Some(registers.frame_pointer()), |&it| tracee.word(it));
        let callers: Vec<u64> = links.map_while(|link| tracee.word(link + 8)).take(50).collect();
        let stack = StackCopy { words: tracee.words(registers.stack_pointer(), 2), top: 0 };
        let mut by_chain = tracee.unwind_copy(&stack);
        assert!(!by_chain.is_whole);
        by_chain.continue_by_frame_pointers(&tracee.space, &registers, &stack, &callers);
        assert_eq!((by_chain.is_whole, path(&by_chain)), (true, path(&by_table)));
    }
}
