//! `ktau report --format json`, as a user's script sees it. This shares no type with the product.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The ten merge groups.
pub const GROUPS: [&str; 10] =
    ["SYSCALL", "IRQ", "BH", "SCHED", "EXCEPT", "SIGNAL", "SOCKET", "TCP", "ICMP", "KERNEL"];

#[derive(Debug, Deserialize)]
pub struct Report {
    pub format: u32,
    pub losses: BTreeMap<String, u64>,
    pub warnings: Vec<String>,
    pub threads: Vec<Thread>,
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    pub node: u32,
    pub context: u32,
    pub thread: u32,
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub total: Cost,
    pub ktau_ns: u64,
    pub functions: Vec<Function>,
    /// The fields that have no place above.
    #[serde(flatten)]
    pub more: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Deserialize)]
pub struct Function {
    pub name: String,
    pub calls: u64,
    pub open: bool,
    pub total: Cost,
    #[serde(rename = "self")]
    pub own: Cost,
    #[serde(default)]
    pub slowest: Vec<Cost>,
    /// The fields that have no place above.
    #[serde(flatten)]
    pub more: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Deserialize)]
pub struct Cost {
    pub wall_ns: u64,
    pub user_ns: Option<u64>,
    pub groups: BTreeMap<String, Option<Amount>>,
    pub routines: Vec<Routine>,
    #[serde(default)]
    pub causes: Vec<serde_json::Value>,
    pub estimated_overhead_ns: Option<u64>,
    pub estimated_unseen_kernel_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Amount {
    pub calls: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

#[derive(Debug, Deserialize)]
pub struct Routine {
    pub group: String,
    pub name: String,
    pub calls: u64,
    pub time_ns: u64,
    pub exclusive_ns: u64,
}

impl Report {
    /// The threads that have a function of this name.
    pub fn threads_with(&self, function: &str) -> Vec<&Thread> {
        self.threads.iter().filter(|thread| thread.find(function).is_some()).collect()
    }

    /// The one thread that has a function of this name.
    #[track_caller]
    pub fn thread_with(&self, function: &str) -> &Thread {
        self.only(&format!("with `{function}`"), |thread| thread.find(function).is_some())
    }

    /// The one thread of this name.
    #[track_caller]
    pub fn thread_named(&self, name: &str) -> &Thread {
        self.only(&format!("named `{name}`"), |thread| thread.name == name)
    }

    /// The one thread with this id, which for a main thread is the pid.
    #[track_caller]
    pub fn thread(&self, tid: u32) -> &Thread {
        self.only(&format!("with the id {tid}"), |thread| thread.tid == tid)
    }

    /// The function of this name, which must have run in one thread only.
    #[track_caller]
    pub fn function(&self, name: &str) -> &Function {
        self.thread_with(name).function(name)
    }

    /// Asserts the calls of a function, and how many getppid calls it made without its callees.
    #[track_caller]
    pub fn assert_work(&self, function: &str, calls: u64, getppids: u64) {
        self.thread_with(function).assert_work(function, calls, getppids);
    }

    /// The sum of something over all threads.
    pub fn sum(&self, figure: impl Fn(&Thread) -> u64) -> u64 {
        self.threads.iter().map(figure).sum()
    }

    /// The counters of losses and repairs that are not zero.
    pub fn actual_losses(&self) -> BTreeMap<&str, u64> {
        let counted = self.losses.iter().filter(|(_, count)| **count > 0);
        counted.map(|(name, count)| (name.as_str(), *count)).collect()
    }

    /// Those without `culprits_folded`, which tells how many tasks the machine's other work has.
    pub fn own_losses(&self) -> BTreeMap<&str, u64> {
        let mut losses = self.actual_losses();
        losses.remove("culprits_folded");
        losses
    }

    /// How many warnings contain `text`.
    pub fn warnings_about(&self, text: &str) -> usize {
        self.warnings.iter().filter(|warning| warning.contains(text)).count()
    }

    #[track_caller]
    fn only(&self, described: &str, wanted: impl Fn(&Thread) -> bool) -> &Thread {
        let found: Vec<_> = self.threads.iter().filter(|thread| wanted(thread)).collect();
        let [thread] = found[..] else {
            let threads: Vec<_> = self.threads.iter().take(20).map(Thread::outline).collect();
            let (count, warnings, losses) = (found.len(), &self.warnings, self.actual_losses());
            panic!("{count} threads {described} among {threads:#?}\n{warnings:#?}\n{losses:?}");
        };
        thread
    }
}

impl Thread {
    pub fn find(&self, function: &str) -> Option<&Function> {
        self.functions.iter().find(|candidate| candidate.name == function)
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Function {
        let Some(function) = self.find(name) else { panic!("no `{name}` in {}", self.outline()) };
        function
    }

    /// See [`Report::assert_work`].
    #[track_caller]
    pub fn assert_work(&self, function: &str, calls: u64, getppids: u64) {
        let row = self.function(function);
        let found = (row.calls, row.own.getppids());
        assert_eq!(found, (calls, getppids), "calls and getppids of `{function}`");
    }

    pub(crate) fn outline(&self) -> String {
        let names: Vec<_> = self.functions.iter().take(20).map(|function| &function.name).collect();
        format!("thread {}/{} {:?} {names:.60?}", self.pid, self.tid, self.name)
    }
}

impl Cost {
    /// A group that must have been measured.
    #[track_caller]
    pub fn group(&self, name: &str) -> Amount {
        let Some(amount) = self.groups[name] else { panic!("{name} was not measured") };
        amount
    }

    /// A routine, with zeros if it never ran.
    pub fn routine(&self, group: &str, name: &str) -> Amount {
        let found = self.routines.iter().find(|r| r.group == group && r.name == name);
        found.map_or_else(Amount::default, |&Routine { calls, time_ns, exclusive_ns, .. }| Amount {
            calls,
            time_ns,
            exclusive_ns,
        })
    }

    /// The calls of each routine of a group, without zeros.
    pub fn calls_by_routine(&self, group: &str) -> BTreeMap<&str, u64> {
        let called = self.routines.iter().filter(|r| r.group == group && r.calls > 0);
        called.map(|routine| (routine.name.as_str(), routine.calls)).collect()
    }

    /// Asserts that exactly these system calls were made.
    #[track_caller]
    pub fn assert_syscalls(&self, expected: &[(&str, u64)]) {
        assert_eq!(self.calls_by_routine("SYSCALL"), expected.iter().copied().collect());
        let calls = expected.iter().map(|(_, calls)| calls).sum::<u64>();
        assert_eq!(self.group("SYSCALL").calls, calls);
    }

    /// Workloads mark their work with this system call, which no library makes by itself.
    pub fn getppids(&self) -> u64 {
        self.routine("SYSCALL", "getppid").calls
    }
}
