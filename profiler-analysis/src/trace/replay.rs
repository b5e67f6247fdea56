//! Turns a trace into profiles, by telling the stack engine what the live one was told.
//!
//! At the edge of a window, an engine is harvested with its calls still open, and the next one
//! begins with the same calls. So a call that straddles the edge counts in both, each for its part.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use ktau_common::slot::Reading;
use ktau_core::Key;
use ktau_core::annotations::Annotations;
use ktau_core::cost::Amount;
use ktau_core::engine::{Engine, Harvest, Heap};
use ktau_core::event::EventId;
use ktau_core::profile::{Profile, Run, Thread};
use ktau_core::roster::{self, Place, Roster};
use ktau_core::trace::{Control, Stay};
use ktau_core::tree::TreeBuilder;

use super::{Error, Findings, Follower, Index, Stretch, Trace, clip};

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
        accounts: edges.iter().skip(1).map(|_| BTreeMap::new()).collect(),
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
    accounts: Vec<BTreeMap<Place, Account>>,
    is_whole: bool,
    slowest: u32,
}

/// One thread in one window.
#[derive(Default)]
struct Account {
    tree: TreeBuilder,
    annotations: Annotations,
    ktau_ns: u64,
}

impl Windows {
    fn profiles(self, index: &Index, findings: &Findings) -> Vec<Profile> {
        let profile = |(accounts, edges): (BTreeMap<Place, Account>, &[u64])| {
            let mut profile = index.overview.clone();
            roster::add_counts(&mut profile.losses, findings.losses());
            profile.warnings.extend(findings.warnings.iter().cloned());
            if !self.is_whole || index.cut.is_some() {
                let run = &mut profile.run;
                run.started_unix_ns = run.started_unix_ns.saturating_add(edges[0]);
                run.duration_ns = edges[1].min(findings.end_ns).saturating_sub(edges[0]);
                (run.steal_ns, run.finished) = (None, true);
            }
            let settle = |(place, account): (Place, Account)| {
                let mut thread = index.threads.get(&place).cloned().unwrap_or_default();
                if !self.is_whole {
                    // These are sums over the whole run.
                    (thread.user_events, thread.allocation_sites) = (Vec::new(), Vec::new());
                }
                let Account { tree, annotations, ktau_ns } = account;
                let labels = annotations.given_to(Thread::default()).labels;
                (place, Thread { tree: tree.finish(), ktau_ns, labels, ..thread })
            };
            let threads = accounts.into_iter().map(settle).collect();
            Profile {
                threads: Roster::default().threads(threads, index.ranks_elsewhere),
                ..profile
            }
        };
        self.accounts.into_iter().zip(self.edges.windows(2)).map(profile).collect()
    }
}

struct Replayer {
    stretch: Stretch,
    /// The index of the next edge, and its time.
    edge: usize,
    edge_ns: u64,
    /// `None` outside the windows.
    engine: Option<Engine<Heap>>,
    /// When the engine's time began.
    base_ns: u64,
    stack: Vec<u32>,
    is_own_work: bool,
    is_paused: bool,
    /// Stays that a later one, which may straddle an edge, can still enclose.
    stays: Vec<Stay>,
    /// How much of each has gone to earlier windows.
    charged: Vec<Amount>,
}

impl Replayer {
    fn start_engine(&mut self, windows: &Windows, index: &Index, base_ns: u64) {
        self.edge_ns = windows.edges.get(self.edge).copied().unwrap_or(u64::MAX);
        self.base_ns = base_ns;
        let is_inside = (1..windows.edges.len()).contains(&self.edge);
        self.engine = is_inside.then(|| Engine::new(Heap::default(), windows.slowest)).flatten();
        if let Some(engine) = &mut self.engine {
            for &function in &self.stack {
                engine.enter(&index.functions[function as usize].borrow());
            }
            if self.is_paused {
                engine.set_paused(true);
            }
            engine.tidy();
        }
    }

    fn harvest(&mut self, windows: &mut Windows, index: &Index, end_ns: u64, own_ns: u64) {
        self.advance(end_ns);
        let Some(engine) = self.engine.take() else { return };
        let span = self.stretch.span.filter(|span| span.origin_ns == self.base_ns);
        let since_ns = span.map_or(self.base_ns, |span| span.since_ns);
        let since = (
            since_ns.saturating_sub(windows.edges[self.edge - 1]),
            index.overview.run.started_unix_ns.saturating_add(since_ns),
        );
        let harvest = Harvest::read(engine.bytes(), since, |key| Some(key.0));
        let account = windows.accounts[self.edge - 1].entry(self.stretch.place).or_default();
        harvest.add_to(&mut account.tree, windows.slowest as usize);
        harvest.annotate(&mut account.annotations);
        let own_ns = own_ns.saturating_add(harvest.own_work.wall_ns());
        account.ktau_ns = account.ktau_ns.saturating_add(own_ns);
    }

    #[inline(always)]
    fn is_past_edge(&self, at_ns: u64) -> bool {
        at_ns >= self.edge_ns && self.edge_ns != u64::MAX
    }

    #[cold]
    fn cross_edge(&mut self, windows: &mut Windows, index: &Index) {
        self.harvest(windows, index, self.edge_ns, 0);
        self.edge += 1;
        self.start_engine(windows, index, self.edge_ns);
    }

