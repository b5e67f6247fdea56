//! Replays made-up traces: sound, faulty, cut and corrupt ones.

use std::io::Cursor;

use ktau_analysis::export::perfetto::PerfettoWriter;
use ktau_analysis::load::Selection;
use ktau_analysis::trace::print::Printer;
use ktau_analysis::trace::replay::{WHOLE, replay};
use ktau_analysis::trace::{Error, Trace};
use ktau_common::slot::Reading;
use ktau_core::Group;
use ktau_core::format::trace::{Chunk, Control, KernelSpan, Record, Records};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;
use ktau_core::model::tree::FlatRow;
use ktau_fixtures::{CYCLES, TraceFixture};
use proptest::prelude::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn open(bytes: &[u8]) -> Result<Trace<Cursor<&[u8]>>, Error> {
    Trace::new(Cursor::new(bytes), "trace".into())
}

fn windows(bytes: &[u8], edges: &[u64]) -> Vec<Profile> {
    replay(&mut open(bytes).unwrap(), edges, 0, |_| {}).unwrap().0
}

fn whole(bytes: &[u8]) -> Profile {
    windows(bytes, &WHOLE).remove(0)
}

fn row(profile: &Profile, name: &str) -> FlatRow {
    let rows = profile.threads.iter().flat_map(|it| it.tree.functions.iter().zip(it.tree.flat()));
    rows.filter(|(function, _)| function.name == name)
        .map(|(_, row)| row)
        .next()
        .unwrap_or_default()
}

/// Calls, total wall time and own wall time.
fn figures(profile: &Profile, name: &str) -> [u64; 3] {
    let row = row(profile, name);
    [row.calls, row.total.wall_ns(), row.own.wall_ns()]
}

fn cycles(calls: u64) -> Record {
    Record::Sum(CYCLES, Reading { calls, ..Reading::default() })
}

/// a [100, 1000) calls b [200, 700), which reads during [300, 600) and is blocked in [350, 550).
fn nested() -> Vec<u8> {
    let mut fixture = TraceFixture::new(&NAMES);
    fixture.enter(0, 100).push(cycles(5)).enter(1, 200).read(300, 600, 50).push(cycles(7));
    fixture.leave(1, 700).leave(0, 1000).finish(1200)
}

#[test]
fn a_window_clips_the_calls_and_stays_that_straddle_its_edges() {
    let profile = windows(&nested(), &[320, 400]).remove(0);
    assert_eq!([figures(&profile, "a"), figures(&profile, "b")], [[1, 80, 0], [1, 80, 80]]);
    let groups = row(&profile, "b").own.groups(&profile.events);
    let [read, blocked] = [Group::Syscall, Group::Sched].map(|group| groups[group]);
    assert_eq!([read.time_ns, read.exclusive_ns, blocked.time_ns], [80, 30, 50]);
    assert!(row(&profile, "b").open);
    assert_eq!(profile.run.duration_ns, 80);
}

#[test]
fn counters_are_carried_and_recursion_counts_once() {
    let mut fixture = TraceFixture::new(&NAMES);
    fixture.enter(0, 10).push(cycles(1)).enter(0, 20).push(cycles(2)).enter(1, 30).push(cycles(4));
    let profile = whole(&fixture.leave(1, 40).leave(0, 50).leave(0, 60).finish(70));
    assert_eq!(figures(&profile, "a"), [2, 50, 40]);
    let FlatRow { total, own, .. } = row(&profile, "a");
    assert_eq!([total, own].map(|cost| cost.counter(&profile.events, "cycles")), [7, 3]);
}

#[test]
fn ktaus_own_work_is_cut_out() {
    let mut fixture = TraceFixture::new(&NAMES);
    fixture.enter(0, 10).push(Record::OwnWork).read(20, 40, 5).push(Record::OwnWorkEnds(50));
    let profile = whole(&fixture.leave(0, 60).finish(60));
    assert_eq!((figures(&profile, "a"), profile.threads[0].ktau_ns), ([1, 10, 10], 40));
    assert_eq!(row(&profile, "a").total.kernel_ns(), 0);
}

