//! A thread's `stacks`, as a user's script sees them.

use serde::Deserialize;

use crate::{Cost, Report, Thread};

#[derive(Debug, Deserialize)]
pub struct Stacks {
    pub functions: Vec<Frame>,
    /// Only [`Report::read_with_paths`] gives these.
    pub paths: Option<Vec<StackPath>>,
    pub whole: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct Frame {
    pub name: String,
    pub object: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub samples: u64,
    pub total: Cost,
    #[serde(rename = "self")]
    pub own: Cost,
}

#[derive(Debug, Deserialize)]
pub struct StackPath {
    pub name: String,
    pub parent: Option<usize>,
    pub total: Cost,
}

impl Thread {
    /// Its stacks, which must add up to its total.
    #[track_caller]
    pub fn stacks(&self) -> Stacks {
        let stacks =
            Option::<Stacks>::deserialize(&self.more["stacks"]).expect("they are well formed");
        let Some(stacks) = stacks else { panic!("{} has no stacks", self.outline()) };
        let figures: [fn(&Cost) -> u64; 4] = [
            |cost| cost.wall_ns,
            |cost| cost.user_ns.unwrap_or(0),
            |cost| cost.routines.iter().map(|routine| routine.calls).sum(),
            |cost| cost.routines.iter().map(|routine| routine.time_ns).sum(),
        ];
        for figure in figures {
            let sum: u64 = stacks.functions.iter().map(|frame| figure(&frame.own)).sum();
            assert_eq!(sum, figure(&self.total), "the stacks of {} add up", self.outline());
        }
        stacks
    }
}

impl Report {
    /// The share of all kernel events whose stack reached its root.
    pub fn whole_share(&self) -> f64 {
        let events = |thread: &Thread| thread.total.group("KERNEL").calls;
        let whole = |thread: &Thread| events(thread) as f64 * thread.stacks().whole.unwrap_or(1.0);
        self.threads.iter().map(whole).sum::<f64>() / self.sum(events) as f64
    }
}

impl Stacks {
    #[track_caller]
    pub fn function(&self, name: &str) -> &Frame {
        let found = self.functions.iter().find(|frame| frame.name == name);
        let names = || Vec::from_iter(self.functions.iter().map(|frame| &frame.name));
        found.unwrap_or_else(|| panic!("no `{name}` among {:?}", names()))
    }

    /// How often getppid was called in and below a function, which may be on no stack.
    pub fn getppids_in(&self, name: &str) -> u64 {
        let named = self.functions.iter().filter(|frame| frame.name == name);
        named.map(|frame| frame.total.getppids()).sum()
    }

    /// How often getppid was called on whole stacks that have these frames in this order, perhaps
    /// with others between them.
    pub fn getppids_under(&self, frames: &[&str]) -> u64 {
        // For each path, how many of the frames it has passed. `None` below the last, or if cut.
        let mut progress: Vec<Option<usize>> = Vec::new();
        let mut count = 0;
        for path in self.paths.as_ref().expect("the report was read with its paths") {
            let before = path.parent.map_or(Some(0), |parent| progress[parent]);
            let passed = before.map(|passed| passed + usize::from(frames[passed] == path.name));
            if passed == Some(frames.len()) {
                count += path.total.getppids();
            }
            progress.push(passed.filter(|&it| it < frames.len() && path.name != "[unknown]"));
        }
        count
    }
}
