//! Planted causes come first in the report, ahead of idle threads that are blocked for longer.

use std::fs::{self, File};
use std::process::Command;

use ktau_tests::{
    CHECKOUT, Nginx, Postgres, Process, Run, Thread, await_sleep, eventually, fetch_page, in_guest,
    lab, require_programs, workload,
};

use super::reading::{
    assert_first_cause, assert_has, assert_woken_by_timers, list, main_wait, on_a_disk, text,
    time_ns,
};

/// The workload's last line is how long its victim waited by its own clock. That also covers
/// waiting for a CPU, and the calls themselves.
#[track_caller]
fn assert_matches_own_clock(run: &Run, victim: &Thread, blocked_ns: u64) {
    let own_ns: u64 = run.ktaud.stdout.lines().last().unwrap().parse().unwrap();
    let rest_ns = victim.total.wall_ns - victim.total.routine("SCHED", "blocked").time_ns;
    assert!((blocked_ns..=blocked_ns + rest_ns).contains(&own_ns), "{blocked_ns} against {own_ns}");
}

#[test]
fn a_mutex_held_across_fsync() {
    let (lab, folder) = (lab!(), on_a_disk());
    let log = folder.path().canonicalize().unwrap().join("wal").display().to_string();
    let run = lab.launch(&workload("waits", &["mutex_across_sync", &log]));
    let [handler, writer] = ["handler", "writer"].map(|name| run.report.thread_named(name));
    let wait = main_wait(handler);
    let lock = [("/function", "take_lock"), ("/kind", "lock"), ("/object", "queue_lock")];
    assert_has(wait, &lock);
    assert_has(wait, &[("/in", "futex"), ("/woken_by/function", "flush_log")]);
    assert_eq!((&wait["woken_by"]["tid"], &wait["calls"]), (&writer.tid.into(), &1.into()));
    assert_matches_own_clock(&run, handler, time_ns([wait]));
    let sync = ["take_lock waited", "the lock queue_lock, released by writer in flush_log"];
    assert_first_cause(
        &run,
        &[&sync[..], &["which meanwhile waited", "in fdatasync on", &log]].concat(),
    );
    let mut causes =
        list(writer, "waits").iter().filter_map(|it| it["woken_by"]["interrupt"].as_str());
    assert!(causes.any(|cause| cause.starts_with("disk ")), "{:#?}", list(writer, "waits"));
}

#[test]
fn a_chain_of_three_threads() {
    let run = lab!().launch(&workload("waits", &["chain"]));
    let wait = main_wait(run.report.thread_named("handler"));
    assert_has(wait, &[("/object", "queue_lock"), ("/woken_by/name", "fetcher")]);
    let steps = [
        ("/chain/0/function", "fetch"),
        ("/chain/0/kind", "pipe"),
        ("/chain/0/woken_by/name", "relay"),
        ("/chain/1/function", "relay"),
        ("/chain/1/woken_by/function", "dawdle"),
        ("/chain/2/kind", "timer"),
    ];
    assert_has(wait, &steps);
    let naps = list(run.report.thread_named("dawdler"), "waits");
    let nap = naps.iter().find(|wait| wait["kind"] == "timer").unwrap();
    assert_eq!(wait["chain"][2]["woken_by"], nap["woken_by"]);
    assert!(time_ns([&wait["chain"][2]]) <= time_ns([wait]));
    let words = ["queue_lock", "by fetcher", "on pipe:[", "by relay", "by dawdler", "nanosleep"];
    assert_first_cause(&run, &words);
}

#[test]
fn a_full_pipe() {
    let run = lab!().launch(&workload("waits", &["full_pipe"]));
    let consumer = run.report.thread_named("consumer");
    let producer = run.report.threads.first().unwrap();
    let wait = main_wait(producer);
    assert_has(wait, &[("/function", "produce"), ("/in", "write"), ("/kind", "pipe")]);
    assert_eq!(wait["woken_by"]["pid"], consumer.pid);
    assert_matches_own_clock(&run, producer, time_ns([wait]));
    assert_first_cause(&run, &["in write on pipe:[", "by consumer", "in consume", "nanosleep"]);
}