#[test]
fn bad_timestamps_are_counted_and_reported() {
    let mut fixture = TraceFixture::new(&NAMES);
    let profile = whole(&fixture.enter(0, 50).enter(1, 50).leave(1, 40).leave(0, 90).finish(100));
    let counted = ["repeated", "out_of_order"]
        .map(|it| profile.losses.get_named(&format!("trace_timestamps_{it}")));
    assert_eq!(counted, [1, 1]);
    assert!(profile.warnings[0].contains("time goes back by 10 ns"), "{:?}", profile.warnings);
    assert_eq!([figures(&profile, "a"), figures(&profile, "b")], [[1, 40, 40], [1, 0, 0]]);
}

#[test]
fn stray_exits_are_reported_with_their_places() {
    let mut fixture = TraceFixture::new(&NAMES);
    let bytes = fixture.leave(2, 5).enter(0, 10).enter(1, 20).leave(2, 30).leave(0, 40).finish(50);
    let profile = whole(&bytes);
    let counted = ["without_entry", "mismatched"]
        .map(|it| profile.losses.get_named(&format!("trace_exits_{it}")));
    assert_eq!(counted, [1, 2]);
    assert_eq!([figures(&profile, "a"), figures(&profile, "b")], [[1, 30, 10], [1, 20, 20]]);
    let told = [
        "5 ns into it, in thread 7 (main): the exit of \"c\" finds the stack empty",
        "30 ns",
        "40 ns",
    ];
    for (warning, words) in profile.warnings.iter().zip(told) {
        assert!(warning.contains(words), "{warning}");
    }
    let offset: usize = profile.warnings[0].split(' ').nth(2).unwrap().parse().unwrap();
    assert_eq!(Records::new(&bytes[offset..]).next(), Some(Record::Leave(2, Some(5))));
}

#[test]
fn a_trace_that_is_cut_anywhere_yields_its_whole_prefix() {
    let mut fixture = TraceFixture::new(&NAMES);
    (0..50).for_each(|call| _ = fixture.enter(0, 20 * call + 1).leave(0, 20 * call + 11));
    let bytes = fixture.finish(1000);
    let mut calls: Vec<u64> = Vec::new();
    for len in (0..bytes.len()).filter(|&len| open(&bytes[..len]).is_ok()) {
        let profile = whole(&bytes[..len]);
        assert_eq!(
            (profile.losses.get(Loss::TracesCut), profile.losses.get(Loss::TraceRecordsDamaged)),
            (1, 0)
        );
        calls.push(row(&profile, "a").calls);
    }
    calls.dedup();
    assert_eq!(calls, (0..=50).collect::<Vec<_>>());
}

#[test]
fn other_files_and_versions_are_refused() {
    let mut bytes = nested();
    bytes[8] = 9;
    let refusal = |bytes| open(bytes).err().unwrap().to_string();
    assert!(refusal(&bytes).contains("has version 9"));
    assert!(refusal(b"something else entirely").contains("not a ktau trace"));
}

