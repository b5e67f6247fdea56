use std::fs;

use ktau_analysis::load::{self, profile_of_tau_files, tau_file};
use ktau_core::Group;
use ktau_core::format::output::{self, Layout, TauOptions};
use ktau_core::format::record;
use ktau_core::model::profile::Profile;
use ktau_fixtures::random_profile;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const SAMPLE: &str = r#"6 templated_functions_MULTI_TIME
# Name Calls Subrs Excl Incl ProfileCalls # <metadata><attribute><name>Hostname</name><value>a&amp;b&#35;</value></attribute></metadata>
".TAU application" 1 1 10 100 0 GROUP="TAU_DEFAULT"
"main  " 1 3 29.5 90 0 GROUP="TAU_USER"
".TAU application => main  " 1 3 29.5 90 0 GROUP="TAU_CALLPATH|TAU_USER"
"say "hi" [{a b.c} {8,1}-{9,2}]" 3 0 6.05E+1 60.5 0 GROUP="TAU_USER"
"main   => say "hi" [{a b.c} {8,1}-{9,2}]" 3 0 60.5 60.5 0 GROUP="TAU_CALLPATH|TAU_USER"
"unused [THROTTLED]" 0 0 0 0 0 GROUP="TAU_DISABLE"
0 aggregates
1 userevents
# eventname numevents max min mean sumsqr
"bytes" 2 3 1 2 10
"#;

fn read(files: &[(&str, &[u8])]) -> Result<Profile, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    load::load(dir.path()).map_err(|error| error.to_string())
}

fn read_one(text: &str) -> Result<Profile, String> {
    read(&[("profile.0.0.0", text.as_bytes())])
}

/// The name, calls, self and total time of the first thread's functions.
fn rows(profile: &Profile) -> Vec<(String, u64, u64, u64)> {
    let tree = &profile.threads[0].tree;
    let rows = tree.functions.iter().zip(tree.flat());
    rows.map(|(f, row)| (f.name.clone(), row.calls, row.own.wall_ns(), row.total.wall_ns()))
        .collect()
}

#[test]
fn paths_cut_to_two_frames_are_joined_up() {
    let profile = read_one(SAMPLE).unwrap();
    let tree = &profile.threads[0].tree;
    assert_eq!(
        rows(&profile)[1..3],
        [("main".into(), 1, 29_500, 90_000), ("say \"hi\"".into(), 3, 60_500, 60_500)]
    );
    assert_eq!(tree.nodes.iter().map(|node| node.parent).collect::<Vec<_>>(), [0, 0, 1]);
    assert_eq!((tree.functions[2].file.as_str(), tree.functions[2].line), ("a b.c", 8));
    assert!(tree.functions[3].throttled && !profile.run.measured.contains(Group::Kernel));
    assert_eq!((profile.run.host.as_str(), profile.warnings.len()), ("a&b#", 0));
    let event = &profile.threads[0].user_events[0];
    assert_eq!(
        (event.count, event.min, event.max, event.mean(), event.deviation()),
        (2, 1.0, 3.0, 2.0, 1.0)
    );
}

#[test]
fn a_flat_profile_keeps_its_totals() {
    let lines: Vec<_> = SAMPLE.lines().filter(|line| !line.contains("=>")).collect();
    let flat = read_one(&lines.join("\n").replacen('6', "4", 1)).unwrap();
    assert_eq!(rows(&flat), rows(&read_one(SAMPLE).unwrap()));
    assert!(flat.warnings[0].contains("no call paths"));
}

#[test]
fn paths_that_do_not_add_up_give_way_to_the_flat_rows() {
    let partial = read_one(&SAMPLE.replace("3 0 60.5 60.5", "1 0 20 20")).unwrap();
    assert_eq!(rows(&partial), rows(&read_one(SAMPLE).unwrap()));
    assert!(partial.warnings[0].contains("incomplete"));
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let expected = read_one(SAMPLE);
    let utf16: Vec<u8> =
        format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&[("profile.0.0.0", &utf16)]), expected);
    for text in
        [SAMPLE.replace('\n', "\r\n"), format!("\u{feff}{SAMPLE}\n \n"), SAMPLE.replace('\n', "\r")]
    {
        assert_eq!(read_one(&text), expected);
    }
}

