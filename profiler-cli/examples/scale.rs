//! Generates the output directories of large MPI jobs, and measures `ktau report` on them.
//!
//! ```text
//! cargo build --release -p ktau-cli --bins --examples
//! target/release/examples/scale /tmp/scale 1000 10000
//! ```

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use ktau_core::Kind;
use ktau_core::format::output::{self, Existing};
use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, KernelSpan};

const PHASES: u64 = 10;
/// With the phase itself, 20 call paths each.
const KERNELS_PER_PHASE: u64 = 19;
const RANKS_PER_HOST: u32 = 64;

#[derive(Parser)]
struct Options {
    /// Where the jobs go. They are kept, and generated only once
    dir: PathBuf,
    /// The sizes of the jobs
    #[arg(default_values_t = [1000, 10_000])]
    ranks: Vec<u32>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let ktau =
        std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.join("ktau");
    println!("{:>7} {:>8} {:>8} {:>8}  report", "ranks", "seconds", "on CPU", "peak MB");
    for ranks in options.ranks {
        let dir = options.dir.join(ranks.to_string());
        generate(&dir, ranks)?;
        let planted = format!("Rank {} on", ranks / 3);
        let views = [
            ("", "kernel_9_0"),
            ("--stats", "self mean"),
            ("--noise", "kworker"),
            ("--by=rank", &planted),
            ("--by=rank", "Who sent most to whom"),
            ("--format=html", &planted),
        ];
        for (view, expected) in views {
            let ([seconds, on_cpu, megabytes], text) =
                measure(Command::new(&ktau).arg("report").arg(&dir).args(view.split_whitespace()))?;
            ensure!(text.contains(expected), "`{expected}` is missing from:\n{text}");
            println!("{ranks:>7} {seconds:>8.2} {on_cpu:>8.2} {megabytes:>8.0}  {view}");
        }
    }
    Ok(())
}

/// The wall time, CPU time and peak memory, and the output of a command.
fn measure(command: &Command) -> Result<([f64; 3], String)> {
    let mut timed = Command::new("/usr/bin/time");
    timed.arg("--format=%U %S %M").arg(command.get_program()).args(command.get_args());
    let start = Instant::now();
    let output = timed.output().context("cannot run GNU time; install the package `time`")?;
    let (seconds, messages) = (start.elapsed().as_secs_f64(), String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), "{messages}");
    let figures = messages.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [user, system, kibibytes] = figures[..] else { bail!("GNU time printed {messages:?}") };
    Ok(([seconds, user + system, kibibytes * 1024.0 / 1e6], String::from_utf8(output.stdout)?))
}

fn generate(dir: &Path, ranks: u32) -> Result<()> {
    let id = format!("generated-with-messages-{ranks}");
    output::prepare(dir, &id, Existing::Refuse)?;
    for rank in output::record_paths(dir)?.len() as u32..ranks {
        output::write_record(
            dir,
            &format!("rank{rank}"),
            &profile(&id, (rank, ranks), rank == ranks / 3),
        )?;
    }
    Ok(())
}

/// Every path is a function of its own, with six kinds of kernel event and a spread of durations.
/// Each rank has 26 neighbours.
fn profile(id: &str, (rank, ranks): (u32, u32), noisy: bool) -> Profile {
    let mut fixture = Fixture::new(id);
    fixture.profile.run.host = format!("node{}", rank / RANKS_PER_HOST);
    for phase in 0..PHASES {
        let caller = format!("phase_{phase}");
        fixture.calls(&[&caller], 100, 2000, &[]);
        for kernel in 0..KERNELS_PER_PHASE {
            let jitter = (u64::from(rank) * 7919 + phase * 104_729 + kernel * 1_299_709) % 1000;
            let mut spans = vec![
                KernelSpan::syscall(
                    ["read", "write", "poll"][kernel as usize % 3],
                    2,
                    1500 + jitter,
                ),
                KernelSpan::blocked_in("poll", 9000 + jitter),
                KernelSpan::new(Kind::Vector, "local_timer", 1, 800),
                KernelSpan::new(Kind::Softirq, "RCU", 1, 300),
                KernelSpan::new(Kind::MinorFault, "minor_fault", 1, 700),
                KernelSpan::preempted_by(
                    &format!("kworker/{}:1", rank % RANKS_PER_HOST),
                    100 + rank,
                    jitter,
                ),
            ];
            if noisy && (phase, kernel) == (4, 2) {
                spans.push(KernelSpan::preempted_by("backup", 77, 5_000_000));
            }
            for segment in 10..15 {
                let user_ns = (phase + 1) * 20_000 * segment / (kernel + 1) + jitter;
                fixture.calls(&[&caller, &format!("kernel_{phase}_{kernel}")], 20, user_ns, &spans);
            }
        }
    }
    let thread = fixture.end_thread(rank);
    thread.rank = Some(rank);
    let before = thread.tree.nodes[2].own.clone();
    thread.mpi = Some(ktau_fixtures::halo_exchange((rank, ranks), &before, noisy));
    fixture.profile
}
