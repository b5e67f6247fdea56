//! `ktau check`

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use ktau_analysis::check::{Budget, Verdict, check, parse_budgets};
use ktau_analysis::load::shown;
use ktau_analysis::totals::{Totals, TotalsBuilder};

use crate::{input, output};

/// The exit status when a budget could not be judged, whatever the reason.
pub const UNKNOWN: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "\
Metrics:
  counts     syscalls, faults, minor_faults, major_faults, switches, irqs, softirqs, signals,
             calls, errors, counter:NAME, GROUP.calls, GROUP:ROUTINE.calls
  times      wall, user, kernel, blocked, preempted, GROUP.time, GROUP:ROUTINE.time
  latencies  p50, p90, p99, p999, max
Counts and times are sums over all calls, with callees. Add /call to limit the mean of a call,
as in syscalls/call=2.
GROUP is SYSCALL, IRQ, BH, SCHED, EXCEPT, SIGNAL, SOCKET, TCP, ICMP or KERNEL.

Example:
  sudo ktaud -- ./app
  ktau check --function handle --max SYSCALL:fsync.calls=0 --max p99=2ms

A file of budgets:
  [[budget]]
  function = \"handle\"
  max = { syscalls = 0, p99 = \"2ms\" }

Exit status: 0 within budget, 1 over it, 2 could not measure.")]
pub struct Options {
    /// An output directory of ktau or TAU
    #[arg(default_value = "ktau-out")]
    dir: PathBuf,
    /// A function to hold to all of the limits; repeat it for several
    #[arg(long, value_name = "F", requires = "max", required_unless_present = "budgets")]
    function: Vec<String>,
    /// A limit, such as syscalls=0, wall/call=50us or p99=2ms
    #[arg(long, value_name = "METRIC=AMOUNT", requires = "function", value_parser = pair)]
    max: Vec<(String, String)>,
    /// What to forgive once, such as faults=20. calls=N leaves the N slowest out of latencies
    #[arg(long, value_name = "METRIC=AMOUNT", requires = "function", value_parser = pair)]
    warm_up: Vec<(String, String)>,
    /// Leave the function's callees out of counts and times
    #[arg(long = "self", requires = "function")]
    own_only: bool,
    /// A TOML file of budgets
    #[arg(long, alias = "budget", value_name = "FILE")]
    budgets: Option<PathBuf>,
    #[command(flatten)]
    threads: input::Threads,
    #[command(flatten)]
    times: input::Times,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (metric, amount) = text.split_once('=').ok_or("write METRIC=AMOUNT, as in syscalls=0")?;
    if amount.contains('=') {
        return Err("give one METRIC=AMOUNT, and repeat the option for each further one");
    }
    Ok((metric.to_owned(), amount.to_owned()))
}

fn budgets(options: &Options) -> Result<Vec<Budget>> {
    let mut budgets = Vec::new();
    if let Some(path) = &options.budgets {
        let bytes = fs::read(path)
            .with_context(|| format!("cannot read the budget file {}", shown(path)))?;
        budgets = parse_budgets(&bytes).map_err(|error| anyhow!("{}:{error}", shown(path)))?;
    }
    let mut limits = Budget { own_only: options.own_only, ..Budget::default() };
    for (index, (metric, most)) in options.max.iter().enumerate() {
        ensure!(
            !options.max[..index].iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(metric)),
            "--max limits {} twice, and every limit applies to every --function. For different limits, use --budgets FILE",
            ktau_core::text::printable(metric)
        );
        limits.add_limit(metric, most).map_err(|error| anyhow!("--max: {error}"))?;
    }
    for (metric, amount) in &options.warm_up {
        limits.add_warm_up(metric, amount).map_err(|error| anyhow!("--warm-up: {error}"))?;
    }
    budgets.extend(
        options.function.iter().map(|name| Budget { function: name.clone(), ..limits.clone() }),
    );
    Ok(budgets)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let budgets = budgets(options)?;
    let source = input::open(&options.dir, &options.threads, &options.times.window())?;
    let (profile, totals) = Totals::read(&source, TotalsBuilder::default())?;
    let findings: Vec<_> =
        budgets.iter().flat_map(|budget| check(&profile, &totals, budget)).collect();
    output::write(None, |out| {
        Ok(findings.iter().try_for_each(|finding| writeln!(out, "{finding}"))?)
    })?;
    Ok(ExitCode::from(match findings.iter().map(|finding| finding.verdict).max() {
        Some(Verdict::Within) => 0,
        Some(Verdict::Over) => 1,
        Some(Verdict::Unknown) | None => UNKNOWN,
    }))
}
