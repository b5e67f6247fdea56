//! What an interval gets when a reading has counted an unfinished wait under another name.

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::EventTable;
use ktau_core::{Group, Kind};
use ktau_fixtures::KernelSpan;

fn reading(table: &mut EventTable, user_ns: u64, spans: &[KernelSpan]) -> Cost {
    let mut cost = Cost::of_user_ns(user_ns);
    for &KernelSpan(ref event, calls, ns) in spans {
        cost.add_event(
            table.intern(event.clone()),
            Amount { calls, time_ns: ns, exclusive_ns: ns },
        );
    }
    cost
}

#[test]
fn a_wait_that_learns_its_culprit_is_not_counted_again() {
    let table = &mut EventTable::default();
    let earlier = reading(table, 5, &[KernelSpan::new(Kind::Preempted, "preempted", 1, 40)]);
    let later = reading(table, 12, &[KernelSpan::preempted_by("rival", 9, 100)]);
    assert_eq!(later.since(&earlier, table).wall_ns(), 67);
    let sched = later.since(&earlier, table).groups(table)[Group::Sched];
    assert_eq!(sched, Amount { calls: 0, time_ns: 60, exclusive_ns: 60 });
}

#[test]
fn a_wait_that_vanishes_leaves_no_group_with_more_than_the_interval() {
    let table = &mut EventTable::default();
    let earlier = reading(table, 0, &[KernelSpan::new(Kind::Preempted, "preempted", 1, 40)]);
    let later = reading(table, 0, &[KernelSpan::blocked_in("read", 100)]);
    let interval = later.since(&earlier, table);
    assert_eq!((interval.wall_ns(), interval.groups(table)[Group::Sched].time_ns), (60, 60));
}
