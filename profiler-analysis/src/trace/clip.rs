//! Divides nested stays at an instant.

use ktau_common::slot::Reading;
use ktau_core::trace::Stay;

/// What of each stay lies before `edge_ns`. A stay's call counts where it ends. `stays` are in the
/// order of their ends, so that those inside a stay come just before it.
pub fn before(stays: &[Stay], edge_ns: u64) -> Vec<Reading> {
    // The start of each stay that lies in no other yet, and its exclusive time with all inside it.
    let mut outermost: Vec<(u64, u64)> = Vec::new();
    let clip = |stay: &Stay| {
        let mut inside_ns: u64 = 0;
        while let Some((_, ns)) = outermost.pop_if(|(start_ns, _)| *start_ns >= stay.start_ns()) {
            inside_ns = inside_ns.saturating_add(ns);
        }
        let mut part = stay.reading();
        if stay.end_ns >= edge_ns {
            let time_ns = edge_ns.saturating_sub(stay.start_ns());
            let exclusive_ns = time_ns.saturating_sub(inside_ns).min(stay.exclusive_ns);
            part = Reading { calls: 0, time_ns, exclusive_ns };
        }
        outermost.push((stay.start_ns(), inside_ns.saturating_add(part.exclusive_ns)));
        part
    };
    stays.iter().map(clip).collect()
}
