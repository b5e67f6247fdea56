//! The call tree that a client leaves in shared memory, as ktaud reads it.

#![no_main]

use ktau_core::engine::{ArenaSnapshot, Engine, Heap, Site, Stop};
use ktau_core::model::cost::Cost;
use ktau_core::model::tree::TreeBuilder;

// The input is a list of changes to sound memory, since random bytes rarely get past the header.
libfuzzer_sys::fuzz_target!(|changes: &[u8]| {
    let mut engine = Engine::new(Heap::default(), 0).expect("the heap has room");
    for (name, now_ns) in [b"a", b"b", b"a"].into_iter().zip(1..) {
        engine.advance(now_ns * 100);
        engine.enter(&Site::named(name));
        engine.charge(ktau_core::Key::new(ktau_core::Kind::Syscall, 1), Default::default());
    }
    engine.leave(Stop::Name(b"b"));
    let mut memory = engine.bytes().to_vec();
    for &[low, high, byte] in changes.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([low, high])) % memory.len();
        memory[place] = byte;
    }
    let mut snapshot =
        ArenaSnapshot::read(&memory, (u64::MAX, 0), |key| key.kind().map(|_| key.id() % 8));
    snapshot.close(&Cost::of_user_ns(1));
    let mut tree = TreeBuilder::default();
    snapshot.add_to(&mut tree, 3);
    let tree = tree.finish();
    assert_eq!(tree.flat()[0].total.wall_ns(), tree.total().wall_ns());
});
