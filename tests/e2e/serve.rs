//! `ktaud serve` and `ktau run`, for ordinary users.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;

use ktau_tests::{
    AS_DAEMON, AS_NOBODY, Lab, NOBODY, Node, Process, Report, Signal, eventually, lab, shell,
    workload, wrapped,
};

pub const SOCKET: &str = "socket";

pub fn run_as(user: &[&str], lab: &Lab, options: &[&str], command: &Command) -> Command {
    wrapped(user, &lab.ktau_run(SOCKET, options, command))
}

pub fn report(lab: &Lab, name: &str) -> Report {
    Report::read(Path::new(&lab.path(name)))
}

pub fn server(lab: &Lab) -> Command {
    lab.public(&workload("rounds", &["serve"]))
}

fn holds_ebpf(node: &Node) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", node.daemon.pid())).unwrap().flatten();
    let mut files = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    files.any(|file| file.to_string_lossy().contains("bpf"))
}

fn request(version: u32, pid: u32) -> Vec<u8> {
    let words = [u32::from_le_bytes(*b"KTAU"), version, pid, 1, 0, u32::MAX, 0, 0, 0];
    words.map(u32::to_le_bytes).concat()
}

fn answer_to(node: &Node, bytes: &[u8]) -> String {
    let (mut stream, mut answer) = (UnixStream::connect(&node.socket).unwrap(), Vec::new());
    stream.write_all(bytes).unwrap();
    // It is reset after the answer if the daemon has left some of the request unread.
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn two_users_get_their_own_profiles_and_the_programs_are_loaded_only_meanwhile() {
    let lab = lab!();
    let (node, server) = (lab.serve(SOCKET, &[], &[]), server(&lab));
    assert!(!holds_ebpf(&node));
    let users = [(AS_NOBODY, NOBODY, "a", 120), (AS_DAEMON, 1, "b", 345)];
    let mut runs =
        users.map(|(user, _, out, _)| Process::serving(&run_as(user, &lab, &["-o", out], &server)));
    assert!(holds_ebpf(&node));
    runs.iter_mut().zip(users).for_each(|(run, (.., calls))| run.request(calls));
    for (run, (_, uid, out, calls)) in runs.into_iter().zip(users) {
        run.finish().success().assert_mentions(&["round", "wrote the profile"]);
        let report = report(&lab, out);
        assert_eq!(report.threads.len(), 1);
        assert_eq!(report.function("round").total.getppids(), calls);
        let mut files = fs::read_dir(lab.path(out)).unwrap();
        assert!(files.all(|file| file.unwrap().metadata().unwrap().uid() == uid));
    }
    eventually("the programs are unloaded", || (!holds_ebpf(&node)).then_some(()));
}

#[test]
fn the_profile_is_that_of_sudo_ktaud_even_from_a_pid_namespace() {
    let lab = lab!();
    let (_node, family) =
        (lab.serve(SOCKET, &[], &[]), lab.public(&workload("family", &["children"])));
    let counts = |report: &Report| {
        let rows = report.threads.iter().flat_map(|thread| {
            let place = [thread.node, thread.context, thread.thread];
            thread.functions.iter().map(move |f| (place, f.name.clone(), f.calls, f.own.getppids()))
        });
        rows.collect::<std::collections::BTreeSet<_>>()
    };
    let expected = counts(&lab.launch(&family).report);
    assert!(expected.len() > 1);
    let contained = [&["unshare", "--pid", "--fork", "--mount-proc"], AS_NOBODY].concat();
    for (user, out) in [(AS_NOBODY, "plain"), (&contained[..], "contained")] {
        Process::run(&run_as(user, &lab, &["-o", out], &family)).success();
        assert_eq!(counts(&report(&lab, out)), expected);
    }
}

#[test]
fn statuses_signals_and_refusals_are_those_of_ktaud() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let run = |options: &[&str], command: &Command| run_as(AS_NOBODY, &lab, options, command);
    let waiting = Process::serving(&run(&["-o", "signal"], &shell("echo ready; exec sleep 600")));
    assert_eq!(Process::run(&run(&["-o", "out"], &Command::new("./missing"))).status, 127);
    assert_eq!(Process::run(&run(&["-o", "out"], &shell("exit 7"))).status, 7);
    let refusals = [
        (&["-o", "out"][..], "--overwrite"),
        (&["--probe", "main", "--keep-hot"], "probes take root"),
        (&["--usdt", "a..b"], "probes take root"),
        (&["--pid", "1"], "attach with `sudo ktaud`"),
        (&["--all"], "attach with `sudo ktaud`"),
        (&["--trace", "--on-fork", "include"], "leave out --trace"),
        (&["--counter", "page-faults,page-faults"], "given twice"),
        (&["--counter", "bogus"], "choose among cycles"),
        (&["--counter", "cycles"], "--hardware-counters"),
        (&["--trace", "--socket", "absent"], "no daemon"),
    ];
    for (options, fix) in refusals {
        let refused = Process::run(&run(options, &shell("echo started")));
        assert_eq!((refused.status, refused.stdout.as_str()), (125, ""));
        refused.assert_mentions(&[fix]);
    }
    assert_eq!(fs::read_dir(lab.path("ktau-out")).unwrap().count(), 0);
    waiting.signal(Signal::TERM);
    assert_eq!(waiting.finish().status, 128 + 15);
    assert_eq!(report(&lab, "signal").threads.len(), 1);
}

