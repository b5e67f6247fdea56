//! Metadata and thread names that are set again and again.

use ktau_core::engine::{ArenaSnapshot, Engine, Heap, Metadata};
use ktau_core::model::annotations::Annotations;

fn read(bytes: &[u8]) -> Annotations {
    let (snapshot, mut annotations) =
        (ArenaSnapshot::read(bytes, (0, 0), |_| None), Annotations::default());
    assert!(snapshot.losses.is_empty(), "{:?}", snapshot.losses);
    snapshot.annotate(&mut annotations);
    annotations
}

fn set(engine: &mut Engine<Heap>, metadata: &Metadata) {
    engine.advance(engine.now_ns() + 10);
    if !engine.try_set_metadata(metadata) {
        engine.set_metadata(metadata);
    }
}

#[test]
fn the_last_value_holds_and_earlier_ones_take_no_room() {
    let mut engine = Engine::new(Heap::default(), 0).unwrap();
    let before = engine.bytes().len();
    for step in 0..3000_usize {
        let value = format!("{step:x<0$}", step * 37 % 1000);
        set(&mut engine, &Metadata::new(b"step", value.as_bytes()));
        set(&mut engine, &Metadata::new(b"empty", b""));
        set(&mut engine, &Metadata::thread_name(value.as_bytes()));
        let Annotations { metadata, thread_name, .. } = read(engine.bytes());
        assert_eq!(thread_name.as_ref(), Some(&value));
        assert_eq!(metadata, [("step".into(), value), ("empty".into(), String::new())].into());
    }
    assert!(engine.bytes().len() - before < 12 << 10);
}

#[test]
fn any_part_of_an_overwrite_gives_a_value_that_was_set() {
    let mut engine = Engine::new(Heap::default(), 0).unwrap();
    let values = ["the first value", "second", "a third, which is longer"];
    values[..2].iter().for_each(|value| set(&mut engine, &Metadata::new(b"k", value.as_bytes())));
    let before = engine.bytes().to_vec();
    set(&mut engine, &Metadata::new(b"k", values[2].as_bytes()));
    let after = engine.bytes();
    assert_eq!(before.len(), after.len());
    // A reader's copy goes upwards, and the writer's stores mostly downwards.
    for cut in (0..after.len()).step_by(4) {
        for (low, high) in [(&before[..], after), (after, &before[..])] {
            let value = &read(&[&low[..cut], &high[cut..]].concat()).metadata["k"];
            assert!(values[1..].contains(&value.as_str()), "{value:?} at {cut}");
        }
    }
}
