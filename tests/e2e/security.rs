//! What a profiled process, or the user who owns it, cannot get out of a daemon that is root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use ktau_tests::{AS_NOBODY, GROUPS, NOBODY, Process, Report, lab, workload, wrapped};

#[test]
fn counters_cannot_be_written() {
    let lab = lab!();
    let intruder = lab.public(&workload("intruder", &["write_counters"]));
    let run = lab.ktaud(&[]).for_nobody().launch(&intruder).finish().success();
    assert_ne!(run.ktaud.stdout, "mappings 0\n", "it has found the counters");
    run.report.assert_work("honest", 1, 30);
}

/// Which eBPF maps a process has mapped cannot be seen from outside, but their contents can.
fn mapped_counters(pid: u32) -> Vec<u8> {
    use std::os::unix::fs::FileExt;
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut contents = Vec::new();
    for line in maps.lines().filter(|line| line.contains("bpf-map")) {
        let mut ends = line.split(['-', ' ']).map(|word| u64::from_str_radix(word, 16).unwrap());
        let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).unwrap();
        contents.extend(bytes);
    }
    contents
}

#[test]
fn the_counters_that_a_process_can_read_are_not_those_of_another_user() {
    let lab = lab!();
    let server = lab.public(&workload("rounds", &["serve"]));
    let mut targets =
        [wrapped(AS_NOBODY, &server), server].map(|command| Process::serving(&command));
    let session = lab.ktaud(&[]).attach(&targets.each_ref().map(Process::pid));
    let counts = [12_347_u64, 23_459];
    targets.iter_mut().zip(counts).for_each(|(target, calls)| target.request(calls));
    let visible = mapped_counters(targets[0].pid());
    let shows = |count: u64| visible.chunks(8).any(|word| word == count.to_ne_bytes());
    assert_eq!(counts.map(shows), [true, false]);
    assert_eq!(session.detach().report.threads_with("round").len(), 2);
}

#[test]
fn a_ruined_call_tree_harms_neither_ktaud_nor_other_processes() {
    let session = lab!().ktaud(&[]).launch(&workload("intruder", &["scribble", "200"]));
    session.process.finish().success();
    let json = Process::run(&Report::command(&session.output)).success().stdout;
    // A process can tell plausible lies about itself, so its rows need keep only the two sums.
    let report: Report = serde_json::from_str(&json).unwrap();
    for cost in report.threads.iter().map(|thread| &thread.total) {
        let kernel_ns = cost.group("KERNEL").time_ns;
        let parts = GROUPS[..9].iter().map(|group| cost.group(group).exclusive_ns);
        assert_eq!((cost.user_ns.unwrap() + kernel_ns, parts.sum()), (cost.wall_ns, kernel_ns));
        assert!(cost.wall_ns < 3_600_000_000_000, "it would swamp every other process");
    }
    report.assert_work("honest", 1, 30);
    assert_eq!(report.threads.len(), 201);
    assert!(report.losses["client_records_damaged"] > 0);
}

#[test]
fn a_setuid_program_is_not_seen_by_the_user_who_runs_it() {
    let lab = lab!();
    let privileged = lab.public(&workload("intruder", &["privileged"]));
    fs::set_permissions(privileged.get_program(), Permissions::from_mode(0o4755)).unwrap();
    let run =
        lab.ktaud(&[]).for_nobody().launch(&wrapped(&["env"], &privileged)).finish().success();
    assert_eq!(run.ktaud.stdout, "euid 0 mappings 0\n");
    assert_eq!(run.report.sum(|thread| thread.total.getppids()), 0);
    assert!(run.report.threads_with("secret").is_empty());
}

#[test]
fn ktaud_does_not_write_where_the_user_cannot() {
    let lab = lab!();
    let forbidden = lab.path("forbidden");
    fs::create_dir(&forbidden).unwrap();
    symlink(&forbidden, lab.path("link")).unwrap();
    for output in ["forbidden", "forbidden/out", "link"].map(|name| lab.path(name)) {
        lab.ktaud(&[]).for_nobody().output(&output).assert_refuses(&[&output, "permission denied"]);
    }
    assert_eq!(fs::read_dir(forbidden).unwrap().count(), 0);
}

#[test]
fn links_planted_during_the_run_lead_ktaud_nowhere() {
    let lab = lab!();
    let (forbidden, home) = (lab.directory().join("forbidden"), lab.directory().join("home"));
    [&forbidden, &home].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    fs::write(forbidden.join("precious"), "intact").unwrap();
    let plots = [
        "ln -s ../../forbidden/precious home/out/profile.0.0.0",
        "mv home/out home/moved && ln -s ../forbidden home/out",
    ];
    for plot in plots {
        let ktaud = lab.ktaud(&["--overwrite"]).for_nobody().output(home.join("out"));
        let ended =
            ktaud.launch(&ktau_tests::shell(&format!("{plot} && echo planted"))).process.finish();
        assert_eq!(ended.stdout, "planted\n", "{}", ended.stderr);
        assert_eq!(fs::read_dir(&forbidden).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(forbidden.join("precious")).unwrap(), "intact");
    }
}
