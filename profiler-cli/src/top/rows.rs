//! What each page of `ktau top` lists, in which order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktau_analysis::names::{row_label, thread_label};
use ktau_analysis::parts::{Parts, USER, part_of, parts_of};
use ktau_core::cost::Cost;
use ktau_core::profile::{Profile, Thread};
use ktau_core::text::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Page {
    Threads,
    /// Of one thread, or of all.
    Functions(Option<String>),
    /// Of a function, likewise.
    Routines(Option<String>, String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub calls: u64,
    pub parts_ns: Parts,
}

impl Figures {
    fn of(calls: u64, cost: &Cost, profile: &Profile) -> Self {
        Self { calls, parts_ns: parts_of(cost, &profile.events) }
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.calls = operation(self.calls, other.calls);
        self.parts_ns = std::array::from_fn(|i| operation(self.parts_ns[i], other.parts_ns[i]));
    }

    pub fn wall_ns(&self) -> u64 {
        self.parts_ns.into_iter().fold(0, u64::saturating_add)
    }

    pub fn kernel_ns(&self) -> u64 {
        self.wall_ns() - self.parts_ns[USER]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Time,
    Kernel,
    Calls,
    Name,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Time => Self::Kernel,
            Self::Kernel => Self::Calls,
            Self::Calls => Self::Name,
            Self::Name => Self::Time,
        }
    }

    fn weight(self, figures: &Figures) -> u64 {
        match self {
            Self::Time => figures.wall_ns(),
            Self::Kernel => figures.kernel_ns(),
            Self::Calls => figures.calls,
            Self::Name => 0,
        }
    }
}

impl Page {
    /// The page behind one of this page's rows.
    pub fn below(&self, row: &str) -> Option<Self> {
        match self {
            Self::Threads => Some(Self::Functions(Some(row.to_owned()))),
            Self::Functions(thread) => Some(Self::Routines(thread.clone(), row.to_owned())),
            Self::Routines(..) => None,
        }
    }

    /// What has happened since `earlier`, or since the start.
    pub fn rows(
        &self,
        profile: &Profile,
        earlier: Option<&Profile>,
        sort: Sort,
    ) -> Vec<(String, Figures)> {
        let before = earlier.map(|earlier| self.sums(earlier)).unwrap_or_default();
        let mut rows: Vec<_> = self.sums(profile).into_iter().collect();
        for (name, figures) in &mut rows {
            figures.combine(&before.get(name).copied().unwrap_or_default(), u64::saturating_sub);
        }
        rows.sort_by_key(|(_, figures)| Reverse(sort.weight(figures)));
        rows
    }

    fn sums(&self, profile: &Profile) -> BTreeMap<String, Figures> {
        let mut sums: BTreeMap<String, Figures> = BTreeMap::new();
        let mut add = |name, figures: Figures| {
            sums.entry(name).or_default().combine(&figures, u64::saturating_add);
        };
        for thread in profile.threads.iter().filter(|thread| self.covers(thread)) {
            let tree = &thread.tree;
            for (index, node) in tree.nodes.iter().enumerate() {
                let calls = if index == 0 { 0 } else { node.calls };
                let function = || row_label(tree, node.function as usize);
                match self {
                    Self::Threads => {
                        add(thread_label(thread), Figures::of(calls, &node.own, profile))
                    }
                    Self::Functions(_) => add(function(), Figures::of(calls, &node.own, profile)),
                    Self::Routines(_, wanted) if *wanted == function() => {
                        let user = Cost::of_user_ns(node.own.user_ns);
                        add("user code".to_owned(), Figures::of(calls, &user, profile));
                        routines(&node.own, profile).for_each(|(name, row)| add(name, row));
                    }
                    Self::Routines(..) => {}
                }
            }
        }
        sums
    }

    fn covers(&self, thread: &Thread) -> bool {
        match self {
            Self::Functions(Some(only)) | Self::Routines(Some(only), _) => {
                *only == thread_label(thread)
            }
            _ => true,
        }
    }
}

fn routines(cost: &Cost, profile: &Profile) -> impl Iterator<Item = (String, Figures)> {
    cost.routines(&profile.events).into_iter().map(|routine| {
        let mut parts_ns = Parts::default();
        parts_ns[part_of(routine.group)] = routine.amount.exclusive_ns;
        let name = format!("{} {}", routine.group.name(), printable(&routine.name));
        (name, Figures { calls: routine.amount.calls, parts_ns })
    })
}