#[test]
fn a_slow_upstream_server_however_it_is_waited_for() {
    let run = lab!().launch(&workload("waits", &["slow_upstream"]));
    let peer = format!("127.0.0.1:{}", run.ktaud.stdout.lines().next().unwrap());
    let client = run.report.threads.first().unwrap();
    let waits = Vec::from_iter(list(client, "waits").iter().filter(|it| it["object"] == *peer));
    let polls = match cfg!(target_arch = "aarch64") {
        true => ["ppoll", "pselect6", "epoll_pwait"],
        false => ["poll", "select", "epoll_wait"],
    };
    for routine in polls.into_iter().chain(["read"]) {
        let wait = waits.iter().find(|wait| wait["in"] == routine && wait["idle"] == false);
        let wait = wait.unwrap_or_else(|| panic!("{routine}: {:#?}", list(client, "waits")));
        assert_has(wait, &[("/function", "ask_upstream")]);
    }
    // Under load the kernel may leave a packet to its own thread, which is then an interrupt.
    assert!(waits.iter().any(|wait| wait["woken_by"]["function"] == "answer_slowly"), "{waits:#?}");
    assert_matches_own_clock(&run, client, time_ns(waits));
    // The server sleeps with a request in hand, and is idle in `accept`.
    let server = run.report.thread_named("upstream");
    assert_has(main_wait(server), &[("/function", "answer_slowly"), ("/kind", "timer")]);
    let accept = list(server, "waits").iter().find(|wait| wait["in"] == "accept").unwrap();
    assert_eq!(
        (&accept["idle"], &accept["object"]),
        (&true.into(), &format!("{peer} (listening)").into())
    );
    // Its own naps come first, or a wait for one of them that a wait for a CPU has made longer.
    assert_first_cause(&run, &["answer_slowly", "nanosleep"]);
}

#[test]
fn a_thread_that_hogs_the_gil() {
    require_programs!("/usr/bin/python3");
    let mut python = Command::new("/usr/bin/python3");
    let run = lab!().launch(python.arg(format!("{CHECKOUT}/tests/workloads/python/gil.py")));
    assert_first_cause(&run, &["serve waited", "for the GIL, released by", "in hog"]);
}

#[test]
fn a_row_lock_that_another_postgresql_session_holds() {
    let lab = lab!();
    require_programs!("initdb", "psql");
    let postgres = Postgres::start(&lab);
    postgres.query("create table accounts as select 0 as balance");
    let session = lab.ktaud(&[]).attach(&[postgres.server.pid()]);
    let mut holder = Process::spawn(&postgres.client("psql", &["-XAtq"]));
    holder.send("begin; update accounts set balance = 1; select 'pid ' || pg_backend_pid();");
    let holder_pid = holder.await_stdout("pid ").trim_start_matches("pid ").to_owned();
    let mut waiter = postgres.client("psql", &["-Xc", "update accounts set balance = 2"]);
    // A timer would otherwise end the wait after a second, for a check for deadlocks.
    let waiter = Process::spawn(waiter.env("PGOPTIONS", "-c deadlock_timeout=1h"));
    let waiting = "select count(*) from pg_locks where not granted";
    eventually("the row is waited for", || (postgres.query(waiting) == "1").then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(600));
    holder.send("commit;");
    waiter.finish().success();
    holder.finish().success();
    let run = session.detach();
    let waker = format!("woken by postgres (pid {holder_pid})");
    assert_first_cause(&run, &["in epoll_wait", &waker, "XactLockTableWait"]);
}

