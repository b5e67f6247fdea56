//! `ktau diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ktau_analysis::diff::Diff;
use ktau_analysis::history::{Moment, Window};
use ktau_analysis::load::Source;
use ktau_analysis::overview::OverviewBuilder;
use ktau_analysis::text::{self, Page};
use ktau_analysis::totals::{Totals, TotalsBuilder};
use ktau_core::model::library_frames::Frames;

use crate::rows::Rows;
use crate::{input, output};

#[derive(clap::Args)]
pub struct Options {
    /// The output directory of the earlier run
    before: PathBuf,
    /// The output directory of the later run
    after: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    threads: input::Threads,
    #[command(flatten)]
    times: input::Times,
    /// Give the earlier run a window of its own, as when both are one history
    #[arg(long, value_name = "T")]
    before_from: Option<Moment>,
    /// The end of that window
    #[arg(long, value_name = "T")]
    before_to: Option<Moment>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// A history can be held against a run that is none, which the window then leaves whole.
fn sources(options: &Options) -> Result<[Source; 2]> {
    let (whole, window) = (Window::default(), options.times.window());
    let own =
        Window { from: options.before_from.clone(), to: options.before_to.clone(), last_ns: None };
    let mut before = input::open(&options.before, &options.threads, &own)?;
    let mut after = input::open(&options.after, &options.threads, &whole)?;
    let narrows_before = own == whole && before.history().is_some();
    if narrows_before {
        input::narrow(&mut before, &window)?;
    }
    if after.history().is_some() || !narrows_before {
        input::narrow(&mut after, &window)?;
    }
    Ok([before, after])
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let builder = |frames| TotalsBuilder::default().with_frames(frames);
    let [before, after] = sources(options)?;
    let file = options.output.as_deref();
    match options.format {
        Format::Text => {
            let mut page = Page::new(output::style(file));
            let read = |it| OverviewBuilder::new(builder(options.rows.frames()), 0).read(it);
            let runs = [read(&before)?, read(&after)?];
            text::diff::write(&mut page, runs, &options.rows.order(false));
            output::write_text(file, &page.take())?;
        }
        Format::Json => {
            ensure!(
                options.rows == Rows::default(),
                "JSON has every row; leave out the options for rows"
            );
            let read = |source| Totals::read(source, builder(Frames::All));
            let diff = Diff([read(&before)?, read(&after)?]);
            output::write(file, |out| Ok(diff.write_json(out)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
