//! Records a session's trace, from the same entries as its profile.

mod calls;
mod client;
mod file;
mod track;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ktau_common::message::Streamed;
use ktau_common::task::Handle;
use ktau_core::profile::{CallTree, Profile, Thread};
use ktau_core::roster::{self, Place};
use ktau_core::trace::{Block, EVENTS_DROPPED};
use ktau_core::{Key, Kind};

use self::client::Client;
pub use self::file::Outlet;
use self::file::TraceFile;
use self::track::{Sink, Track};
use super::allowance::Allowance;
use super::{Entry, Ledger, Occasion, Stretch};

/// How soon the clients' rings are looked at again, after finding marks there and after not.
const BUSY_POLL: Duration = Duration::from_millis(1);
const IDLE_POLL: Duration = Duration::from_millis(10);
/// How much of a trace is lost at most if the daemon is killed.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// With this many marks waiting for their stays, clients have to wait too.
const MAX_WAITING_MARKS: usize = 2 << 20;

/// What the tracer tells for a trace alone.
pub enum Note {
    Started(Handle, Place, Box<Thread>),
    /// The memory of the stretch that the thread is about to move to.
    Enrolled(Handle, Arc<File>),
}

pub struct Trace {
    file: TraceFile,
    tracks: HashMap<Handle, Track>,
    next_arenas: HashMap<Handle, Arc<File>>,
    /// Threads that are in the file, and whose last description is due.
    ended: HashSet<Handle>,
    /// The earlier stretches of threads with probes.
    lives: HashMap<Handle, Option<Stretch>>,
    stretches: u64,
    next_poll: Instant,
    next_flush: Instant,
}

impl Trace {
    /// A thread's first stays may arrive before the news of its birth.
    fn track(&mut self, handle: Handle) -> (&mut Track, &mut TraceFile) {
        let track = self.tracks.entry(handle).or_insert_with(|| {
            self.stretches += 1;
            Track::new(self.stretches)
        });
        (track, &mut self.file)
    }
}

impl Ledger {
    /// Records a trace of at most `limit` bytes from now on.
    pub fn trace_to(&mut self, out: impl Outlet + 'static, limit: u64, allowance: Allowance) {
        let mut file = TraceFile::new(Box::new(out), limit, allowance);
        let overview = Box::new(Profile { run: self.run.clone(), ..Profile::default() });
        file.append(&Block::Run { overview, ranks_elsewhere: self.ranks_elsewhere });
        file.flush();
        self.trace = Some(Trace {
            file,
            tracks: HashMap::new(),
            next_arenas: HashMap::new(),
            ended: HashSet::new(),
            lives: HashMap::new(),
            stretches: 0,
            next_poll: Instant::now(),
            next_flush: Instant::now(),
        });
    }

    /// Writes what has come in. Returns how soon it must be called again.
    pub(super) fn poll_trace(&mut self) -> Duration {
        let Some(trace) = &mut self.trace else { return Duration::MAX };
        let now = Instant::now();
        if now >= trace.next_poll {
            let (names, started_ns, has_probes) =
                (&mut self.names, self.started_ns, self.probed.is_some());
            let mut sink = Sink { file: &mut trace.file, names, started_ns, has_probes };
            let mut waiting: usize = trace.tracks.values().map(Track::waiting_marks).sum();
            let mut is_busy = false;
            for track in trace.tracks.values_mut() {
                let others = waiting - track.waiting_marks();
                is_busy |= track.advance(waiting < MAX_WAITING_MARKS, &mut sink);
                waiting = others + track.waiting_marks();
            }
            trace.next_poll = now + if is_busy { BUSY_POLL } else { IDLE_POLL };
        }
        if now >= trace.next_flush {
            for track in trace.tracks.values_mut() {
                track.flush(&mut trace.file);
                track.shrink();
            }
            trace.file.flush();
            trace.next_flush = now + FLUSH_INTERVAL;
        }
        trace.next_poll.saturating_duration_since(Instant::now())
    }

