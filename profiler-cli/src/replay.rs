//! `ktau replay`, and the export of traces.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ktau_analysis::export::perfetto::PerfettoWriter;
use ktau_analysis::load::{self, Selection, shown};
use ktau_analysis::trace::print::Printer;
use ktau_analysis::trace::replay::{WHOLE, replay, window_id};
use ktau_analysis::trace::{self, Findings, Trace};
use ktau_core::format::output::{self as files, Existing};
use ktau_core::model::profile::Profile;
use ktau_core::units;
use ktau_launch::options::ProfileOptions;

use crate::output;

/// A longer series takes several passes over the trace, so that it needs no more memory.
const WINDOWS_PER_PASS: u64 = 256;
const MOST_WINDOWS: u64 = 100_000;

#[derive(clap::Args)]
#[command(override_usage = "\
ktau replay [OPTIONS] [DIR] --output <OUT>
       ktau replay [OPTIONS] [DIR] --print")]
#[command(after_help = "\
Example:
  sudo ktaud --trace -- ./app
  ktau replay --from 1.5s --to 2s -o spike && ktau report spike")]
pub struct Options {
    /// An output directory of `ktaud --trace`
    #[arg(default_value = "ktau-out")]
    dir: PathBuf,
    /// Begin this long after the first traced event, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    from: Option<u64>,
    /// End this long after the first traced event
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    to: Option<u64>,
    /// Write a series, with a profile for each interval of this length, into OUT/00000 and so on
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    every: Option<u64>,
    /// Where to write the profile
    #[arg(short, long, value_name = "OUT", required_unless_present = "print")]
    output: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileOptions,
    /// Show the entries and exits instead
    #[arg(long, conflicts_with_all = ["output", "every", "overwrite", "layout", "slowest"])]
    print: bool,
    /// With --print, show at most this many calls of each function
    #[arg(long, value_name = "N", default_value_t = 100, conflicts_with = "output")]
    limit: u64,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (from_ns, to_ns) = (options.from.unwrap_or(0), options.to.unwrap_or(u64::MAX));
    ensure!(from_ns < to_ns, "the window is empty: give a --to that is later than --from");
    ensure!(options.every != Some(0), "give --every a time above zero, such as 1s");
    let mut traces = trace::open(&options.dir)?;
    for trace in &mut traces {
        let recorded = &mut trace.index.overview.run.slowest;
        *recorded = options.profile.slowest.unwrap_or(*recorded);
    }
    let zero_unix_ns = trace::zero_unix_ns(&traces);
    match &options.output {
        Some(dir) => Series { options, dir, zero_unix_ns, from_ns, to_ns }.write(&mut traces)?,
        None => output::write(None, |out| {
            let mut printer = Printer::new(out, zero_unix_ns, from_ns..to_ns, options.limit);
            for trace in &mut traces {
                let findings = printer.print(trace)?;
                complain_of(&trace.index.overview, &findings);
            }
            Ok(printer.finish()?)
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `ktau report --format perfetto`
pub fn perfetto(dir: &Path, selection: &Selection, file: Option<&Path>) -> Result<()> {
    let mut traces = trace::open(dir)?;
    let mut threads = traces.iter().flat_map(|trace| trace.index.threads.values());
    if !selection.is_all() && !threads.any(|thread| selection.allows_traced(thread)) {
        return Err(load::Error::NoThreadSelected.into());
    }
    let zero_unix_ns = trace::zero_unix_ns(&traces);
    output::write(file, |out| {
        let mut writer = PerfettoWriter::new(out, selection, zero_unix_ns);
        for trace in &mut traces {
            let findings = writer.write(trace)?;
            complain_of(&trace.index.overview, &findings);
        }
        Ok(writer.finish()?)
    })
}

fn complain_of(overview: &Profile, findings: &Findings) {
    let mut overview = overview.clone();
    overview.losses.extend(findings.losses());
    output::warn_of_losses(&overview);
    for warning in &findings.warnings {
        output::complain(warning);
    }
}

/// The windows that were asked for, which may be just one.
struct Series<'a> {
    options: &'a Options,
    dir: &'a Path,
    zero_unix_ns: u64,
    from_ns: u64,
    to_ns: u64,
}

impl Series<'_> {
    fn write(&self, traces: &mut [Trace<impl std::io::Read + std::io::Seek>]) -> Result<()> {
        let target = self.dir.canonicalize().ok();
        let holds =
            |path: &Path| path.canonicalize().is_ok_and(|it| it.parent() == target.as_deref());
        if self.options.every.is_none() && traces.iter().any(|trace| holds(trace.path())) {
            bail!("{} holds the trace itself; name another directory with -o", shown(self.dir));
        }
        let style = ProgressStyle::with_template("replaying {wide_bar} {percent}%, {eta} left")?;
        let (mut windows, mut events, mut length_ns) = (0, 0, 0);
        for (collector, trace) in traces.iter_mut().enumerate() {
            let mut first = 0;
            loop {
                let bar = ProgressBar::new(trace.index.bytes).with_style(style.clone());
                let progress = |bytes| bar.set_position(bytes);
                let (profiles, findings) =
                    replay(trace, &self.edges(first), self.zero_unix_ns, progress)?;
                bar.finish_and_clear();
                let end_ns = trace.index.since(self.zero_unix_ns, findings.end_ns);
                if first == 0 {
                    complain_of(&trace.index.overview, &findings);
                    (events, length_ns) = (events + findings.records, length_ns.max(end_ns));
                }
                let count = self.count(end_ns)?;
                for (nth, profile) in (first..count).zip(profiles) {
                    self.write_window(nth, collector, profile)?;
                }
                (windows, first) = (windows.max(count), first + WINDOWS_PER_PASS);
                if first >= count {
                    break;
                }
            }
        }
        let length = units::duration(length_ns);
        ensure!(windows > 0, "the trace is only {length} long; give an earlier --from");
        output::complain(&format!(
            "replayed {} over {length}, and wrote {} to {}",
            units::counted(events, "event"),
            units::counted(windows, "profile"),
            shown(self.dir)
        ));
        Ok(())
    }

    /// How many windows begin before `end_ns`.
    fn count(&self, end_ns: u64) -> Result<u64> {
        let length_ns = end_ns.min(self.to_ns).saturating_sub(self.from_ns);
        let count = length_ns.div_ceil(self.options.every.unwrap_or(u64::MAX));
        ensure!(
            count <= MOST_WINDOWS,
            "that would be {count} profiles; give a longer --every, or narrow --from and --to"
        );
        Ok(count)
    }

    /// When window `nth` begins.
    fn start_ns(&self, nth: u64) -> u64 {
        let offset_ns = nth.saturating_mul(self.options.every.unwrap_or(u64::MAX));
        self.from_ns.saturating_add(offset_ns).min(self.to_ns)
    }

    /// The edges of the windows of one pass, in Unix time.
    fn edges(&self, first: u64) -> Vec<u64> {
        if let Options { from: None, to: None, every: None, .. } = self.options {
            return WHOLE.into();
        }
        let unix_ns = |nth| self.zero_unix_ns.saturating_add(self.start_ns(nth));
        let mut edges: Vec<u64> = (first..=first + WINDOWS_PER_PASS).map(unix_ns).collect();
        edges.dedup();
        edges
    }

    fn write_window(&self, nth: u64, collector: usize, mut profile: Profile) -> Result<()> {
        let is_series = self.options.every.is_some();
        let dir = if is_series { self.dir.join(format!("{nth:05}")) } else { self.dir.into() };
        profile.run.id = window_id(&profile.run.id, self.start_ns(nth), self.start_ns(nth + 1));
        let existing =
            if self.options.profile.overwrite { Existing::Overwrite } else { Existing::Refuse };
        files::prepare(&dir, &profile.run.id, existing)?;
        files::write_record(&dir, &collector.to_string(), &profile)?;
        Ok(files::write_tau(&dir, &profile, &self.options.profile.tau())?)
    }
}
