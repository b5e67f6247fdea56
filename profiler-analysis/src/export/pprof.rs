//! The gzipped protocol buffer that Go's pprof reads. Field numbers are those of `profile.proto`.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use ktau_core::losses::explained_lines;
use ktau_core::profile::{CallTree, Profile};
use ktau_core::summary::unmeasured_line;
use ktau_core::text::printable;
use prost::Message;

use super::stacks::{self, Frame, Spent};

/// Messages that follow each other read as one, so samples are written as they are made.
#[derive(Message)]
struct ProfileMessage {
    #[prost(message, repeated, tag = 1)]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    sample: Vec<Sample>,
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

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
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

    /// Adds a function and its one location, which share the id.
    fn frame(&mut self, frame: &Frame) -> u64 {
        let id = self.function.len() as u64 + 1;
        let (name, filename) = (self.string(&frame.name), self.string(&frame.file));
        self.function.push(Function { id, name, filename });
        self.location
            .push(Location { id, line: Some(Line { function_id: id, line: frame.line.into() }) });
        id
    }
}

pub fn write(out: impl Write, profile: &Profile, tree: &CallTree) -> io::Result<()> {
    let run = &profile.run;
    let signed = |value: u64| value.try_into().unwrap_or(i64::MAX);
    let mut tables = ProfileMessage {
        string_table: vec![String::new()],
        time_nanos: signed(run.started_unix_ns),
        duration_nanos: signed(run.duration_ns),
        ..ProfileMessage::default()
    };
    let fixed = [("wall", "nanoseconds"), ("calls", "count"), ("kernel_calls", "count")];
    for (kind, unit) in
        fixed.into_iter().chain(run.counters.iter().map(|name| (name.as_str(), "count")))
    {
        let sample_type =
            ValueType { kind: tables.string(&printable(kind)), unit: tables.string(unit) };
        tables.sample_type.push(sample_type);
    }
    tables.default_sample_type = tables.sample_type[0].kind;
    let caveats = unmeasured_line(run.measured).into_iter().chain(explained_lines(profile));
    tables.comment = caveats.map(|line| tables.string(&line)).collect();

    let mut out = GzEncoder::new(out, Compression::default());
    let mut ids: HashMap<Frame, u64> = HashMap::new();
    let intern = |frame| *ids.entry(frame).or_insert_with_key(|frame| tables.frame(frame));
    stacks::for_each(profile, tree, intern, |stack, spent| {
        let mut values = match spent {
            Spent::User(calls, cost) => {
                let counters = run.counters.iter().map(|name| cost.counter(&profile.events, name));
                [cost.user_ns, calls, 0].into_iter().chain(counters).collect()
            }
            Spent::Kernel(calls, ns) => vec![ns, 0, calls],
        };
        values.resize(fixed.len() + run.counters.len(), 0);
        let location_id = stack.iter().rev().copied().collect();
        let sample = vec![Sample { location_id, value: values.into_iter().map(signed).collect() }];
        out.write_all(&ProfileMessage { sample, ..ProfileMessage::default() }.encode_to_vec())
    })?;
    out.write_all(&tables.encode_to_vec())?;
    out.try_finish()
}