#[test]
fn the_command_goes_on_after_the_duration() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let (options, command) = (["-o", "out", "--duration", "50ms"], shell("read _; exit 3"));
    let mut job = Process::spawn(&run_as(AS_NOBODY, &lab, &options, &command));
    job.await_stderr("ktau: wrote the profile");
    assert_eq!((report(&lab, "out").threads.len(), job.status()), (1, None));
    assert_eq!(job.finish().status, 3);
}

#[test]
fn a_program_can_ask_for_a_snapshot() {
    let lab = lab!();
    let (_node, dumping) = (lab.serve(SOCKET, &[], &[]), lab.public(&workload("dumping", &[])));
    let options = ["-o", "out", "--interval", "1000s"];
    let mut job = Process::spawn(&run_as(AS_NOBODY, &lab, &options, &dumping));
    job.await_stderr("ktau: wrote a snapshot");
    let snapshot = report(&lab, "out");
    assert!(snapshot.function("open").open);
    assert_eq!(snapshot.function("open").total.getppids(), 7);
    job.finish().success();
    assert!(!report(&lab, "out").function("open").open);
}

#[test]
fn with_no_daemon_wall_time_is_profiled() {
    let lab = lab!();
    let programs =
        [("linked", lab.public(&workload("family", &["nested"]))), ("plain", shell(":"))];
    for (out, program) in &programs {
        let ended = Process::run(&run_as(AS_NOBODY, &lab, &["-o", out], program)).success();
        ended.assert_mentions(&["no daemon", "ktaud serve", "wall time only"]);
        let report = report(&lab, out);
        assert_eq!((report.threads.len(), report.threads[0].total.user_ns), (1, None));
    }
    assert_eq!(report(&lab, "linked").function("inner").calls, 3);
}

#[test]
fn the_first_rank_without_a_daemon_says_so_for_the_job() {
    let lab = lab!();
    for job in ["one", "next"] {
        let complaints = ["2", "0", "1"].map(|rank| {
            let mut run = run_as(AS_NOBODY, &lab, &[], &shell(":"));
            let ended = Process::run(run.envs([("KTAU_RUN_ID", job), ("PMI_RANK", rank)]));
            ended.success().stderr.matches("no daemon at").count()
        });
        assert_eq!((complaints, report(&lab, "ktau-out").threads.len()), ([1, 0, 0], 3));
    }
}

/// The stand-in for an old service refuses as that did, and then gives its socket to a real one.
#[test]
fn both_sides_still_speak_version_1() {
    const REFUSAL: &str = "ktau speaks version 3 of the protocol and ktaud version 1: use the ktau \
        that came with this ktaud";
    let lab = lab!();
    let (node, dumping) = (lab.serve("real", &[], &[]), lab.public(&workload("dumping", &[])));
    let old = UnixListener::bind(lab.path(SOCKET)).unwrap();
    fs::set_permissions(lab.path(SOCKET), fs::Permissions::from_mode(0o666)).unwrap();
    let refuse = |(mut stream, _): (UnixStream, _)| {
        stream.read_exact(&mut [0; 8]).unwrap();
        let len = (REFUSAL.len() as u64).to_le_bytes();
        stream.write_all(&[&[0], &len[..], REFUSAL.as_bytes()].concat()).unwrap();
    };
    let traced = Process::spawn(&run_as(AS_NOBODY, &lab, &["--trace"], &dumping));
    refuse(old.accept().unwrap());
    let traced = traced.finish();
    traced.assert_mentions(&["not started", "ask the administrator to restart"]);
    assert_eq!(traced.status, 125);

    let mut job = Process::spawn(&run_as(AS_NOBODY, &lab, &["-o", "out"], &dumping));
    let first = old.accept().unwrap();
    fs::rename(&node.socket, lab.path(SOCKET)).unwrap();
    refuse(first);
    job.send("go");
    assert!(!job.finish().success().stderr.contains("snapshot"));
    assert_eq!(report(&lab, "out").function("open").total.getppids(), 7);
}

