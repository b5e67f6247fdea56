//! What is measured of each of two builds that are compared. Lower is better in every figure.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ktau_tests::{Build, Ktaud, Lab, Process, shell, workload};

use crate::figures::Figures;
use crate::programs::{self, Program};
use crate::scopes::SCOPE_CALLS;
use crate::{daemon, kernel};

pub struct Case {
    pub name: &'static str,
    /// The figures that `measure` gives, each with what it is.
    pub figures: &'static [(&'static str, &'static str)],
    pub measure: fn(&Side, &Lab) -> Figures,
}

const SCOPE: (&str, &str) = ("scope", "a scope, ns");
const NAMED: (&str, &str) = ("named", "`ktau_start` and `ktau_stop`, ns");
const JOB: &[(&str, &str)] = &[("ms", "a job, ms")];

pub const CASES: &[Case] = &[
    Case {
        name: "scopes in Rust",
        figures: &[SCOPE],
        measure: |side, lab| side.scopes(lab, &[], &side.in_rust()),
    },
    Case {
        name: "scopes in C",
        figures: &[
            SCOPE,
            NAMED,
            ("paths", "a scope among 10,000 paths, ns"),
            ("unforeseen", "two scopes, one unexpected, ns"),
        ],
        measure: |side, lab| side.scopes(lab, &[], &side.in_c("bench_scopes", "plain")),
    },
    Case {
        name: "scopes through libktau.so",
        figures: &[SCOPE, NAMED],
        measure: |side, lab| side.scopes(lab, &[], &side.in_c("bench_shared", "plain")),
    },
    Case {
        name: "scopes on two threads",
        figures: &[SCOPE],
        measure: |side, lab| side.scopes(lab, &[], &side.in_c("bench_scopes", "threads")),
    },
    Case {
        name: "scopes with --slowest",
        figures: &[SCOPE],
        measure: |side, lab| side.scopes(lab, &["--slowest=10"], &side.in_rust()),
    },
    Case {
        name: "scopes with --trace",
        figures: &[SCOPE, ("ms", "replaying them all, ms")],
        measure: traced,
    },
    Case {
        name: "scopes after a system call",
        figures: &[("start", "a start, cycles")],
        measure: |side, lab| {
            let program = side.in_c("bench_scopes", "after_syscall");
            let run = side.ktaud(lab, &[]).launch(&program).finish().success();
            let figures = Figures::parse(&run.ktaud.stdout);
            Figures::from([("start", figures["noisy"] - figures["nothing"])])
        },
    },
    Case {
        name: "scopes without ktaud",
        figures: &[SCOPE, NAMED],
        measure: |side, lab| {
            Figures::once(side.in_c("bench_scopes", "plain").env("PROFILEDIR", lab.path("out")))
        },
    },
    Case {
        name: "dormant scopes in Rust",
        figures: &[("scope", "a call with a scope, ns")],
        measure: |side, _| Figures::once(&side.in_rust()),
    },
    Case {
        name: "dormant scopes through libktau.so",
        figures: &[("scope", "a call with a scope, ns"), NAMED],
        measure: |side, _| Figures::once(&side.in_c("bench_shared", "plain")),
    },
    Case {
        name: "kernel",
        figures: &[
            ("null_call", "added to a system call, ns"),
            ("socket_read", "added to a read on a socket, ns"),
            ("fault", "added to a page fault, ns"),
            ("switch", "added to a context switch, ns"),
            ("untraced", "added to another process's system call, ns"),
        ],
        measure: in_the_kernel,
    },
    Case {
        name: "probes",
        figures: &[("probed_call", "a probed call, ns")],
        measure: |side, lab| {
            let ktaud = side.ktaud(lab, &["--probe", "probed"]);
            let run = ktaud.launch(&workload("bench_kernel", &["probes"])).finish().success();
            assert_eq!(run.report.function("probed").calls, 101 * 200, "every call is recorded");
            Figures::parse(&run.ktaud.stdout)
        },
    },
    Case {
        name: "program: Redis",
        figures: JOB,
        measure: |side, lab| side.jobs(lab, programs::redis(lab)),
    },
    Case {
        name: "program: a compile",
        figures: JOB,
        measure: |side, lab| side.jobs(lab, programs::compile(lab)),
    },
    Case {
        name: "program: an MPI solver",
        figures: JOB,
        measure: |side, lab| side.jobs(lab, programs::solver(lab)),
    },
    Case {
        name: "daemon",
        figures: &[("ms", "`ktaud -- true`, ms")],
        measure: |side, lab| {
            let ktaud = side.ktaud(lab, &[]);
            in_ms(&Figures::timed(|| {
                ktaud.launch(&Command::new("true")).process.finish().success()
            }))
        },
    },
    Case {
        name: "daemon at 100 threads",
        figures: &[
            ("cpu_percent", "% of a core, with a snapshot a second"),
            ("resident_mb", "resident, MB"),
            ("with_maps_mb", "its own memory and the eBPF maps, MB"),
        ],
        measure: |side, lab| {
            daemon::at_100_threads(side.ktaud(lab, &["--interval=1s"]), Duration::from_millis(1500))
        },
    },
];

