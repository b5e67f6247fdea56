//! Programs that change their descriptors, credentials, namespaces and limits while profiled.

use ktau_tests::{Lab, Report, lab, workload};

const PLACES: [&str; 3] = ["same thread", "new thread", "new child"];

fn unharmed(lab: &Lab, mode: &str) -> Report {
    lab.launch_unharmed(&workload("unruly", &[mode, &lab.path("")])).success().report
}

/// A test for each mode, after which every region must still be exact.
macro_rules! fully_recorded {
    ($($mode:ident),+) => {$(
        #[test]
        fn $mode() {
            let report = unharmed(&lab!(), stringify!($mode));
            PLACES.iter().for_each(|place| report.assert_work(place, 1, 30));
        }
    )+};
}

fully_recorded!(
    closes_descriptors,
    replaces_descriptors,
    numbers_descriptors,
    drops_root,
    changes_root,
    starts_session,
    leaves_network,
    leaves_mounts,
    leaves_users,
    leaves_pids,
    leaves_time,
    locks_memory,
    limits_memory,
    limits_files,
    keeps_errno
);

#[test]
fn without_a_free_descriptor_new_threads_keep_their_totals() {
    let report = unharmed(&lab!(), "runs_out_of_descriptors");
    report.assert_work("same thread", 1, 30);
    assert_eq!(report.sum(|thread| thread.total.getppids()), 10 + 3 * 30);
    assert_eq!(report.losses["threads_not_recorded"], 2);
}
