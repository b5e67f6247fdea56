//! TAU's `tauprofile.xml`: a series of `<profile_xml>` documents, with NUL bytes between them.
//!
//! `<definitions>` number the metrics, timers and user events, for one thread or for all (`*`).
//! `<thread>` has a thread's numbers and metadata, and `<profile>` its rows. Of several snapshots
//! of a thread the last one holds. The statistics over threads, `<derived...>`, are skipped.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};
use std::mem::take;
use std::sync::Arc;

use ktau_core::text::printable;
use quick_xml::events::{BytesStart, Event};

use super::error::{MergedError, corrupt};
use super::limits;
use super::thread::{MergedThread, Name};
use super::xml_lines::Lines;
use crate::load::tau_file::{self, unescape};

type Result<T> = std::result::Result<T, MergedError>;

const ALL_THREADS: &str = "*";

#[derive(Default)]
struct Parser {
    threads: BTreeMap<[i64; 3], MergedThread>,
    numbers_of_id: HashMap<String, [i64; 3]>,
    definitions: HashMap<String, Definitions>,
    defined: usize,
    /// The id of the thread that the open `<thread>`, `<definitions>` or `<profile>` is about.
    subject: Option<String>,
    /// The number of the open definition.
    id: u32,
    text: String,
    name: String,
    value: String,
}

/// The names of metrics, timers and user events.
type Definitions = [HashMap<u32, Name>; 3];
const METRIC: usize = 0;
const TIMER: usize = 1;
const EVENT: usize = 2;

pub fn parse(input: impl BufRead) -> Result<Vec<MergedThread>> {
    let mut reader = quick_xml::Reader::from_reader(Lines::new(input));
    let config = reader.config_mut();
    (config.allow_dangling_amp, config.expand_empty_elements) = (true, true);
    let mut parser = Parser::default();
    match parser.read(&mut reader) {
        Err(MergedError::Corrupt(_)) if parser.defined == 0 && parser.threads.is_empty() => {
            Err(MergedError::NoThreads)
        }
        Err(MergedError::Corrupt(what)) => {
            Err(corrupt(format!("line {}: {what}", reader.get_ref().number)))
        }
        outcome => outcome.map(|()| parser.finish()),
    }
}

