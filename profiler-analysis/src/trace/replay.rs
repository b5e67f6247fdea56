//! Turns a trace into profiles, by giving a driver the events that the live one had.
//!
//! At the edge of a window, its engine is read with the calls still open, and the next one
//! begins with the same calls. So a call that straddles the edge counts in both, each for its part.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use ktau_common::slot::Reading;
use ktau_core::Key;
use ktau_core::driver::{CallEvent, Control, Driver, ThreadBuilder, annotated};
use ktau_core::engine::{ArenaSnapshot, Exit, Heap};
use ktau_core::format::trace::KernelSpan;
use ktau_core::model::cost::Amount;
use ktau_core::model::event::EventId;
use ktau_core::model::finished_threads::{FinishedThreads, Place};
use ktau_core::model::profile::{Profile, Run, Thread};

use super::{Error, Findings, Follower, Index, Segment, Trace, clip};

/// The edges of one window that holds everything.
pub const WHOLE: [u64; 2] = [0, u64::MAX];
/// More than any collector keeps.
const MOST_SLOWEST: u32 = 10_000;
/// In the id of a replayed run, after that of the traced one.
const ID_MARK: &str = "-replay-";

/// The id of the run that a window of the run `traced_id` makes.
pub fn window_id(traced_id: &str, from_ns: u64, to_ns: u64) -> String {
    format!("{traced_id}{ID_MARK}{from_ns}-{to_ns}")
}

pub(crate) fn is_replayed(run: &Run) -> bool {
    run.id.contains(ID_MARK)
}

/// A profile for the time between each two neighbours of `edges_unix_ns`, which ascend.
pub fn replay<R: Read + Seek>(
    trace: &mut Trace<R>,
    edges_unix_ns: &[u64],
    zero_unix_ns: u64,
    mut progress: impl FnMut(u64),
) -> Result<(Vec<Profile>, Findings), Error> {
    let in_trace = |&edge: &u64| if edge == u64::MAX { edge } else { trace.index.time_of(edge) };
    let edges: Vec<u64> = edges_unix_ns.iter().map(in_trace).collect();
    let mut windows = Windows {
        threads: edges.iter().skip(1).map(|_| BTreeMap::new()).collect(),
        is_whole: edges_unix_ns == WHOLE,
        slowest: trace.index.overview.run.slowest.min(MOST_SLOWEST),
        edges,
    };
    let findings = trace.walk::<Replayer>(&mut windows, zero_unix_ns, |_, bytes| {
        progress(bytes);
        true
    })?;
    Ok((windows.profiles(&trace.index, &findings), findings))
}

struct Windows {
    edges: Vec<u64>,
    threads: Vec<BTreeMap<Place, ThreadBuilder>>,
    is_whole: bool,
    slowest: u32,
}

impl Windows {
    fn profiles(mut self, index: &Index, findings: &Findings) -> Vec<Profile> {
        let windows = std::mem::take(&mut self.threads);
        let profile = |(threads, edges): (BTreeMap<Place, ThreadBuilder>, &[u64])| {
            let mut profile = index.overview.clone();
            profile.losses.extend(findings.losses());
            profile.warnings.extend(findings.warnings.iter().cloned());
            if !self.is_whole || index.cut.is_some() {
                let run = &mut profile.run;
                run.started_unix_ns = run.started_unix_ns.saturating_add(edges[0]);
                run.duration_ns = edges[1].min(findings.end_ns).saturating_sub(edges[0]);
                (run.steal_ns, run.finished) = (None, true);
            }
            let finish = |(place, builder): (Place, ThreadBuilder)| {
                let recorded = index.threads.get(&place).cloned().unwrap_or_default();
                (place, self.finish(builder, recorded))
            };
            let threads = threads.into_iter().map(finish).collect();
            Profile {
                threads: FinishedThreads::default().threads(threads, index.ranks_elsewhere),
                ..profile
            }
        };
        windows.into_iter().zip(self.edges.windows(2)).map(profile).collect()
    }

