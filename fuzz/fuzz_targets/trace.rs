//! Traces: raw, and as blocks and records behind a valid start and past the checksums.

#![no_main]

use std::io::{Cursor, sink};

use ktau_analysis::export::perfetto::PerfettoWriter;
use ktau_analysis::load::Selection;
use ktau_analysis::trace::Trace;
use ktau_analysis::trace::print::Printer;
use ktau_analysis::trace::replay::{WHOLE, replay};
use ktau_core::format::trace::Block;
use ktau_fixtures::TraceFixture;

fn read(bytes: &[u8]) {
    let Ok(mut trace) = Trace::new(Cursor::new(bytes), "trace".into()) else { return };
    for edges in [&WHOLE[..], &[10, 300, 70_000]] {
        let (profiles, _) = replay(&mut trace, edges, 0, |_| {}).expect("it has been indexed");
        profiles.iter().for_each(ktau_fuzz::report);
    }
    let _ = Printer::new(&mut sink(), 0, 20..5000, 3).print(&mut trace);
    let _ = PerfettoWriter::new(&mut sink(), &Selection::default(), 0).write(&mut trace);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes);
    let start = TraceFixture::new(&["a", "b", "c"]).finish(0);
    read(&[&start[..], &Block::Records(0, bytes).encode()].concat());
    let blocks = bytes.split(|&byte| byte == b'|').flat_map(Block::seal);
    read(&start.into_iter().chain(blocks).collect::<Vec<_>>());
});