impl Parser {
    fn read(&mut self, reader: &mut quick_xml::Reader<Lines<impl BufRead>>) -> Result<()> {
        let (mut buffer, mut depth) = (Vec::new(), 0_usize);
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(explain)? {
                Event::Start(tag) => {
                    depth += 1;
                    limits::check(depth, limits::DEPTH, "nested elements")?;
                    limits::check(tag.len(), 1 << 12, "bytes in a tag")?;
                    self.start(&tag)?;
                }
                Event::End(tag) => {
                    depth = depth.saturating_sub(1);
                    self.end(tag.name().0)?;
                }
                Event::Eof if depth > 0 => return Err(corrupt("it ends early")),
                Event::Eof => return Ok(()),
                text => {
                    match text {
                        Event::Text(text) => self.text += &text,
                        Event::CData(text) => self.text += &text,
                        Event::GeneralRef(name) => self.text += &unescape(&format!("&{};", &*name)),
                        _ => {}
                    }
                    continue;
                }
            }
            self.text.clear();
            reader.get_mut().piece_bytes = 0;
        }
    }

    fn start(&mut self, tag: &BytesStart) -> Result<()> {
        match tag.name().0 {
            "thread" => {
                let [node, context, thread] =
                    ["node", "context", "thread"].map(|key| number(&attribute(tag, key)?));
                let (numbers, id) = ([node?, context?, thread?], attribute(tag, "id")?);
                self.threads.entry(numbers).or_default().numbers = numbers;
                self.numbers_of_id.insert(id.clone(), numbers);
                self.subject = Some(id);
            }
            "definitions" => self.subject = Some(attribute(tag, "thread")?),
            "profile" => {
                self.subject = Some(attribute(tag, "thread")?);
                self.thread()?.clear_rows();
            }
            "metric" | "event" | "userevent" => self.id = number(&attribute(tag, "id")?)?,
            "interval_data" => {
                let ids = attribute(tag, "metrics")?;
                let metrics = ids.split_whitespace().map(|id| self.name_of(METRIC, id));
                let metrics = metrics.collect::<Result<Vec<_>>>()?;
                limits::check(metrics.len(), limits::METRICS, "metrics")?;
                let thread = self.thread()?;
                thread.clear_rows();
                thread.metrics = metrics.into();
            }
            _ => {}
        }
        limits::check(self.numbers_of_id.len().max(self.threads.len()), limits::THREADS, "threads")
    }

    fn end(&mut self, element: &str) -> Result<()> {
        match element {
            "name" => self.name = take(&mut self.text),
            "value" => self.value = take(&mut self.text),
            "attribute" => {
                let (name, value) = (take(&mut self.name), take(&mut self.value));
                if let Ok(thread) = self.thread() {
                    thread.metadata.insert(name, value);
                }
            }
            "metric" => self.define(METRIC)?,
            "event" => self.define(TIMER)?,
            "userevent" => self.define(EVENT)?,
            "interval_data" => {
                let figures = 2 + 2 * self.thread()?.metrics.len();
                self.add_rows(TIMER, figures, MergedThread::add_timer)?;
            }
            "atomic_data" => self.add_rows(EVENT, 5, |thread, name, figures| {
                thread.add_event(name, figures.try_into().unwrap_or_default())
            })?,
            "thread" | "definitions" | "profile" => self.subject = None,
            _ => {}
        }
        Ok(())
    }

    fn define(&mut self, kind: usize) -> Result<()> {
        let subject = self.subject.clone().ok_or_else(|| corrupt("a name is for no thread"))?;
        let name = take(&mut self.name).trim().into();
        self.definitions.entry(subject).or_default()[kind].insert(self.id, name);
        self.defined += 1;
        limits::check(self.definitions.len(), limits::THREADS, "threads")?;
        limits::check(self.defined, limits::NAMES, "names")
    }

    fn name_of(&self, kind: usize, id: &str) -> Result<Name> {
        let id: u32 = number(id)?;
        let scopes = [Some(ALL_THREADS), self.subject.as_deref()].into_iter().flatten();
        let mut names = scopes.filter_map(|scope| self.definitions.get(scope)?[kind].get(&id));
        names.next().cloned().ok_or_else(|| corrupt(format!("the id {id} has no name")))
    }

    fn thread(&mut self) -> Result<&mut MergedThread> {
        let numbers = self.subject.as_ref().and_then(|id| self.numbers_of_id.get(id));
        let thread = numbers.and_then(|numbers| self.threads.get_mut(numbers));
        thread.ok_or_else(|| corrupt("a profile is of no known thread"))
    }

    /// Each row is an id and `len` figures.
    fn add_rows(
        &mut self,
        kind: usize,
        len: usize,
        add: impl Fn(&mut MergedThread, &Name, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let (text, mut figures) = (take(&mut self.text), vec![0.0; len]);
        let (mut words, mut thread) = (text.split_ascii_whitespace(), take(self.thread()?));
        while let Some(id) = words.next() {
            for figure in &mut figures {
                *figure = number(words.next().ok_or_else(|| corrupt("a row is cut short"))?)?;
            }
            add(&mut thread, &self.name_of(kind, id)?, &figures)?;
        }
        *self.thread()? = thread;
        Ok(())
    }

    /// TAU's merge takes from the other ranks what they have in common with rank 0.
    fn finish(self) -> Vec<MergedThread> {
        let is_merged = self.definitions.contains_key(ALL_THREADS);
        let mut threads: Vec<_> = self.threads.into_values().collect();
        let of_job = threads.first().map(|first| tau_file::process_metadata(&first.metadata));
        let of_job = Arc::new(of_job.filter(|_| is_merged).unwrap_or_default());
        for process in threads.chunk_by_mut(|a, b| a.numbers[..2] == b.numbers[..2]) {
            let common = [of_job.clone(), tau_file::process_metadata(&process[0].metadata).into()];
            for thread in process {
                thread.common = common.clone();
            }
        }
        threads.retain(MergedThread::has_rows);
        threads
    }
}

fn attribute(tag: &BytesStart, key: &str) -> Result<String> {
    let found = tag.try_get_attribute(key).map_err(|cause| corrupt(cause.to_string()))?;
    let missing = || corrupt(format!("<{}> has no `{key}`", tag.name().0));
    Ok(found.ok_or_else(missing)?.value.into_owned())
}

fn number<T: std::str::FromStr>(word: &str) -> Result<T> {
    word.trim().parse().map_err(|_| corrupt(format!("expected a number, found `{}`", head(word))))
}

fn head(text: &str) -> String {
    printable(&text[..text.floor_char_boundary(200)])
}

fn explain(error: quick_xml::Error) -> MergedError {
    match error {
        quick_xml::Error::Io(cause) => match Arc::<io::Error>::try_unwrap(cause) {
            Ok(cause) => cause.into(),
            Err(cause) => corrupt(cause.to_string()),
        },
        error => corrupt(head(&error.to_string())),
    }
}
