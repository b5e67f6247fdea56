//! ParaProf's packed profile. Numbers are big-endian, and a list begins with its length.
//!
//! ```text
//! "PPK" in UTF-16, the version, and the oldest version that can read it
//! since version 2: a length to ignore
//! a list of bytes to skip
//! since version 2: the common metadata; a list of N, C, T and that thread's metadata
//! lists of the metrics, the groups, the timers with their groups, and the user events
//! a list of N, C, T, the thread's timers and its user events
//! ```

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use ktau_core::text::from_bytes;

use super::error::{MergedError, corrupt};
use super::limits;
use super::thread::{MergedThread, Name};

pub const MAGIC: &[u8] = b"\0P\0P\0K";
const VERSION: i32 = 2;

type Result<T> = std::result::Result<T, MergedError>;

struct Packed<R>(R);

pub fn parse(input: impl Read) -> Result<Vec<MergedThread>> {
    let input = &mut Packed(input);
    input.array::<{ MAGIC.len() }>()?;
    let (version, oldest_reader) = (input.integer()?, input.integer()?);
    if oldest_reader > VERSION {
        return Err(MergedError::Version(oldest_reader));
    }
    if version >= 2 {
        input.integer()?;
    }
    input.skip(1)?;
    let (mut common, mut metadata) = (Arc::default(), BTreeMap::new());
    if version >= 2 {
        common = Arc::new(input.metadata()?);
        let of_thread = |input: &mut Packed<_>| Ok((input.numbers()?, input.metadata()?));
        metadata = BTreeMap::from_iter(input.list(limits::THREADS, "threads", of_thread)?);
    }
    let metrics: Arc<[Name]> = input.list(limits::METRICS, "metrics", Packed::name)?.into();
    input.list(limits::NAMES, "groups", Packed::name)?;
    let timer = |input: &mut Packed<_>| input.name().and_then(|name| input.skip(4).map(|()| name));
    let timers = input.list(limits::NAMES, "timers", timer)?;
    let events = input.list(limits::NAMES, "user events", Packed::name)?;

    let mut threads = input.list(limits::THREADS, "threads", |input| {
        let mut thread = MergedThread::default();
        thread.numbers = input.numbers()?;
        thread.metadata = metadata.remove(&thread.numbers).unwrap_or_default();
        (thread.common[0], thread.metrics) = (Arc::clone(&common), Arc::clone(&metrics));
        input.rows(&mut thread, &timers, &events)?;
        Ok(thread)
    })?;
    // The checksum comes last.
    io::copy(&mut input.0, &mut io::sink())?;
    // ParaProf gives means and totals a negative T.
    threads.retain(|thread| thread.has_rows() && thread.numbers[2] >= 0);
    threads.sort_by_key(|thread| thread.numbers);
    match threads.windows(2).find(|pair| pair[0].numbers == pair[1].numbers) {
        Some(pair) => Err(corrupt(format!("thread {} is there twice", pair[0].label()))),
        None => Ok(threads),
    }
}

impl<R: Read> Packed<R> {
    fn rows(&mut self, thread: &mut MergedThread, timers: &[Name], events: &[Name]) -> Result<()> {
        let mut figures = vec![0.0; 2 + 2 * thread.metrics.len()];
        for _ in 0..self.length()? {
            let name = self.one_of(timers)?;
            for figure in &mut figures {
                *figure = self.real()?;
            }
            thread.add_timer(name, &figures)?;
        }
        for _ in 0..self.length()? {
            let (name, count) = (self.one_of(events)?, self.integer()?.into());
            let (min, max) = (self.real()?, self.real()?);
            thread.add_event(name, [count, max, min, self.real()?, self.real()?])?;
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn integer(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    fn real(&mut self) -> Result<f64> {
        self.array().map(f64::from_be_bytes)
    }

    fn length(&mut self) -> Result<usize> {
        self.integer()?.try_into().map_err(|_| corrupt("a length or an index is below zero"))
    }

    fn numbers(&mut self) -> Result<[i64; 3]> {
        Ok([self.integer()?, self.integer()?, self.integer()?].map(i64::from))
    }

    fn text(&mut self) -> Result<String> {
        let mut bytes = vec![0; u16::from_be_bytes(self.array()?).into()];
        self.0.read_exact(&mut bytes)?;
        Ok(from_bytes(&bytes))
    }

    fn name(&mut self) -> Result<Name> {
        self.text().map(Name::from)
    }

    fn one_of<'a>(&mut self, names: &'a [Name]) -> Result<&'a Name> {
        names.get(self.length()?).ok_or_else(|| corrupt("a row has no name"))
    }

    /// Skips a list whose items have this size.
    fn skip(&mut self, item_bytes: u64) -> Result<()> {
        let len = self.length()? as u64 * item_bytes;
        io::copy(&mut self.0.by_ref().take(len), &mut io::sink())?;
        Ok(())
    }

    fn list<T>(
        &mut self,
        limit: usize,
        what: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let len = self.length()?;
        limits::check(len, limit, what)?;
        (0..len).map(|_| item(self)).collect()
    }

    fn metadata(&mut self) -> Result<BTreeMap<String, String>> {
        let pair = |input: &mut Self| Ok((input.text()?, input.text()?));
        self.list(limits::NAMES, "attributes", pair).map(BTreeMap::from_iter)
    }
}