/// One of the two builds.
pub struct Side {
    build: Build,
    /// A build without stacks or waits must not be held against one that records them.
    common_options: Vec<&'static str>,
    folder: PathBuf,
    compiled: RefCell<HashMap<&'static str, PathBuf>>,
}

impl Side {
    /// Its workloads are compiled into `lab`.
    pub fn new(build: Build, lab: &Lab) -> Self {
        let help = Process::run(Command::new(build.file("ktaud")).arg("--help")).success().stdout;
        let common_options =
            ["--no-stacks", "--no-waits"].into_iter().filter(|it| help.contains(it)).collect();
        Self { build, common_options, folder: lab.directory().into(), compiled: RefCell::default() }
    }

    fn ktaud(&self, lab: &Lab, options: &[&str]) -> Ktaud {
        lab.ktaud_of(&self.build, &[&self.common_options, options].concat())
    }

    fn in_rust(&self) -> Command {
        Command::new(self.build.file("examples/bench_scopes"))
    }

    fn in_c(&self, workload: &'static str, mode: &str) -> Command {
        let mut compiled = self.compiled.borrow_mut();
        let compile = || self.build.compile(workload, None, &self.folder);
        let mut command = Command::new(compiled.entry(workload).or_insert_with(compile));
        command.arg(mode);
        command
    }

    fn scopes(&self, lab: &Lab, options: &[&str], program: &Command) -> Figures {
        let run = self.ktaud(lab, options).launch(program).finish().success();
        assert_eq!(run.report.function("scope").calls, SCOPE_CALLS, "every call is recorded");
        Figures::parse(&run.ktaud.stdout)
    }

    fn jobs(&self, lab: &Lab, mut program: Program) -> Figures {
        let session = self.ktaud(lab, &[]).attach(&program.pids);
        let figures = Figures::best(&mut program.job);
        (program.check)(&session.detach().report);
        in_ms(&figures)
    }
}

fn in_ms(timed: &Figures) -> Figures {
    Figures::from([("ms", timed["seconds"] * 1000.0)])
}

fn traced(side: &Side, lab: &Lab) -> Figures {
    let run = side.ktaud(lab, &["--trace"]).launch(&side.in_rust()).finish().success();
    assert_eq!(run.report.actual_losses().get("trace_events_dropped"), None);
    let mut replay = Command::new(side.build.file("ktau"));
    replay.arg("replay").arg(&run.output).args(["-o", &lab.path("replayed")]);
    let replayed = in_ms(&Figures::timed(|| Process::run(&replay).success()));
    Figures::parse(&run.ktaud.stdout).lowest(replayed)
}

fn in_the_kernel(side: &Side, lab: &Lab) -> Figures {
    let mut worker = Process::serving(&workload("bench_kernel", &["on_request"]));
    let before = Figures::request(&mut worker);

    let session = side.ktaud(lab, &[]).attach(&[worker.pid()]);
    let traced = Figures::request(&mut worker);
    kernel::check(&session.detach().report);

    let bystander = Process::serving(&shell("echo ready; read line"));
    let session = side.ktaud(lab, &[]).attach(&[bystander.pid()]);
    let untraced = Figures::request(&mut worker);
    session.detach();

    // A bare figure that a slow moment has raised would make the difference look small.
    let bare = Figures::best(|| Figures::request(&mut worker)).lowest(before);
    let added = |name| (name, kernel::added(&bare, &traced, name));
    let untraced = ("untraced", kernel::added(&bare, &untraced, "null_call"));
    Figures::from([
        added("null_call"),
        added("socket_read"),
        added("fault"),
        added("switch"),
        untraced,
    ])
}
