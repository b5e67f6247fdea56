//! Calls the engine's safe methods in any order and with any arguments, and shares a trace ring
//! between two threads. Miri runs this to find undefined behaviour; a debug build finds offsets
//! that are out of bounds.

use std::sync::atomic::{AtomicBool, Ordering};

use ktau_common::slot::{Level, Reading, Slot};
use ktau_core::engine::annotations::{Annotation, AnnotationKind};
use ktau_core::engine::site::{NAME_LIMIT, flag};
use ktau_core::engine::{
    ArenaSnapshot, Backing, Cursor, Engine, Exit, Heap, Metadata, Site, StackPlace, Stop,
};
use ktau_core::format::trace::ring::{CAPACITY, Mark, Ring, Sense};
use ktau_core::model::losses::Loss;
use ktau_core::model::tree::TreeBuilder;
use ktau_core::{Key, Kind};

const SEEDS: u64 = if cfg!(miri) { 1 } else { 300 };
const STEPS: u32 = if cfg!(miri) { 200 } else { 400 };
const NAMES: [&[u8]; 4] = [b"a", b"b", b"", b"[overflow]"];

/// Xorshift. proptest is too slow for Miri.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 % limit
    }

    /// Its key is often 0, or that of a site with another name.
    fn site(&mut self) -> Site<'static> {
        let flags = [0, 0, flag::LABEL, flag::IN_CHILD][self.below(4) as usize];
        Site { key: self.below(5), flags, ..Site::named(NAMES[self.below(4) as usize]) }
    }
}

fn any_step(engine: &mut Engine<Heap>, other: &mut Engine<Heap>, slot: &Slot, random: &mut Random) {
    let (site, now_ns) = (random.site(), engine.now_ns() + random.below(1000));
    let stop =
        [Stop::Key(site.key), Stop::Name(site.name), Stop::Innermost][random.below(3) as usize];
    let event = Key::new(Kind::Syscall, random.below(4) as u32);
    let reading = Reading { calls: 1, time_ns: 5, exclusive_ns: 5 };
    match random.below(34) {
        0..=4 => engine.enter(&site),
        5 => _ = engine.try_enter(site.key),
        6 => {
            _ = engine
                .expects(site.key)
                .map(|call| call.enter_at(now_ns, Some(StackPlace::new(8, 4))))
        }
        7 => _ = engine.expects_named(|_| true).map(|call| call.enter_at(now_ns, None)),
        8 => _ = engine.ending(site.key).map(|call| call.try_end_at(now_ns)),
        9 => _ = engine.ending_named(|_| true).map(|call| call.try_end_at(now_ns)),
        10 => _ = engine.try_leave(site.key) || engine.try_leave_innermost(),
        11 | 12 => engine.leave(stop),
        13 => engine.unwind(),
        14 => {
            let exit = [Exit::Returned, Exit::Unwound, Exit::Missing][random.below(3) as usize];
            engine.leave_outer(random.below(3) as u32, exit);
        }
        15 => engine.charge(event, reading),
        16 => engine.advance(now_ns),
        17 => engine.as_own_work(|charger| charger.charge(event, reading)),
        18 => engine.as_paused(|charger| charger.advance(now_ns)),
        19 => engine.set_paused(random.below(2) == 0),
        20 if random.below(4) == 0 => engine.reset(),
        21 => engine.mark(site.key, site.flags),
        22 => engine.throttle(site.key),
        23 => engine.review_after(site.key, random.below(3)),
        24 => _ = engine.make_room_to_skip(&site) && engine.try_skip_uncounted(site.key),
        25 => _ = engine.try_skip(site.key),
        26 => _ = engine.try_end_skip(site.key) || engine.try_leave_skipped(stop),
        27 => {
            slot.add(Level::Task, event, 5, 5);
            let index = [0, 3, 399, 400, usize::MAX][random.below(5) as usize];
            engine.charger().charge_counter(index, &slot.counters()[0]);
        }
        28 => {
            // The annotation that the metadata would take, with too little room.
            let name = &b"key"[..];
            engine.add_annotation(&Annotation {
                kind: AnnotationKind::Metadata,
                subject: 134,
                name,
            });
            engine.set_metadata(&Metadata::new(name, &[b'x'; 64]));
        }
        29 => {
            engine.enter_label(&site);
            engine.try_leave_labels();
        }
        30 if random.below(8) == 0 => _ = engine.continue_from(other),
        31 if random.below(8) == 0 => _ = engine.restart_calls_of(other),
        32 if random.below(8) == 0 => _ = engine.follow_empty_slot(),
        33 => std::mem::swap(engine, other),
        _ => engine.recover(),
    }
    if engine.needs_maintenance() {
        engine.maintain();
    }
}