/// They have no waker yet, and are most of an idle server's time.
#[test]
fn waits_that_outlast_the_profile_have_objects() {
    let lab = lab!();
    require_programs!("nginx");
    let nginx = Nginx::start(&lab);
    let (master, worker) = (nginx.server.pid(), nginx.server.children()[0]);
    let session = lab.ktaud(&[]).attach(&[master]);
    fetch_page(&nginx.port, "/page");
    await_sleep(master);
    await_sleep(worker);
    let run = session.detach();
    for (pid, routine, object) in
        [(master, "rt_sigsuspend", "[signal]"), (worker, "epoll_wait", "[eventpoll]")]
    {
        let waits = list(run.report.thread(pid), "waits");
        let wait = waits.iter().find(|wait| wait["object"] == object);
        let wait = wait.unwrap_or_else(|| panic!("{object}: {waits:#?}"));
        assert!(wait["in"] == routine && wait["idle"] == true, "{wait:#}");
    }
    let shown = text(&run, &["--waits", "--idle"]);
    assert!(shown.contains("in rt_sigsuspend for a signal"), "{shown}");
}

#[test]
fn an_interrupt_is_never_the_task_that_it_lands_on() {
    let run = lab!().launch(&workload("waits", &["naps_beside_a_spinner"]));
    let waits = list(run.report.thread_named("napper"), "waits");
    let naps = Vec::from_iter(waits.iter().filter(|wait| wait["kind"] == "timer"));
    assert_woken_by_timers(&naps);
}

#[test]
fn a_page_of_a_mapped_file() {
    let (lab, folder) = (lab!(), on_a_disk());
    let file = folder.path().canonicalize().unwrap().join("pages").display().to_string();
    let run = lab.launch(&workload("waits", &["mapped_file", &file]));
    let waits = list(&run.report.threads[0], "waits");
    let wait =
        waits.iter().find(|wait| wait["function"] == "read_pages" && wait["object"] == *file);
    assert_has(wait.unwrap_or_else(|| panic!("{waits:#?}")), &[("/kind", "page")]);
}

#[test]
fn a_wait_that_began_before_the_attach_and_never_ends_has_its_object() {
    let lab = lab!();
    let path = lab.path("odd \x1b[2J name");
    let holder = File::create(&path).unwrap();
    holder.lock().unwrap();
    let target = Process::serving(&workload("waits", &["locked_file", &path]));
    target.await_sleep();
    let run = lab.ktaud(&["--duration", "100ms"]).attach(&[target.pid()]).finish().success();
    let wait = main_wait(&run.report.threads[0]);
    assert_has(wait, &[("/in", "flock"), ("/kind", "lock"), ("/object", &path)]);
    assert!(wait["woken_by"].is_null());
    assert_first_cause(&run, &["in flock on", "odd \\x1b[2J name"]);
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "runs in the guests of `cargo xtask test --all`"]
    fn a_memory_cgroups_limit() {
        let lab = lab!();
        assert!(in_guest(), "only `cargo xtask test --all` may run this test");
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory").unwrap();
        fs::create_dir("/sys/fs/cgroup/tight").unwrap();
        fs::write("/sys/fs/cgroup/tight/memory.high", "8M").unwrap();
        let run = lab.launch(&workload(
            "waits",
            &["past_memory_limit", "/sys/fs/cgroup/tight/cgroup.procs"],
        ));
        fs::remove_dir("/sys/fs/cgroup/tight").unwrap();
        let wait = main_wait(&run.report.threads[0]);
        if !ktau_tests::has_in_btf("BPF_FUNC_snprintf") {
            assert_has(wait, &[("/kind", "other"), ("/function", "grow")]);
            return assert_eq!(run.report.warnings_about("bpf_snprintf"), 1);
        }
        assert_has(wait, &[("/kind", "memory"), ("/object", "the memory cgroup's limit")]);
        assert_first_cause(&run, &["waited", "for the memory cgroup's limit", "grow"]);
    }
}
