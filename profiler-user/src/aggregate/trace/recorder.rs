//! Keeps a session's trace going: a track for each thread, and the file.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ktau_common::id::{CulpritId, Handle};
use ktau_common::message::{StreamEvent, StreamRecord};
use ktau_core::Key;
use ktau_core::driver::{CallEvent, annotations_of};
use ktau_core::format::trace::Block;
use ktau_core::model::finished_threads::Place;
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::{Profile, Run, Thread};

use super::client::Client;
use super::file::TraceFile;
use super::track::{Sink, Track};
use crate::aggregate::findings::Findings;
use crate::aggregate::names::Names;
use crate::model::{Segment, TraceEntry};

/// How soon the clients' rings are looked at again, after finding marks there and after not.
const BUSY_POLL: Duration = Duration::from_millis(1);
const IDLE_POLL: Duration = Duration::from_millis(10);
/// With this many marks waiting for their kernel spans, clients have to wait too.
const MAX_WAITING_MARKS: usize = 2 << 20;

pub struct TraceRecorder {
    file: TraceFile,
    /// The start of the run on the kernel's clock.
    started_ns: u64,
    ranks_elsewhere: bool,
    tracks: HashMap<Handle, Track>,
    next_arenas: HashMap<Handle, Arc<File>>,
    /// Threads that are in the file, and whose last description is due.
    ended: HashSet<Handle>,
    segments: u64,
    next_poll: Instant,
    next_flush: Instant,
}

impl TraceRecorder {
    pub fn new(file: TraceFile, run: &Run, started_ns: u64, ranks_elsewhere: bool) -> Self {
        let mut recorder = Self {
            file,
            started_ns,
            ranks_elsewhere,
            tracks: HashMap::new(),
            next_arenas: HashMap::new(),
            ended: HashSet::new(),
            segments: 0,
            next_poll: Instant::now(),
            next_flush: Instant::now(),
        };
        recorder.describe_run(Profile { run: run.clone(), ..Profile::default() });
        recorder
    }

    /// Writes what has come in. Returns how soon it must be called again.
    pub fn poll(&mut self, names: &mut Names) -> Duration {
        let now = Instant::now();
        if now >= self.next_poll {
            let mut sink = Sink { file: &mut self.file, names, started_ns: self.started_ns };
            let mut waiting: usize = self.tracks.values().map(Track::waiting_marks).sum();
            let mut is_busy = false;
            for track in self.tracks.values_mut() {
                let others = waiting - track.waiting_marks();
                is_busy |= track.advance(waiting < MAX_WAITING_MARKS, &mut sink);
                waiting = others + track.waiting_marks();
            }
            self.next_poll = now + if is_busy { BUSY_POLL } else { IDLE_POLL };
        }
        if now >= self.next_flush {
            for track in self.tracks.values_mut() {
                track.flush(&mut self.file);
                track.shrink();
            }
            self.file.flush();
            self.next_flush = now + self.file.flush_interval();
        }
        self.next_poll.saturating_duration_since(Instant::now())
    }

    pub fn note(&mut self, note: TraceEntry) {
        match note {
            TraceEntry::Started(handle, place, thread) => {
                self.file.append_if_room(&Block::Thread(place, thread));
                let (track, file) = self.track(handle);
                track.announce(place, None, file);
            }
            TraceEntry::Registered(handle, arena) => _ = self.next_arenas.insert(handle, arena),
        }
    }

    /// For the waits that were written before their culprit had a name.
    pub fn name_culprit(&mut self, id: CulpritId, names: &mut Names) {
        for key in Key::waits_behind(id.get()) {
            self.file.rename_event(key, names);
        }
    }

    /// Without probes, kernel spans wait here for the boundaries that a client leaves in its ring.
    pub fn receive(&mut self, record: &StreamRecord) {
        let leaves_slot = matches!(record.event, StreamEvent::LeavingSlot { .. });
        if leaves_slot || record.event.slot_update().is_some() {
            self.track(record.task).0.receive(*record);
        }
    }

    /// With probes, all of a thread's events come in order.
    pub fn write(&mut self, handle: Handle, event: CallEvent, at_ns: u64, names: &mut Names) {
        let started_ns = self.started_ns;
        let (track, file) = self.track(handle);
        track.write_call_event(event, at_ns, &mut Sink { file, names, started_ns });
    }

    /// The thread has left `segment` for another.
    pub fn next_segment(
        &mut self,
        handle: Handle,
        segment: &Segment,
        names: &mut Names,
        findings: &mut Findings,
    ) {
        let Some(track) = self.tracks.remove(&handle) else { return };
        let (place, started_ns) = (track.place, self.started_ns);
        let later = track.end(segment, &mut Sink { file: &mut self.file, names, started_ns });
        let client = self.next_arenas.remove(&handle).map(Client::map).transpose();
        let client = client.unwrap_or_else(|error| {
            findings.warn(format!(
                "a thread's regions are not traced: {error}. Raise vm.max_map_count"
            ));
            None
        });
        let (track, file) = self.track(handle);
        track.announce(place, client.map(|client| (client, segment.end_ns())), file);
        for record in later {
            track.receive(record);
        }
    }

    /// `segment` is the thread's last.
    pub fn end_thread(&mut self, handle: Handle, segment: &Segment, names: &mut Names) {
        self.next_arenas.remove(&handle);
        let Some(track) = self.tracks.remove(&handle) else { return };
        if track.is_in_file() {
            self.ended.insert(handle);
        }
        track.end(segment, &mut Sink { file: &mut self.file, names, started_ns: self.started_ns });
    }

    /// Describes a thread, if it has ended.
    pub fn describe_thread(&mut self, handle: Handle, place: Place, thread: &Thread) {
        if self.ended.remove(&handle) {
            self.file.append(&Block::Thread(place, Box::new(annotations_of(thread))));
        }
    }

    /// Adds the trace's losses to a profile. The final one ends the trace.
    pub fn complete(&mut self, profile: &mut Profile, names: &mut Names) {
        profile.losses.add(Loss::TraceEventsDropped, self.file.dropped);
        if profile.run.finished {
            // These never got to their command, and are in no profile.
            self.tracks.clear();
            self.file.rename_functions(names);
            self.describe_run(Profile {
                run: profile.run.clone(),
                losses: profile.losses.clone(),
                warnings: profile.warnings.iter().chain(&self.file.stopped).cloned().collect(),
                ..Profile::default()
            });
        }
        profile.warnings.extend(self.file.stopped.clone());
    }

    fn describe_run(&mut self, overview: Profile) {
        let (overview, ranks_elsewhere) = (Box::new(overview), self.ranks_elsewhere);
        self.file.append(&Block::Run { overview, ranks_elsewhere });
        self.file.flush();
    }

    /// A thread's first kernel spans may arrive before the news of its birth.
    fn track(&mut self, handle: Handle) -> (&mut Track, &mut TraceFile) {
        let track = self.tracks.entry(handle).or_insert_with(|| {
            self.segments += 1;
            Track::new(self.segments)
        });
        (track, &mut self.file)
    }
}
