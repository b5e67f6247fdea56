//! Probe plans, checked against what the processor really runs and against objdump.

mod support;

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use ktau_symbols::{Binary, Exit, Refusal, mapped_files};
use support::{Program, plan, run};

/// How often `flow.c` calls each function.
const CALLS: [(&str, u32); 14] = [
    ("work", 86),
    ("wrap", 15),
    ("through_pointer", 10),
    ("through_table", 10),
    ("cases", 10),
    ("with_cold", 10),
    ("interpret", 10),
    ("recurse", 50),
    ("catcher", 10),
    ("escape", 10),
    ("tail_if_odd", 10),
    ("spin", 10),
    ("only_jump", 10),
    ("marked", 10),
];

/// Applies the crate page's rules to every step that the program takes.
fn assert_every_call_is_paired(program: &Program) {
    let binary = program.load();
    let mut points = HashMap::new();
    for (name, _) in CALLS {
        let plan = plan(&binary, name).unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
        points.extend(plan.points.iter().map(|&p| (p.address, (name, p, plan.loops_to_entry))));
    }
    let mut open: Vec<(&str, u64)> = Vec::new();
    let mut calls = BTreeMap::new();
    let mut abandoned = Vec::new();
    for line in run(&mut Command::new(&program.path)).lines() {
        let step: Vec<_> = line.split(' ').map(|x| u64::from_str_radix(x, 16).unwrap()).collect();
        let [address, sp, flags] = step[..] else { panic!("{line}") };
        let Some(&(name, point, loops)) = points.get(&address) else { continue };
        while let Some((left, _)) = open.pop_if(|call| call.1 < sp) {
            abandoned.push(left);
        }
        if point.enters && !(loops && open.last() == Some(&(name, sp))) {
            abandoned.extend(open.pop_if(|call| call.1 == sp).map(|call| call.0));
            open.push((name, sp));
            *calls.entry(name).or_insert(0) += 1;
        }
        match point.exit {
            None => {}
            Some(Exit::TailCallIf(condition)) if !condition.holds(flags) => {}
            Some(_) => assert_eq!(open.pop(), Some((name, sp)), "exit at {address:#x}"),
        }
    }
    assert_eq!(calls, BTreeMap::from(CALLS));
    assert_eq!(open, []);
    assert_eq!(abandoned, ["escape"; 10]);
}

#[test]
fn calls_pair_up_in_every_layout() {
    for flags in [
        &["-O0"][..],
        &["-Os"],
        &["-O2", "-fpie", "-pie"],
        &["-O2", "-fno-pie", "-no-pie"],
        &["-O2", "-static"],
        &["-O2", "-fuse-ld=gold"],
        &["-O3", "-fcf-protection", "-fno-omit-frame-pointer", "-fno-plt"],
    ] {
        println!("{flags:?}");
        assert_every_call_is_paired(&Program::compile("flow.c", flags));
    }
}

#[test]
fn a_stripped_file_keeps_its_cold_parts() {
    let program = Program::compile("flow.c", &["-O2", "-rdynamic"]);
    let named = plan(&program.load(), "with_cold").unwrap();
    assert_eq!(named.code.len(), 2);
    program.objcopy(&["--strip-all"]);
    assert_eq!(plan(&program.load(), "with_cold").unwrap(), named);
    assert_every_call_is_paired(&program);
}

#[test]
fn entries_prefer_emulated_instructions_and_avoid_unsafe_ones() {
    let binary = Program::compile("flow.c", &["-O2"]).load();
    let entry = |name| {
        let plan = plan(&binary, name).unwrap();
        let point = plan.points.iter().find(|point| point.enters).unwrap();
        (point.address - plan.code[0].start, point.emulated, point.exit, plan.points.len())
    };
    assert_eq!(entry("marked"), (4, true, None, 2));
    assert_eq!(entry("vector_first"), (4, false, None, 2));
    assert_eq!(entry("only_jump"), (0, true, Some(Exit::TailCall), 1));
    assert_eq!(entry("unreached_data"), (0, false, Some(Exit::Return), 1));
}

#[test]
fn doubtful_functions_are_refused() {
    let binary = Program::compile("flow.c", &["-O2"]).load();
    let refusal = |name| plan(&binary, name).unwrap_err();
    assert!(plan(&binary, "pick").is_ok());
    assert!(matches!(refusal("runs_on"), Refusal::FallsThrough(_)));
    assert!(matches!(refusal("overlaps"), Refusal::OverlappingInstructions(_)));
    assert!(matches!(refusal("holds_data"), Refusal::DataInCode(_)));
    assert!(matches!(refusal("garbage"), Refusal::Undecodable(_)));
    assert!(matches!(refusal("odd_return"), Refusal::UnsafeInstruction(_)));
    assert!(matches!(refusal("halts"), Refusal::UnsafeInstruction(_)));
    assert!(matches!(refusal("unclear"), Refusal::UnclearJump(_)));
}

#[test]
fn a_file_with_the_section_that_go_writes_is_refused() {
    let program = Program::compile("flow.c", &["-O2"]);
    program.objcopy(&["--rename-section", ".comment=.go.buildinfo"]);
    assert_eq!(plan(&program.load(), "work"), Err(Refusal::Go));
}

#[test]
fn objdump_agrees_on_the_c_library() {
    let files = mapped_files(std::process::id()).unwrap();
    let wanted: ktau_symbols::Pattern = "libc:*".parse().unwrap();
    let libc = files.iter().find(|file| wanted.applies_to(&file.path, false)).unwrap();
    let listing = run(Command::new("objdump").args(["-d", "--no-show-raw-insn"]).arg(&libc.path));
    let parse = |line| {
        let (address, text) = str::split_once(line, ":\t")?;
        Some((u64::from_str_radix(address.trim(), 16).ok()?, text))
    };
    let instructions: BTreeMap<_, _> = listing.lines().filter_map(parse).collect();
    let has = |text: &str, start| text.split(' ').take(2).any(|word| word.starts_with(start));

    let binary = Binary::load(libc.open().unwrap()).unwrap();
    let functions = binary.matching(&wanted);
    let plans: Vec<_> = functions.iter().filter_map(|f| Some((f, binary.plan(f).ok()?))).collect();
    assert!(plans.len() > 1000 && plans.len() * 10 > functions.len() * 9);
    let mut unprobed_returns = Vec::new();
    for (function, plan) in &plans {
        for point in &plan.points {
            let text = instructions[&point.address];
            let agrees = match point.exit {
                None => point.enters,
                Some(Exit::Return) => has(text, "ret"),
                Some(Exit::TailCall) => has(text, "jmp"),
                Some(Exit::TailCallIf(_)) => has(text, "j") && !has(text, "jmp"),
            };
            assert!(agrees, "{}: {point:x?} is {text}", function.name);
        }
        let code = plan.code.iter().flat_map(|part| instructions.range(part.clone()));
        let is_probed = |address| plan.points.iter().any(|point| point.address == address);
        let missed = code.filter(|&(&address, text)| has(text, "ret") && !is_probed(address));
        unprobed_returns.extend(missed.map(|_| &function.name));
    }
    // Hand-written functions hold a few returns that only other functions jump to.
    assert!(unprobed_returns.len() * 100 < plans.len(), "{unprobed_returns:?}");
}