#[test]
fn gaps_in_the_numbering_and_stray_files_make_no_difference() {
    let sample = SAMPLE.as_bytes();
    let files = [("profile.10.0.3", sample), ("profile.2.0.0", sample), ("profile.json", b"{}")];
    let threads = read(&files).unwrap().threads;
    assert_eq!(threads.iter().map(|t| (t.node, t.thread)).collect::<Vec<_>>(), [(2, 0), (10, 3)]);
}

#[test]
fn rows_that_repeat_time_are_warned_of_and_the_footprint_gives_the_peak() {
    let text = SAMPLE.replace("unused [THROTTLED]", "[SAMPLE] fill");
    let text = text.replace("bytes", "Peak Memory Usage Resident Set Size (VmHWM) (KB)");
    let profile = read_one(&text).unwrap();
    assert!(profile.warnings[0].contains("more than once"));
    assert_eq!(profile.threads[0].peak_rss_bytes, Some(3072));
}

#[test]
fn other_metrics_become_counters() {
    let cycles = SAMPLE
        .replace("MULTI_TIME", "MULTI_CYCLES")
        .replace("29.5 90", "30 91")
        .replace("6.05E+1 60.5", "61 61");
    let files = [
        ("MULTI__CYCLES/profile.0.0.0", cycles.as_bytes()),
        ("MULTI__TIME/profile.0.0.0", SAMPLE.as_bytes()),
    ];
    let profile = read(&files).unwrap();
    let main = &profile.threads[0].tree.flat()[1];
    assert_eq!(
        (main.calls, main.total.wall_ns(), main.total.counter(&profile.events, "CYCLES")),
        (1, 90_000, 91)
    );
}

#[test]
fn a_cut_or_corrupt_file_is_named_with_its_line() {
    let damaged = [
        (SAMPLE[..SAMPLE.find("90 0").unwrap()].to_owned(), 4),
        (SAMPLE[..SAMPLE.find("0 aggregates").unwrap()].to_owned(), 9),
        (SAMPLE.replace("6.05E+1", "nan"), 6),
        (SAMPLE.replacen('6', "5", 1), 8),
        (SAMPLE.replace("1 userevents", "2 userevents"), 13),
        (SAMPLE.repeat(2), 13),
        (String::new(), 1),
    ];
    for (text, line) in damaged {
        let message = read_one(&text).unwrap_err();
        assert!(message.contains(&format!("profile.0.0.0:{line}: expected")), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_ktau_writes_reads_back(seed: u64) {
        let (profile, dir) = (random_profile(seed), tempfile::tempdir()?);
        output::write_tau(dir.path(), &profile, &TauOptions { layout: Layout::Kprofile, callpath_depth: None })?;
        let figures = |profile| rows(profile).into_iter().skip(1).map(|row| (row.1, row.2, row.3)).collect::<Vec<_>>();
        let read = load::load(dir.path())?;
        for (read, written) in figures(&read).into_iter().zip(figures(&profile)) {
            prop_assert_eq!(read, written);
        }
        prop_assert_eq!(rows(&read).len(), rows(&profile).len());
    }

    #[test]
    fn damage_gives_an_error_or_a_valid_profile(edits in prop::collection::vec((any::<Index>(), any::<Index>()), 1..4)) {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for (to, from) in edits {
            bytes[to.index(SAMPLE.len())] = *from.get(SAMPLE.as_bytes());
        }
        match tau_file::parse(&bytes) {
            Ok(file) => prop_assert!(record::decode(&record::encode(&profile_of_tau_files([0; 3], &[file]))).is_ok()),
            Err(error) => prop_assert!((1..=16).contains(&error.line)),
        }
    }
}
