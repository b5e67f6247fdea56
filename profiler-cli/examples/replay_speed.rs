//! Prints how fast a trace replays, and how small it is.
//!
//! `cargo run --release --example replay_speed [DIR]` measures the trace in DIR, or else one that
//! it makes up: requests of nested calls and blocking reads.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use ktau_analysis::trace;
use ktau_analysis::trace::replay::{WHOLE, replay};
use ktau_fixtures::TraceFixture;

const REQUESTS: u64 = 2_000_000;
const HANDLERS: u64 = 40;
const RUNS: usize = 3;

fn made_up() -> Vec<u8> {
    let names: Vec<String> = (0..HANDLERS + 3).map(|nth| format!("function_{nth}")).collect();
    let mut fixture = TraceFixture::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut now_ns = 0;
    for request in 0..REQUESTS {
        let chance = request.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let (handler, step_ns) = (3 + (chance % HANDLERS) as u32, 40 + chance % 900);
        let at = |steps: u64| now_ns + steps * step_ns;
        fixture.enter(0, at(1)).enter(1, at(2)).read(at(3), at(40), step_ns).leave(1, at(41));
        fixture.enter(handler, at(42)).enter(2, at(43)).leave(2, at(44)).leave(handler, at(45));
        fixture.leave(0, at(46));
        now_ns = at(47);
    }
    fixture.finish(now_ns)
}

fn main() -> Result<()> {
    let mut scratch = tempfile::NamedTempFile::new()?;
    let path = match std::env::args_os().nth(1) {
        Some(path) => PathBuf::from(path),
        None => scratch.write_all(&made_up()).map(|()| scratch.path().to_owned())?,
    };
    let (mut events, mut bytes, mut seconds) = (0, 0, f64::MAX);
    for _ in 0..RUNS {
        let started = Instant::now();
        (events, bytes) = (0, 0);
        for mut trace in trace::open(&path)? {
            events += replay(&mut trace, &WHOLE, 0, |_| {})?.1.records;
            bytes += trace.index.bytes;
        }
        seconds = seconds.min(started.elapsed().as_secs_f64());
    }
    println!("events: {events}");
    println!("events/s: {:.0}", events as f64 / seconds);
    println!("bytes/event: {:.2}", bytes as f64 / events as f64);
    Ok(())
}
