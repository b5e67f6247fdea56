//! The check of a profile's totals against the kernel's clocks.

use ktau_core::format::{output, record, summary};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, KernelSpan};

const MS: u64 = 1_000_000;

/// A thread of 1 s that waited for half of it behind a process, which ran for that long.
fn victim_and_hog() -> Profile {
    let mut fixture = Fixture::new("run");
    fixture.calls(&["f"], 1, 500 * MS, &[KernelSpan::preempted_by("hog", 1100, 500 * MS)]);
    fixture.end_thread(0).lifetime_ns = Some(1000 * MS);
    fixture.calls(&[], 1, 500 * MS, &[]).end_thread(1).cpu_ns = Some(500 * MS);
    fixture.finish()
}

fn warnings(change: fn(&mut Profile)) -> Vec<String> {
    let mut profile = victim_and_hog();
    change(&mut profile);
    let checked = profile.with_totals_checked();
    assert_eq!(checked.losses.get(Loss::TotalsInconsistent), checked.warnings.len() as u64);
    assert_eq!(checked.with_totals_checked(), checked);
    checked.warnings.clone()
}

#[test]
fn wall_time_with_own_and_paused_time_must_be_the_lifetime() {
    assert!(warnings(|_| {}).is_empty());
    assert_eq!(
        warnings(|profile| profile.threads[0].lifetime_ns = Some(760 * MS)),
        ["thread app (tid 1000) accounts for 1.00 s, but lived for 760 ms"]
    );
    assert_eq!(warnings(|profile| profile.threads[0].lifetime_ns = Some(1300 * MS)).len(), 1);
    let explained = |profile: &mut Profile| {
        let thread = &mut profile.threads[0];
        (thread.lifetime_ns, thread.ktau_ns) = (Some(1300 * MS), 100 * MS);
        thread.metadata.insert("Paused or reset ns".into(), (200 * MS).to_string());
    };
    assert!(warnings(explained).is_empty());
}

#[test]
fn a_culprit_is_blamed_for_no_more_than_it_can_have_run() {
    assert_eq!(
        warnings(|profile| profile.threads[1].cpu_ns = Some(8 * MS)),
        [
            "thread app (tid 1000) blames a wait of 500 ms on hog (pid 1100), which was on a CPU for 8.00 ms"
        ]
    );
    assert!(
        warnings(|profile| profile.run.duration_ns = 400 * MS)[0].ends_with("in a run of 400 ms")
    );
    let partly_known = |profile: &mut Profile| {
        profile.threads[1].cpu_ns = None;
        profile.threads.push(profile.threads[1].clone());
        profile.threads[2].cpu_ns = Some(8 * MS);
    };
    assert!(warnings(partly_known).is_empty());
}

#[test]
fn stacks_must_add_up_to_their_thread() {
    let mut profile = Fixture::new("run").stack(&["main"], 3, &[]).finish();
    assert!(profile.with_totals_checked().warnings.is_empty());
    profile.threads[0].tree.nodes[0].own.user_ns += 1;
    assert!(profile.with_totals_checked().warnings[0].contains("stacks whose sum is 1 ns off"));
}

#[test]
fn a_failure_reaches_the_record_and_the_summary() {
    let (dir, mut profile) = (tempfile::tempdir().unwrap(), victim_and_hog());
    profile.threads[0].lifetime_ns = Some(1);
    output::write_record(dir.path(), "only", &profile).unwrap();
    let bytes = std::fs::read(&output::record_paths(dir.path()).unwrap()[0]).unwrap();
    assert_eq!(record::decode(&bytes).unwrap().losses.get(Loss::TotalsInconsistent), 1);
    assert!(summary::render(&profile).contains("1 totals_inconsistent"));
}
