//! Waking and registering linked programs.

use std::time::Instant;

use ktau_common::protocol::AttachState;
use ktau_common::task::TaskTraits;
use ktau_core::model::losses::Loss;

use super::machine::Machine;
use crate::tracker::discovery::Token;

#[test]
fn a_dormant_program_is_woken_and_made_dormant_before_the_last_snapshot() {
    let mut machine = Machine::new();
    machine.set_attach_state(10, AttachState::DORMANT);
    let (session, _) = machine.attach(10);
    machine.settle();
    assert_eq!(machine.attach_state(10), AttachState::new(machine.token(session), 10, true));
    machine.tracker.end(session);
    assert!(!machine.told(session).is_final);
    machine.settle();
    assert!(machine.told(session).is_final);
    assert_eq!(machine.attach_state(10), AttachState::DORMANT);
}

#[test]
fn a_session_that_ends_while_it_wakes_a_program_leaves_it_dormant() {
    for jobs_done in 0..=2 {
        let mut machine = Machine::new();
        machine.set_attach_state(10, AttachState::DORMANT);
        let (session, _) = machine.attach(10);
        for _ in 0..jobs_done {
            machine.tracker.work();
            machine.inspect_once();
        }
        machine.tracker.end(session);
        machine.settle();
        assert_eq!(machine.attach_state(10), AttachState::DORMANT, "after {jobs_done} jobs");
        assert!(machine.told(session).is_final);
    }
}

#[test]
fn nothing_is_written_to_a_process_that_ended_or_execed_while_it_was_inspected() {
    for execs in [false, true] {
        let mut machine = Machine::new();
        machine.set_attach_state(10, AttachState::DORMANT);
        let (_, main) = machine.attach(10);
        if execs {
            machine.exec(main);
            machine.tracker.work();
        } else {
            machine.exit(main);
        }
        machine.set_attach_state(10, AttachState::DORMANT);
        machine.inspect_once();
        machine.tracker.read_events();
        assert!(machine.host.borrow().jobs.is_empty());
    }
}

#[test]
fn a_process_that_hangs_its_inspector_holds_up_only_its_own_end() {
    let mut machine = Machine::new();
    let ((hung, main), (other, _)) = (machine.attach(10), machine.attach(20));
    machine.register(main);
    machine.tracker.end(hung);
    machine.tracker.end(other);
    assert!(machine.told(other).is_final && !machine.told(hung).is_final);
    assert_eq!(machine.host.borrow().jobs.len(), 2);
    machine.tracker.sessions.get_mut(&hung).unwrap().ends_by = Some(Instant::now());
    assert!(machine.told(hung).is_final);
}

#[test]
fn a_program_of_another_daemons_is_counted_once_and_taken_over_when_that_has_gone() {
    let (mut machine, other) = (Machine::new(), Token::new().unwrap());
    let theirs = AttachState::new(other.number, 10, true);
    machine.set_attach_state(10, theirs);
    let (session, main) = machine.attach(10);
    machine.settle();
    machine.request(main, other.number);
    assert_eq!((machine.attach_state(10), machine.task(main).offered.get()), (theirs, None));

    drop(other);
    std::thread::sleep(machine.tracker.next_due().unwrap() - Instant::now());
    machine.settle();
    assert_eq!(machine.attach_state(10).token(), machine.token(session));
    let told = machine.told(session);
    assert_eq!(Vec::from_iter(told.losses.happened()), [("processes_recording_elsewhere", 1)]);
}

#[test]
fn a_child_has_its_parents_rank_until_it_execs() {
    let mut machine = Machine::new();
    machine.ranks.insert(10, 3);
    let (session, main) = machine.attach(10);
    machine.settle();
    let children = [20, 30].map(|pid| machine.clone_task(main, pid, pid));
    machine.exec(children[1]);
    children.into_iter().for_each(|child| machine.exit(child));
    assert_eq!(machine.told(session).ranks, [Some(3), None]);
}

#[test]
fn the_process_slot_outlives_its_thread_and_any_other_is_reused() {
    let mut machine = Machine::new();
    let (_, main) = machine.attach(10);
    let slots = [11, 12, 13].map(|tid| {
        let thread = machine.clone_task(main, 10, tid);
        let slot = machine.register(thread);
        machine.exit(thread);
        slot
    });
    assert!(slots[0] != slots[1] && slots[1] == slots[2], "{slots:?}");
    assert_eq!(machine.task(main).process_slot.get(), Some(slots[0]));
    machine.exit(main);
    assert_eq!(machine.in_use(), [0; 3]);
}

#[test]
fn an_offer_that_is_never_taken_is_withdrawn_and_counted() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    machine.register(main);
    let (thread, token) = (machine.clone_task(main, 10, 11), machine.token(session));
    machine.request(thread, token);
    machine.request(thread, token);
    assert_eq!(machine.in_use(), [2, 1, 2]);
    machine.exit(thread);
    assert_eq!(machine.in_use(), [1, 0, 1]);
    let told = machine.told(session);
    assert_eq!(told.losses.get(Loss::ThreadsNotRecorded), 2);
    assert!(told.warnings[0].contains("gave up waiting"), "{told:?}");
}

#[test]
fn a_second_copy_of_the_library_leaves_the_first_its_slot_until_an_exec() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    assert_ne!(machine.register(main), machine.register(main));
    assert_eq!(machine.in_use(), [1, 0, 2]);
    assert!(machine.told(session).warnings[0].contains("second copy"));
    machine.exec(main);
    assert_eq!(machine.in_use(), [1, 1, 0]);
}

#[test]
fn a_spare_is_published_once_it_has_been_read_and_lasts_until_an_exec() {
    let mut machine = Machine::new();
    let (session, main) = machine.attach(10);
    machine.register(main);
    let mut thread = machine.clone_task(main, 10, 11);
    let slot = machine.register(thread);
    for tid in [12, 13] {
        machine.task(thread).traits.set(TaskTraits::LEFT_SPARE);
        machine.exit(thread);
        machine.tracker.read_events();
        assert!(machine.kernel().spare_slots.is_empty(), "the aggregator has yet to read it");
        assert_eq!(machine.told(session).ended.len(), 1);
        machine.tracker.read_events();
        assert!(machine.kernel().spare_slots.contains(&slot));
        thread = machine.clone_task(main, 10, tid);
        if tid == 12 {
            machine.kernel().spare_slots.remove(&slot);
            machine.change_slot(thread, Some(slot));
        }
    }
    machine.exit(thread);
    machine.exec(main);
    assert_eq!(machine.in_use(), [1, 1, 0]);
    assert!(machine.kernel().spare_slots.is_empty());
}
