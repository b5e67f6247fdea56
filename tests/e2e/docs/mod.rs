//! The commands that README.md and the other pages show. CONTRIBUTING.md has the convention.

mod page;
mod usage;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use ktau_tests::{Lab, Process, built, lab, shell, workload_path};

use self::page::Page;

/// The tests are root already, and the real sudo would look for ktaud in the system's folders.
const PRELUDE: &str = "set -euo pipefail; sudo() { \"$@\"; }";

#[test]
fn every_command_has_the_subcommand_and_options_that_it_names() {
    let mut usage = usage::Usage::default();
    let mut mistakes = Vec::new();
    for page in Page::all() {
        for (line, text, is_shell) in page.commands() {
            let found = usage.mistakes(text, is_shell);
            mistakes.extend(found.iter().map(|mistake| format!("{}:{line}: {mistake}", page.name)));
        }
    }
    assert!(usage.checked > 20, "only {} commands were found", usage.checked);
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn mistakes_in_commands_are_found() {
    let mut usage = usage::Usage::default();
    for (line, mistakes) in [
        ("sudo ktaud -o out -- ./app --its-own  # --and-a-remark", 0),
        ("sudo install ktau ktaud /usr/local/bin", 0),
        ("sudo ktaud --pid $(head -1 file) --prob 'a | b'", 1),
        ("A=1 mpirun -np 4 target/release/ktau run --trace -- ./app", 1),
        ("ktau report --to=2 | head -1 && ktau reprot", 2),
    ] {
        assert_eq!(usage.mistakes(line, true).len(), mistakes, "{line}");
    }
}

#[test]
fn the_tested_blocks_run() {
    let mut blocks = 0;
    for page in Page::all().filter(|page| page.tested().next().is_some()) {
        let lab = lab!();
        prepare(&lab);
        for (block, status) in page.tested() {
            let mut bash = Command::new("bash");
            bash.arg("-c").arg(format!("{PRELUDE}\n{}", block.script()));
            let ended = run(&lab, &mut bash);
            assert_eq!(ended.status, status, "{}:{}:\n{}", page.name, block.line, ended.stderr);
            blocks += 1;
        }
    }
    assert!(blocks > 0, "no block is marked as tested");
}

/// Gives the lab ktau's programs, `./app`, and a profile of that in `ktau-out`.
fn prepare(lab: &Lab) {
    fs::create_dir(lab.path("bin")).unwrap();
    for program in ["ktau", "ktaud"] {
        symlink(built(program), lab.path(&format!("bin/{program}"))).unwrap();
    }
    symlink(workload_path("app"), lab.path("app")).unwrap();
    run(lab, &mut shell("ktaud --slowest 5 -- ./app 200")).success();
}

fn run(lab: &Lab, command: &mut Command) -> ktau_tests::Finished {
    let path = format!("{}:{}", lab.path("bin"), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("KTAU_SOCKET", lab.path("socket"));
    Process::run(command.current_dir(lab.directory()))
}
