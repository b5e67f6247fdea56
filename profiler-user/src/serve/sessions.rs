//! The loaded programs and their sessions, which exist only while somebody is profiled.

use std::collections::HashMap;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result, ensure};
use ktau_common::task::option;
use ktau_core::cost::Calibration;
use ktau_core::profile::Run;
use ktau_launch::observe;
use ktau_launch::service::Request;

use super::Options;
use super::counters::Places;
use crate::attend::Attendant;
use crate::calibrate::{self, Untraced};
use crate::kernel::{Kernel, Needs};
use crate::ledger::allowance::Allowances;
use crate::ledger::{Entry, Ledger, Occasion};
use crate::say;
use crate::tracer::{SessionId, Settings, Targets, Tracer};

pub struct Applicant {
    pub uid: u32,
    /// With the pid as this daemon sees it.
    pub request: Request,
    pub allowances: Allowances,
    pub entries: Sender<Entry>,
}

pub struct Admitted {
    pub session: SessionId,
    pub door: u32,
    pub ledger: Ledger,
}

struct Session {
    uid: u32,
    entries: Sender<Entry>,
    counters: Places,
    allowances: Allowances,
}

pub struct Sessions {
    attendant: Attendant,
    tracer: Tracer,
    calibration: Result<Calibration>,
    /// What the kernel counts. `None` if it took the programs only without counters.
    counters: Option<Places>,
    all: HashMap<SessionId, Session>,
}

impl Sessions {
    /// The programs cannot be changed once loaded, so they are ready for any later session.
    pub fn load() -> Result<Self> {
        let untraced = Untraced::measure();
        let load = |late_counters| {
            Kernel::load(&Needs { stream: true, late_counters, ..Needs::default() })
        };
        let (kernel, counters) = match load(true) {
            Ok(kernel) => (kernel, Some(Places::default())),
            Err(error) => {
                let kernel = load(false)?;
                say!("serving without counters: {error:#}");
                (kernel, None)
            }
        };
        let mut tracer = Tracer::new(kernel)?;
        let calibration = calibrate::measure(&mut tracer, &untraced);
        let attendant = Attendant::new(&tracer)?;
        Ok(Self { attendant, tracer, calibration, counters, all: HashMap::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Returns when [`Sessions::attend`] has work. It may be cancelled at any point.
    pub async fn wait(&self) {
        self.attendant.wait().await;
    }

    pub fn attend(&mut self, options: &Options) {
        self.attendant.attend(&mut self.tracer);
        self.hold_to_quota(options.max_threads);
        self.end_the_overrun();
    }

    pub fn begin(&mut self, applicant: Applicant, options: &Options) -> Result<Admitted> {
        let Applicant { uid, request, allowances, entries } = applicant;
        let counters =
            Places::choose(&request.counters, self.wanted_counters(), options.hardware_counters)?;
        let (run, warnings) = calibrate::describe_run(&self.tracer.kernel, &self.calibration);
        warnings.into_iter().for_each(|warning| _ = entries.send(Entry::Warning(warning)));
        let run = Run { slowest: request.slowest, counters: request.counters, ..run };
        let mut ledger = Ledger::new(run, self.tracer.kernel.now_ns(), request.rank.is_some());
        ledger.charge_to(&allowances.profiles);
        if !counters.is_empty() {
            ledger.share_counters(counters.names());
        }
        let observed = observe::bits(request.trace_limit.is_some(), !counters.is_empty());
        let settings = Settings {
            options: request.options | observed | option::GUARDED,
            slowest: request.slowest,
            takes_clients: true,
            rank: request.rank,
            names_only_of: (!options.name_others && uid != 0).then_some(uid),
            allowances: allowances.clone(),
        };
        let session = self.tracer.begin(settings, entries.clone())?;
        self.all.insert(session, Session { uid, entries, counters, allowances });
        let counting = if counters.is_empty() { Ok(()) } else { self.update_counters() };
        let adopted = counting.and_then(|()| self.adopt(session, request.pid));
        adopted.inspect_err(|_| self.end(session, None))?;
        Ok(Admitted { session, door: self.tracer.door_number(), ledger })
    }

    fn adopt(&mut self, session: SessionId, pid: u32) -> Result<()> {
        self.tracer.adopt(session, Targets::Launched(pid))?;
        // Children that it had already would have been adopted too, and nobody has checked them.
        ensure!(
            self.tracer.pids(session) == [pid],
            "the command is profiled already, or is no new process: start `ktau run` outside any \
             other"
        );
        Ok(())
    }

    pub fn snapshot(&mut self, session: SessionId) {
        self.tracer.snapshot(session, Occasion::Periodic);
    }

    /// For a client that is done. `ended` is the launched process, if that has ended.
    pub fn finish(&mut self, session: SessionId, ended: Option<u32>) {
        if let Some(pid) = ended.filter(|&pid| self.tracer.follower_of(pid) == Some(session)) {
            self.tracer.await_end_of(pid);
        }
        self.end(session, ended.and_then(|_| self.tracer.survivors_warning(session)));
    }

    pub fn end_all(mut self, warning: &str) {
        for session in Vec::from_iter(self.all.keys().copied()) {
            self.end(session, Some(warning.to_owned()));
        }
    }

    fn end(&mut self, id: SessionId, warning: Option<String>) {
        let Some(session) = self.all.remove(&id) else { return };
        warning.into_iter().for_each(|warning| _ = session.entries.send(Entry::Warning(warning)));
        self.tracer.end(id);
        if !session.counters.is_empty()
            && let Err(error) = self.update_counters()
        {
            log::debug!("{error:#}");
        }
    }

    fn wanted_counters(&self) -> Places {
        self.all.values().map(|session| session.counters).fold(Places::default(), Places::union)
    }

    fn update_counters(&mut self) -> Result<()> {
        let wanted = self.wanted_counters();
        let installed = self.counters.as_mut().context(
            "this kernel refuses the programs that read counters: leave out --counter, and have \
             the administrator look at ktaud's log",
        )?;
        installed.change_to(wanted, &self.tracer.kernel.programs)
    }

    /// Ends the sessions of a user whose ledgers are too far behind, or hold too much.
    fn end_the_overrun(&mut self) {
        let causes = self.all.iter().filter_map(|(&id, it)| Some((id, it.allowances.overrun()?)));
        for (session, cause) in Vec::from_iter(causes) {
            self.end(session, Some(format!("the profile ends early, since {cause}")));
        }
    }

    /// Ends the largest sessions of a user who has too many threads. Their commands go on.
    fn hold_to_quota(&mut self, quota: usize) {
        let mut sizes: Vec<_> = self.tracer.thread_counts().into_iter().collect();
        sizes.sort_unstable_by_key(|&(session, threads)| (threads, session));
        let mut used: HashMap<u32, usize> = HashMap::new();
        for (session, threads) in sizes {
            let Some(&Session { uid, .. }) = self.all.get(&session) else { continue };
            let used = used.entry(uid).or_default();
            *used += threads;
            if *used > quota {
                let warning = format!(
                    "the profile ends early, since your runs exceeded the quota of {quota} threads: \
                     ask the administrator to raise --max-threads"
                );
                self.end(session, Some(warning));
            }
        }
    }
}
