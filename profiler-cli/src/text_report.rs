//! `ktau report` as text: the choice of view, order and grouping.

use std::collections::{HashMap, HashSet};
use std::env;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use ktau_analysis::load::Source;
use ktau_analysis::names::{quoted, thread_label};
use ktau_analysis::overview::OverviewBuilder;
use ktau_analysis::parallel::BetweenRanks;
use ktau_analysis::processes::{Process, Processes, ProcessesBuilder};
use ktau_analysis::ranks::RanksBuilder;
use ktau_analysis::text::{self, Order, Page, Report, SortKey, Style, View, WaitChoice};
use ktau_analysis::totals::{Totals, TotalsBuilder};
use ktau_core::Group;
use ktau_core::model::library_frames::Frames;
use ktau_core::model::profile::{Profile, Thread};

use crate::output;
use crate::rows::Rows;

#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    view: Views,
    /// With --waits, also the waits of threads that had nothing to do
    #[arg(long, requires = "waits", help_heading = "Views")]
    idle: bool,
    /// Sum all threads, sum by program or by cgroup, show the process tree or each thread, or set
    /// ranks against their median
    #[arg(long, value_enum, default_value_t, help_heading = "Views")]
    by: Grouping,
    #[command(flatten)]
    rows: Rows,
    /// Sort by active (self without idle waits), self, callees, total, user, cpu (time on the CPU), a kernel group such as SYSCALL,
    /// calls, first (order of first call), gap (longest time without a probe before a call), p99,
    /// max or name [default: active; cpu for stacks]
    #[arg(long, value_name = "KEY", help_heading = "Rows")]
    sort: Option<SortKey>,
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
    /// What threads waited for and who held them up; with F, in that function and its callees
    #[arg(long, value_name = "F", num_args = 0..=1)]
    waits: Option<Option<String>>,
    /// Failed system calls by errno, and the I/O of a profile made with --io
    #[arg(long)]
    io: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Grouping {
    #[default]
    Merged,
    Program,
    Cgroup,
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
            self.waits
                .clone()
                .map(|function| View::Waits(WaitChoice { function, with_idle: false })),
            self.io.then_some(View::Io),
        ];
        views.into_iter().flatten().next().unwrap_or_default()
    }
}

impl Options {
    fn builder(&self, view: &View) -> TotalsBuilder {
        // The function that is asked for may be a library's, and so may its callees.
        let frames = if let View::Function(_) = view { Frames::All } else { self.rows.frames() };
        TotalsBuilder::with_ranges(*view == View::Stats).with_frames(frames)
    }

    fn order(&self, default_key: SortKey, several_tables: bool) -> Order {
        Order {
            key: self.sort.unwrap_or(default_key),
            reverse: self.reverse,
            least_ns: self.min_time.unwrap_or(0),
            ..self.rows.order(several_tables)
        }
    }

    /// The view of one set of threads, and the order of its rows.
    fn layout(&self, profile: &Profile, totals: &Totals) -> (View, Order) {
        let view = match self.view.chosen() {
            View::Flat if matches!(self.by, Grouping::Program | Grouping::Cgroup) => View::Brief,
            View::Waits(choice) => View::Waits(WaitChoice { with_idle: self.idle, ..choice }),
            view => view,
        };
        // Stacks cover every thread, and their waits have tables of their own.
        let by_cpu = matches!(view, View::Flat | View::Brief)
            && totals.has_only_frames()
            && profile.run.measured.contains(Group::Sched);
        let key = if by_cpu { SortKey::Cpu } else { SortKey::Active };
        let several_tables = by_cpu || matches!(view, View::Noise | View::Brief | View::Waits(_));
        (view, self.order(key, several_tables))
    }
}

/// The default report compares no more ranks, which keeps its memory small.
const MOST_RANKS_COMPARED: usize = 1024;

/// The command as it was typed, without the options that a deeper view has no use for.
fn own_command() -> String {
    const DROPPED: [&str; 4] = ["-o", "--output", "--by", "--sort"];
    let mut words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut command = "ktau".to_owned();
    while let Some(word) = words.next() {
        match DROPPED.iter().find(|&&option| word.starts_with(option)) {
            Some(&option) if word == option => _ = words.next(),
            Some(_) => {}
            None if word == "--" => {}
            None => command += &format!(" {}", quoted(&word)),
        }
    }
    command
}

pub fn write(source: &mut Source, options: &Options, file: Option<&Path>) -> Result<()> {
    let (view, style) = (options.view.chosen(), output::style(file));
    let mut page = Page::new(style);
    match options.by {
        // The function that is asked for may be a launcher's.
        Grouping::Merged if view.names_function() => {
            let (profile, totals) = Totals::read(source, options.builder(&view))?;
            let (view, order) = options.layout(&profile, &totals);
            text::header::run(&mut page, &profile);
            Report { profile: &profile, totals: &totals, order: &order }.write(&mut page, &view)?;
        }
        Grouping::Merged => {
            let most_ranks = if view == View::Flat { MOST_RANKS_COMPARED } else { 0 };
            let (profile, overview) =
                OverviewBuilder::new(options.builder(&view), most_ranks).read(source)?;
            let (view, order) = options.layout(&profile, &overview.totals);
            text::write_overview(
                &mut page,
                (&profile, &overview),
                (&view, &order),
                &own_command(),
            )?;
        }
        Grouping::Rank if view != View::Flat => {
            bail!(
                "--by rank is a view of its own; narrow it to a function with --filter F, or see \
                 another view of one rank with --rank N"
            )
        }
        Grouping::Rank => {
            let mut ranks = RanksBuilder::with_frames(options.rows.frames());
            let mut between = BetweenRanks::default();
            let profile = source.for_each_thread(|profile, thread| {
                ranks.add(&profile.events, &thread);
                between.add(&thread);
            })?;
            let order = options.order(SortKey::Own, true);
            text::header::run(&mut page, &profile);
            text::ranks::write(&mut page, &profile, &ranks.finish(&profile.events), &order);
            text::parallel::write(&mut page, &profile, between, &order);
        }
        Grouping::Program | Grouping::Cgroup | Grouping::Process | Grouping::Thread => {
            return output::write(file, |out| {
                let mut sections =
                    Sections { options, style, page, out, any_shown: false, refusal: None };
                match options.by {
                    Grouping::Program | Grouping::Cgroup => sections.by_program(source)?,
                    Grouping::Process => sections.by_process(source)?,
                    _ => sections.by_thread(source)?,
                }
                sections.finish()
            });
        }
    }
    output::write_text(file, &page.take())
}

