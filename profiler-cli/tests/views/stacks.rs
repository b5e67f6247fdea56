use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, KernelSpan};

use crate::{MS, Written};

/// A server whose `audit` syncs a file on each request, beside a thread that only sleeps.
fn server(syncs: u64) -> Fixture {
    let mut fixture = Fixture::new("run");
    let sync = [
        KernelSpan::syscall("fdatasync", syncs, syncs * MS),
        KernelSpan::blocked_in("fdatasync", 300 * MS),
    ];
    fixture.stack(&["main", "handle", "audit", "fdatasync@/lib/libc.so.6"], 0, &sync);
    fixture.stack(&["main", "handle", "parse"], 100, &[]).end_thread(0);
    fixture.stack(
        &["worker", "pthread_cond_wait@/lib/libc.so.6"],
        0,
        &[KernelSpan::blocked_in("futex", 900 * MS)],
    );
    fixture.end_thread(0);
    fixture
}

fn profile() -> Profile {
    server(200).finish()
}

#[test]
fn the_default_table_leads_to_the_programs_function() {
    let passages = [
        "Their user time (~) is shared out by 100 samples",
        "on CPU total self user SYSCALL SCHED function\n\
         200 ms 500 ms 500 ms - 200 ms 300 ms audit\n\
         ~100 ms ~100 ms ~100 ms ~100 ms - - parse\n",
        "200 ms 66.7% 200 fdatasync audit < handle < main\n",
        "300 ms 1 fdatasync audit\n",
    ];
    let dir = Written::new(&profile());
    let text = dir.says("report .", 0, &passages);
    assert!(!text.contains("pthread_cond_wait") && !text.contains("are whole"), "{text}");
    dir.says("report . --all-frames", 0, &["200 ms 500 ms 500 ms - 200 ms 300 ms fdatasync\n"]);
    dir.says("report . --filter pthread", 0, &["900 ms pthread_cond_wait\n"]);
}

#[test]
fn every_view_has_the_stacks_and_no_calls() {
    let dir = Written::new(&profile());
    dir.says("report . --tree", 0, &["~600 ms - └ main\n", "200 ms 200 │ └ [SYSCALL] fdatasync"]);
    dir.says(
        "report . --function audit",
        0,
        &[
            "on the stacks of 1 thread",
            "in /opt/app",
            "time share function\n500 ms 100.0% handle",
            "200 200 ms 200 ms 40.0% SYSCALL",
        ],
    );
    dir.says("report . --kernel", 0, &["in audit\n"]);
    dir.says("report . --noise", 0, &["fdatasync audit\n"]);
    dir.says("report . --stats", 0, &["1 ~100 ms ~100 ms ~100 ms"]);
    dir.says("report . --by rank", 0, &["user time sampled", "audit\n"]);
    for view in ["--latency", "--tail audit", "--per-call", "--sort calls", "--tree --per-call"] {
        dir.says(&format!("report . {view}"), 1, &["no calls or latencies"]);
    }
    dir.says("report . --function audi", 1, &["did you mean `audit`?"]);
}

#[test]
fn every_export_has_the_stacks() {
    let dir = Written::new(&profile());
    let folded = [
        "all;main;handle;parse 100000000\n",
        "audit;fdatasync;SYSCALL_[k];fdatasync_[k] 200000000\n",
        "100 samples",
    ];
    dir.says("report . --format folded", 0, &folded);
    dir.says(
        "report . --format csv",
        0,
        &[",parse,,,,,,", ",/opt/app,stacks,100,100,100000000,100000000,0,,\n"],
    );
    dir.says("report . --format html", 0, &[r#""name":"parse","frame":true"#, "100 samples"]);
    dir.says("report . --format pprof | gzip -d", 0, &["/lib/libc.so.6", "audit", "100 samples"]);
    let tau = dir.tau_file(&profile());
    assert!(tau.contains(r#""parse" 1 0 100000 100000 0 GROUP="TAU_USER|KTAU_SAMPLED""#), "{tau}");
    assert!(
        tau.contains(r#"audit => fdatasync[libc.so.6] => SYSCALL => fdatasync" 200 "#),
        "{tau}"
    );
}

#[test]
fn a_diff_of_stacks_names_the_function() {
    let (before, after) = (Written::new(&server(10).finish()), Written::new(&profile()));
    let diff = format!("diff . {}", after.0.path().display());
    before.says(&diff, 0, &["before after change on CPU, mostly function\n10.0 ms 200 ms +190 ms 20.0x SYSCALL +190 ms audit\n"]);
    before.says(&format!("{diff} --format json"), 0, &[r#""calls":null"#]);
}

#[test]
fn a_budget_judges_what_was_counted_and_allows_for_what_was_sampled() {
    let dir = Written::new(&profile());
    dir.says("check . --function handle --max syscalls=200", 0, &["ok"]);
    dir.says("check . --function audit --self --max syscalls=0", 1, &["fdatasync 200"]);
    dir.says("check . --function handle --self --max syscalls=0", 0, &["ok"]);
    for limit in ["calls=9", "p99=1s", "errors=0", "syscalls/call=999"] {
        dir.says(&format!("check . --function audit --max {limit}"), 2, &["have no calls"]);
    }
    dir.says("check . --function parse --max user=200ms", 0, &["100 ms (sampled, within 33.0 ms)"]);
    dir.says("check . --function parse --max user=110ms", 2, &["too few"]);
    dir.says("check . --function parse --max user=50ms", 1, &["OVER"]);
}

#[test]
fn stacks_that_are_not_whole_are_shown_and_put_a_budget_in_doubt() {
    let mut fixture = server(200);
    fixture.stack(&["[unknown]", "read@/lib/libc.so.6"], 0, &[KernelSpan::syscall("read", 98, MS)]);
    fixture.end_thread(0);
    let dir = Written::new(&fixture.finish());
    dir.says("report .", 0, &["Only 75.5% of the stacks are whole"]);
    dir.says("check . --function parse --max syscalls=0", 2, &["98 more lie on stacks"]);
    dir.says("check . --function parse --max syscalls=98 --max faults=0", 0, &[]);
}

#[test]
fn counted_functions_and_frames_of_one_name_stay_apart() {
    let mut fixture = server(200);
    fixture.stack(&["main@/bin/sh"], 4, &[]).end_thread(1);
    fixture.calls(&["parse"], 7, 1000, &[]).stack(&["ignored"], 1, &[]).end_thread(2);
    let dir = Written::new(&fixture.finish());
    let rows = [
        "\n7 7.00 us 7.00 us 7.00 us - - parse\n",
        "\n~100 ms ~100 ms ~100 ms - - parse (app)\n",
        "main (sh)\n",
    ];
    assert!(!dir.says("report .", 0, &rows).contains("ignored"));
    dir.says("check . --function parse --max calls=7", 0, &["ok"]);
    dir.says("report . --function main", 1, &["could be `main (app)`, `main (sh)`"]);
    dir.says("report . --function 'main (sh)'", 0, &["in /bin/sh"]);
}
