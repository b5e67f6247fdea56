//! Stacks and overhead in the model, and in its record.

use ktau_core::format::record::{decode, encode};
use ktau_core::model::cost::Calibration;
use ktau_core::model::finished_threads::FinishedThreads;
use ktau_core::model::profile::{Role, Thread};
use ktau_fixtures::{Fixture, KernelSpan};

fn thread_with_stacks() -> Thread {
    let mut fixture = Fixture::new("run");
    fixture.stack(&["main", "a"], 1, &[KernelSpan::syscall("read", 3, 900)]);
    fixture.stack(&["main", "b"], 2, &[]).end_thread(0).clone()
}

#[test]
fn added_fields_survive_the_round_trip() {
    let mut fixture = Fixture::new("run");
    fixture.profile.run.calibration =
        Some(Calibration { skipped_call_ps: 9, ..Default::default() });
    fixture.stack(&["main", "read@/lib/libc.so.6"], 2, &[KernelSpan::syscall("read", 3, 900)]);
    let thread = fixture.calls(&["f"], 1, 1, &[]).end_thread(0);
    (thread.lifetime_ns, thread.cpu_ns) = (Some(7), Some(0));
    thread.command_line = Some(vec!["app".into(), String::new()]);
    let function = &mut thread.tree.functions[1];
    (function.throttled_at_ns, function.skipped_calls) = (Some(5), 6);
    thread.tree.nodes[0].own.skipped_calls = 6;
    thread.tree.nodes[1].own.hook_ns = 4;
    let profile = fixture.finish();
    assert_eq!(decode(&encode(&profile)), Ok(profile));
}

#[test]
fn user_time_is_shared_out_by_samples_to_the_nanosecond() {
    let mut stacks = thread_with_stacks().stacks.unwrap();
    stacks.share_out_user_time(100);
    let shares: Vec<_> = stacks.tree.nodes.iter().map(|node| node.own.user_ns).collect();
    assert_eq!(shares, [0, 0, 33, 67]);
    stacks.tree.nodes.iter_mut().for_each(|node| node.own.samples = 0);
    stacks.share_out_user_time(100);
    assert_eq!((stacks.tree.nodes[0].own.user_ns, stacks.tree.total().user_ns), (100, 100));
}

#[test]
fn folded_threads_keep_stacks_that_add_up_to_their_total() {
    let (mut finished, with_stacks) = (FinishedThreads::default(), thread_with_stacks());
    let without = Thread { stacks: None, ..with_stacks.clone() };
    while finished.folded() == 0 {
        finished.add((0, 0), without.clone(), 0);
    }
    finished.add((0, 0), with_stacks, 0);
    let row = finished.threads(Vec::new(), false).pop().unwrap();
    assert_eq!(row.role, Role::Overflow(2));
    let total = row.stacks.unwrap().tree.total();
    assert_eq!((total.wall_ns(), total.samples), (2 * 3_000_900, 3));
}

#[test]
fn skipped_calls_and_hooks_are_charged_to_the_callers() {
    let mut fixture = Fixture::new("run");
    fixture.calls(&["a", "tiny"], 30, 1, &[]).calls(&["b", "tiny"], 10, 1, &[]);
    let thread = fixture.end_thread(0);
    thread.tree.functions[2].skipped_calls = 4000;
    thread.metadata.insert(Thread::HOOK_PS.into(), "1000".into());
    thread.place_overhead();
    thread.place_overhead();
    let costs = thread.tree.nodes.iter().map(|node| (node.own.skipped_calls, node.own.hook_ns));
    assert_eq!(Vec::from_iter(costs), [(0, 0), (3000, 6030), (0, 30), (1000, 2010), (0, 10)]);
}
