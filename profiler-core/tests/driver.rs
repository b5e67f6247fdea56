//! The driver, on invented events with known figures.

use ktau_common::slot::Reading;
use ktau_core::driver::{CallEvent, Control, Driver, ThreadBuilder};
use ktau_core::engine::{ArenaSnapshot, Exit, Heap, Site, Stop};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Function, Thread};
use ktau_core::model::tree::FlatRow;
use ktau_core::{Key, Kind};

const A: Site = Site::named(b"a");
const B: Site = Site::named(b"b");
const LEAVE: CallEvent = CallEvent::Leave { inner: 0, exit: Exit::Returned };

fn syscall(time_ns: u64) -> CallEvent<'static> {
    let reading = Reading { calls: 1, time_ns, exclusive_ns: time_ns };
    CallEvent::Kernel(Key::new(Kind::Syscall, 0), reading)
}

/// Each event but a system call happens at a boundary.
fn apply(driver: &mut Driver<Heap>, events: &[(u64, CallEvent)]) {
    for &(now_ns, event) in events {
        if !matches!(event, CallEvent::Kernel(..)) {
            driver.apply(CallEvent::Boundary { now_ns });
        }
        driver.apply(event);
    }
}

fn thread_of(driver: &Driver<Heap>) -> Thread {
    let mut builder = ThreadBuilder::default();
    builder.add(&ArenaSnapshot::read(driver.engine().bytes(), (0, 0), |_| Some(0)), 1);
    builder.finish(Thread::default())
}

fn run(events: &[(u64, CallEvent)]) -> Thread {
    let mut driver = Driver::on_heap(1).unwrap();
    apply(&mut driver, events);
    thread_of(&driver)
}

fn row<'a>(thread: &'a Thread, name: &str) -> (&'a Function, FlatRow) {
    let index = thread.tree.functions.iter().position(|it| it.name == name).unwrap();
    (&thread.tree.functions[index], thread.tree.flat().swap_remove(index))
}

#[test]
fn overlapping_calls_each_keep_their_count_duration_and_kernel_time() {
    let thread = run(&[
        (100, CallEvent::Enter(&A)),
        (0, syscall(1)),
        (200, CallEvent::Enter(&B)),
        (0, syscall(20)),
        (400, CallEvent::Leave { inner: 1, exit: Exit::Returned }),
        (0, syscall(300)),
        (1000, LEAVE),
    ]);
    for (name, wall_ns, kernel_ns) in [("a", 300, 21), ("b", 800, 320)] {
        let (function, row) = row(&thread, name);
        assert_eq!((row.calls, function.durations.range_ns), (1, Some((wall_ns, wall_ns))));
        for cost in [&row.total, &function.slowest[0].cost] {
            assert_eq!((cost.wall_ns(), cost.kernel_ns()), (wall_ns, kernel_ns), "{name}");
        }
    }
    assert_eq!(thread.tree.total().wall_ns(), 1000);
}

#[test]
fn a_call_without_an_end_counts_and_has_no_duration() {
    let thread = run(&[
        (100, CallEvent::Enter(&A)),
        (100, CallEvent::Leave { inner: 0, exit: Exit::Missing }),
        (900, CallEvent::Enter(&A)),
        (950, LEAVE),
    ]);
    let (function, row) = row(&thread, "a");
    assert_eq!((row.calls, function.unwound, row.total.wall_ns()), (2, 1, 50));
    assert_eq!(function.durations.range_ns, Some((50, 50)));
    assert_eq!(thread.losses.get(Loss::CallsWithoutStop), 1);
}

#[test]
fn own_work_and_pauses_are_part_of_no_call() {
    let thread = run(&[
        (0, CallEvent::Enter(&A)),
        (10, CallEvent::OwnWorkBegins),
        (0, syscall(5)),
        (30, CallEvent::OwnWorkEnds),
        (70, CallEvent::Control(Control::Pause)),
        (0, syscall(7)),
        (150, CallEvent::Control(Control::Resume)),
        (310, CallEvent::Stop(Stop::Name(b"a"))),
    ]);
    let total = row(&thread, "a").1.total;
    assert_eq!((total.wall_ns(), total.kernel_ns(), thread.ktau_ns), (210, 0, 20));
}

#[test]
fn a_child_goes_on_with_its_parents_call_in_a_row_of_its_own() {
    let (mut parent, mut child) = (Driver::on_heap(0).unwrap(), Driver::on_heap(0).unwrap());
    apply(&mut parent, &[(5, CallEvent::Enter(&A))]);
    child.engine_mut().restart_calls_of(parent.engine());
    let stop = CallEvent::Stop(Stop::Key(A.key));
    apply(&mut child, &[(300, stop), (400, CallEvent::Enter(&A)), (401, stop)]);
    let thread = thread_of(&child);
    let figures = |name| (row(&thread, name).1.calls, row(&thread, name).1.total.wall_ns());
    assert_eq!([figures("a [in child]"), figures("a")], [(1, 300), (1, 1)]);
    assert!(thread.losses.is_empty());
}
