//! `ktau report`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use ktau_analysis::caveats;
use ktau_analysis::export::csv::CsvWriter;
use ktau_analysis::export::json::JsonWriter;
use ktau_analysis::export::{folded, pprof};
use ktau_analysis::history::Window;
use ktau_analysis::html::HtmlReport;
use ktau_analysis::load::{self, Source};
use ktau_analysis::totals::{Totals, TotalsBuilder};

use crate::{captures, input, output, replay, text_report};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ktau report prof --sort SYSCALL --top 10    which functions spend most in system calls?
  ktau report prof --tail handle              why were the slowest calls slow?
  ktau report prof --waits                    what was waited for, and who held it up?
  ktau report prof --by rank                  which MPI rank holds the others up?
  ktau report prof --by program               which programs of a build take the time?
  ktau report prof --from 03:10 --to 03:15    what happened then, in a --history?
  ktau report prof -o report.html")]
pub struct Options {
    /// An output directory of ktau or TAU, or a tauprofile.xml or .ppk
    #[arg(default_value = "ktau-out")]
    dir: PathBuf,
    /// What to write [default: what the name of the output file ends in, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave the call paths out of JSON
    #[arg(long)]
    no_paths: bool,
    /// What happened around each call or wait that fired a --trigger, as text or for Perfetto
    #[arg(long)]
    triggers: bool,
    #[command(flatten)]
    text: text_report::Options,
    #[command(flatten)]
    threads: input::Threads,
    #[command(flatten)]
    times: input::Times,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Tables for the terminal
    Text,
    /// Everything that was recorded, thread by thread
    Json,
    /// A row for each function of each thread
    Csv,
    /// One page that works offline: flame graph, table and heat map
    Html,
    /// Stacks in nanoseconds, for flame graph tools
    Folded,
    /// For `go tool pprof`
    Pprof,
    /// The trace of `ktaud --trace` or the captures of `--trigger`, for ui.perfetto.dev
    Perfetto,
}

impl Format {
    /// The format that a file's name stands for.
    fn of_file(file: &Path) -> Option<Self> {
        let name = file.file_name()?.to_str()?.to_lowercase();
        match name.rsplit_once('.')?.1 {
            "htm" => Some(Self::Html),
            "gz" if name.ends_with(".pb.gz") => Some(Self::Pprof),
            "pftrace" | "perfetto-trace" => Some(Self::Perfetto),
            extension => clap::ValueEnum::from_str(extension, false).ok(),
        }
    }

    /// A name for the file, if the format would only garble a terminal.
    fn file_needed(self) -> Option<&'static str> {
        match self {
            Self::Html => Some("report.html"),
            Self::Pprof => Some("profile.pb.gz"),
            Self::Perfetto => Some("run.pftrace"),
            Self::Text | Self::Json | Self::Csv | Self::Folded => None,
        }
    }
}

fn is_picture(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    ["svg", "png", "pdf"].iter().any(|picture| extension.eq_ignore_ascii_case(picture))
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let file = options.output.as_deref();
    let format = options.format.or_else(|| Format::of_file(file?)).unwrap_or(Format::Text);
    if format != Format::Text && options.text != text_report::Options::default() {
        bail!(
            "views, sorting and function filters apply to text only; leave them out, or ask for \
             `--format text`"
        );
    }
    let has_other_view = options.text != text_report::Options::default();
    if options.triggers && (has_other_view || ![Format::Text, Format::Perfetto].contains(&format)) {
        bail!(
            "--triggers is a view of its own, as text or for Perfetto; leave out the other view or format"
        );
    }
    if let Some(example) = format.file_needed()
        && file.is_none()
        && io::stdout().is_terminal()
    {
        bail!("this format is not for a terminal; name a file, as in `-o {example}`");
    }
    if options.format.is_none() && file.is_some_and(is_picture) {
        output::complain(
            "warning: this file gets text, since ktau draws no pictures. For a flame graph, use \
             `-o report.html`, or give `--format folded` to a flame graph tool",
        );
    }
    let window = options.times.window();
    let open = || input::open(&options.dir, &options.threads, &window);
    let totals = |source: &Source| Totals::read(source, TotalsBuilder::default());
    match format {
        Format::Text if options.triggers => {
            captures::text(&options.dir, &options.threads.selection(), &window, file)?;
        }
        Format::Text => text_report::write(&mut open()?, &options.text, file)?,
        Format::Json => {
            let mut source = open()?;
            let overview = source.survey()?;
            output::write(file, |out| {
                let mut json = JsonWriter::begin(out, &overview, !options.no_paths)?;
                source.for_each_part(|part| anyhow::Ok(json.part(&part)?))?;
                Ok(json.end()?)
            })?;
        }
        Format::Csv => {
            let mut source = open()?;
            let overview = source.survey()?;
            output::warn_of_losses(&overview);
            output::write(file, |out| {
                let mut csv = CsvWriter::begin(out, &overview)?;
                source.for_each_part(|part| anyhow::Ok(csv.part(&part)?))?;
                Ok(csv.end()?)
            })?;
        }
        Format::Html => {
            let report = HtmlReport::read(&open()?)?;
            output::write(file, |out| Ok(report.write(out)?))?;
        }
        Format::Folded => {
            let (profile, totals) = totals(&open()?)?;
            output::warn_of_losses(&profile);
            for note in caveats::of_functions(&profile, &totals) {
                output::complain(&note);
            }
            output::write(file, |out| Ok(folded::write(out, &profile, &totals.tree)?))?;
        }
        Format::Perfetto if options.triggers || captures::exist(&options.dir) => {
            captures::perfetto(&options.dir, &options.threads.selection(), &window, file)?;
        }
        Format::Perfetto if window != Window::default() => {
            return Err(load::Error::NoHistory.into());
        }
        Format::Perfetto => replay::perfetto(&options.dir, &options.threads.selection(), file)?,
        Format::Pprof => {
            let (profile, totals) = totals(&open()?)?;
            output::write(file, |out| Ok(pprof::write(out, &profile, &totals)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
