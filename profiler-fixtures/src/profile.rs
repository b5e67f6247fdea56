//! Profiles of invented figures, for tests, benchmarks and fuzzers. No collector uses this.

use ktau_core::model::cost::{Amount, Cost};
use ktau_core::model::event::{Cause, Event};
use ktau_core::model::histogram::{Histogram, bucket_of};
use ktau_core::model::profile::{CallTree, Function, Profile, Run, SlowCall, Thread, UserEvent};
use ktau_core::model::stacks::{Stacks, UNKNOWN_FRAME, Unwinding};
use ktau_core::model::tree::TreeBuilder;
use ktau_core::model::waits::{Reason, Wait, Waits};
use ktau_core::{Class, GroupSet, Key, Kind};

/// A kernel event that was entered from user mode, with its calls and exclusive time.
#[derive(Clone, Debug)]
pub struct KernelSpan(pub Event, pub u64, pub u64);

impl KernelSpan {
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
pub struct Fixture {
    pub profile: Profile,
    tree: TreeBuilder,
    stacks: TreeBuilder,
    unwinding: Unwinding,
    waits: Option<Waits>,
}

impl Fixture {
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
        Self {
            profile: Profile { run, ..Profile::default() },
            tree: TreeBuilder::default(),
            stacks: TreeBuilder::default(),
            unwinding: Unwinding::default(),
            waits: None,
        }
    }

    /// Adds `calls` equal calls on `path`, each with this cost of its own. The empty path is the
    /// root. Durations and slowest calls see this cost only, so they are right for leaves.
    pub fn calls(
        &mut self,
        path: &[&str],
        calls: u64,
        user_ns: u64,
        spans: &[KernelSpan],
    ) -> &mut Self {
        let mut cost = |times: u64| {
            let mut cost = Cost::of_user_ns(user_ns * times);
            cost.boundaries = 2 * times;
            for KernelSpan(event, calls, ns) in spans {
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

    /// Adds samples of a millisecond each, and kernel events, at a stack. A frame is `NAME` in
    /// `/opt/app`, or `NAME@OBJECT`. The thread's total grows by as much.
    pub fn stack(&mut self, frames: &[&str], samples: u64, spans: &[KernelSpan]) -> &mut Self {
        let mut cost = Cost::of_user_ns(samples * 1_000_000);
        for KernelSpan(event, calls, ns) in spans {
            let amount = Amount { calls: *calls, time_ns: *ns, exclusive_ns: *ns };
            cost.add_event(self.profile.events.intern(event.clone()), amount);
        }
        self.tree.node_mut(0).own += &cost;
        cost.samples = samples;
        let leaf = frames.iter().fold(0, |parent, &frame| {
            let (name, object) = frame.rsplit_once('@').unwrap_or((frame, "/opt/app"));
            let function = self.stacks.function(&Function::frame(name, object));
            self.stacks.child(parent, function)
        });
        self.stacks.node_mut(leaf).own += &cost;
        let all = samples + spans.iter().map(|KernelSpan(_, calls, _)| calls).sum::<u64>();
        let whole = if frames.first() == Some(&UNKNOWN_FRAME) { 0 } else { all };
        self.unwinding += Unwinding { all, whole };
        self
    }

    /// Says why a thread was blocked. `stack` has the innermost function first. The cost itself
    /// comes from [`KernelSpan::blocked_in`].
    pub fn wait(&mut self, stack: &[&str], routine: &str, time_ns: u64) -> &mut Wait {
        let stack = stack.iter().map(|&name| name.to_owned()).collect();
        let reason = Reason { stack, routine: routine.into(), ..Reason::default() };
        let wait = Wait { reason, calls: 1, time_ns, max_ns: time_ns, chain: Vec::new() };
        self.waits.get_or_insert_default().rows.push_mut(wait)
    }

    /// Makes the calls so far the next thread of `node`.
    pub fn end_thread(&mut self, node: u32) -> &mut Thread {
        let Profile { threads, run, .. } = &mut self.profile;
        let thread = threads.iter().rev().take_while(|thread| thread.node == node).count() as u32;
        let tree = std::mem::take(&mut self.tree).finish();
        run.duration_ns = run.duration_ns.max(tree.total().wall_ns());
        let stacks = Stacks {
            tree: std::mem::take(&mut self.stacks).finish(),
            unwinding: std::mem::take(&mut self.unwinding),
        };
        let pid = 1000 + 100 * node;
        let name = "app".into();
        threads.push_mut(Thread {
            node,
            thread,
            pid,
            tid: pid + thread,
            name,
            tree,
            waits: self.waits.take(),
            stacks: Some(stacks).filter(|stacks| stacks.unwinding.all > 0),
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
        ktau_core::fingerprint::fingerprint(&bytes) % limit as u64
    };
    let mut fixture = Fixture::new("random");
    fixture.profile.run.slowest = below(3) as u32;
    fixture.profile.run.counters = vec!["read".into()];
    for node in 0..=below(3) as u32 {
        let first_name = below(AWKWARD_NAMES.len() - 3) as usize;
        for _ in 0..below(12) {
            let mut path = Vec::new();
            for _ in 0..=below(6) {
                path.push(AWKWARD_NAMES[first_name + below(4) as usize]);
                let spans = (0..below(4)).filter_map(|_| {
                    let kind = Kind::from_number(1 + below(14) as u8)?;
                    let class = [Class::Plain, Class::Socket, Class::Tcp, Class::Icmp];
                    let key = Key::new(kind, 0).with_class(class[below(4) as usize]);
                    let event = Event::new(key.outermost_if(below(2) == 0), "read", Cause::Idle)?;
                    let ns = if kind == Kind::Counter { 0 } else { below(1_000_000) };
                    Some(KernelSpan(event, 1 + below(9), ns))
                });
                let spans: Vec<KernelSpan> = spans.collect();
                fixture.calls(&path, 1 + below(5), 1 + below(1_000_000), &spans);
            }
        }
        let (name, value) = (AWKWARD_NAMES[first_name].to_owned(), below(100) as f64 / 4.0);
        let thread = fixture.calls(&[], 1, 1 + below(5000), &[]).end_thread(node);
        thread.name = name.clone();
        thread.metadata.insert(name.clone(), name.clone());
        thread.user_events.push(UserEvent::of_value(name, value));
    }
    fixture.finish()
}
