//! Compiles the programs of `tests/parallel`, and runs them with either implementation of MPI.

use std::path::Path;
use std::process::Command;

use ktau_tests::{AS_NOBODY, CHECKOUT, Finished, Lab, Process, Report, Thread, ktau, wrapped};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Mpi {
    Open,
    Mpich,
}

impl Mpi {
    /// Its own `mpicc` or `mpifort`.
    pub fn compiler(self, name: &str) -> String {
        format!("{name}.{}", if let Self::Open = self { "openmpi" } else { "mpich" })
    }

    /// Runs its launcher in the lab as an ordinary user, on loopback and shared memory.
    #[track_caller]
    pub fn run(self, lab: &Lab, arguments: &str) -> Finished {
        let launcher = match self {
            Self::Open => crate::cluster::mpirun(lab, arguments),
            Self::Mpich => {
                let mut mpiexec = Command::new("mpiexec.mpich");
                mpiexec.args("-localhost 127.0.0.1 -hosts 127.0.0.1 -launcher fork".split(' '));
                mpiexec.args(arguments.split_whitespace()).env("UCX_TLS", "self,sysv");
                mpiexec.env("KTAU_SOCKET", lab.path("socket")).current_dir(lab.directory());
                mpiexec
            }
        };
        Process::run(&wrapped(AS_NOBODY, &launcher)).success()
    }
}

pub fn source(name: &str) -> String {
    format!("{CHECKOUT}/tests/parallel/{name}")
}

/// Puts `program` into the lab, with ktau beside it. `command` is a compiler and its options.
#[track_caller]
pub fn compile(lab: &Lab, command: &str, name: &str, program: &str) {
    let files = "ktau libktau.so libktau_mpi.so libktau_openmp.so libktau_kokkos.so";
    files.split(' ').for_each(|file| drop(lab.install(file)));
    let mut words = command.split(' ');
    let mut compiler = Command::new(words.next().unwrap());
    compiler.args([&source(name), "-g", "-o", program]).args(words);
    Process::run(compiler.current_dir(lab.directory())).success();
}

/// The number of the line of a program that has this text.
pub fn line_of(name: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(source(name)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

pub fn read(lab: &Lab, directory: &str) -> Report {
    Report::read(Path::new(&lab.path(directory)))
}

pub fn text(lab: &Lab, directory: &str, options: &[&str]) -> String {
    Process::run(ktau(&["report", &lab.path(directory)]).args(options)).success().stdout
}

/// The words of the row that ends in `name`, in the table under `heading`.
#[track_caller]
pub fn row<'a>(text: &'a str, heading: &str, name: &str) -> Vec<&'a str> {
    let table = text.lines().skip_while(|line| !line.starts_with(heading));
    let row = table.take_while(|line| !line.is_empty()).find(|line| line.ends_with(name));
    row.unwrap_or_else(|| panic!("no row {name} under {heading}:\n{text}"))
        .split_whitespace()
        .collect()
}

pub struct Callee {
    pub name: String,
    pub calls: u64,
    pub own_ns: u64,
}

/// What the first call path that ends in `caller` has called.
pub fn callees(directory: &Path, thread: &Thread, caller: &str) -> Vec<Callee> {
    let mut report = ktau(&["report", "--format=json", "--thread", &thread.tid.to_string()]);
    let json = Process::run(report.arg(directory)).success().stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    let paths = json["threads"][0]["paths"].as_array().unwrap();
    let parent = paths.iter().position(|path| path["name"] == caller).unwrap();
    let callee = |path: &Value| Callee {
        name: path["name"].as_str().unwrap().to_owned(),
        calls: path["calls"].as_u64().unwrap(),
        own_ns: path["self"]["wall_ns"].as_u64().unwrap(),
    };
    paths.iter().filter(|path| path["parent"] == parent).map(callee).collect()
}