    /// `recorded` has what the thread said of itself, summed over the whole run.
    fn finish(&self, builder: ThreadBuilder, mut recorded: Thread) -> Thread {
        let replayed = builder.finish(Thread::default());
        if self.is_whole {
            return annotated(replayed, recorded);
        }
        (recorded.user_events, recorded.allocation_sites) = (Vec::new(), Vec::new());
        (recorded.lifetime_ns, recorded.cpu_ns) = (None, None);
        if let Some((rank, _)) = recorded.mpi.take().and_then(|mpi| mpi.world) {
            recorded.rank = Some(rank);
        }
        Thread {
            tree: replayed.tree,
            ktau_ns: replayed.ktau_ns,
            labels: replayed.labels,
            ..recorded
        }
    }
}

struct Replayer {
    segment: Segment,
    /// The index of the next edge, and its time.
    edge: usize,
    edge_ns: u64,
    /// `None` outside the windows.
    driver: Option<Driver<Heap>>,
    /// When the driver's time began.
    base_ns: u64,
    stack: Vec<u32>,
    is_own_work: bool,
    is_paused: bool,
    /// Kernel spans that a later one, which may straddle an edge, can still enclose.
    spans: Vec<KernelSpan>,
    /// How much of each has gone to earlier windows.
    charged: Vec<Amount>,
}

impl Replayer {
    fn start_window(&mut self, windows: &Windows, index: &Index, base_ns: u64) {
        self.edge_ns = windows.edges.get(self.edge).copied().unwrap_or(u64::MAX);
        self.base_ns = base_ns;
        let is_inside = (1..windows.edges.len()).contains(&self.edge);
        self.driver = is_inside.then(|| Driver::on_heap(windows.slowest)).flatten();
        let Some(driver) = &mut self.driver else { return };
        for &function in &self.stack {
            driver.apply(CallEvent::Enter(&index.functions[function as usize].borrow()));
        }
        if self.is_paused {
            driver.apply(CallEvent::Control(Control::Pause));
        }
        if self.is_own_work {
            driver.apply(CallEvent::OwnWorkBegins);
        }
    }

    fn end_window(&mut self, windows: &mut Windows, index: &Index, end_ns: u64, own_ns: u64) {
        self.advance(end_ns);
        let Some(driver) = self.driver.take() else { return };
        let times = self.segment.times.filter(|times| times.origin_ns == self.base_ns);
        let since_ns = times.map_or(self.base_ns, |times| times.since_ns);
        let since = (
            since_ns.saturating_sub(windows.edges[self.edge - 1]),
            index.overview.run.started_unix_ns.saturating_add(since_ns),
        );
        let snapshot = ArenaSnapshot::read(driver.engine().bytes(), since, |key| Some(key.0));
        let thread = windows.threads[self.edge - 1].entry(self.segment.place).or_default();
        thread.add(&snapshot, windows.slowest as usize);
        thread.add_own_work(own_ns);
    }

    #[inline(always)]
    fn is_past_edge(&self, at_ns: u64) -> bool {
        at_ns >= self.edge_ns && self.edge_ns != u64::MAX
    }

    #[cold]
    fn cross_edge(&mut self, windows: &mut Windows, index: &Index) {
        self.end_window(windows, index, self.edge_ns, 0);
        self.edge += 1;
        self.start_window(windows, index, self.edge_ns);
    }

    #[inline(always)]
    fn apply(&mut self, event: CallEvent) {
        if let Some(driver) = &mut self.driver {
            driver.apply(event);
        }
    }

    #[inline(always)]
    fn advance(&mut self, at_ns: u64) {
        self.apply(CallEvent::Boundary { now_ns: at_ns.saturating_sub(self.base_ns) });
    }

    fn charge(&mut self, event: EventId, reading: Reading) {
        self.apply(CallEvent::Kernel(Key(event), reading));
    }

    #[inline(always)]
    fn settle_spans(&mut self, windows: &mut Windows, index: &Index) {
        if !self.spans.is_empty() {
            self.divide_spans(windows, index);
        }
    }

