//! The loaded programs and their sessions, which exist only while somebody is profiled.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ktau_core::{GroupSet, units};

use super::counters::Places;
use super::options::Options;
use super::order::{Admitted, Job, SessionNumber};
use crate::bpf::Needs;
use crate::model::Occasion;
use crate::model::quota::MemoryQuotas;
use crate::os::user::User;
use crate::session::event_loop::EventLoop;
use crate::session::{Config, Profiler, Session};

use crate::tracker::Targets;

const MAX_SAMPLE_RATE: u32 = 1000;

struct Served {
    session: Session,
    uid: u32,
    pid: u32,
    counters: Places,
    quotas: MemoryQuotas,
    began: Instant,
    is_ending: bool,
}

pub struct Sessions {
    event_loop: EventLoop,
    profiler: Profiler,
    /// What the kernel counts. `None` if it took the programs only without counters.
    counters: Option<Places>,
    all: HashMap<SessionNumber, Served>,
}

impl Sessions {
    /// The programs cannot be changed once loaded, so they are ready for any later session with
    /// these groups.
    pub fn load(groups: GroupSet) -> Result<Self> {
        let load = |late_counters| {
            Profiler::load(&Needs {
                groups,
                names_interrupts: true,
                stream: true,
                stacks: true,
                waits: true,
                late_counters,
                ..Needs::default()
            })
        };
        let (profiler, counters) = match load(true) {
            Ok(profiler) => (profiler, Some(Places::default())),
            Err(error) => {
                let profiler = load(false)?;
                log::warn!("serving without counters: {error:#}");
                (profiler, None)
            }
        };
        Ok(Self { event_loop: EventLoop::new(&profiler)?, profiler, counters, all: HashMap::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Returns when it is time for [`Sessions::turn`]. It may be cancelled at any point.
    pub async fn wait(&self) {
        self.event_loop.wait(&self.profiler.tracker).await;
    }

    pub fn turn(&mut self, options: &Options) {
        self.event_loop.turn(&mut self.profiler.tracker);
        self.enforce_thread_quota(options.max_threads);
        self.enforce_memory_quotas();
        self.remove_ended();
    }

    pub fn begin(
        &mut self,
        number: SessionNumber,
        job: Job,
        options: &Options,
    ) -> Result<Admitted> {
        let Job { uid, gid, pid, recording, quotas } = job;
        ensure!(
            recording.sample_rate <= Some(MAX_SAMPLE_RATE),
            "the timer interrupts every user's programs, so --sample-rate may be at most \
             {MAX_SAMPLE_RATE} here"
        );
        let counters =
            Places::choose(&recording.counters, self.wanted_counters(), options.hardware_counters)?;
        let (session, profiles) = self.profiler.begin(Config {
            recording,
            takes_clients: true,
            is_guarded: true,
            shares_daemon: true,
            reader: Some(User::with_ids(uid, gid)),
            names_only_of: (!options.name_others && uid != 0).then_some(uid),
            counter_places: (!counters.is_empty()).then(|| counters.names()),
            quotas: quotas.clone(),
            ..Config::default()
        })?;
        log::info!("session {number} begins: user {uid}, process {pid}");
        let (id, began) = (session.id, Instant::now());
        let served = Served { session, uid, pid, counters, quotas, began, is_ending: false };
        self.all.insert(number, served);
        let mut adopt = || {
            if !counters.is_empty() {
                self.update_counters()?;
            }
            self.profiler.tracker.adopt(id, Targets::Launched(pid))?;
            // Any children that it had have been adopted too, and nobody has checked them.
            ensure!(
                self.profiler.tracker.pids(id) == [pid],
                "the command is profiled already, or is no new process: start `ktau run` outside \
                 any other"
            );
            Ok(())
        };
        adopt().inspect_err(|_| self.end(number))?;
        let discovery = self.profiler.tracker.discovery_number();
        Ok(Admitted { session: number, discovery, profiles })
    }

    pub fn snapshot(&mut self, number: SessionNumber) {
        if let Some(served) = self.all.get(&number) {
            self.profiler.tracker.snapshot(served.session.id, Occasion::Periodic);
        }
    }

    /// For a client that is done.
    pub fn finish(&mut self, number: SessionNumber, has_exited: bool) {
        if let Some(served) = self.all.get(&number).filter(|it| has_exited && !it.is_ending) {
            served.session.await_command(&mut self.profiler.tracker, served.pid);
        }
        self.end(number);
    }

    /// Returns once all have ended.
    pub fn end_all(mut self, cause: &str) {
        for number in Vec::from_iter(self.all.keys().copied()) {
            self.end_early(number, cause);
        }
        for served in self.all.values() {
            self.profiler.tracker.end_and_wait(served.session.id);
        }
        self.remove_ended();
    }

    fn end_early(&mut self, number: SessionNumber, cause: &str) {
        if let Some(served) = self.all.get(&number).filter(|served| !served.is_ending) {
            log::warn!("session {number} of user {} is told that {cause}", served.uid);
            served.session.report_early_end(cause);
            self.end(number);
        }
    }

    fn end(&mut self, number: SessionNumber) {
        if let Some(served) = self.all.get_mut(&number).filter(|served| !served.is_ending) {
            served.is_ending = true;
            self.profiler.tracker.end(served.session.id);
        }
        self.remove_ended();
    }

    fn remove_ended(&mut self) {
        let tracker = &self.profiler.tracker;
        let mut frees_counters = false;
        for (number, served) in self.all.extract_if(|_, it| !tracker.has_session(it.session.id)) {
            let length = units::duration(served.began.elapsed().as_nanos() as u64);
            log::info!("session {number} ends after {length}");
            frees_counters |= !served.counters.is_empty();
        }
        if frees_counters && let Err(error) = self.update_counters() {
            log::warn!("{error:#}");
        }
    }

    fn wanted_counters(&self) -> Places {
        self.all.values().map(|served| served.counters).fold(Places::default(), Places::union)
    }

    fn update_counters(&mut self) -> Result<()> {
        let wanted = self.wanted_counters();
        let installed = self.counters.as_mut().context(
            "this kernel refuses the programs that read counters: leave out --counter, and have \
             the administrator look at ktaud's log",
        )?;
        installed.change_to(wanted, &self.profiler.tracker.kernel)
    }

    /// Ends the sessions of a user whose aggregators are too far behind, or hold too much.
    fn enforce_memory_quotas(&mut self) {
        let causes = self.all.iter().filter_map(|(&id, it)| Some((id, it.quotas.overrun()?)));
        for (number, cause) in Vec::from_iter(causes) {
            self.end_early(number, &cause);
        }
    }

    /// Ends the largest sessions of a user who has too many threads. Their commands go on.
    fn enforce_thread_quota(&mut self, quota: usize) {
        let counts = self.profiler.tracker.thread_counts();
        let running = self.all.iter().filter(|(_, served)| !served.is_ending);
        let mut sizes: Vec<_> = running
            .filter_map(|(&number, it)| Some((*counts.get(&it.session.id)?, number, it.uid)))
            .collect();
        sizes.sort_unstable();
        let mut used: HashMap<u32, usize> = HashMap::new();
        for (threads, number, uid) in sizes {
            let used = used.entry(uid).or_default();
            *used += threads;
            if *used > quota {
                let cause = format!(
                    "your runs exceeded the quota of {quota} threads: ask the administrator to \
                     raise --max-threads"
                );
                self.end_early(number, &cause);
            }
        }
    }
}
