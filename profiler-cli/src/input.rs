//! Opens an output directory, with the user's choice of threads and a progress bar.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ktau_analysis::load::{Selection, Source};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing threads")]
pub struct Threads {
    /// Only these ranks (the N of profile.N.C.T)
    #[arg(long, alias = "node", value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Only these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only threads with this id or name; * and ? are wildcards
    #[arg(long, value_name = "TID|NAME")]
    thread: Vec<String>,
}

impl Threads {
    pub fn selection(&self) -> Selection {
        Selection { nodes: self.rank.clone(), pids: self.pid.clone(), threads: self.thread.clone() }
    }
}

pub fn open(dir: &Path, threads: &Threads) -> Result<Source> {
    /// Reading that ends sooner than this shows no bar.
    const PATIENCE: Duration = Duration::from_millis(300);

    let mut source = Source::open(dir)?;
    source.selection = threads.selection();
    let style = ProgressStyle::with_template("reading {wide_bar} {pos}/{len}, {eta} left")?;
    let bar = ProgressBar::hidden().with_style(style);
    let opened = Instant::now();
    // A second pass writes as it reads, and a bar would run through that output.
    source.progress = Box::new(move |done, total| {
        if done == total {
            bar.finish_and_clear();
        } else if !bar.is_finished() && opened.elapsed() > PATIENCE {
            if bar.length().is_none() {
                bar.set_length(total as u64);
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.set_position(done as u64);
        }
    });
    Ok(source)
}
