//! Drives the stack engine with random programs, and compares its tree with a model that adds every
//! cost to every open call. Then reads damaged memory, as a hostile client could leave it.

use std::collections::BTreeMap;

use ktau_common::slot::Reading;
use ktau_core::engine::{ArenaSnapshot, Engine, Heap, Site, Stop};
use ktau_core::model::cost::Cost;
use ktau_core::model::losses::Loss;
use ktau_core::model::tree::{CallTree, TreeBuilder};
use ktau_core::{Key, Kind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const SLOWEST: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Start(usize),
    /// Of any name, so stray and crossed stops are common.
    Stop(usize),
    StopInnermost,
    /// Many system calls of one number, each charged by itself.
    Kernel {
        number: u32,
        ns: u64,
        times: u32,
    },
    OwnWork(u64),
}

fn program() -> impl Strategy<Value = Vec<(u64, Step)>> {
    let times = prop_oneof![9 => 1..3_u32, 1 => 300..700_u32];
    let step = prop_oneof![
        4 => (0..NAMES.len()).prop_map(Step::Start),
        1 => (0..NAMES.len()).prop_map(Step::Stop),
        3 => Just(Step::StopInnermost),
        4 => (0..4_u32, 1..1000_u64, times).prop_map(|(number, ns, times)| Step::Kernel { number, ns, times }),
        1 => (1..1000_u64).prop_map(Step::OwnWork),
    ];
    vec((1..1000_u64, step), 0..120)
}

#[derive(Debug, Default, PartialEq)]
struct Row {
    calls: u64,
    open: bool,
    finished: u64,
    total: Cost,
    own: Cost,
    /// The wall and kernel times of the slowest calls.
    slowest: Vec<(u64, u64)>,
}

#[derive(Default)]
struct Model {
    stack: Vec<(&'static str, Cost)>,
    rows: BTreeMap<String, Row>,
    own_work_ns: u64,
    strays: u64,
    unwound: u64,
}

impl Model {
    fn spend(&mut self, cost: &Cost) {
        for depth in 0..self.stack.len() {
            let name = self.stack[depth].0;
            self.stack[depth].1 += cost;
            let row = self.rows.get_mut(name).unwrap();
            if self.stack[..depth].iter().all(|(outer, _)| *outer != name) {
                row.total += cost;
            }
            if depth + 1 == self.stack.len() {
                row.own += cost;
            }
        }
    }

