//! Divides nested kernel spans at an instant.

use ktau_common::slot::Reading;
use ktau_core::format::trace::KernelSpan;

/// What of each kernel span lies before `edge_ns`. A kernel span's call counts where it ends.
/// `spans` are in the order of their ends, so that those inside a kernel span come just before it.
pub fn before(spans: &[KernelSpan], edge_ns: u64) -> Vec<Reading> {
    // The start of each kernel span that lies in no other yet, and its exclusive time with all
    // inside it.
    let mut outermost: Vec<(u64, u64)> = Vec::new();
    let clip = |span: &KernelSpan| {
        let mut inside_ns: u64 = 0;
        while let Some((_, ns)) = outermost.pop_if(|(start_ns, _)| *start_ns >= span.start_ns()) {
            inside_ns = inside_ns.saturating_add(ns);
        }
        let mut part = span.reading();
        if span.end_ns >= edge_ns {
            let time_ns = edge_ns.saturating_sub(span.start_ns());
            let exclusive_ns = time_ns.saturating_sub(inside_ns).min(span.exclusive_ns);
            part = Reading { calls: 0, time_ns, exclusive_ns };
        }
        outermost.push((span.start_ns(), inside_ns.saturating_add(part.exclusive_ns)));
        part
    };
    spans.iter().map(clip).collect()
}
