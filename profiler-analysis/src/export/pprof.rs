//! The gzipped protocol buffer that Go's pprof reads. Field numbers are those of `profile.proto`.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use ktau_core::Group;
use ktau_core::format::summary::unmeasured_line;
use ktau_core::model::profile::Profile;
use ktau_core::text::printable;
use prost::Message;

use super::stacks::{self, Frame, Spent};
use crate::caveats;
use crate::totals::Totals;

/// Messages that follow each other read as one, so samples are written as they are made.
#[derive(Message)]
struct ProfileMessage {
    #[prost(message, repeated, tag = 1)]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    location: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    function: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    string_table: Vec<String>,
    #[prost(int64, tag = 9)]
    time_nanos: i64,
    #[prost(int64, tag = 10)]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = 13)]
    comment: Vec<i64>,
    #[prost(int64, tag = 14)]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = 1)]
    kind: i64,
    #[prost(int64, tag = 2)]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = 1)]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    value: Vec<i64>,
}

/// An object. With `has_functions`, pprof does not look for the file.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 5)]
    filename: i64,
    #[prost(bool, tag = 7)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping_id: u64,
    #[prost(message, optional, tag = 4)]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function_id: u64,
    #[prost(int64, tag = 2)]
    line: i64,
}

/// With no system name, pprof leaves the name alone instead of shortening it.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 2)]
    name: i64,
    #[prost(int64, tag = 4)]
    filename: i64,
}

impl ProfileMessage {
    fn string(&mut self, text: &str) -> i64 {
        self.string_table.push(text.to_owned());
        self.string_table.len() as i64 - 1
    }

    /// The id is 0 for an unknown object.
    fn mapping(&mut self, object: &str) -> u64 {
        if object.is_empty() {
            return 0;
        }
        let (id, filename) = (self.mapping.len() as u64 + 1, self.string(object));
        self.mapping.push(Mapping { id, filename, has_functions: true });
        id
    }

    /// Adds a function and its one location, which share the id.
    fn frame(&mut self, frame: &Frame, mapping_id: u64) -> u64 {
        let id = self.function.len() as u64 + 1;
        let (name, filename) = (self.string(&frame.name), self.string(&frame.file));
        self.function.push(Function { id, name, filename });
        self.location.push(Location {
            id,
            mapping_id,
            line: Some(Line { function_id: id, line: frame.line.into() }),
        });
        id
    }
}

/// What one of a sample's values holds.
#[derive(Clone, Copy)]
enum Measure<'a> {
    Wall,
    Calls,
    KernelCalls,
    Counter(&'a str),
    OnCpu,
    Samples,
}

impl<'a> Measure<'a> {
    fn all(profile: &'a Profile, totals: &Totals) -> Vec<Self> {
        let mut measures = vec![Self::Wall];
        measures.extend((!totals.has_only_frames()).then_some(Self::Calls));
        measures.push(Self::KernelCalls);
        measures.extend(profile.run.counters.iter().map(|name| Self::Counter(name)));
        if totals.has_frames() {
            measures.extend([Self::OnCpu, Self::Samples]);
        }
        measures
    }

    fn name_and_unit(self) -> (&'a str, &'static str) {
        match self {
            Self::Wall => ("wall", "nanoseconds"),
            Self::Calls => ("calls", "count"),
            Self::KernelCalls => ("kernel_calls", "count"),
            Self::Counter(name) => (name, "count"),
            Self::OnCpu => ("cpu", "nanoseconds"),
            Self::Samples => ("samples", "count"),
        }
    }

    fn of(self, spent: Spent<'_>, profile: &Profile) -> u64 {
        match (self, spent) {
            (Self::Wall | Self::OnCpu, Spent::User(_, cost)) => cost.user_ns,
            (Self::OnCpu, Spent::Kernel(routine)) if routine.group == Group::Sched => 0,
            (Self::Wall | Self::OnCpu, Spent::Kernel(routine)) => routine.amount.exclusive_ns,
            (Self::Calls, Spent::User(calls, _)) => calls,
            (Self::KernelCalls, Spent::Kernel(routine)) => routine.amount.calls,
            (Self::Counter(name), Spent::User(_, cost)) => cost.counter(&profile.events, name),
            (Self::Samples, Spent::User(_, cost)) => cost.samples,
            _ => 0,
        }
    }
}

pub fn write(out: impl Write, profile: &Profile, totals: &Totals) -> io::Result<()> {
    let run = &profile.run;
    let signed = |value: u64| value.try_into().unwrap_or(i64::MAX);
    let mut tables = ProfileMessage {
        string_table: vec![String::new()],
        time_nanos: signed(run.started_unix_ns),
        duration_nanos: signed(run.duration_ns),
        ..ProfileMessage::default()
    };
    let measures = Measure::all(profile, totals);
    for (kind, unit) in measures.iter().map(|measure| measure.name_and_unit()) {
        let sample_type =
            ValueType { kind: tables.string(&printable(kind)), unit: tables.string(unit) };
        tables.sample_type.push(sample_type);
    }
    tables.default_sample_type = tables.sample_type[0].kind;
    let caveats = unmeasured_line(run.measured)
        .into_iter()
        .chain(profile.losses.explained_lines())
        .chain(caveats::of_functions(profile, totals));
    tables.comment = caveats.map(|line| tables.string(&line)).collect();

    let mut out = GzEncoder::new(out, Compression::default());
    let mut ids: HashMap<Frame, u64> = HashMap::new();
    let mut mappings: HashMap<String, u64> = HashMap::new();
    let intern = |frame| {
        *ids.entry(frame).or_insert_with_key(|frame| {
            let mapping = mappings.entry(frame.object.clone());
            let mapping_id = *mapping.or_insert_with_key(|object| tables.mapping(object));
            tables.frame(frame, mapping_id)
        })
    };
    stacks::for_each(profile, &totals.tree, intern, |stack, spent| {
        let values = measures.iter().map(|measure| measure.of(spent, profile));
        let location_id = stack.iter().rev().copied().collect();
        let sample = vec![Sample { location_id, value: values.map(signed).collect() }];
        out.write_all(&ProfileMessage { sample, ..ProfileMessage::default() }.encode_to_vec())
    })?;
    out.write_all(&tables.encode_to_vec())?;
    out.try_finish()
}