#[test]
fn profiles_that_take_too_much_memory_end_and_spare_other_users() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &["--max-profile-memory", "256K"]);
    let mut other = Process::serving(&run_as(AS_DAEMON, &lab, &["-o", "other"], &server(&lab)));
    let linked = lab.public(&workload("family", &["nested"]));
    let script =
        format!("for i in $(seq 50); do {:?} nested; done; read _; echo ran", linked.get_program());
    let mut many = Process::spawn(&run_as(AS_NOBODY, &lab, &["-o", "many"], &shell(&script)));
    many.await_stderr("warning: the profile ends early, since your runs' call trees");
    assert!(many.finish().success().stdout.ends_with("ran\n"));
    other.request(9);
    other.finish().success();
    assert_eq!(report(&lab, "other").function("round").total.getppids(), 9);
}

#[test]
fn a_job_outlives_its_daemon_and_keeps_what_was_measured() {
    let lab = lab!();
    let server = server(&lab);
    for (signal, out, words) in [(Signal::KILL, "a", "lost ktaud"), (Signal::TERM, "b", "stopped")]
    {
        let node = lab.serve(SOCKET, &[], &[]);
        let mut job = Process::serving(&run_as(AS_NOBODY, &lab, &["-o", out], &server));
        job.request(50);
        job.signal(Signal::USR1);
        job.await_stderr("ktau: wrote a snapshot");
        node.daemon.signal(signal);
        node.daemon.finish();
        job.request(7);
        job.finish().success().assert_mentions(&[words]);
        assert_eq!(report(&lab, out).function("round").total.getppids(), 50);
    }
}

#[test]
fn quotas_bind_one_user_and_spare_the_command() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &["--max-sessions", "1", "--max-threads", "3"]);
    let mut first = Process::serving(&run_as(AS_NOBODY, &lab, &["-o", "first"], &server(&lab)));
    let second = Process::run(&run_as(AS_NOBODY, &lab, &["-o", "second"], &shell("echo ran")));
    second.assert_mentions(&["quota of 1", "wall time only"]);
    assert_eq!(second.success().stdout, "ran\n");

    let script =
        "for i in 1 2 3 4; do sleep 600 & all=\"$all $!\"; done; read _; kill $all; echo ran";
    let mut many = Process::spawn(&run_as(AS_DAEMON, &lab, &["-o", "many"], &shell(script)));
    many.await_stderr("warning: the profile ends early, since your runs exceeded the quota of 3");
    assert_eq!(many.finish().success().stdout, "ran\n");
    first.request(9);
    first.finish().success();
    assert_eq!(report(&lab, "first").function("round").total.getppids(), 9);
}

#[test]
fn stalled_flooding_and_dying_clients_affect_nobody() {
    let lab = lab!();
    let (node, server) = (lab.serve(SOCKET, &[], &["--max-sessions", "8"]), server(&lab));
    let start = |user, options: &[&str]| Process::serving(&run_as(user, &lab, options, &server));
    let stalled = start(AS_DAEMON, &["-o", "stalled", "--interval", "1ms"]);
    stalled.signal(Signal::STOP);
    let flooding = start(AS_DAEMON, &["-o", "flooding", "--interval", "1us"]);
    let silent: Vec<_> = (0..200).map(|_| UnixStream::connect(&node.socket).unwrap()).collect();
    let mut honest = start(AS_NOBODY, &["-o", "honest"]);
    drop(start(AS_DAEMON, &["-o", "dying"]));
    honest.request(77);
    honest.finish().success();
    assert_eq!(report(&lab, "honest").function("round").total.getppids(), 77);
    drop((stalled, flooding, silent));
    eventually("their sessions have ended", || (!holds_ebpf(&node)).then_some(()));
}

#[test]
fn only_a_new_child_of_the_caller_is_accepted() {
    let lab = lab!();
    let node = lab.serve(SOCKET, &[], &[]);
    let executed = Process::serving(&server(&lab));
    // A shell's subshell has forked and not executed, but is not this process's child.
    let mut parent = Process::spawn(&shell("(sleep 600; :) & echo pid $!; wait"));
    let grandchild = parent.await_stdout("pid").parse().unwrap();
    for pid in [executed.pid(), grandchild, std::process::id(), 0, u32::MAX] {
        assert!(answer_to(&node, &request(2, pid)).contains("not the caller's own new child"));
    }
    assert!(answer_to(&node, &request(4, 0)).contains("version 4"));
    assert!(answer_to(&node, b"GET / HTTP/1.0\r\n\r\n").contains("no request"));
    assert!(!holds_ebpf(&node));
}

#[test]
fn a_setuid_program_is_not_followed() {
    let lab = lab!();
    let _node = lab.serve(SOCKET, &[], &[]);
    let privileged = lab.public(&workload("intruder", &["privileged"]));
    fs::set_permissions(privileged.get_program(), fs::Permissions::from_mode(0o4755)).unwrap();
    let ended = Process::run(&run_as(AS_NOBODY, &lab, &["-o", "out"], &privileged)).success();
    assert_eq!(ended.stdout, "euid 0 mappings 0\n");
    let report = report(&lab, "out");
    assert_eq!(report.sum(|thread| thread.total.getppids()), 0);
    assert_eq!(report.warnings_about("gained privileges"), 1);
}
