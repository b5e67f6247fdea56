//! A program goes on as it would: with its daemon gone, under sanitizers, and at its limits.

use std::fs;
use std::os::fd::OwnedFd;

use ktau_tests::{
    Lab, Process, Report, Session, Signal, built, eventually, lab, workload, wrapped,
};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::by_itself;

/// In a network namespace of their own, new programs ask no other test's daemon.
fn attach_to_offspring(lab: &Lab) -> (Process, Session) {
    let command = wrapped(&["unshare", "--net"], &workload("offspring", &["on_request"]));
    let target = Process::serving(&command);
    let enter = ["nsenter", "--net", "--target", &target.pid().to_string()];
    let session = lab.ktaud(&[]).under(&enter).attach(&[target.pid()]);
    (target, session)
}

/// The library waits in sleeps of 5 ms, and its shortest timeout is 200 of them.
#[track_caller]
fn assert_no_timeout(target: &mut Process) {
    target.send("1");
    let line = target.await_stdout("sleeps");
    let sleeps: u64 = line.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((1..180).contains(&sleeps), "{line}");
}

/// Copies of the descriptors that keep a process's eBPF programs attached.
fn bpf_links(pid: u32) -> Vec<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(pid as i32).unwrap(), PidfdFlags::empty()).unwrap();
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let is_link = |file: &str| file.replace('-', "_") == "anon_inode:bpf_link";
    descriptors
        .filter(|it| fs::read_link(it.path()).is_ok_and(|file| is_link(&file.to_string_lossy())))
        .map(|it| it.file_name().to_string_lossy().parse().unwrap())
        .map(|number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).unwrap())
        .collect()
}

fn await_state(pid: u32, states: &str) {
    eventually("ktaud has halted", || {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or(") X".to_owned());
        states.contains(&stat.rsplit(") ").next()?[..1]).then_some(())
    });
}

#[test]
fn a_dead_or_stopped_ktaud_holds_up_no_thread_child_or_new_program() {
    for (signal, states) in [(Signal::KILL, "ZX"), (Signal::STOP, "T")] {
        // Without a slot, which comes with its first offspring, it has other signs to go by.
        for has_slot in [false, true] {
            let lab = lab!();
            let (mut target, session) = attach_to_offspring(&lab);
            if has_slot {
                assert_no_timeout(&mut target);
            }
            session.process.signal(signal);
            await_state(session.process.pid(), states);
            assert_no_timeout(&mut target);
            if signal == Signal::STOP {
                session.process.signal(Signal::CONT);
                let report = session.detach().report;
                let rounds = 1 + u64::from(has_slot);
                assert_eq!(report.sum(|thread| thread.total.getppids()), 4 * rounds);
                assert!(report.losses["threads_not_recorded"] >= 3, "{:?}", report.losses);
            }
            target.finish().success();
        }
    }
}

/// A busy kernel takes seconds to detach them all.
#[test]
fn a_killed_ktaud_whose_programs_are_still_attached_holds_up_nothing() {
    let lab = lab!();
    let (mut target, session) = attach_to_offspring(&lab);
    assert_no_timeout(&mut target);
    let links = bpf_links(session.process.pid());
    assert!(!links.is_empty());
    session.process.signal(Signal::KILL);
    await_state(session.process.pid(), "ZX");
    assert_no_timeout(&mut target);
    target.finish().success();
}

#[test]
fn the_sanitizers_find_nothing() {
    for name in ["sanitized_thread", "sanitized_address"] {
        let lab = lab!();
        // They cannot map their shadow memory under every layout of the address space.
        let command = || wrapped(&["setarch", "-R"], &workload(name, &[]));
        let (finished, own) = by_itself(&lab, &mut command());
        assert_eq!(finished.stderr, "");
        for report in [own, lab.launch(&command()).success().report] {
            assert_eq!(report.threads_with("inner").len(), 21, "{name}");
        }
    }
}

#[test]
fn a_process_that_recorded_nothing_leaves_the_files_of_one_that_did() {
    let wrappers: [&[&str]; 3] =
        [&["timeout", "100"], &["bash", "-c", r#""$@"; /bin/true; (:); :"#, "-"], &["nice"]];
    for wrapper in wrappers {
        for job in [None, Some(("PMIX_NAMESPACE", "job"))] {
            let mut command = wrapped(wrapper, &workload("shared_controls", &["nested"]));
            command.env("LD_PRELOAD", built("libktau.so"));
            command.envs(job).envs(job.map(|_| ("PMIX_RANK", "0")));
            let (finished, report) = by_itself(&Lab::default(), &mut command);
            assert_eq!(
                (report.threads.len(), report.function("leaf").calls),
                (1, 4),
                "{wrapper:?}"
            );
            assert_eq!(finished.stderr, "");
        }
    }
}

#[test]
fn a_limit_on_file_size_kills_nobody_and_spares_the_last_profile() {
    let lab = Lab::default();
    by_itself(&lab, &mut workload("controls", &["nested"]));
    for limit in ["--fsize=0", "--fsize=100"] {
        let log = lab.path("log");
        let script = format!(r#"prlimit {limit} "$@" 2>{log}"#);
        let mut command = wrapped(&["sh", "-c", &script, "-"], &workload("controls", &["hot"]));
        Process::run(command.env("PROFILEDIR", lab.path("own")).env("KTAU_PRINT", "1")).success();
        assert_eq!(Report::read(&lab.directory().join("own")).function("leaf").calls, 4);
    }
    let mut command = wrapped(&["prlimit", "--fsize=100"], &workload("controls", &["hot"]));
    let finished = Process::run(command.env("PROFILEDIR", lab.path("own"))).success();
    finished.assert_mentions(&["ulimit -f"]);
}

#[test]
fn a_thread_takes_over_the_memory_of_an_earlier_one_and_none_of_its_figures() {
    let lab = lab!();
    let run = lab.launch(&workload("offspring", &["in_turn"]));
    let threads = run.report.threads_with("thread");
    let mut getppids: Vec<_> =
        threads.iter().map(|thread| thread.function("thread").total.getppids()).collect();
    getppids.sort_unstable();
    assert_eq!(getppids, Vec::from_iter(1..=300));
    assert_eq!(run.report.sum(|thread| thread.total.getppids()), 300 * 301 / 2 + 1);
    assert!(threads.iter().all(|thread| thread.function("thread").calls == 1));
    run.report.assert_work("child", 1, 1);
    assert!(run.report.threads[0].more["stacks"].is_null(), "they would cover only its start");

    let (alone, own) = by_itself(&lab, &mut workload("offspring", &["in_turn"]));
    assert_eq!(own.threads_with("thread").len(), 300);
    for output in [run.ktaud.stdout, alone.stdout] {
        assert!(output.trim().parse::<u32>().unwrap() > 0, "no thread found a spare");
    }
}
