//! Profiles of invented figures, for tests, benchmarks and fuzzers. No collector uses this.

use crate::cost::{Amount, Cost};
use crate::event::{Cause, Event};
use crate::histogram::{Histogram, bucket_of};
use crate::profile::{CallTree, Function, Profile, Run, SlowCall, Thread, UserEvent};
use crate::tree::TreeBuilder;
use crate::{Class, GroupSet, Key, Kind};

/// A kernel event that was entered from user mode, with its calls and exclusive time.
#[derive(Clone, Debug)]
pub struct Stay(pub Event, pub u64, pub u64);

impl Stay {
    pub fn new(kind: Kind, name: &str, calls: u64, ns: u64) -> Self {
        let (class, cause) = (Class::Plain, Cause::Unnamed);
        let outermost = !matches!(kind, Kind::Blocked | Kind::RunQueue | Kind::Counter);
        Self(Event { kind, class, outermost, nested: false, name: name.into(), cause }, calls, ns)
    }

    pub fn syscall(name: &str, calls: u64, ns: u64) -> Self {
        Self::new(Kind::Syscall, name, calls, ns)
    }

    pub fn blocked_in(routine: &str, ns: u64) -> Self {
        Self::new(Kind::Blocked, "blocked", 1, ns).because(Cause::Routine(routine.into()))
    }

    pub fn preempted_by(name: &str, pid: u32, ns: u64) -> Self {
        Self::new(Kind::Preempted, "preempted", 1, ns)
            .because(Cause::Task { name: name.into(), pid })
    }

    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Self(Event { cause, ..self.0 }, self.1, self.2)
    }

    #[must_use]
    pub fn on(self, class: Class) -> Self {
        Self(Event { class, ..self.0 }, self.1, self.2)
    }
}

/// Builds a [`Profile`] call by call, one thread after the other.
#[derive(Clone, Debug)]
pub struct Sketch {
    pub profile: Profile,
    tree: TreeBuilder,
}

impl Sketch {
    /// A finished run that measured every group.
    pub fn new(run_id: &str) -> Self {
        let run = Run {
            id: run_id.into(),
            host: "host".into(),
            command: vec!["./app".into()],
            finished: true,
            measured: GroupSet::ALL,
            ..Run::default()
        };
        Self { profile: Profile { run, ..Profile::default() }, tree: TreeBuilder::default() }
    }

    /// Adds `calls` equal calls on `path`, each with this cost of its own. The empty path is the
    /// root. Durations and slowest calls see this cost only, so they are right for leaves.
    pub fn calls(&mut self, path: &[&str], calls: u64, user_ns: u64, stays: &[Stay]) -> &mut Self {
        let mut cost = |times: u64| {
            let mut cost = Cost::of_user_ns(user_ns * times);
            cost.boundaries = 2 * times;
            for Stay(event, calls, ns) in stays {
                let amount =
                    Amount { calls: calls * times, time_ns: ns * times, exclusive_ns: ns * times };
                cost.add_event(self.profile.events.intern(event.clone()), amount);
            }
            cost
        };
        let (one, all) = (cost(1), cost(calls));
        let mut chain = TreeBuilder::default();
        let leaf = path.iter().fold(0, |parent, &name| {
            let function = chain.function(&Function { name: name.into(), ..Function::default() });
            chain.child(parent, function)
        });
        let mut chain: CallTree = chain.finish();
        let node = &mut chain.nodes[leaf as usize];
        (node.calls, node.own) = (calls, all);
        let slowest = self.profile.run.slowest as usize;
        if leaf != 0 {
            let (function, wall_ns) = (&mut chain.functions[node.function as usize], one.wall_ns());
            function.durations =
                Histogram::new([(bucket_of(wall_ns) as u16, calls)], Some((wall_ns, wall_ns)));
            let call = SlowCall {
                started_unix_ns: self.profile.run.started_unix_ns,
                node: leaf,
                cost: one,
            };
            function.slowest = vec![call; slowest.min(calls as usize)];
        }
        self.tree.add(&chain, slowest);
        self
    }

    /// Makes the calls so far the next thread of `node`.
    pub fn end_thread(&mut self, node: u32) -> &mut Thread {
        let Profile { threads, run, .. } = &mut self.profile;
        let thread = threads.iter().rev().take_while(|thread| thread.node == node).count() as u32;
        let tree = std::mem::take(&mut self.tree).finish();
        run.duration_ns = run.duration_ns.max(tree.total().wall_ns());
        let pid = 1000 + 100 * node;
        let name = "app".into();
        threads.push_mut(Thread {
            node,
            thread,
            pid,
            tid: pid + thread,
            name,
            tree,
            ..Thread::default()
        })
    }

    /// Ends the first thread of node 0, unless a thread has been ended already.
    pub fn finish(&mut self) -> Profile {
        if self.profile.threads.is_empty() {
            self.end_thread(0);
        }
        self.profile.clone()
    }
}

/// Names that have broken profile readers, terminals, pages and spreadsheets.
pub const AWKWARD_NAMES: [&str; 24] = [
    "say \"hi\" 1 2 3 4 0 GROUP=\"x\"",
    "line\nbreak",
    "line\\x5cx0abreak",
    "a;b",
    "a,b",
    "<b>&amp;</b>",
    "operator<=>",
    "a => b",
    "f C g",
    "f [@] g",
    "f [{open",
    "f }] [{x} {1}]",
    "one two /three",
    "two  spaces",
    "two spaces",
    " edge ",
    "tab\there",
    "",
    "=cmd()",
    "\x1b[31mred",
    "é\\xff #1",
    "SYSCALL",
    "read",
    ".TAU application",
];

/// A small profile with recursion, awkward names and every kind of event. Equal seeds give equal
/// profiles.
pub fn random_profile(seed: u64) -> Profile {
    let mut drawn = 0_u64;
    let mut below = |limit: usize| {
        drawn += 1;
        let bytes = [seed.to_le_bytes(), drawn.to_le_bytes()].concat();
        crate::fingerprint::fingerprint(&bytes) % limit as u64
    };
    let mut sketch = Sketch::new("random");
    sketch.profile.run.slowest = below(3) as u32;
    sketch.profile.run.counters = vec!["read".into()];
    for node in 0..=below(3) as u32 {
        let first_name = below(AWKWARD_NAMES.len() - 3) as usize;
        for _ in 0..below(12) {
            let mut path = Vec::new();
            for _ in 0..=below(6) {
                path.push(AWKWARD_NAMES[first_name + below(4) as usize]);
                let stays = (0..below(4)).filter_map(|_| {
                    let kind = Kind::from_number(1 + below(14) as u8)?;
                    let class = [Class::Plain, Class::Socket, Class::Tcp, Class::Icmp];
                    let key = Key::new(kind, 0).with_class(class[below(4) as usize]);
                    let event = Event::new(key.outermost_if(below(2) == 0), "read", Cause::Idle)?;
                    let ns = if kind == Kind::Counter { 0 } else { below(1_000_000) };
                    Some(Stay(event, 1 + below(9), ns))
                });
                let stays: Vec<Stay> = stays.collect();
                sketch.calls(&path, 1 + below(5), 1 + below(1_000_000), &stays);
            }
        }
        let (name, value) = (AWKWARD_NAMES[first_name].to_owned(), below(100) as f64 / 4.0);
        let thread = sketch.calls(&[], 1, 1 + below(5000), &[]).end_thread(node);
        thread.name = name.clone();
        thread.metadata.insert(name.clone(), name.clone());
        thread.user_events.push(UserEvent::of_value(name, value));
    }
    sketch.finish()
}