/// The chosen view for each of several sets of threads, written as the sets are read.
struct Sections<'a> {
    options: &'a Options,
    style: Style,
    /// What is yet to be written. The header waits here, in case no set has the view.
    page: Page,
    out: &'a mut dyn Write,
    any_shown: bool,
    refusal: Option<text::Error>,
}

impl Sections<'_> {
    /// Below a table of more programs or processes than this, not each gets a section.
    const FEW: usize = 3;

    fn by_program(&mut self, source: &Source) -> Result<()> {
        let (profile, processes) = self.overview(source, text::processes::programs)?;
        let shown = if self.wants_all() { usize::MAX } else { Self::FEW };
        let programs = processes.programs.iter().take(shown);
        let places: HashMap<&str, usize> = programs.map(|it| it.name.as_str()).zip(0..).collect();
        let place_of = |it: &Process| Some((it.id, *places.get(it.program.as_str())?));
        let place_of_process: HashMap<_, _> = processes.all.iter().filter_map(place_of).collect();
        let mut builders: Vec<_> = places.keys().map(|_| self.builder()).collect();
        source.for_each_thread(|_, thread| {
            if let Some(&place) = place_of_process.get(&(thread.node, thread.context)) {
                builders[place].add(&thread);
            }
        })?;
        for (program, builder) in processes.programs.iter().zip(builders) {
            self.section(&program.name, &profile, &builder.finish())?;
        }
        let noun = processes.noun();
        self.hint(&format!("`--{noun} NAME`, without `--by`, shows more of one {noun}."));
        Ok(())
    }

    fn by_process(&mut self, source: &mut Source) -> Result<()> {
        let (_, processes) = self.overview(source, text::processes::tree)?;
        let all = self.wants_all() || processes.all.len() <= Self::FEW;
        let shown = processes.all.iter().filter(|process| all || process.has_functions);
        let shown: HashSet<_> = shown.map(|process| process.id).collect();
        let id = |thread: &Thread| (thread.node, thread.context);
        if !shown.is_empty() {
            source.survey()?;
            source.for_each_part(|part| {
                let mut sets = part
                    .threads
                    .chunk_by(|a, b| id(a) == id(b))
                    .filter(|set| shown.contains(&id(&set[0])));
                sets.try_for_each(|threads| self.threads(&part, threads))
            })?;
        }
        if shown.len() < processes.all.len() {
            self.hint("`--pid P` shows the functions of one process.");
        }
        Ok(())
    }

    fn by_thread(&mut self, source: &mut Source) -> Result<()> {
        text::header::run(&mut self.page, &source.survey()?);
        source.for_each_part(|part| {
            part.threads.chunks(1).try_for_each(|thread| self.threads(&part, thread))
        })
    }

    /// Reads the processes and, unless a view was chosen, shows them with `table`.
    fn overview(
        &mut self,
        source: &Source,
        table: fn(&mut Page, &Profile, &Processes, &Order),
    ) -> Result<(Profile, Processes)> {
        let mut builder = ProcessesBuilder::default();
        builder.by_cgroup = self.options.by == Grouping::Cgroup;
        let profile = source.for_each_thread(|run, thread| builder.add(&run.events, &thread))?;
        let processes = builder.finish(&profile.events);
        text::header::run(&mut self.page, &profile);
        if self.options.view.chosen() == View::Flat {
            table(&mut self.page, &profile, &processes, &self.options.rows.order(false));
        }
        Ok((profile, processes))
    }

    fn wants_all(&self) -> bool {
        self.options.rows.wants_all() || self.options.view.chosen() != View::Flat
    }

    fn builder(&self) -> TotalsBuilder {
        self.options.builder(&self.options.view.chosen())
    }

    fn threads(&mut self, part: &Profile, threads: &[Thread]) -> Result<()> {
        let mut builder = self.builder();
        for thread in threads {
            builder.add(thread);
        }
        self.section(&thread_label(&threads[0]), part, &builder.finish())
    }

    /// A set that lacks the view, as by never running the function, is passed over.
    fn section(&mut self, title: &str, profile: &Profile, totals: &Totals) -> Result<()> {
        let mut section = Page::new(self.style);
        Report::heading(&mut section, title);
        let (view, order) = self.options.layout(profile, totals);
        match (Report { profile, totals, order: &order }).write(&mut section, &view) {
            Ok(()) => {
                self.any_shown = true;
                write!(self.out, "{}{}", self.page.take(), section.take())?;
            }
            Err(error) => self.refusal = Some(error),
        }
        Ok(())
    }

    fn hint(&mut self, text: &str) {
        self.page.blank();
        self.page.paragraph(text);
    }

    fn finish(mut self) -> Result<()> {
        match self.refusal.filter(|_| !self.any_shown) {
            Some(error) => Err(error.into()),
            None => Ok(self.out.write_all(self.page.take().as_bytes())?),
        }
    }
}