    /// Sees each entry before the profile does.
    pub(super) fn trace_entry(&mut self, entry: &Entry) {
        let Some(trace) = &mut self.trace else { return };
        match entry {
            Entry::Trace(Note::Started(handle, place, thread)) => {
                trace.file.append_if_room(&Block::Thread(*place, thread.clone()));
                let (track, file) = trace.track(*handle);
                track.announce(*place, None, file);
            }
            Entry::Trace(Note::Enrolled(handle, arena)) => {
                trace.next_arenas.insert(*handle, Arc::clone(arena));
            }
            // The tree with the probed calls spans a thread's whole life.
            Entry::Moved(handle, stretch) if self.probed.is_some() => {
                stretch.add_to_life(trace.lives.entry(*handle).or_default());
            }
            Entry::Culprit(id, cause) => {
                self.names.add_culprit(*id, cause.clone());
                for kind in [Kind::RunQueue, Kind::Preempted] {
                    trace.file.rename_event(Key::new(kind, *id), &mut self.names);
                }
            }
            Entry::Moved(handle, stretch) => self.end_track(*handle, stretch, true),
            Entry::Ended(sighting) => self.end_track(sighting.handle, &sighting.stretch, false),
            Entry::Snapshot(snapshot) if snapshot.occasion == Occasion::Final => {
                for sighting in &snapshot.live {
                    self.end_track(sighting.handle, &sighting.stretch, false);
                }
                // These never got to their command, and are in no profile.
                self.trace.iter_mut().for_each(|trace| trace.tracks.clear());
            }
            _ => {}
        }
    }

    /// Sees each record of the stream after the probes' engine has.
    pub(super) fn trace_record(&mut self, record: &Streamed) {
        let Some(trace) = &mut self.trace else { return };
        if record.key.kind().is_some() || record.key == Streamed::MOVED && self.probed.is_none() {
            return trace.track(record.handle).0.receive(*record);
        }
        let Some(probed) = &mut self.probed else { return };
        let is_fork = record.key == Streamed::FORK;
        let handle = if is_fork { record.values[0] as Handle } else { record.handle };
        probed.take_steps(handle, |step, origin_ns, memory| {
            let (track, file) = trace.track(handle);
            let mut sink = Sink {
                file,
                names: &mut self.names,
                started_ns: self.started_ns,
                has_probes: true,
            };
            track.write_probed(step, origin_ns, memory, &mut sink);
        });
    }

    /// Describes a thread whose last stretch has ended.
    pub(super) fn trace_thread(&mut self, handle: Handle, place: Place, thread: &Thread) {
        if let Some(trace) = &mut self.trace
            && trace.ended.remove(&handle)
        {
            let tree = CallTree::default();
            let thread = Thread { tree, labels: Vec::new(), ..thread.clone() };
            trace.file.append(&Block::Thread(place, Box::new(thread)));
        }
    }

    /// Adds the trace's losses to a profile. The final one ends the trace.
    pub(super) fn trace_profile(&mut self, profile: &mut Profile) {
        let Some(Trace { file, .. }) = &mut self.trace else { return };
        roster::add_counts(&mut profile.losses, [(EVENTS_DROPPED, file.dropped)]);
        if profile.run.finished {
            file.rename_functions(&mut self.names);
            let overview = Box::new(Profile {
                run: profile.run.clone(),
                losses: profile.losses.clone(),
                warnings: profile.warnings.iter().chain(&file.stopped).cloned().collect(),
                ..Profile::default()
            });
            file.append(&Block::Run { overview, ranks_elsewhere: self.ranks_elsewhere });
            file.flush();
        }
        profile.warnings.extend(file.stopped.clone());
    }

    fn end_track(&mut self, handle: Handle, stretch: &Stretch, goes_on: bool) {
        let Some(trace) = &mut self.trace else { return };
        let Some(track) = trace.tracks.remove(&handle) else { return };
        let mut life = trace.lives.remove(&handle).flatten();
        let stretch = if life.is_some() { stretch.add_to_life(&mut life) } else { stretch };
        let (place, arena) = (track.place, trace.next_arenas.remove(&handle));
        if track.is_in_file() && !goes_on {
            trace.ended.insert(handle);
        }
        let (names, started_ns, has_probes) =
            (&mut self.names, self.started_ns, self.probed.is_some());
        let later =
            track.end(stretch, &mut Sink { file: &mut trace.file, names, started_ns, has_probes });
        if goes_on {
            let client = arena.map(Client::map).transpose().unwrap_or_else(|error| {
                self.findings.warn(format!(
                    "a thread's regions are not traced: {error}. Raise vm.max_map_count"
                ));
                None
            });
            let (track, file) = trace.track(handle);
            track.announce(place, client.map(|client| (client, stretch.end_ns())), file);
            later.into_iter().for_each(|record| track.receive(record));
        }
    }
}
