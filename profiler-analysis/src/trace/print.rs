//! A trace as indented entries and exits.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;

use ktau_common::slot::Reading;
use ktau_core::format::trace::KernelSpan;
use ktau_core::model::event::EventId;
use ktau_core::model::finished_threads::Place;
use ktau_core::units;

use super::{Error, Findings, Follower, Index, Segment, Trace};

/// Deeper calls show their depth as a number.
const DEEPEST_INDENT: usize = 40;

pub struct Printer<'a> {
    out: &'a mut dyn Write,
    written: io::Result<()>,
    zero_unix_ns: u64,
    window_ns: Range<u64>,
    limit: u64,
    /// How many calls in the window each name has had, and the index there of each function.
    calls: Vec<u64>,
    names: BTreeMap<String, usize>,
    functions: Vec<(usize, String)>,
    /// Whose line the last one was.
    thread: Option<Place>,
}

impl<'a> Printer<'a> {
    /// Shows the first `limit` calls of each function that overlap `window_ns`, which counts from
    /// `zero_unix_ns`.
    pub fn new(
        out: &'a mut dyn Write,
        zero_unix_ns: u64,
        window_ns: Range<u64>,
        limit: u64,
    ) -> Self {
        let (calls, names, functions) = Default::default();
        let (written, thread) = (Ok(()), None);
        Self { out, written, zero_unix_ns, window_ns, limit, calls, names, functions, thread }
    }

    pub fn print<R: Read + Seek>(&mut self, trace: &mut Trace<R>) -> Result<Findings, Error> {
        let labels =
            (0..trace.index.functions.len() as u32).map(|nth| trace.index.function_label(nth));
        let name = |label: String| {
            let next = self.names.len();
            (*self.names.entry(label.clone()).or_insert(next), label)
        };
        self.functions = labels.map(name).collect();
        self.calls.resize(self.names.len(), 0);
        self.thread = None;
        let zero_unix_ns = self.zero_unix_ns;
        trace.walk::<Lines>(self, zero_unix_ns, |printer, _| printer.written.is_ok())
    }

    /// Says how many calls were left out.
    pub fn finish(self) -> io::Result<()> {
        self.written?;
        for (name, &nth) in &self.names {
            if let left_out @ 1.. = self.calls[nth].saturating_sub(self.limit) {
                let calls = units::counted(left_out, "more call");
                writeln!(self.out, "{calls} of {name} left out; raise --limit to see them")?;
            }
        }
        Ok(())
    }
}

struct Call {
    function: u32,
    entered_ns: u64,
    /// The thread's sums when it began.
    kernel_ns: u64,
    own_ns: u64,
    is_shown: bool,
}

/// Times count from the printer's zero.
struct Lines<'a> {
    place: Place,
    now_ns: u64,
    kernel_ns: u64,
    own_ns: u64,
    is_own_work: bool,
    stack: Vec<Call>,
    printer: std::marker::PhantomData<Printer<'a>>,
}

impl Lines<'_> {
    fn line(&self, printer: &mut Printer, index: &Index, at_ns: u64, depth: usize, text: &str) {
        if printer.written.is_err() {
            return;
        }
        let is_new = printer.thread.replace(self.place) != Some(self.place);
        let heading = if is_new { index.thread_label(self.place) + "\n" } else { String::new() };
        let (seconds, ns) = (at_ns / 1_000_000_000, at_ns % 1_000_000_000);
        let indent = 2 * depth.min(DEEPEST_INDENT);
        let depth = if depth > DEEPEST_INDENT { format!("[{depth}] ") } else { String::new() };
        printer.written =
            writeln!(printer.out, "{heading}{seconds:>4}.{ns:09}  {:indent$}{depth}{text}", "");
    }

    /// Counts the call at `depth`, and shows its entry unless its function has had enough.
    fn open(&mut self, printer: &mut Printer, index: &Index, depth: usize) {
        let call = &mut self.stack[depth];
        let (nth, name) = &printer.functions[call.function as usize];
        printer.calls[*nth] += 1;
        call.is_shown = printer.calls[*nth] <= printer.limit;
        if call.is_shown {
            let (at_ns, text) = (call.entered_ns, format!("> {name}"));
            self.line(printer, index, at_ns, depth, &text);
        }
    }

    fn close(&mut self, printer: &mut Printer, index: &Index, remark: &str) {
        let Some(call) = self.stack.pop().filter(|call| call.is_shown) else { return };
        let own_ns = self.own_ns - call.own_ns;
        let text = format!(
            "< {}  {}, {} in the kernel{remark}",
            printer.functions[call.function as usize].1,
            units::duration((self.now_ns - call.entered_ns).saturating_sub(own_ns)),
            units::duration(self.kernel_ns - call.kernel_ns),
        );
        self.line(printer, index, self.now_ns, self.stack.len(), &text);
    }
}

impl<'a> Follower for Lines<'a> {
    type Shared = Printer<'a>;

    fn begin(printer: &mut Printer, index: &Index, segment: &Segment, origin_ns: u64) -> Self {
        Self {
            place: segment.place,
            now_ns: index.since(printer.zero_unix_ns, origin_ns),
            kernel_ns: 0,
            own_ns: 0,
            is_own_work: false,
            stack: Vec::new(),
            printer: std::marker::PhantomData,
        }
    }

    fn boundary(&mut self, printer: &mut Printer, index: &Index, at_ns: u64) {
        let now_ns = index.since(printer.zero_unix_ns, at_ns).max(self.now_ns);
        if self.now_ns < printer.window_ns.start && now_ns >= printer.window_ns.start {
            (0..self.stack.len()).for_each(|depth| self.open(printer, index, depth));
        }
        if self.is_own_work {
            self.own_ns += now_ns - self.now_ns;
        }
        self.now_ns = now_ns;
    }

    fn enter(&mut self, printer: &mut Printer, index: &Index, function: u32) {
        let Self { now_ns: entered_ns, kernel_ns, own_ns, .. } = *self;
        self.stack.push(Call { function, entered_ns, kernel_ns, own_ns, is_shown: false });
        if printer.window_ns.contains(&entered_ns) {
            self.open(printer, index, self.stack.len() - 1);
        }
    }

    fn leave(&mut self, printer: &mut Printer, index: &Index, _: u32, unwound: bool) {
        self.close(printer, index, if unwound { " (left without a stop)" } else { "" });
    }

    fn set_own_work(&mut self, _: &mut Printer, _: &Index, is_own: bool) {
        self.is_own_work = is_own;
    }

    fn span(&mut self, printer: &mut Printer<'a>, index: &Index, span: KernelSpan) {
        self.sum(printer, index, span.event, span.reading());
    }

    fn sum(&mut self, _: &mut Printer, _: &Index, _: EventId, reading: Reading) {
        if !self.is_own_work {
            self.kernel_ns = self.kernel_ns.saturating_add(reading.exclusive_ns);
        }
    }

    fn end(mut self, printer: &mut Printer<'a>, index: &Index, end_ns: u64) {
        self.boundary(printer, index, end_ns);
        while !self.stack.is_empty() {
            self.close(printer, index, " (still open)");
        }
    }
}
