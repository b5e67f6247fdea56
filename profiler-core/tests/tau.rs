use std::collections::HashSet;
use std::fs;

use ktau_core::format::output::{self, Layout, TauOptions};
use ktau_core::format::tau::{DEPTH_LIMIT, FILE_BYTES_LIMIT};
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::{Function, Node, Profile};
use ktau_core::{Class, Group, GroupSet};
use ktau_fixtures::{AWKWARD_NAMES, Fixture, KernelSpan, random_profile};

fn written(profile: &Profile, layout: Layout, depth: Option<usize>, file: &str) -> Option<String> {
    let dir = tempfile::tempdir().unwrap();
    output::write_tau(dir.path(), profile, &TauOptions { layout, callpath_depth: depth }).unwrap();
    fs::read_to_string(dir.path().join(file)).ok()
}

fn merged(profile: &Profile) -> String {
    written(profile, Layout::Merged, None, "profile.0.0.0").unwrap()
}

/// Each row's name and its calls, subcalls, exclusive and inclusive value.
fn rows(text: &str) -> Vec<(&str, [f64; 4])> {
    let count: usize = text.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(text.lines().nth(2 + count), Some("0 aggregates"));
    let rows = text.lines().skip(2).take(count).map(|line| {
        let (name, figures) = line[1..].split_once("\" ").unwrap();
        let mut figures = figures.split(' ').map(|figure| figure.parse().unwrap());
        (name, [(); 4].map(|()| figures.next().unwrap()))
    });
    rows.collect()
}

fn row(text: &str, name: &str) -> [f64; 4] {
    rows(text).into_iter().find(|row| row.0 == name).unwrap_or_else(|| panic!("{name} in {text}")).1
}

/// The root and the call paths hold every instant once. Only the root's figures are rounded.
fn assert_paths_add_up(text: &str) {
    let rows = rows(text);
    let paths: f64 = rows.iter().filter(|row| row.0.contains("=>")).map(|row| row.1[2]).sum();
    assert!((rows[0].1[2] + paths - rows[0].1[3]).abs() <= 1.01);
    assert_eq!(rows.iter().map(|row| row.0).collect::<HashSet<_>>().len(), rows.len());
}

fn server() -> Profile {
    let spans = [
        KernelSpan::syscall("read", 3, 6000),
        KernelSpan::syscall("write", 1, 2500).on(Class::Tcp),
    ];
    let mut fixture = Fixture::new("run");
    fixture.calls(&["main"], 1, 1000, &[]).calls(&["main", "load"], 2, 10_000, &spans).finish()
}

#[test]
fn kernel_time_moves_into_leaves() {
    let text = merged(&server());
    let load = ".TAU application => main => load";
    assert_eq!(row(&text, "load"), [2.0, 0.0, 20.0, 37.0]);
    assert_eq!(row(&text, &format!("{load} => SYSCALL")), [8.0, 8.0, 0.0, 12.0]);
    assert_eq!(row(&text, &format!("{load} => SYSCALL => read")), [6.0, 0.0, 12.0, 12.0]);
    assert_eq!(row(&text, &format!("{load} => TCP => tcp:write")), [2.0, 0.0, 5.0, 5.0]);
    assert_eq!(row(&text, "TCP"), [2.0, 2.0, 0.0, 5.0]);
}

#[test]
fn random_profiles_add_up_under_distinct_names() {
    (0..100).for_each(|seed| assert_paths_add_up(&merged(&random_profile(seed))));
}

#[test]
fn the_classic_layout_has_ten_rows_under_each_function() {
    let plain = written(&server(), Layout::Kprofile, None, "profile.0.0.0").unwrap();
    assert_eq!(row(&plain, "load"), [2.0, 0.0, 37.0, 37.0]);
    assert!(!plain.contains("=> SYSCALL"));
    let classic = written(&server(), Layout::Kprofile, None, "Kprofile/profile.0.0.0").unwrap();
    assert_eq!(rows(&classic)[0], ("KERNEL", [8.0, 0.0, 17.0, 17.0]));
    assert!(classic.contains("\"load\" 2 0 20 37 0 GROUP=\"TAU_USER\" 17\n"));
    assert_eq!(rows(&classic).iter().filter(|row| row.0.starts_with("main => ")).count(), 10);
    assert_eq!(row(&classic, "load => SYSCALL"), [8.0, 0.0, 12.0, 17.0]);
    assert_eq!(row(&classic, "read()"), [6.0, 0.0, 12.0, 12.0]);
}

