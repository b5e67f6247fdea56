//! `ktau report`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ktau_analysis::export::json::JsonWriter;

use crate::{input, output};

#[derive(clap::Args)]
pub struct Options {
    /// An output directory of ktau or TAU
    #[arg(default_value = "ktau-out")]
    dir: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Json)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave the call paths out of JSON
    #[arg(long)]
    no_paths: bool,
    #[command(flatten)]
    threads: input::Threads,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Everything that was recorded, thread by thread
    Json,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut source = input::open(&options.dir, &options.threads)?;
    let file = options.output.as_deref();
    match options.format {
        Format::Json => {
            let overview = source.survey()?;
            output::write(file, |out| {
                let mut json = JsonWriter::begin(out, &overview, !options.no_paths)?;
                source.for_each_part(|part| anyhow::Ok(json.part(&part)?))?;
                Ok(json.end()?)
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
