//! Finds what the waker of a wait was itself waiting for during that very wait, and so on.

use std::collections::VecDeque;
use std::ops::Range;

use ktau_common::id::Handle;

use crate::model::waits::{Interned, RawChain, RawReason, RawStep, RawWaker};

const MOST_STEPS: usize = 4;
/// A thread's latest long waits that are remembered.
const MOST_REMEMBERED: usize = 2048;
/// How many of the objects that a waker waited for are weighed against one another.
const MOST_RIVALS: usize = 16;
/// How many distinct chains a row keeps.
const MOST_CHAINS: usize = 16;

/// In the order of time.
#[derive(Default)]
pub struct History(VecDeque<(Range<u64>, Interned<RawReason>)>);

impl History {
    pub fn add(&mut self, times: Range<u64>, reason: Interned<RawReason>) {
        if self.0.len() == MOST_REMEMBERED {
            self.0.pop_front();
        }
        // A wait that is named late comes after the wait for a CPU that followed it.
        let later = self.0.iter().rev().take_while(|(known, _)| known.end > times.end).count();
        self.0.insert(self.0.len() - later, (times, reason));
    }

    /// The latest first.
    pub fn latest(&self) -> impl Iterator<Item = &(Range<u64>, Interned<RawReason>)> {
        self.0.iter().rev()
    }

    pub fn entries(&self) -> usize {
        self.0.len()
    }

    /// The parts of its waits that lie in `window`.
    fn within(
        &self,
        window: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &Interned<RawReason>)> {
        let first = self.0.partition_point(|(times, _)| times.end <= window.start);
        let overlapping = self.0.range(first..).take_while(move |(it, _)| it.start < window.end);
        overlapping.map(move |(times, reason)| {
            (times.start.max(window.start)..times.end.min(window.end), reason)
        })
    }
}

/// A thread. Its handle alone may be another's once it has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Followed {
    pub handle: Handle,
    pub tid: u32,
}

/// The followed thread that ended such a wait.
pub fn waker_of(reason: &RawReason) -> Option<Followed> {
    match *reason.waker.as_deref()? {
        RawWaker::Task { handle, tid, .. } => Some(Followed { handle: handle?, tid }),
        RawWaker::Interrupt(_) | RawWaker::Disk(_) => None,
    }
}

/// The chain of a wait of `waiter` that lasted for `times`. `queued` is the reason of the waits for
/// a CPU.
pub fn find<'a>(
    waiter: Handle,
    reason: &RawReason,
    times: Range<u64>,
    queued: &Interned<RawReason>,
    history_of: impl Fn(Followed) -> Option<&'a History>,
) -> RawChain {
    let (mut chain, mut windows, mut waker) = (RawChain::new(), vec![times], waker_of(reason));
    while chain.len() < MOST_STEPS
        && let Some(history) = waker.filter(|waker| waker.handle != waiter).and_then(&history_of)
    {
        let parts = windows.into_iter().flat_map(|window| history.within(window));
        let (for_cpu, parts): (Vec<_>, Vec<_>) = parts.partition(|&(_, reason)| reason == queued);
        let queued_ns =
            for_cpu.iter().map(|(times, _)| times.end.saturating_sub(times.start)).sum();
        // One `fsync` is several waits, with different wakers.
        let is_alike = |a: &RawReason, b: &RawReason| {
            a.place == b.place && a.routine == b.routine && a.object == b.object
        };
        let Some((subject, time_ns)) = heaviest(parts.iter(), is_alike) else {
            let step = RawStep { reason: queued.clone(), time_ns: queued_ns, queued_ns: 0 };
            chain.extend((queued_ns > 0).then_some(step));
            break;
        };
        let alike = || parts.iter().filter(|(_, it)| is_alike(it, subject));
        let Some((main, _)) = heaviest(alike(), |a, b| a.waker == b.waker) else { break };
        chain.push(RawStep { reason: main.clone(), time_ns, queued_ns });
        waker = waker_of(main);
        windows = alike().filter(|(_, it)| waker_of(it) == waker).map(|it| it.0.clone()).collect();
    }
    chain
}

/// One of the reasons that are alike and have most time together, and that time.
fn heaviest<'a: 'b, 'b>(
    parts: impl Iterator<Item = &'b (Range<u64>, &'a Interned<RawReason>)>,
    is_alike: impl Fn(&RawReason, &RawReason) -> bool,
) -> Option<(&'a Interned<RawReason>, u64)> {
    let mut sums: Vec<(&Interned<RawReason>, u64)> = Vec::new();
    for &(ref times, reason) in parts {
        let time_ns = times.end.saturating_sub(times.start);
        match sums.iter_mut().find(|(known, _)| *known == reason || is_alike(known, reason)) {
            Some((_, sum)) => *sum += time_ns,
            None => keep_longest(&mut sums, MOST_RIVALS, (reason, time_ns), |it| it.1),
        }
    }
    sums.into_iter().max_by_key(|&(_, sum)| sum)
}

/// Adds one wait's chain to those of its row.
pub fn add(chains: &mut Vec<RawChain>, new: &RawChain) {
    let is_alike =
        |old: &&mut RawChain| old.iter().map(|it| &it.reason).eq(new.iter().map(|it| &it.reason));
    match chains.iter_mut().find(is_alike) {
        Some(old) => old.iter_mut().zip(new).for_each(|(sum, step)| {
            sum.time_ns += step.time_ns;
            sum.queued_ns += step.queued_ns;
        }),
        None if new.is_empty() => {}
        None => keep_longest(chains, MOST_CHAINS, new.clone(), |chain| chain[0].time_ns),
    }
}

fn keep_longest<T>(items: &mut Vec<T>, most: usize, new: T, time_ns: impl Fn(&T) -> u64) {
    if items.len() < most {
        items.push(new);
    } else if let Some(old) = items.iter_mut().min_by_key(|old| time_ns(old))
        && time_ns(old) < time_ns(&new)
    {
        *old = new;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn woken_by(routine: u32, waker: u32) -> Interned<RawReason> {
        let (name, handle) = (String::new(), Handle::new(waker));
        let waker = RawWaker::Task { name, pid: 1, tid: 1, is_exiting: false, handle, place: None };
        Interned::new(RawReason { routine, waker: Some(Arc::new(waker)), ..RawReason::default() })
    }

    #[test]
    fn each_step_counts_only_within_the_waits_of_the_step_before() {
        let (idle, lock, sync) = (woken_by(1, 0), woken_by(2, 3), woken_by(3, 0));
        let mut histories = [History::default(), History::default()];
        for (times, reason) in [(0..1010, &idle), (1020..1040, &lock), (1050..1090, &lock)] {
            histories[0].add(times, reason.clone());
        }
        histories[1].add(500..1030, sync.clone());
        histories[1].add(1040..1050, idle);
        histories[1].add(1060..1080, sync);
        let queued = woken_by(4, 0);
        histories[0].add(1040..1045, queued.clone());
        let history_of = |waker: Followed| histories.get(waker.handle.get() as usize - 2);
        let chain = find(Handle::new(1).unwrap(), &woken_by(2, 2), 1000..1100, &queued, history_of);
        let steps =
            Vec::from_iter(chain.iter().map(|it| (it.reason.routine, it.time_ns, it.queued_ns)));
        assert_eq!(steps, [(2, 60, 5), (3, 30, 0)]);
    }
}