#[test]
fn no_order_of_safe_calls_damages_an_engine() {
    for seed in 1..=SEEDS {
        let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let [mut engine, mut other] =
            [0, 2].map(|keep| Engine::new(Heap::default(), keep).unwrap());
        let slot = Slot::new();
        for _ in 0..STEPS {
            any_step(&mut engine, &mut other, &slot, &mut random);
        }
        for engine in [engine, other] {
            let snapshot = ArenaSnapshot::read(engine.bytes(), (0, 0), |key| Some(key.id()));
            assert_eq!(snapshot.losses.get(Loss::ClientRecordsDamaged), 0, "seed {seed}");
            assert_eq!(snapshot.charged().wall_ns() > 0, engine.now_ns() > 0, "seed {seed}");
            snapshot.add_to(&mut TreeBuilder::default(), 2);
        }
    }
}

#[test]
fn an_engine_keeps_its_calls_when_its_memory_moves() {
    let mut engine = Engine::new(Heap::default(), 1).unwrap();
    let first_len = engine.backing().bytes().len();
    // Few calls with long texts, and no hashing of those, keep Miri quick.
    let (outer, inner) = ([b'o'; NAME_LIMIT], [b'i'; NAME_LIMIT]);
    let site = |key, name| Site { key, name, file: name, line: 0, flags: 0 };
    engine.enter(&site(1, &outer));
    let mut key = 2;
    while engine.backing().bytes().len() == first_len {
        engine.enter(&site(key, &inner));
        key += 1;
    }
    engine.leave(Stop::Key(2));
    assert!(key > 2 && engine.innermost_region().unwrap().name == outer);
}

#[test]
fn a_reader_gets_each_mark_of_a_ring_whole_and_in_order() {
    let count = if cfg!(miri) { 200 } else { 4 * CAPACITY };
    // SAFETY: all zeros is an empty ring.
    let ring = unsafe { Box::<Ring>::new_zeroed().assume_init() };
    let mark = |number: u64| Mark {
        cursor: Cursor { now_ns: number, node: number as u32, unwound: !number as u32 },
        generation: 3 * number,
        sense: Sense::OwnWorkEnds,
    };
    let (is_done, mut taken) = (AtomicBool::new(false), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0..count {
                ring.push(mark(number));
            }
            is_done.store(true, Ordering::Release);
        });
        while !is_done.load(Ordering::Acquire) {
            ring.drain(|mark| taken.push(mark));
            std::thread::yield_now();
        }
    });
    ring.drain(|mark| taken.push(mark));
    assert!(taken.iter().all(|taken| *taken == mark(taken.cursor.now_ns)));
    assert!(taken.is_sorted_by(|one, next| one.cursor.now_ns < next.cursor.now_ns));
    assert_eq!(taken.len() as u64 + ring.dropped.load(Ordering::Relaxed), count);
}

/// On x86_64 only Miri, which reorders accesses as aarch64 does, can miss a barrier here.
#[test]
fn a_reader_on_another_cpu_gets_each_reading_whole() {
    struct Mapped(Slot);
    // SAFETY: the daemon shares a slot with the kernel in just this way.
    unsafe impl Sync for Mapped {}
    let (calls, mapped) = (if cfg!(miri) { 150 } else { 200_000 }, &Mapped(Slot::new()));
    let add = move || {
        let Mapped(slot) = std::convert::identity(mapped);
        slot.add(Level::Task, Key::new(Kind::Syscall, 1), 5, 3);
    };
    add();
    std::thread::scope(|scope| {
        scope.spawn(|| (1..calls).for_each(|_| add()));
        let mut reading = Reading::default();
        while reading.calls != calls {
            reading = mapped.0.counters()[0].read();
            assert_eq!(
                (reading.time_ns, reading.exclusive_ns),
                (5 * reading.calls, 3 * reading.calls)
            );
        }
    });
}

/// The kernel writes a slot while its thread is interrupted, so here the visit itself does.
#[test]
fn a_slot_that_changes_during_a_visit_is_charged_exactly() {
    let (slot, mut engine) = (Slot::new(), Engine::new(Heap::default(), 0).unwrap());
    engine.follow_empty_slot().unwrap();
    let (mut random, mut seen, mut added_ns) = (Random(1), 0, 0);
    let mut add = |random: &mut Random| {
        let (event, ns) = (Key::new(Kind::Syscall, random.below(6) as u32), random.below(100));
        slot.add(Level::Task, event, ns, ns);
        added_ns += ns;
    };
    // The longest bursts overrun the slot's list of recent changes.
    let bursts: &[u32] = if cfg!(miri) { &[2, 65] } else { &[1, 2, 63, 64, 65, 100] };
    for &burst in bursts {
        for _ in 0..burst {
            add(&mut random);
        }
        while slot.generation.get() != seen {
            let generation = slot.generation.get();
            slot.visit_changes(seen, generation, |index, counter| {
                if random.below(3) == 0 {
                    add(&mut random);
                }
                engine.charger().charge_counter(index, counter);
            });
            seen = generation;
        }
    }
    assert_eq!(engine.now_ns(), added_ns);
}