    fn stop(&mut self, depth: Option<usize>) {
        let Some(depth) = depth else { return self.strays += 1 };
        self.unwound += (self.stack.len() - depth - 1) as u64;
        for (name, cost) in self.stack.drain(depth..).rev() {
            self.rows.get_mut(name).unwrap().finished += 1;
            let slowest = &mut self.rows.get_mut(name).unwrap().slowest;
            slowest.push((cost.wall_ns(), cost.kernel_ns()));
            slowest.sort_by_key(|&(wall_ns, _)| std::cmp::Reverse(wall_ns));
            slowest.truncate(SLOWEST);
        }
    }
}

fn run(program: &[(u64, Step)]) -> (Engine<Heap>, Model) {
    let (mut engine, mut model) =
        (Engine::new(Heap::default(), SLOWEST as u32).unwrap(), Model::default());
    let mut now_ns = 0;
    for (user_ns, step) in program {
        now_ns += user_ns;
        model.spend(&Cost::of_user_ns(*user_ns));
        if !matches!(step, Step::Kernel { .. }) {
            engine.advance(now_ns);
        }
        match *step {
            Step::Start(name) => {
                engine.enter(&Site::named(NAMES[name].as_bytes()));
                model.stack.push((NAMES[name], Cost::default()));
                model.rows.entry(NAMES[name].to_owned()).or_default().calls += 1;
            }
            Step::Stop(name) => {
                if !engine.try_leave(Site::named(NAMES[name].as_bytes()).key) {
                    engine.leave(Stop::Name(NAMES[name].as_bytes()));
                }
                model.stop(model.stack.iter().rposition(|(open, _)| *open == NAMES[name]));
            }
            Step::StopInnermost => {
                engine.leave(Stop::Innermost);
                model.stop(model.stack.len().checked_sub(1));
            }
            Step::Kernel { number, ns, times } => {
                let reading = Reading { calls: 1, time_ns: ns, exclusive_ns: ns };
                let mut cost = Cost::default();
                for _ in 0..times {
                    engine.charge(Key::new(Kind::Syscall, number), reading);
                    cost.add_event(number, reading.into());
                    now_ns += ns;
                }
                model.spend(&cost);
            }
            Step::OwnWork(ns) => {
                now_ns += ns;
                model.own_work_ns += ns;
                engine.as_own_work(|engine| {
                    let reading = Reading { calls: 1, time_ns: ns / 2, exclusive_ns: ns / 2 };
                    engine.charge(Key::new(Kind::Syscall, 0), reading);
                    engine.advance(now_ns);
                });
            }
        }
        if engine.needs_maintenance() {
            engine.maintain();
        }
    }
    engine.advance(now_ns);
    for (name, _) in &model.stack {
        model.rows.get_mut(*name).unwrap().open = true;
    }
    (engine, model)
}

fn read(bytes: &[u8]) -> (ArenaSnapshot, CallTree) {
    let snapshot = ArenaSnapshot::read(bytes, (0, 0), |key| (key.id() < 4).then(|| key.id()));
    let mut tree = TreeBuilder::default();
    snapshot.add_to(&mut tree, SLOWEST);
    (snapshot, tree.finish())
}

fn rows(tree: &CallTree) -> BTreeMap<String, Row> {
    let measured = |mut cost: Cost| {
        cost.boundaries = 0;
        cost
    };
    let rows = tree.functions.iter().zip(tree.flat()).skip(1).map(|(function, row)| {
        let slowest = function
            .slowest
            .iter()
            .map(|call| (call.cost.wall_ns(), call.cost.kernel_ns()))
            .collect();
        (
            function.name.clone(),
            Row {
                calls: row.calls,
                open: row.open,
                finished: function.durations.count(),
                total: measured(row.total),
                own: measured(row.own),
                slowest,
            },
        )
    });
    rows.collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_tree_agrees_with_the_model(program in program()) {
        let (engine, model) = run(&program);
        let (snapshot, tree) = read(engine.bytes());
        prop_assert_eq!(rows(&tree), model.rows);
        prop_assert_eq!(snapshot.own_work.wall_ns(), model.own_work_ns);
        prop_assert_eq!(tree.total().wall_ns() + model.own_work_ns, engine.now_ns());
        let expected = [(Loss::CallsWithoutStop, model.unwound), (Loss::StopsWithoutStart, model.strays)];
        prop_assert_eq!(snapshot.losses, expected.into_iter().filter(|&(_, count)| count > 0).collect());
    }

    #[test]
    fn damaged_memory_still_gives_a_sound_tree(
        program in program(),
        damage in vec((any::<prop::sample::Index>(), prop_oneof![any::<u32>(), 0..4096_u32]), 1..40),
    ) {
        let mut bytes = run(&program).0.bytes().to_vec();
        // Most of the memory is the charge log, which readers skip, so the damage goes where there
        // is data.
        let words: Vec<usize> = (8..bytes.len()).step_by(4).filter(|&at| bytes[at..at + 4] != [0; 4]).collect();
        for (place, word) in damage {
            bytes[*place.get(&words)..][..4].copy_from_slice(&word.to_ne_bytes());
        }
        let (mut snapshot, tree) = read(&bytes);
        snapshot.close(&Cost::of_user_ns(1));
        prop_assert!(tree.nodes.len() <= bytes.len() / 64 + 1);
        prop_assert!(tree.nodes.iter().enumerate().skip(1).all(|(index, node)| (node.parent as usize) < index));
        prop_assert_eq!(tree.flat()[0].total.wall_ns(), tree.total().wall_ns());
    }
}

#[test]
fn a_clock_behind_the_kernels_makes_no_time_negative() {
    let mut engine = Engine::new(Heap::default(), 0).unwrap();
    engine.enter(&Site::named(b"a"));
    engine
        .charge(Key::new(Kind::Syscall, 0), Reading { calls: 1, time_ns: 100, exclusive_ns: 100 });
    engine.advance(90);
    engine.leave(Stop::Innermost);
    engine.advance(150);
    let (_, tree) = read(engine.bytes());
    assert_eq!(
        (tree.nodes[1].own.user_ns, tree.nodes[1].own.wall_ns(), tree.total().wall_ns()),
        (0, 100, 150)
    );
}

#[test]
fn a_counter_may_outrun_the_clock_but_a_time_may_not() {
    for (reading, is_kept) in [
        (Reading { calls: 1 << 50, ..Reading::default() }, true),
        (Reading { calls: 1, time_ns: 1 << 50, exclusive_ns: 0 }, false),
    ] {
        let mut engine = Engine::new(Heap::default(), 0).unwrap();
        engine.charge(Key::new(Kind::Counter, 0), reading);
        let (mut snapshot, _) = read(engine.bytes());
        snapshot.discard_if_past(1000);
        assert_eq!(snapshot.losses.is_empty(), is_kept);
    }
}

#[test]
fn an_engine_recovers_from_a_jump_out_of_its_own_work() {
    let mut engine = Engine::new(Heap::default(), 0).unwrap();
    engine.enter(&Site::named(b"a"));
    let jump = std::panic::AssertUnwindSafe(|| {
        engine.as_own_work(|_| std::panic::resume_unwind(Box::new(())))
    });
    assert!(std::panic::catch_unwind(jump).is_err());
    engine.recover();
    engine.leave(Stop::Name(b"a"));
    let (snapshot, tree) = read(engine.bytes());
    assert_eq!(
        (tree.nodes[1].calls, tree.nodes[1].open, snapshot.losses.is_empty()),
        (1, false, true)
    );
}

#[test]
fn each_different_warning_about_a_name_is_kept_once() {
    let mut engine = Engine::new(Heap::default(), 0).unwrap();
    for what in ["is late", "is odd", "is late"] {
        engine.warn(b"a", what);
    }
    assert_eq!(read(engine.bytes()).0.warnings, ["region \"a\" is late", "region \"a\" is odd"]);
}
