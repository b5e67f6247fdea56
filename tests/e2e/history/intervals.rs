//! What each interval of a history holds, and how windows of them are chosen.

use std::fs;
use std::process::Command;

use ktau_tests::{Process, Report, Thread, ktau, lab, require, shell, workload};

use super::server::{
    ON_REQUEST, bounds, each_interval, end_interval, getppids, launch, waits_on, window,
};

#[test]
fn each_interval_has_its_own_work_and_all_add_up_to_the_whole() {
    let lab = lab!();
    for program in ["incident", "incident_marked"] {
        let mut session = launch(&lab, program, &ON_REQUEST);
        for requests in [300, 0, 7] {
            session.process.request(requests);
            // A call that ends while its thread is being read falls on either side of the edge.
            let threads = fs::read_dir(format!("/proc/{}/task", session.process.children()[0]));
            for thread in threads.unwrap().flatten() {
                ktau_tests::await_sleep(thread.file_name().to_str().unwrap().parse().unwrap());
            }
            end_interval(&mut session);
        }
        let run = session.finish().success();
        let parts = each_interval(&run.output);
        assert_eq!(Vec::from_iter(parts.iter().map(getppids)), [3000, 10, 70, 0]);
        let in_handle = |part: &Report| match program {
            "incident" => part.threads[0].stacks().getppids_in("handle"),
            _ => part.threads[0].find("handle").map_or(0, |it| it.total.getppids()),
        };
        assert_eq!(Vec::from_iter(parts.iter().map(in_handle)), [3000, 10, 70, 0]);
        let locks = parts.iter().map(|part| waits_on(&part.threads[0], "table_lock").len());
        assert_eq!(Vec::from_iter(locks), [0, 1, 0, 0]);

        let figures: [fn(&Thread) -> u64; 4] = [
            |thread| thread.total.wall_ns,
            |thread| thread.total.group("SCHED").time_ns,
            |thread| thread.total.group("KERNEL").calls,
            |thread| thread.functions.iter().map(|function| function.total.wall_ns).sum(),
        ];
        for figure in figures {
            assert_eq!(
                parts.iter().map(|part| part.sum(figure)).sum::<u64>(),
                run.report.sum(figure)
            );
        }
        // The kernel's clock is a witness that no interval has time of another.
        for thread in parts.iter().flat_map(|part| &part.threads).filter(|_| program == "incident")
        {
            assert_eq!(thread.more["lifetime_ns"], thread.total.wall_ns);
        }
        assert_eq!(run.report.threads.len(), 2);
        assert_eq!(run.report.losses["totals_inconsistent"], 0);
        assert!(run.output.join("profile.0.0.1").exists());
    }
}

#[test]
fn a_reset_clears_its_own_interval_alone() {
    let lab = lab!();
    for probes in [&[][..], &["--probe", "next_request"]] {
        let mut session = launch(&lab, "resets", &[&ON_REQUEST, probes].concat());
        // After the first reset the tree grows past its earlier size, and after the second not.
        for requests in [&[5][..], &[7, 0, 20_000], &[2], &[0, 9, 0, 1]] {
            requests.iter().for_each(|&count| session.process.request(count));
            ktau_tests::await_sleep(session.process.children()[0]);
            end_interval(&mut session);
        }
        let run = session.finish().success();
        let parts = each_interval(&run.output);
        let calls = |part: &Report| part.threads[0].find("handle").map_or(0, |it| it.calls);
        assert_eq!(Vec::from_iter(parts.iter().map(calls)), [5, 20_000, 2, 1, 0], "{probes:?}");
        assert_eq!(Vec::from_iter(parts.iter().map(getppids)), [53, 200_000, 20, 10, 0]);
        assert_eq!(run.report.losses["totals_inconsistent"], 0, "{:?}", run.report.warnings);
    }
}

#[test]
fn a_wait_that_spans_intervals_is_one_call_with_its_function_in_each() {
    let lab = lab!();
    let mut session = launch(&lab, "incident", &ON_REQUEST);
    session.process.request(0);
    ktau_tests::await_sleep(session.process.children()[0]);
    (0..3).for_each(|_| end_interval(&mut session));
    let run = session.finish().success();
    for part in &each_interval(&run.output)[1..3] {
        let thread = &part.threads[0];
        let [wait] = &thread.more["waits"].as_array().unwrap()[..] else { panic!("{thread:?}") };
        assert_eq!((&wait["in"], &wait["calls"]), (&"read".into(), &0.into()));
        assert_eq!(wait["time_ns"], thread.total.wall_ns);
        assert_eq!(thread.stacks().function("serve").total.wall_ns, thread.total.wall_ns);
    }
}

