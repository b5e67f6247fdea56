//! What the default report and the page are about: the threads of a run or, in an MPI job, those
//! of its ranks. A launcher waits and polls for as long as the job lasts, and would hide it.

use std::collections::HashSet;

use ktau_core::model::event::EventTable;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::{Profile, Thread};

use crate::load::{self, Source};
use crate::processes::{ProcessesBuilder, Program};
use crate::ranks::{Ranks, RanksBuilder};
use crate::totals::{Totals, TotalsBuilder};

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub totals: Totals,
    /// The busiest first.
    pub programs: Vec<Program>,
    /// In an MPI job, the programs of the processes that are no ranks, and are left out.
    pub launcher: Vec<Program>,
    pub rank_count: usize,
    /// `None` if there were too many to compare.
    pub ranks: Option<Ranks>,
}

pub struct OverviewBuilder {
    /// Of the ranks once there is one, and until then of all threads.
    totals: TotalsBuilder,
    of_ranks: ProcessesBuilder,
    of_others: ProcessesBuilder,
    ranks: RanksBuilder,
    nodes: HashSet<u32>,
    most_ranks: usize,
}

impl OverviewBuilder {
    /// Comparing ranks takes memory for each function of each. More than `most_ranks` are not.
    pub fn new(totals: TotalsBuilder, most_ranks: usize) -> Self {
        Self {
            totals,
            of_ranks: ProcessesBuilder::default(),
            of_others: ProcessesBuilder::default(),
            ranks: RanksBuilder::with_frames(Frames::Program),
            nodes: HashSet::new(),
            most_ranks,
        }
    }

    /// All threads must use `events`, which may grow from call to call.
    pub fn add(&mut self, events: &EventTable, thread: &Thread) {
        if thread.rank.is_none() {
            self.of_others.add(events, thread);
            if self.nodes.is_empty() {
                self.totals.add(thread);
            }
            return;
        }
        if self.nodes.is_empty() {
            self.totals.clear();
        }
        self.nodes.insert(thread.node);
        self.totals.add(thread);
        self.of_ranks.add(events, thread);
        if self.nodes.len() <= self.most_ranks {
            self.ranks.add(events, thread);
        }
    }

    pub(crate) fn rank_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn finish(self, events: &EventTable) -> Overview {
        self.finish_with_ranks(events).0
    }

    /// Also gives each rank's figures.
    pub(crate) fn finish_with_ranks(mut self, events: &EventTable) -> (Overview, RanksBuilder) {
        let [of_ranks, of_others] =
            [self.of_ranks, self.of_others].map(|processes| processes.finish(events).programs);
        let rank_count = self.nodes.len();
        let (programs, launcher) =
            if rank_count > 0 { (of_ranks, of_others) } else { (of_others, Vec::new()) };
        let ranks = (rank_count <= self.most_ranks).then(|| self.ranks.finish(events));
        (
            Overview { totals: self.totals.finish(), programs, launcher, rank_count, ranks },
            self.ranks,
        )
    }

    /// The run without its threads, and their overview.
    pub fn read(mut self, source: &Source) -> Result<(Profile, Overview), load::Error> {
        let profile = source.for_each_thread(|run, thread| self.add(&run.events, &thread))?;
        let overview = self.finish(&profile.events);
        Ok((profile, overview))
    }
}

impl Overview {
    pub fn of(profile: &Profile) -> Self {
        let mut builder = OverviewBuilder::new(TotalsBuilder::default(), usize::MAX);
        for thread in &profile.threads {
            builder.add(&profile.events, thread);
        }
        builder.finish(&profile.events)
    }
}