#[test]
fn the_multi_layout_has_a_metric_for_each_measured_group() {
    let mut profile = server();
    profile.run.measured = GroupSet::ALL.without(Group::Icmp);
    let metric =
        |name| written(&profile, Layout::Multi, None, &format!("MULTI__{name}/profile.0.0.0"));
    assert_eq!(row(&metric("KTAU_SYSCALL_CALLS").unwrap(), "main"), [1.0, 2.0, 0.0, 8.0]);
    assert_eq!(row(&metric("KTAU_SYSCALL_EXCL_TIME").unwrap(), "load"), [2.0, 0.0, 12.0, 12.0]);
    assert_eq!(metric("KTAU_ICMP_TIME"), None);
}

#[test]
fn awkward_names_stay_distinct_and_rows_stay_short() {
    let long = ["\n".repeat(30_000) + "a", "\n".repeat(30_000) + "b"];
    let mut fixture = Fixture::new("run");
    for name in AWKWARD_NAMES.into_iter().chain(long.iter().map(String::as_str)) {
        fixture.calls(&[name], 1, 1000, &[KernelSpan::syscall("read", 1, 1000)]);
    }
    let text = merged(&fixture.calls(&[&long[0], &long[1]], 1, 1000, &[]).finish());
    assert_paths_add_up(&text);
    assert!(text.lines().all(|line| line.len() < 64 << 10));
    let top_level = rows(&text).into_iter().filter(|row| row.0.matches("=>").count() == 1);
    assert_eq!(top_level.count(), AWKWARD_NAMES.len() + 2);
}

/// A thread with a microsecond in each of `count` nodes.
fn shaped(count: u32, functions: u32, place: impl Fn(u32) -> (u32, u32)) -> Profile {
    let mut profile = Fixture::new("run").finish();
    let tree = &mut profile.threads[0].tree;
    let function = |index| Function { name: format!("function{index}"), ..Function::default() };
    tree.functions.extend((1..=functions).map(function));
    tree.nodes.extend((0..count).map(place).map(|(parent, function)| Node {
        parent,
        function,
        calls: 1,
        open: false,
        own: Cost::of_user_ns(1000),
    }));
    profile
}

#[test]
fn deep_recursion_collapses() {
    let text = merged(&shaped(100_000, 2, |index| (index, 1 + index % 2)));
    assert_eq!(rows(&text).len(), 5);
    assert_eq!(row(&text, ".TAU application => function1"), [5e4, 5e4, 5e4, 1e5]);
}

#[test]
fn paths_past_the_depth_fold_into_their_ancestor() {
    let chain = shaped(1000, 1000, |index| (index, index + 1));
    for (depth, frames) in [(None, DEPTH_LIMIT), (Some(2), 2)] {
        let text = written(&chain, Layout::Merged, depth, "profile.0.0.0").unwrap();
        assert_paths_add_up(&text);
        assert_eq!(rows(&text).last().unwrap().0.split("=>").count(), frames);
        assert_eq!(row(&text, "function1000"), [1.0, 0.0, 1.0, 1.0]);
        assert!(text.contains(&format!("Folded Paths</name><value>{}<", 1001 - frames)));
    }
}

#[test]
fn a_file_stays_within_its_size_limit() {
    let mut wide = shaped(5000, 5000, |index| (index.min(1), index + 1));
    wide.threads[0].tree.functions[1].name = "x".repeat(16_000);
    let text = merged(&wide);
    assert!((FILE_BYTES_LIMIT / 2..FILE_BYTES_LIMIT + (1 << 20)).contains(&text.len()));
    assert_paths_add_up(&text);
}

#[test]
fn the_summary_shows_the_split_and_what_was_lost() {
    let mut profile = server();
    profile.losses.add_named("stray_stops", 2);
    profile.losses.add_named("dropped", 0);
    let summary = ktau_core::format::summary::render(&profile);
    let row = "2   37.0 us     54.1%   45.9%     0 ns  load  [SYSCALL 32.4%]";
    assert!(summary.contains(row), "{summary}");
    assert!(summary.contains("2 stray_stops") && !summary.contains("dropped"), "{summary}");
}