    fn divide_spans(&mut self, windows: &mut Windows, index: &Index) {
        let mut spans = std::mem::take(&mut self.spans);
        let end_ns = spans.iter().map(|span| span.end_ns).max().unwrap_or(0);
        // An exec is told only in the segment that it ends in, when earlier windows are closed.
        let start_ns = self.edge.checked_sub(1).map_or(0, |edge| windows.edges[edge]);
        let missed = |span: &KernelSpan| Amount {
            time_ns: start_ns.saturating_sub(span.start_ns()),
            ..Amount::default()
        };
        let mut charged = std::mem::take(&mut self.charged);
        charged.extend(spans.iter().map(missed));
        while self.is_past_edge(end_ns) {
            let parts = clip::before(&spans, self.edge_ns);
            for ((span, part), charged) in spans.iter().zip(parts).zip(&mut charged) {
                *charged += self.charge_rest(span.event, part, *charged);
            }
            self.cross_edge(windows, index);
        }
        for (span, charged) in spans.drain(..).zip(charged.drain(..)) {
            self.charge_rest(span.event, span.reading(), charged);
        }
        (self.spans, self.charged) = (spans, charged);
    }

    /// Charges what `part` has beyond `charged`, and returns that.
    fn charge_rest(&mut self, event: EventId, part: Reading, charged: Amount) -> Amount {
        let rest = Amount::from(part).saturating_sub(charged);
        self.charge(event, Amount { time_ns: rest.time_ns.max(rest.exclusive_ns), ..rest }.into());
        rest
    }
}

impl Follower for Replayer {
    type Shared = Windows;

    fn begin(windows: &mut Windows, index: &Index, segment: &Segment, origin_ns: u64) -> Self {
        let mut replayer = Self {
            segment: *segment,
            edge: windows.edges.partition_point(|&edge_ns| edge_ns <= origin_ns),
            edge_ns: 0,
            driver: None,
            base_ns: 0,
            stack: Vec::new(),
            is_own_work: false,
            is_paused: false,
            spans: Vec::new(),
            charged: Vec::new(),
        };
        replayer.start_window(windows, index, origin_ns);
        replayer
    }

    #[inline(always)]
    fn boundary(&mut self, windows: &mut Windows, index: &Index, at_ns: u64) {
        self.settle_spans(windows, index);
        while self.is_past_edge(at_ns) {
            self.cross_edge(windows, index);
        }
        self.advance(at_ns);
    }

    #[inline(always)]
    fn enter(&mut self, windows: &mut Windows, index: &Index, function: u32) {
        self.settle_spans(windows, index);
        self.stack.push(function);
        self.apply(CallEvent::Enter(&index.functions[function as usize].borrow()));
    }

    #[inline(always)]
    fn leave(&mut self, windows: &mut Windows, index: &Index, function: u32, unwound: bool) {
        let exit = if unwound { Exit::Unwound } else { Exit::Returned };
        self.leave_outer(windows, index, &[function], exit);
    }

    #[inline(always)]
    fn leave_outer(&mut self, windows: &mut Windows, index: &Index, open: &[u32], exit: Exit) {
        self.settle_spans(windows, index);
        self.stack.remove(self.stack.len() - open.len());
        self.apply(CallEvent::Leave { inner: open.len() as u32 - 1, exit });
    }

    fn set_own_work(&mut self, windows: &mut Windows, index: &Index, is_own: bool) {
        self.settle_spans(windows, index);
        self.is_own_work = is_own;
        self.apply(if is_own { CallEvent::OwnWorkBegins } else { CallEvent::OwnWorkEnds });
    }

    fn control(&mut self, windows: &mut Windows, index: &Index, control: Control) {
        self.settle_spans(windows, index);
        if control != Control::Reset {
            self.is_paused = control == Control::Pause;
        }
        // A window shows what happened in it, whatever the program chose to forget.
        if control != Control::Reset || windows.is_whole {
            self.apply(CallEvent::Control(control));
        }
    }

    fn span(&mut self, windows: &mut Windows, index: &Index, span: KernelSpan) {
        if windows.is_whole {
            return self.charge(span.event, span.reading());
        }
        self.spans.push(span);
        if index.ends_a_nest(&self.spans) {
            self.divide_spans(windows, index);
        }
    }

    #[inline(always)]
    fn sum(&mut self, _: &mut Windows, _: &Index, event: EventId, reading: Reading) {
        self.charge(event, reading);
    }

    fn end(mut self, windows: &mut Windows, index: &Index, end_ns: u64) {
        self.settle_spans(windows, index);
        while end_ns > self.edge_ns {
            self.cross_edge(windows, index);
        }
        self.end_window(windows, index, end_ns, self.segment.times.map_or(0, |times| times.own_ns));
    }
}