    #[inline(always)]
    fn drive(&mut self, work: impl FnOnce(&mut Engine<Heap>)) {
        match &mut self.engine {
            Some(engine) if self.is_own_work => engine.as_own_work(work),
            Some(engine) if self.is_paused && engine.is_paused() => engine.as_paused(work),
            Some(engine) => work(engine),
            None => {}
        }
    }

    #[inline(always)]
    fn advance(&mut self, at_ns: u64) {
        let now_ns = at_ns.saturating_sub(self.base_ns);
        self.drive(|engine| engine.advance(now_ns));
    }

    #[inline(always)]
    fn charge(&mut self, event: EventId, reading: Reading) {
        self.drive(|engine| engine.charge(Key(event), reading));
        if let Some(engine) = &mut self.engine
            && engine.needs_tidying()
        {
            engine.tidy();
        }
    }

    #[inline(always)]
    fn settle_stays(&mut self, windows: &mut Windows, index: &Index) {
        if !self.stays.is_empty() {
            self.divide_stays(windows, index);
        }
    }

    fn divide_stays(&mut self, windows: &mut Windows, index: &Index) {
        let mut stays = std::mem::take(&mut self.stays);
        let end_ns = stays.iter().map(|stay| stay.end_ns).max().unwrap_or(0);
        // An exec is told only in the stretch that it ends in, when earlier windows are closed.
        let start_ns = self.edge.checked_sub(1).map_or(0, |edge| windows.edges[edge]);
        let missed = |stay: &Stay| Amount {
            time_ns: start_ns.saturating_sub(stay.start_ns()),
            ..Amount::default()
        };
        let mut charged = std::mem::take(&mut self.charged);
        charged.extend(stays.iter().map(missed));
        while self.is_past_edge(end_ns) {
            let parts = clip::before(&stays, self.edge_ns);
            for ((stay, part), charged) in stays.iter().zip(parts).zip(&mut charged) {
                *charged += self.charge_rest(stay.event, part, *charged);
            }
            self.cross_edge(windows, index);
        }
        for (stay, charged) in stays.drain(..).zip(charged.drain(..)) {
            self.charge_rest(stay.event, stay.reading(), charged);
        }
        (self.stays, self.charged) = (stays, charged);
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

    fn begin(windows: &mut Windows, index: &Index, stretch: &Stretch, origin_ns: u64) -> Self {
        let mut replayer = Self {
            stretch: *stretch,
            edge: windows.edges.partition_point(|&edge_ns| edge_ns <= origin_ns),
            edge_ns: 0,
            engine: None,
            base_ns: 0,
            stack: Vec::new(),
            is_own_work: false,
            is_paused: false,
            stays: Vec::new(),
            charged: Vec::new(),
        };
        replayer.start_engine(windows, index, origin_ns);
        replayer
    }

    #[inline(always)]
    fn boundary(&mut self, windows: &mut Windows, index: &Index, at_ns: u64) {
        self.settle_stays(windows, index);
        while self.is_past_edge(at_ns) {
            self.cross_edge(windows, index);
        }
        self.advance(at_ns);
    }

    #[inline(always)]
    fn enter(&mut self, windows: &mut Windows, index: &Index, function: u32) {
        self.settle_stays(windows, index);
        self.stack.push(function);
        let site = &index.functions[function as usize];
        if let Some(engine) = &mut self.engine
            && !engine.try_enter(site.borrow().key)
        {
            engine.enter(&site.borrow());
        }
    }

    #[inline(always)]
    fn leave(&mut self, windows: &mut Windows, index: &Index, function: u32, unwound: bool) {
        self.settle_stays(windows, index);
        self.stack.pop();
        let Some(engine) = &mut self.engine else { return };
        let key = index.functions[function as usize].borrow().key;
        if unwound {
            engine.unwind();
        } else if !engine.try_leave(key) {
            engine.leave_innermost();
        }
    }

    fn set_own_work(&mut self, windows: &mut Windows, index: &Index, is_own: bool) {
        self.settle_stays(windows, index);
        self.is_own_work = is_own;
    }

    fn control(&mut self, windows: &mut Windows, index: &Index, control: Control) {
        self.settle_stays(windows, index);
        if control != Control::Reset {
            self.is_paused = control == Control::Pause;
        }
        match (&mut self.engine, control) {
            (Some(engine), Control::Pause | Control::Resume) => engine.set_paused(self.is_paused),
            // A window shows what happened in it, whatever the program chose to forget.
            (Some(engine), Control::Reset) if windows.is_whole => engine.reset(),
            _ => {}
        }
    }

    #[inline(always)]
    fn stay(&mut self, windows: &mut Windows, index: &Index, stay: Stay) {
        if windows.is_whole {
            return self.charge(stay.event, stay.reading());
        }
        self.stays.push(stay);
        if index.ends_a_nest(&self.stays) {
            self.divide_stays(windows, index);
        }
    }

    #[inline(always)]
    fn sum(&mut self, _: &mut Windows, _: &Index, event: EventId, reading: Reading) {
        self.charge(event, reading);
    }

    fn end(mut self, windows: &mut Windows, index: &Index, end_ns: u64) {
        self.settle_stays(windows, index);
        while end_ns > self.edge_ns {
            self.cross_edge(windows, index);
        }
        self.harvest(windows, index, end_ns, self.stretch.span.map_or(0, |span| span.own_ns));
    }
}
