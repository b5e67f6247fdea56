//! Traces and captures for ui.perfetto.dev.

mod captures;
mod packets;
mod trace;

pub use self::captures::CaptureWriter;
pub use self::trace::PerfettoWriter;
