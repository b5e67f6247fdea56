//! The commands that README.md and the other pages show. CONTRIBUTING.md has the convention.

mod links;
mod page;
mod reader;
mod usage;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ktau_tests::{lab, require_programs};

use self::page::Page;
use self::reader::Reader;

/// Makes a test of each page, which takes the programs that are listed after it.
macro_rules! followed {
    ($($test:ident: $page:literal $(, $program:literal)*;)+) => {
        const FOLLOWED: &[&str] = &[$($page),+];
        $(#[test]
        fn $test() {
            require_programs!("ip", "sudo" $(, $program)*);
            follow($page);
        })+
    };
}

followed! {
    the_readme_can_be_followed: "README.md", "mpicc", "mpirun", "redis-check-rdb";
    budgets_can_be_followed: "docs/budgets.md";
    c_can_be_followed: "docs/c.md", "gfortran", "pkg-config";
    counters_can_be_followed: "docs/counters.md";
    history_can_be_followed: "docs/history.md";
    installing_can_be_followed: "docs/installing.md";
    instrument_can_be_followed: "docs/instrument.md";
    mpi_can_be_followed: "docs/mpi.md", "mpicc", "mpirun";
    openmp_can_be_followed: "docs/openmp.md", "cc";
    probes_can_be_followed: "docs/probes.md";
    prometheus_can_be_followed: "docs/prometheus.md";
    python_can_be_followed: "docs/python.md", "python3";
    reports_can_be_followed: "docs/reports.md";
    servers_can_be_followed: "docs/servers.md", "initdb", "psql", "redis-check-rdb";
    service_can_be_followed: "docs/service.md";
    slow_calls_can_be_followed: "docs/slow-calls.md";
    stacks_can_be_followed: "docs/stacks.md", "redis-check-rdb";
    tau_can_be_followed: "docs/tau.md";
    traces_can_be_followed: "docs/traces.md";
    the_tutorial_can_be_followed: "docs/tutorial.md";
    waits_can_be_followed: "docs/waits.md";
}

fn follow(name: &str) {
    let (lab, page) = (lab!(), Page::read(name));
    let mut reader = Reader::of(&page, &lab);
    page.steps().for_each(|block| reader.follow(block));
}

#[test]
fn every_page_with_commands_is_followed() {
    for page in Page::all() {
        let (has_steps, name) = (page.steps().next().is_some(), page.name.as_str());
        assert_eq!(FOLLOWED.contains(&name), has_steps, "whether {} lists {name}", file!());
    }
}

#[test]
fn a_failure_anywhere_in_a_block_is_noticed() {
    let lab = lab!();
    require_programs!("ip", "sudo");
    let text = "```sh\ntrue\n```\n```sh\nfalse && true\ntrue\n```\n```console\n$ false | cat\n```";
    let page = Page::parse("made up", text);
    let mut reader = Reader::of(&page, &lab);
    let passes = |block| catch_unwind(AssertUnwindSafe(|| reader.follow(block))).is_ok();
    assert_eq!(page.steps().map(passes).collect::<Vec<_>>(), [true, false, false]);
}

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
        ("sudo ktaud -o out -- ./app --its-own  # --and-a-comment", 0),
        ("sudo install ktau ktaud /usr/local/bin", 0),
        ("sudo ktaud --pid $(head -1 file) --prob 'a | b'", 1),
        ("A=1 mpirun -np 4 target/release/ktau run --all -- ./app", 1),
        ("ktau report --until=2 | head -1 && ktau reprot", 2),
    ] {
        assert_eq!(usage.mistakes(line, true).len(), mistakes, "{line}");
    }
}
