//! `ktau diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ktau_analysis::diff::Diff;
use ktau_analysis::text::{self, Page};
use ktau_analysis::totals::{Totals, TotalsBuilder};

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
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let read = |dir| {
        anyhow::Ok(Totals::read(&input::open(dir, &options.threads)?, TotalsBuilder::default())?)
    };
    let diff = Diff([read(&options.before)?, read(&options.after)?]);
    let file = options.output.as_deref();
    match options.format {
        Format::Text => {
            let mut page = Page::new(output::style(file));
            text::diff::write(&mut page, &diff, &options.rows.order(false));
            output::write_text(file, &page.take())?;
        }
        Format::Json => {
            ensure!(
                options.rows == Rows::default(),
                "JSON has every row; leave out the options for rows"
            );
            output::write(file, |out| Ok(diff.write_json(out)?))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
