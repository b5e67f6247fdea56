//! Debian's servers, attached under load, against their own statistics.

use std::fs;

use ktau_tests::{Postgres, Process, Redis, Thread, eventually, lab, require_programs};

use super::probing;

#[test]
fn redis_counts_the_same_commands() {
    let lab = lab!();
    require_programs!("redis-check-rdb", "redis-benchmark", "redis-cli");
    let redis = Redis::with_options(&lab, &["--appendonly", "yes", "--appendfsync", "always"]);
    let mut pings =
        Process::spawn(&redis.client_command("redis-cli", &["-r", "-1", "-i", "0.001", "ping"]));
    pings.await_stdout("PONG");
    let patterns = ["*Command", "readQueryFromClient", "writeToClient", "flushAppendOnlyFile"];
    let session = probing(&lab, &patterns).attach(&[redis.server.pid()]);
    redis.client("redis-benchmark", &["-n", "2000", "-c", "100", "-t", "set,get,incr,lpush", "-q"]);
    drop(pings);
    let statistics = redis.client("redis-cli", &["info", "commandstats"]);
    let report = session.detach().report;

    let server = report.thread(redis.server.pid());
    for command in ["set", "get", "incr", "lpush"] {
        let calls = server.function(&format!("{command}Command")).calls;
        let line = format!("cmdstat_{command}:calls={calls},");
        assert!(calls >= 2000 && statistics.contains(&line), "no {line} in {statistics}");
    }
    let calls =
        |function, group, routine| server.function(function).own.routine(group, routine).calls;
    let [reads, writes] = [("readQueryFromClient", "tcp:read"), ("writeToClient", "tcp:write")]
        .map(|(function, routine)| calls(function, "TCP", routine));
    assert!(reads >= 8000 && writes >= 8000, "{reads} reads and {writes} writes");
    let syncs = server.total.routine("SYSCALL", "fdatasync").calls;
    assert!(syncs > 0);
    assert_eq!(calls("flushAppendOnlyFile", "SYSCALL", "fdatasync"), syncs);
    assert_eq!(server.function("setCommand").total.group("SOCKET").calls, 0);
    assert_eq!(report.losses["stream_records_lost"], 0);
}

#[test]
fn postgresql_counts_the_same_rows_and_queries() {
    const QUERY: &str = "query__start..query__done";
    let lab = lab!();
    require_programs!("initdb", "pgbench", "psql");
    let postgres = Postgres::start(&lab);
    postgres.query("CREATE TABLE orders (item int)");
    let pgbench = |statement: &str, options: &[&str]| {
        let script = lab.path(&statement[..6]);
        fs::write(&script, statement).unwrap();
        postgres.client("pgbench", &[&["-n", "-f", &script], options].concat())
    };
    // Prepared statements do not pass the static probes of a query.
    let endless = ["-M", "prepared", "-R", "500", "-T", "3600", "-P", "1"];
    let mut readers = Process::spawn(&pgbench("SELECT 1", &endless));
    readers.await_stderr("progress");
    let functions = ["heap_insert", "XLogFlush", "secure_read", "secure_write"];
    let options: Vec<_> = functions.iter().flat_map(|name| ["--probe", name]).collect();
    let session = lab.ktaud(&[&options[..], &["--usdt", QUERY, "--probe-system-wide"]].concat());
    let session = session.attach(&[postgres.server.pid()]);
    let earlier = postgres.server.children();
    Process::run(&pgbench("INSERT INTO orders VALUES (1)", &["-c", "4", "-t", "100"])).success();
    // A backend hands in its statistics as it ends.
    eventually("the backends have ended", || {
        postgres.server.children().iter().all(|child| earlier.contains(child)).then_some(())
    });
    let report = session.detach().report;
    drop(readers);

    let inserted: u64 =
        postgres.query("SELECT n_tup_ins FROM pg_stat_user_tables").parse().unwrap();
    let backends = report.threads_with(QUERY);
    let sum = |figure: &dyn Fn(&Thread) -> u64| -> u64 {
        backends.iter().map(|backend| figure(backend)).sum()
    };
    assert_eq!((backends.len(), inserted), (4, 400));
    for function in [QUERY, "heap_insert"] {
        assert_eq!(sum(&|backend| backend.function(function).calls), inserted, "{function}");
    }
    let syncs = sum(&|backend| backend.function(QUERY).total.routine("SYSCALL", "fdatasync").calls);
    assert!(syncs > 0);
    let under = |function, group, routine| {
        sum(&|backend| {
            backend.find(function).map_or(0, |row| row.own.routine(group, routine).calls)
        })
    };
    assert_eq!(under("XLogFlush", "SYSCALL", "fdatasync"), syncs);
    for (function, routine) in [("secure_read", "tcp:recvfrom"), ("secure_write", "tcp:sendto")] {
        let all = sum(&|backend| backend.total.routine("TCP", routine).calls);
        assert!(all >= inserted);
        assert_eq!(under(function, "TCP", routine), all, "{function}");
    }
}