#[test]
fn check_and_diff_take_a_window() {
    let lab = lab!();
    let mut session = launch(&lab, "incident_marked", &ON_REQUEST);
    for requests in [2, 50] {
        session.process.request(requests);
        end_interval(&mut session);
    }
    let run = session.finish().success();
    let (dir, bounds) = (run.output.to_str().unwrap(), bounds(&run.output));
    let check = |window: &[&str]| {
        Process::run(
            ktau(&["check", dir, "--function", "handle", "--max", "syscalls=20"]).args(window),
        )
        .status
    };
    assert_eq!(
        [check(&["--to", &bounds[1]]), check(&["--from", &bounds[1]]), check(&[])],
        [0, 1, 1]
    );

    let options =
        ["diff", dir, dir, "--before-to", &bounds[1], "--from", &bounds[1], "--format", "json"];
    let diff: serde_json::Value =
        serde_json::from_str(&Process::run(&ktau(&options)).success().stdout).unwrap();
    let row =
        diff["functions"].as_array().unwrap().iter().find(|row| row["name"] == "handle").unwrap();
    assert_eq!([&row["before"]["calls"], &row["after"]["calls"]], [2, 50]);

    assert_eq!(getppids(&window(&run.output, &["--last", "1ns"])), 0);
    assert_eq!(getppids(&window(&run.output, &["--from", "2001-01-01 00:00"])), 520);
    let refuses = |options: &[&str], words: &[&str]| {
        let refusal = Process::run(ktau(&["report"]).args(options));
        assert_ne!(refusal.status, 0);
        refusal.assert_mentions(words);
    };
    refuses(&[dir, "--from", "5h"], &["nothing in that window", "it runs from"]);
    refuses(&[dir, "--from", "2s", "--to", "1s"], &["ends before it begins"]);
    refuses(&[dir, "--from", "noon"], &["time of day"]);
    let plain = lab.launch(&Command::new("true"));
    refuses(&[plain.output.to_str().unwrap(), "--last", "5m"], &["--history"]);
}

#[test]
fn the_shortest_of_many_processes_share_a_row_and_lose_nothing() {
    let lab = lab!();
    let run = lab
        .ktaud(&["--history", "1h", "--interval", "100s"])
        .launch(&workload("incident", &["forks", "1500"]));
    let report = run.finish().success().report;
    assert_eq!(getppids(&report), 4500);
    assert_eq!(report.sum(|thread| thread.more["summed_threads"].as_u64().unwrap()), 1501);
    assert!(report.threads.len() <= 514 && report.threads.iter().all(|it| it.name == "incident"));
    assert_eq!(report.losses["threads_summed"] as usize, 1501 - (report.threads.len() - 1));
}

#[test]
fn threads_are_named_and_chosen_by_their_cgroup() {
    let lab = lab!();
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some("cgroup2"));
    require!(mount.is_some(), "no cgroup of version 2 is mounted");
    let own = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = own.lines().find_map(|line| line.strip_prefix("0::")).unwrap().trim_end_matches('/');
    let path = format!("{own}/ktau-test-{}.scope", std::process::id());
    let folder = format!("{}{path}", mount.unwrap().split(' ').nth(1).unwrap());
    fs::create_dir(&folder).unwrap();
    let mut script =
        shell(r#"sh -c 'echo $$ >"$1/cgroup.procs"; exec "$0" forks 2' "$0" "$1"; "$0" forks 1"#);
    script.arg(ktau_tests::workload_path("incident")).arg(&folder);
    let run = lab.ktaud(&[]).launch(&script).finish();
    fs::remove_dir(&folder).unwrap();

    let inside = window(&run.output, &["--cgroup", "ktau-test-*"]);
    assert!(inside.threads.iter().all(|thread| thread.more["cgroup"] == *path));
    let in_children =
        |report: &Report| report.threads.iter().filter(|it| it.total.getppids() == 3).count();
    assert_eq!([in_children(&inside), in_children(&run.report)], [2, 3]);
    let text = Process::run(ktau(&["report", "--by", "cgroup"]).arg(&run.output)).success().stdout;
    assert!(text.contains(&path), "{text}");
}
