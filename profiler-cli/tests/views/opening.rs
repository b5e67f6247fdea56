//! The first screen, and what keeps idle threads off it.

use ktau_core::{Group, GroupSet};
use ktau_fixtures::{Fixture, KernelSpan, locked_server};

use crate::{MS, Written};

/// Those of `names` that the table under `heading` has, in its order.
fn order<'a>(text: &str, heading: &str, names: &[&'a str]) -> Vec<&'a str> {
    let lines = text.split_once(heading).expect(heading).1.lines().take_while(|it| !it.is_empty());
    lines.filter_map(|line| names.iter().copied().find(|name| line.contains(name))).collect()
}

#[test]
fn each_command_of_the_opening_runs_and_keeps_the_choice_of_threads() {
    let mut profile = locked_server(300, 60_000);
    profile.threads[0].tree.functions[1].name = "-it's $(x) handle".into();
    let dir = Written::new(&profile);
    let text = dir.says("report . --pid 1000 --by merged -o out.txt && cat out.txt", 0, &[]);
    let commands = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("ktau ")));
    assert_eq!(commands[1], "report . --pid 1000 --waits");
    dir.says(commands[0], 0, &["1 call in 1 thread"]);
    dir.says(commands[1], 0, &["What held threads up"]);
}

#[test]
fn idle_threads_lead_no_table() {
    let dir = Written::new(&locked_server(300, 60_000));
    let chain = "██████████ handle waited 300 ms on the lock queue_lock, released by writer in flush_log,\n\
                 █████████ └ which meanwhile waited 270 ms in fdatasync on /db/wal, for the disk vda\n";
    let blocked = "held up idle waits in function\n300 ms 1 futex handle\n\
                   270 ms 1 fdatasync flush_log\n- 60.0 s 1 futex worker\n";
    let text = dir.says("report .", 0, &[chain, blocked, "futex (idle) 0.0.2 pool"]);
    let functions = ["handle", "flush_log", "worker"];
    assert_eq!(order(&text, "Functions (", &functions), functions);
    assert_eq!(order(&text, "Top kernel", &["blocked", "fdatasync"]), ["fdatasync"]);
    assert_eq!(order(&dir.says("report . --tree", 0, &[]), "Call tree", &functions), functions);
    dir.says("report . --function handle", 0, &["Its main waits", chain]);
}

#[test]
fn the_threads_are_sorted_as_asked() {
    let dir = Written::new(&locked_server(300, 60_000));
    let threads = |options: &str| {
        let text = dir.says(&format!("report . {options}"), 0, &[]);
        order(&text, "Threads, by", &["handler", "writer", "pool"]).join(" ")
    };
    assert_eq!(threads(""), "handler writer pool");
    assert_eq!(threads("--reverse"), "pool writer handler");
    assert_eq!(threads("--sort total"), "pool handler writer");
    assert_eq!(threads("--sort SYSCALL"), "writer handler pool");
    assert_eq!(threads("--sort name"), "handler pool writer");
}

#[test]
fn a_diff_is_led_by_what_changed_and_not_by_a_longer_sleep() {
    let before = Written::new(&locked_server(100, 1000));
    let diff = |after: Written, passages: &[&str]| {
        before.says(&format!("diff . {}", after.0.path().display()), 0, passages)
    };
    let passages = [
        "the time held up went from 190 ms to 570 ms (3.0x).",
        "! handle changed most off the CPU, by +200 ms.",
        "1.00 s 60.0 s +59.0 s 60.0x idle\n",
    ];
    assert!(!diff(Written::new(&locked_server(300, 60_000)), &passages).contains("worker"));
    diff(Written::new(&locked_server(100, 60_000)), &["No function's change stands out."]);
}

#[test]
fn the_median_of_two_ranks_lies_between_them() {
    let mut fixture = Fixture::new("run");
    fixture.calls(&["solve"], 1, 10 * MS, &[]).end_thread(0).rank = Some(0);
    fixture.calls(&["solve"], 1, 30 * MS, &[]).end_thread(1).rank = Some(1);
    let passages = ["2 20.0 ms 10.0 ms 0 30.0 ms 1 solve\n", "against 10.0 ms on the other rank"];
    Written::new(&fixture.finish()).says("report . --by rank", 0, &passages);
}

#[test]
fn no_view_calls_the_time_that_unmeasured_groups_leave_user_time() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.slowest = 5;
    fixture.profile.run.measured = GroupSet::only([Group::Sched, Group::Irq, Group::Bh]);
    fixture.calls(&["f"], 500, MS, &[]).calls(&["f"], 5, 90 * MS, &[]).end_thread(0);
    fixture.stack(&["g"], 9, &[KernelSpan::blocked_in("read", MS)]).end_thread(1);
    fixture.calls(&["f"], 1, MS, &[]).end_thread(2);
    let dir = Written::new(&fixture.finish());
    let views =
        ["", "--pid 1100", "--tail f", "--function f", "--by rank", "--by process", "--by program"];
    let commands = views.map(|view| format!("report . {view}"));
    for command in commands.iter().map(String::as_str).chain(["diff . ."]) {
        let text = dir.says(command, 0, &["undivided time is on the CPU, not divided"]);
        // `~user` is the mode that most of a stack's samples had.
        let text = text
            .replace("not divided into user and kernel", "")
            .replace("~user", "")
            .to_lowercase();
        assert!(!text.contains("user") && !text.contains("kernel for cpu"), "{command}:\n{text}");
    }
    dir.says("report . --sort user", 1, &["user time is unknown"]);
}
