//! Opens an output directory, with the user's choice of threads and a progress bar.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ktau_analysis::history::{Moment, Window, local_time};
use ktau_analysis::load::{Selection, Source};
use ktau_core::units::counted;
use ktau_launch::options::duration;

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing threads")]
pub struct Threads {
    /// Only these ranks (the N of profile.N.C.T)
    #[arg(long, alias = "node", value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Only these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only processes of this program; * and ? are wildcards
    #[arg(long, value_name = "NAME")]
    program: Vec<String>,
    /// Only threads in or below this cgroup: its path, or one name in that; * and ? are wildcards
    #[arg(long, value_name = "PATH|NAME")]
    cgroup: Vec<String>,
    /// Only threads with this id or name; * and ? are wildcards
    #[arg(long, value_name = "TID|NAME")]
    thread: Vec<String>,
}

impl Threads {
    pub fn selection(&self) -> Selection {
        Selection {
            nodes: self.rank.clone(),
            pids: self.pid.clone(),
            threads: self.thread.clone(),
            programs: self.program.clone(),
            cgroups: self.cgroup.clone(),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing a window of a history")]
pub struct Times {
    /// From this time of day, date and time, or length from the start
    #[arg(long, value_name = "T")]
    from: Option<Moment>,
    /// Up to this one
    #[arg(long, value_name = "T")]
    to: Option<Moment>,
    /// The last so long of it, such as 5m
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with_all = ["from", "to"])]
    last: Option<Duration>,
}

impl Times {
    pub fn window(&self) -> Window {
        let last_ns = self.last.map(|last| last.as_nanos() as u64);
        Window { from: self.from.clone(), to: self.to.clone(), last_ns }
    }
}

/// Says which intervals a window has come to hold.
pub fn narrow(source: &mut Source, window: &Window) -> Result<()> {
    if *window == Window::default() {
        return Ok(());
    }
    source.narrow(window)?;
    if let Some(history) = source.history() {
        let [from, to] = [history.unix_ns().start, history.unix_ns().end].map(local_time);
        let intervals = counted(history.intervals().len() as u64, "interval");
        output::complain(&format!("the window holds {intervals}, from {from} to {to}"));
    }
    Ok(())
}

pub fn open(dir: &Path, threads: &Threads, window: &Window) -> Result<Source> {
    /// Reading that ends sooner than this shows no bar.
    const TIMEOUT: Duration = Duration::from_millis(300);

    let mut source = Source::open(dir)?;
    source.selection = threads.selection();
    narrow(&mut source, window)?;
    let style = ProgressStyle::with_template("reading {wide_bar} {pos}/{len}, {eta} left")?;
    let bar = ProgressBar::hidden().with_style(style);
    let opened = Instant::now();
    // A second pass writes as it reads, and a bar would run through that output.
    source.progress = Box::new(move |done, total| {
        if done == total {
            bar.finish_and_clear();
        } else if !bar.is_finished() && opened.elapsed() > TIMEOUT {
            if bar.length().is_none() {
                bar.set_length(total as u64);
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.set_position(done as u64);
        }
    });
    Ok(source)
}
