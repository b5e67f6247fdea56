//! What `--mpi` and `--openmp` add.

use std::process::Command;

use ktau_tests::{CHECKOUT, Lab, Process, Report, built};

use crate::figures::Figures;
use crate::table::Table;

const MPIRUN: &str = "--allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader \
    --mca pml ob1 --mca oob_tcp_if_include lo";
const BOTH: &[&str] = &["--mpi", "--openmp"];
/// The workload's rounds times their batches.
const CALLS: u64 = 200 * 2000;
const STEPS: u64 = 40 * 30;

/// A way to run the workload.
#[derive(Clone, Copy)]
struct Job {
    task: &'static str,
    ranks: u64,
    threads: u64,
    /// Of the collective, and of the construct in each thread.
    calls: u64,
}

pub fn measure(lab: &Lab, table: &mut Table) {
    let source = format!("{CHECKOUT}/tests/parallel/bench.c");
    let options = ["-O2", "-g", "-fopenmp", &source, "-o", &lab.path("hybrid")];
    Process::run(Command::new("mpicc").args(options)).success();

    let calls = Job { task: "calls", ranks: 1, threads: 2, calls: CALLS };
    let [bare, plain, wrapped] = calls.best(lab, [None, Some(&["--no-stacks"]), Some(BOTH)]);
    let added = |name: &str| wrapped[name] - plain[name];
    for (name, title) in [
        ("blocking", "MPI_Send or MPI_Recv"),
        ("nonblocking", "MPI_Irecv, MPI_Isend or MPI_Waitall"),
        ("other_communicator", "the same on another communicator"),
        ("collective", "MPI_Allreduce"),
    ] {
        table.goal(&format!("Added by `--mpi` to {title}, in ns"), added(name), 100.0);
    }
    let title = "each of two threads in a parallel construct, in ns";
    table.goal(&format!("Added by `--openmp` to {title}"), added("construct"), 150.0);
    table.note(&format!("Added by ktaud alone to {title}"), plain["construct"] - bare["construct"]);

    for (ranks, threads, title) in [(1, 2, "one rank of two threads"), (2, 1, "two ranks")] {
        let solver = Job { task: "solver", ranks, threads, calls: STEPS };
        let [bare, again, wrapped] = solver.best(lab, [None, None, Some(BOTH)]);
        let slowdown = |figures: &Figures| 100.0 * (figures["step"] / bare["step"] - 1.0);
        let name = format!("An MPI and OpenMP solver on {title}");
        table.goal(&format!("{name}: slowdown with both options, in %"), slowdown(&wrapped), 1.0);
        table.note(&format!("{name}: by nothing, which shows the noise, in %"), slowdown(&again));
    }
}

impl Job {
    /// For each set of options to `ktau run`, or for none at all, in turns.
    fn best<const N: usize>(self, lab: &Lab, ways: [Option<&[&str]>; N]) -> [Figures; N] {
        let mut best = ways.map(|_| Figures::default());
        for _ in 0..Figures::RUNS {
            for (best, options) in best.iter_mut().zip(ways) {
                *best = std::mem::take(best).lowest(self.run(lab, options));
            }
        }
        best
    }

    fn run(self, lab: &Lab, options: Option<&[&str]>) -> Figures {
        let mut job = Command::new("mpirun");
        job.args(MPIRUN.split_whitespace()).args(["-np", &self.ranks.to_string()]);
        job.env("OMP_NUM_THREADS", self.threads.to_string()).current_dir(lab.directory());
        let node = options.map(|_| lab.serve("parallel.socket", &[], &[]));
        if let (Some(options), Some(node)) = (options, &node) {
            job.arg(built("ktau")).args(["run", "--overwrite", "-o", "parallel"]).args(options);
            job.args(["--socket", &node.socket, "--"]);
        }
        let figures = Figures::once(job.args(["./hybrid", self.task]));
        if options == Some(BOTH) {
            let report = Report::read(&lab.directory().join("parallel"));
            assert!(report.threads.iter().all(|it| it.total.user_ns.is_some()), "ktaud took part");
            let calls = |start: &str| {
                let functions = report.threads.iter().flat_map(|thread| &thread.functions);
                functions.filter(|it| it.name.starts_with(start)).map(|it| it.calls).sum::<u64>()
            };
            let expected = [1, self.threads].map(|threads| self.calls * self.ranks * threads);
            assert_eq!(["MPI_Allreduce", "omp parallel"].map(calls), expected, "all are recorded");
        }
        figures
    }
}
