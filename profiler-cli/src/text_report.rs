//! `ktau report` as text: the choice of view, order and grouping.

use std::path::Path;

use anyhow::{Result, bail};
use ktau_analysis::load::Source;
use ktau_analysis::names::thread_label;
use ktau_analysis::ranks::RanksBuilder;
use ktau_analysis::text::{self, Order, Page, Report, SortKey, View};
use ktau_analysis::totals::{Totals, TotalsBuilder};
use ktau_core::profile::Thread;

use crate::output;
use crate::rows::Rows;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    view: Views,
    /// Sum all threads, show each process or thread, or set ranks against their median
    #[arg(long, value_enum, default_value_t, help_heading = "Views")]
    by: Grouping,
    #[command(flatten)]
    rows: Rows,
    /// Sort by self, callees, total, user, a kernel group such as SYSCALL, calls, first (order of
    /// first call), gap (longest stretch without a probe before a call), p99, max or name
    #[arg(long, value_name = "KEY", default_value = "self", help_heading = "Rows")]
    sort: SortKey,
    /// Turn the order around
    #[arg(long, help_heading = "Rows")]
    reverse: bool,
    /// Leave out functions with less total time, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = ktau_core::units::parse_duration, help_heading = "Rows")]
    min_time: Option<u64>,
}

#[derive(clap::Args, Default, PartialEq)]
#[group(multiple = false)]
#[command(next_help_heading = "Views")]
struct Views {
    /// The call tree, with kernel groups as leaves
    #[arg(long)]
    tree: bool,
    /// One function, with its callers, callees and kernel routines
    #[arg(long, value_name = "F")]
    function: Option<String>,
    /// Kernel groups and routines, with the functions that caused them
    #[arg(long)]
    kernel: bool,
    /// Each function's mean, least and most time in a thread
    #[arg(long)]
    stats: bool,
    /// Each function's shortest and longest call, and percentiles
    #[arg(long)]
    latency: bool,
    /// Why the slowest calls of a function were slow; needs a profile made with --slowest
    #[arg(long, value_name = "F")]
    tail: Option<String>,
    /// The tasks, interrupts and CPU quotas that interfered, by function
    #[arg(long)]
    noise: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Grouping {
    #[default]
    Merged,
    Process,
    Thread,
    Rank,
}

impl Views {
    fn chosen(&self) -> View {
        let views = [
            self.tree.then_some(View::Tree),
            self.function.clone().map(View::Function),
            self.kernel.then_some(View::Kernel),
            self.stats.then_some(View::Stats),
            self.latency.then_some(View::Latency),
            self.tail.clone().map(View::Tail),
            self.noise.then_some(View::Noise),
        ];
        views.into_iter().flatten().next().unwrap_or_default()
    }
}

pub fn write(source: &mut Source, options: &Options, file: Option<&Path>) -> Result<()> {
    let (view, least_ns) = (options.view.chosen(), options.min_time.unwrap_or(0));
    let order = &Order {
        key: options.sort,
        reverse: options.reverse,
        least_ns,
        ..options.rows.order(view == View::Noise || options.by == Grouping::Rank)
    };
    let mut page = Page::new(output::style(file));
    let builder = || TotalsBuilder::with_ranges(view == View::Stats);
    match options.by {
        Grouping::Merged => {
            let (profile, totals) = Totals::read(source, builder())?;
            text::header::run(&mut page, &profile);
            Report { profile: &profile, totals: &totals, order }.write(&mut page, &view)?;
        }
        Grouping::Rank if view != View::Flat => {
            bail!(
                "--by rank is a view of its own; narrow it to a function with --filter F, or see \
                 another view of one rank with --rank N"
            )
        }
        Grouping::Rank => {
            let mut ranks = RanksBuilder::default();
            let profile =
                source.for_each_thread(|profile, thread| ranks.add(&profile.events, &thread))?;
            text::header::run(&mut page, &profile);
            text::ranks::write(&mut page, &profile, &ranks.finish(&profile.events), order);
        }
        Grouping::Process | Grouping::Thread => {
            text::header::run(&mut page, &source.survey()?);
            return output::write(file, |out| {
                let (mut any_shown, mut refusal) = (false, None);
                let together = |a: &Thread, b: &Thread| {
                    options.by == Grouping::Process && (a.node, a.context) == (b.node, b.context)
                };
                source.for_each_part(|part| {
                    for threads in part.threads.chunk_by(together) {
                        let mut totals = builder();
                        threads.iter().for_each(|thread| totals.add(thread));
                        let mut section = Page::new(output::style(file));
                        Report::heading(&mut section, &thread_label(&threads[0]));
                        // A thread that never ran the function is passed over.
                        match (Report { profile: &part, totals: &totals.finish(), order })
                            .write(&mut section, &view)
                        {
                            Ok(()) => {
                                any_shown = true;
                                write!(out, "{}{}", page.take(), section.take())?;
                            }
                            Err(error) => refusal = Some(error),
                        }
                    }
                    anyhow::Ok(())
                })?;
                match refusal.filter(|_| !any_shown) {
                    Some(error) => Err(error.into()),
                    None => Ok(out.write_all(page.take().as_bytes())?),
                }
            });
        }
    }
    output::write_text(file, &page.take())
}
