//! CSV: a row for each function of each thread. An empty cell was not measured.

use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::model::cost::Cost;
use ktau_core::model::estimates::Estimates;
use ktau_core::model::profile::{Function, Profile, Thread};
use ktau_core::model::tree::FlatRow;
use ktau_core::text::printable;

use crate::load;

/// These come last, so that the others keep their places.
const LATER_COLUMNS: [&str; 9] = [
    "object",
    "source",
    "total_samples",
    "self_samples",
    "total_on_cpu_ns",
    "self_on_cpu_ns",
    "throttled",
    "throttled_at_ns",
    "skipped_calls",
];

pub struct CsvWriter<W: Write> {
    out: csv::Writer<W>,
    counters: Vec<String>,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header, which has columns for the counters of `overview`.
    pub fn begin(out: W, overview: &Profile) -> io::Result<Self> {
        let mut writer =
            Self { out: csv::Writer::from_writer(out), counters: overview.run.counters.clone() };
        let fixed = "node context thread host pid tid thread_name function file line calls open errors \
                     min_ns p50_ns p90_ns p99_ns max_ns";
        let mut header: Vec<String> = fixed.split(' ').map(str::to_owned).collect();
        let groups = Group::ALL.into_iter().flat_map(|group| {
            ["calls", "time_ns", "exclusive_ns"].map(|figure| format!("{}_{figure}", group.name()))
        });
        let columns: Vec<String> = (["wall_ns", "user_ns"].map(str::to_owned).into_iter())
            .chain(groups)
            .chain(["estimated_overhead_ns", "estimated_unseen_kernel_ns"].map(str::to_owned))
            .chain(writer.counters.iter().map(|name| format!("counter_{}", printable(name))))
            .collect();
        for extent in ["total", "self"] {
            header.extend(columns.iter().map(|column| format!("{extent}_{column}")));
        }
        header.extend(LATER_COLUMNS.map(str::to_owned));
        writer.row(header)?;
        Ok(writer)
    }

    /// Writes the threads of `part`. Each begins with the row of its root, the whole thread.
    pub fn part(&mut self, part: &Profile) -> io::Result<()> {
        part.threads.iter().try_for_each(|thread| self.thread(part, thread))
    }

    pub fn end(mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn thread(&mut self, part: &Profile, thread: &Thread) -> io::Result<()> {
        let tree = thread.shown_tree();
        for (function, row) in tree.functions.iter().zip(tree.flat()) {
            if row.is_only_skipped(function) {
                continue;
            }
            let counted = |figure| (!function.is_frame()).then_some(figure);
            let mut cells = load::numbers(thread).map(|n| n.to_string()).to_vec();
            cells.extend([
                text(load::host(thread)),
                thread.pid.to_string(),
                thread.tid.to_string(),
            ]);
            cells.extend([&thread.name, &function.name, &function.file].map(|name| text(name)));
            let line = function.known_line().map(u64::from);
            let shortest_ns = function.durations.range_ns.map(|range| range.0);
            let figures = [
                line,
                counted(row.calls),
                counted(row.open.into()),
                counted(function.errors),
                shortest_ns,
            ]
            .into_iter()
            .chain([0.5, 0.9, 0.99, 1.0].map(|part| function.durations.quantile_ns(part)))
            .chain(self.figures(part, &row.total))
            .chain(self.figures(part, &row.own));
            cells.extend(figures.map(number));
            cells.extend(later_cells(part, function, &row));
            self.row(cells)?;
        }
        Ok(())
    }

    fn figures(&self, part: &Profile, cost: &Cost) -> Vec<Option<u64>> {
        let Profile { run, events, .. } = part;
        let known = |group, figure| run.measured.contains(group).then_some(figure);
        let mut figures = vec![Some(cost.wall_ns()), known(Group::Kernel, cost.user_ns)];
        let groups = cost.groups(events);
        for group in Group::ALL {
            let amount = groups[group];
            figures.extend(
                [amount.calls, amount.time_ns, amount.exclusive_ns]
                    .map(|figure| known(group, figure)),
            );
        }
        let estimates = Estimates::of(cost, part);
        figures.extend([estimates.overhead_ns, estimates.unseen_kernel_ns]);
        figures.extend(self.counters.iter().map(|name| Some(cost.counter(events, name))));
        figures
    }

    fn row(&mut self, cells: Vec<String>) -> io::Result<()> {
        // The plain conversion would hide a closed pipe behind another kind of error.
        self.out.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

fn later_cells(
    part: &Profile,
    function: &Function,
    row: &FlatRow,
) -> [String; LATER_COLUMNS.len()] {
    let is_frame = function.is_frame();
    let samples = |cost: &Cost| number(is_frame.then_some(cost.samples));
    let on_cpu = |cost| number(Estimates::of(cost, part).on_cpu_ns);
    [
        text(&function.object),
        if is_frame { "stacks" } else { "calls" }.to_owned(),
        samples(&row.total),
        samples(&row.own),
        on_cpu(&row.total),
        on_cpu(&row.own),
        number(Some(function.throttled.into())),
        number(function.throttled_at_ns),
        number(function.known_skipped_calls().filter(|_| !is_frame)),
    ]
}

fn number(figure: Option<u64>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

/// An apostrophe keeps a spreadsheet from running a name as a formula. A name that begins with
/// one gets another, so that distinct names stay distinct.
fn text(name: &str) -> String {
    let name = printable(name);
    let risky = name.trim_start().starts_with(['=', '+', '-', '@', '\'']);
    if risky { format!("'{name}") } else { name }
}
