//! CSV: a row for each function of each thread. An empty cell was not measured.

use std::io::{self, Write};

use ktau_core::Group;
use ktau_core::cost::Cost;
use ktau_core::profile::{Profile, Thread};
use ktau_core::text::printable;

use crate::load;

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
        for (function, row) in thread.tree.functions.iter().zip(thread.tree.flat()) {
            let mut cells = load::numbers(thread).map(|n| n.to_string()).to_vec();
            cells.extend([
                text(load::host(thread)),
                thread.pid.to_string(),
                thread.tid.to_string(),
            ]);
            cells.extend([&thread.name, &function.name, &function.file].map(|name| text(name)));
            let line = Some(function.line.into()).filter(|&line| line != 0);
            let shortest_ns = function.durations.range_ns.map(|range| range.0);
            let figures =
                [line, Some(row.calls), Some(row.open.into()), Some(function.errors), shortest_ns]
                    .into_iter()
                    .chain([0.5, 0.9, 0.99, 1.0].map(|part| function.durations.quantile_ns(part)))
                    .chain(self.figures(part, &row.total))
                    .chain(self.figures(part, &row.own));
            cells.extend(
                figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default()),
            );
            self.row(cells)?;
        }
        Ok(())
    }

    fn figures(&self, Profile { run, events, .. }: &Profile, cost: &Cost) -> Vec<Option<u64>> {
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
        let estimates = run.calibration.map(|calibration| calibration.estimate(cost, events));
        figures.push(estimates.map(|estimates| estimates.overhead_ns));
        figures
            .push(estimates.and_then(|estimates| known(Group::Kernel, estimates.unseen_kernel_ns)));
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

/// An apostrophe keeps a spreadsheet from running a name as a formula. A name that begins with
/// one gets another, so that distinct names stay distinct.
fn text(name: &str) -> String {
    let name = printable(name);
    let risky = name.trim_start().starts_with(['=', '+', '-', '@', '\'']);
    if risky { format!("'{name}") } else { name }
}
