//! Births, execs and exits, and what they free.

use ktau_common::message::{LifecycleEvent, StreamEvent, StreamRecord};
use ktau_core::model::losses::Loss;

use super::machine::Machine;
use crate::model::Occasion;

#[test]
fn threads_and_children_are_reported_at_their_ends_and_leave_nothing_behind() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    let (thread, child) = (machine.clone_task(main, 10, 11), machine.clone_task(main, 20, 20));
    for (task, calls) in [(main, 1), (thread, 2), (child, 3)] {
        machine.make_syscalls(task, calls);
    }
    machine.exit(child);
    machine.tracker.snapshot(session, Occasion::Periodic);
    let told = machine.told(session);
    assert_eq!((told.ended, told.live), (vec![(20, 3)], vec![(10, 1), (11, 2)]));
    assert_eq!(machine.tracker.pids(session), [10]);

    machine.exit(main);
    machine.exit(thread);
    assert_eq!(machine.told(session).ended, [(10, 1), (11, 2)]);
    assert_eq!(machine.in_use(), [0; 3]);
    assert_eq!(machine.tracker.next_due(), None);
}

#[test]
fn a_reused_handle_slot_and_pid_have_nothing_of_their_last_thread() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    let first = machine.clone_task(main, 20, 20);
    let (slot, time_ns) = (machine.task(first).slot.get(), machine.tick());
    machine.make_syscalls(first, 5);
    machine.exit(first);
    assert_eq!(machine.told(session).ended, [(20, 5)]);

    let second = machine.clone_task(main, 20, 20);
    assert_eq!((second, machine.task(second).slot.get()), (first, slot));
    for time_ns in [time_ns, machine.tick()] {
        let record = StreamRecord { task: first, time_ns, event: StreamEvent::Exec };
        machine.kernel().stream.push_back(record);
    }
    machine.make_syscalls(second, 1);
    machine.exit(second);
    let told = machine.told(session);
    assert_eq!((told.ended, told.streamed), (vec![(20, 1)], 1));
}

#[test]
fn a_thread_that_execs_takes_its_leaders_place() {
    let mut machine = Machine::new();
    let (session, leader) = machine.attach(10);
    let thread = machine.clone_task(leader, 10, 11);
    machine.register(leader);
    machine.register(thread);
    machine.make_syscalls(leader, 1);
    machine.make_syscalls(thread, 2);
    machine.told(session);

    machine.exit(leader);
    machine.exec(thread);
    machine.make_syscalls(thread, 4);
    let told = machine.told(session);
    assert_eq!((told.ended, told.moved), (vec![(10, 1)], vec![2]));
    assert_eq!(machine.in_use(), [1, 1, 0]);

    // The leader's end may be sent again, even once its handle is another thread's.
    assert_eq!(machine.clone_task(thread, 10, 12), leader);
    machine.send(LifecycleEvent::Ended { task: leader });
    machine.tracker.snapshot(session, Occasion::Periodic);
    let told = machine.told(session);
    assert_eq!((told.ended, told.live), (vec![], vec![(10, 4), (12, 0)]));
}

#[test]
fn a_sibling_whose_end_is_read_after_the_exec_keeps_its_slot_until_then() {
    let mut machine = Machine::new();
    let (session, leader) = machine.attach(10);
    let sibling = machine.clone_task(leader, 10, 11);
    machine.register(sibling);
    machine.make_syscalls(sibling, 3);
    machine.exec(leader);
    assert_eq!(machine.in_use(), [2, 1, 1]);
    machine.exit(sibling);
    assert_eq!(machine.told(session).ended, [(11, 3)]);
    assert_eq!(machine.in_use(), [1, 1, 0]);
}

#[test]
fn a_thread_whose_end_was_lost_is_reported_and_freed_all_the_same() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    let (plain, recording) = (machine.clone_task(main, 10, 11), machine.clone_task(main, 20, 20));
    machine.register(recording);
    machine.make_syscalls(plain, 7);
    machine.is_ring_full = true;
    machine.exit(plain);
    machine.exec(recording);
    machine.exit(recording);
    machine.tracker.snapshot(session, Occasion::Periodic);
    let told = machine.told(session);
    assert!(told.ended.len() == 2 && told.ended.contains(&(11, 7)), "{told:?}");
    assert_eq!(told.losses.get(Loss::NoticesLost), 4);
    assert_eq!((machine.in_use(), machine.tracker.backlog()), ([1, 1, 0], 0));

    machine.is_ring_full = false;
    let (later, _) = machine.attach(30);
    machine.tracker.snapshot(later, Occasion::Periodic);
    assert!(machine.told(later).losses.is_empty());
}

#[test]
fn a_burst_that_uses_up_the_slots_gets_more_and_gives_all_back() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    let threads = Vec::from_iter((11..711).map(|tid| machine.clone_task(main, 10, tid)));
    assert_eq!(machine.task(threads[699]).slot.get(), None);
    machine.tracker.work();
    assert!(machine.kernel().free_slots.len() >= 512);
    for thread in threads {
        machine.make_syscalls(thread, 1);
        machine.exit(thread);
    }
    assert_eq!(machine.told(session).ended, Vec::from_iter((11..711).map(|tid| (tid, 1))));
    assert_eq!(machine.in_use(), [1, 1, 0]);
}

#[test]
fn a_session_that_ends_frees_its_own_and_spares_the_others() {
    let mut machine = Machine::new();
    let ((ending, main), (other, bystander)) = (machine.attach(10), machine.attach(20));
    machine.register(main);
    machine.register(bystander);
    machine.make_syscalls(main, 2);
    machine.tracker.end(ending);
    machine.settle();
    let told = machine.told(ending);
    assert_eq!((told.is_final, told.live), (true, vec![(10, 2)]));
    assert!(!machine.tracker.has_session(ending) && !machine.told(other).is_final);

    // A fork that was under way at the end.
    machine.clone_task(main, 30, 30);
    assert_eq!(machine.in_use(), [1, 0, 1]);
    assert_eq!(*machine.kernel().followed.borrow(), [bystander].into());
}

#[test]
fn an_exec_that_gains_privileges_is_a_counted_loss() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    machine.exit(main);
    machine.kernel().events[0] = LifecycleEvent::GainedPrivileges { task: main };
    let told = machine.told(session);
    assert_eq!((told.ended.len(), told.losses.get(Loss::ProfilesCut)), (1, 1));
}

#[test]
fn a_users_sessions_are_overrun_by_262_144_unread_entries() {
    let mut machine = Machine::new();
    let (id, _) = machine.attach(10);
    machine.told(id);
    let session = &machine.tracker.sessions[&id];
    let quotas = session.settings.quotas.clone();
    let tell = || session.tell(crate::model::Entry::Losses(Loss::NoticesLost, 1));
    (0..262_144).for_each(|_| tell());
    assert_eq!(quotas.overrun(), None);
    tell();
    assert!(quotas.overrun().unwrap().contains("made threads faster"));
    machine.told(id);
    assert_eq!(quotas.overrun(), None);
}