fn printed(bytes: &[u8], window_ns: std::ops::Range<u64>, limit: u64) -> String {
    let mut out = Vec::new();
    let mut printer = Printer::new(&mut out, 0, window_ns, limit);
    printer.print(&mut open(bytes).unwrap()).unwrap();
    printer.finish().unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn printing_indents_and_says_what_it_left_out() {
    let expected = "thread 7 (main)
   0.000000100  > a
   0.000000200    > b
   0.000000700    < b  500 ns, 300 ns in the kernel
   0.000001000  < a  900 ns, 300 ns in the kernel
";
    assert_eq!(printed(&nested(), 0..u64::MAX, 9), expected);
    assert_eq!(printed(&nested(), 800..900, 9).matches(['<', '>']).count(), 2);

    let mut fixture = TraceFixture::new(&NAMES);
    (0..5).for_each(|call| _ = fixture.enter(0, 20 * call + 1).leave(0, 20 * call + 11));
    let text = printed(&fixture.finish(100), 0..u64::MAX, 2);
    assert_eq!(text.matches("> a").count(), 2);
    assert!(text.contains("3 more calls of a left out"), "{text}");
}

/// A sound trace, and its length in nanoseconds.
fn sound_trace() -> impl Strategy<Value = (Vec<u8>, u64)> {
    prop::collection::vec((0..6_u32, 1..300_u64), 0..60).prop_map(|steps| {
        let (mut fixture, mut stack, mut now_ns) = (TraceFixture::new(&NAMES), Vec::new(), 0);
        for (step, ns) in steps {
            now_ns += 5 * ns;
            match step {
                0..3 => _ = fixture.push(cycles(ns)).enter(*stack.push_mut(step), now_ns),
                3 => _ = fixture.read(now_ns - 4 * ns, now_ns, ns),
                _ => stack.pop().into_iter().for_each(|open| _ = fixture.leave(open, now_ns)),
            }
        }
        (fixture.finish(now_ns + 1), now_ns + 1)
    })
}

fn any_record() -> impl Strategy<Value = Record> {
    let number = || prop_oneof![0..2000_u64, any::<u64>().prop_map(|it| it >> 1)];
    (0..8, 0..4_u32, number(), number(), number()).prop_map(
        |(op, id, at_ns, time_ns, exclusive_ns)| {
            let when = (time_ns % 4 != 0).then_some(at_ns);
            match op {
                0 => Record::Enter(id, when),
                1 => Record::Leave(id, when),
                2 => Record::Unwind(id, when),
                3 => Record::Tick(at_ns),
                4 => [Control::Pause, Control::Resume, Control::Reset]
                    .get(id as usize)
                    .map_or(Record::OwnWork, |&it| Record::Control(it)),
                5 => Record::OwnWorkEnds(at_ns),
                6 => Record::KernelSpan(KernelSpan {
                    event: id,
                    end_ns: at_ns,
                    time_ns,
                    exclusive_ns,
                }),
                _ => Record::Sum(id, Reading { calls: at_ns, time_ns, exclusive_ns }),
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn records_read_back_as_they_were_written(records in prop::collection::vec(any_record(), 0..50)) {
        let mut chunk = Chunk::default();
        records.iter().for_each(|&record| chunk.push(record));
        prop_assert_eq!(Records::new(chunk.bytes()).collect::<Vec<_>>(), records);
    }

    #[test]
    fn a_series_adds_up_to_the_whole((bytes, length_ns) in sound_trace(), count in 1..12_u64) {
        let step_ns = length_ns.div_ceil(count);
        let edges: Vec<u64> = (0..=count).map(|nth| nth * step_ns).collect();
        let (series, whole) = (windows(&bytes, &edges), whole(&bytes));
        for (window, start_ns) in series.iter().zip(edges) {
            let wall_ns: u64 = window.threads.iter().map(|it| it.tree.total().wall_ns()).sum();
            prop_assert_eq!(wall_ns, length_ns.saturating_sub(start_ns).min(step_ns));
        }
        for name in NAMES {
            let (mut sum, expected) = (ktau_core::model::cost::Cost::default(), row(&whole, name).total);
            series.iter().for_each(|window| sum += &row(window, name).total);
            prop_assert_eq!((sum.user_ns, sum.events()), (expected.user_ns, expected.events()));
        }
    }

    #[test]
    fn any_records_give_profiles_that_can_be_read_back(
        records in prop::collection::vec(any_record(), 0..80),
    ) {
        let mut fixture = TraceFixture::new(&NAMES);
        records.iter().for_each(|&record| _ = fixture.push(record));
        let bytes = fixture.finish(1500);
        for profile in windows(&bytes, &[100, 900, 1000]).into_iter().chain([whole(&bytes)]) {
            let record = ktau_core::format::record::encode(&profile);
            prop_assert_eq!(ktau_core::format::record::decode(&record), Ok(profile));
        }
        let text = printed(&bytes, 0..u64::MAX, u64::MAX);
        prop_assert_eq!(text.matches("> ").count(), text.matches("< ").count());
        let (mut out, everything) = (Vec::new(), Selection::default());
        let findings = PerfettoWriter::new(&mut out, &everything, 0).write(&mut open(&bytes).unwrap());
        prop_assert_eq!(findings.unwrap().records, records.len() as u64);
    }

    #[test]
    fn a_changed_byte_is_noticed((mut bytes, _) in sound_trace(), at: prop::sample::Index, bits in 1..=255_u8) {
        *at.get_mut(&mut bytes) ^= bits;
        prop_assert!(open(&bytes).is_err() || whole(&bytes).losses.get(Loss::TracesCut) == 1);
    }
}
