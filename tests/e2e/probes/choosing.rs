//! Patterns: what they match, and what is said when they match nothing or too much.

use std::process::Command;

use ktau_tests::{Finished, Lab, Process, lab, require_programs, workload};

use super::{probed, probing};

fn failure(lab: &Lab, options: &[&str]) -> Finished {
    let refusal = lab.ktaud(options).launch(&probed(lab, "serve")).process.finish();
    assert_eq!((refusal.status, &*refusal.stdout), (125, ""), "{}", refusal.stderr);
    refusal
}

#[test]
fn list_shows_what_would_match_and_runs_nothing() {
    let lab = lab!();
    let patterns = ["--list", "*er", "--list", "libc:getppid", "--list", "libc:time"];
    let command = probed(&lab, "serve");
    let planned = lab.ktaud(&patterns).launch(&command).process.finish().success().stdout;
    let verdict = |name: &str| {
        let row = planned.lines().find(|line| line.split('\t').next() == Some(name));
        row.and_then(|row| row.split('\t').nth(2)).unwrap_or_else(|| panic!("{name}: {planned}"))
    };
    assert!(["inner", "outer", "getppid"].iter().all(|name| verdict(name).ends_with(" probes")));
    assert!(verdict("time").starts_with("refused: it is an indirect function"));
    assert!(!planned.contains("ready") && !planned.contains("wrap"), "{planned}");

    let target = Process::serving(&command);
    let pid = target.pid().to_string();
    let running = lab.ktaud(&[&patterns[..], &["--pid", &pid]].concat()).start();
    assert!(!running.output.exists());
    assert_eq!(running.process.finish().success().stdout.lines().count(), planned.lines().count());
}

#[test]
fn the_linkers_code_is_warned_of_only_if_it_is_asked_for_by_name() {
    let lab = lab!();
    let stderr = |patterns: &[&str]| {
        let ktaud = probing(&lab, patterns).launch(&probed(&lab, "serve"));
        ktaud.finish().success().ktaud.stderr
    };
    let of_wildcard = stderr(&["*"]);
    assert!(!of_wildcard.contains("_fini"), "{of_wildcard}");
    assert!(stderr(&["main", "_fini"]).contains("_fini is not probed"));
}

#[test]
fn list_shows_static_probes_too() {
    let lab = lab!();
    for (pattern, rows) in [("order__*", 2), ("shop:*", 2), ("order-done", 1)] {
        let ktaud = lab.ktaud(&["--list", pattern]).launch(&probed(&lab, "serve"));
        let listing = ktaud.process.finish().success().stdout;
        assert_eq!(listing.matches("\tstatic probe").count(), rows, "{listing}");
        assert!(listing.starts_with("shop:order__done\t"), "{listing}");
    }
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error_with_near_names() {
    let lab = lab!();
    for option in ["--probe", "--list"] {
        failure(&lab, &[option, "outter"]).assert_mentions(&["outter", "did you mean `outer`"]);
    }
    failure(&lab, &["--usdt", "order_start..order__done"])
        .assert_mentions(&["did you mean", "order__start"]);
}

#[test]
fn three_thousand_functions_fit_in_1024_descriptors_and_the_report_comes_first() {
    const LIMITED: &[&str] =
        &["prlimit", "--nofile=1024", "setpriv", "--bounding-set=-sys_resource", "--inh-caps=-all"];
    let lab = lab!();
    require_programs!("strace");
    let command = lab.public(&workload("multitude", &[]));
    let limited = || probing(&lab, &["f[0-9]*"]).under(LIMITED);
    let unbatched = limited().env("KTAU_WITHOUT_HOOKS", "uprobe_multi");
    let refusal = unbatched.launch(&command).process.finish();
    assert_eq!((refusal.status, &*refusal.stdout), (125, ""));
    refusal.assert_mentions(&["6,000 probes", "1024", "narrow the pattern"]);

    let mut target = Process::serving(&command);
    let pid = target.pid().to_string();
    let mut session = lab.ktaud(&["--probe", "f[0-9]*", "--pid", &pid]).under(LIMITED).start();
    if !session.process.await_stderr("ktaud: ").starts_with("attached") {
        // This kernel has no batches.
        return session.process.finish().assert_mentions(&["6,000 probes"]);
    }
    target.request(1);
    let mut strace = Command::new("strace");
    strace.args(["-fy", "-e", "trace=close,write", "-p", &session.process.pid().to_string()]);
    let mut strace = Process::spawn(&strace);
    strace.await_stderr("strace: Process");
    let report = session.detach().report;
    let functions = &report.thread(target.pid()).functions;
    assert_eq!(functions.iter().filter(|function| function.calls == 1).count(), 3000);

    let calls = strace.finish().stderr;
    let (before, after) = calls.split_once("ktaud: wrote").unwrap();
    let closes_link = |line: &str| line.contains("close(") && line.contains("link>");
    assert!(!before.lines().any(closes_link) && after.lines().any(closes_link), "{calls}");
    target.request(1);
}
