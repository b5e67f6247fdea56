//! `--instrument`: has a command preload `libktau_instrument.so`, and plans the patches for that.
//!
//! Planning decodes whole files, so it is done here, once for each file, and not in the processes.

mod catalog;
mod forecast;
mod server;

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use ktau_core::format::patch_plan::{PLANNER_VARIABLE, Planner};
use ktau_core::os::discovery;
use ktau_core::text::printable;
use ktau_symbols::Pattern;

use self::catalog::{Catalog, FilePlan};
use self::forecast::Forecast;
pub use self::forecast::Identity;
use crate::preload;

/// AddressSanitizer otherwise ends a program in which its library is not the first.
const SANITIZER_OPTION: (&str, &str) = ("ASAN_OPTIONS", "verify_asan_link_order=0");

/// What the command is told. Making it is cheap, since it comes before the fork.
pub struct Instrumenter {
    patterns: Vec<Pattern>,
    planner: Planner,
    library: PathBuf,
}

/// Plans are made for as long as the collector runs.
pub struct Instrumenting {
    catalog: Arc<Mutex<Catalog>>,
}

impl Instrumenter {
    /// `None` if there are no patterns.
    pub fn new(patterns: &[String], command: &[OsString]) -> Result<Option<Self>> {
        if patterns.is_empty() {
            return Ok(None);
        }
        ensure!(
            cfg!(target_arch = "x86_64"),
            "--instrument can patch only x86_64 code: use `ktaud --probe`, or compile with \
             -finstrument-functions"
        );
        ensure!(
            !command.is_empty(),
            "--instrument patches a program as it starts: give the command after `--`, or attach \
             with --probe"
        );
        let patterns = parse(patterns)?;
        let mut random = [[0; 8]; 2];
        std::fs::File::open("/dev/urandom")
            .and_then(|mut source| source.read_exact(random.as_flattened_mut()))
            .context("cannot read /dev/urandom")?;
        let [socket, token] = random.map(u64::from_ne_bytes);
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        let planner = Planner {
            socket,
            token,
            uid: rustix::process::geteuid().as_raw(),
            seccomp_filters: discovery::seccomp_filters(&status).unwrap_or(0),
            wants_libraries: patterns.iter().any(|pattern| pattern.library().is_some()),
        };
        Ok(Some(Self { patterns, planner, library: preload::library("instrument")? }))
    }

    pub fn give_to(&self, command: &mut Command) {
        preload::add(command, &self.library);
        preload::add(command, &self.library.with_file_name("libktau.so"));
        command.env(PLANNER_VARIABLE, self.planner.to_string());
        let (name, option) = SANITIZER_OPTION;
        let given = std::env::var_os(name).into_iter();
        command.env(
            name,
            Vec::from_iter([option.into()].into_iter().chain(given)).join(OsStr::new(":")),
        );
    }

    /// Plans for the command's own files, and fails if nothing can come of the run. It starts a
    /// thread. With `only`, no other process gets a plan.
    pub fn start(
        self,
        command: &[OsString],
        identity: Identity,
        only: Option<u32>,
        say: impl Fn(&str),
    ) -> Result<Instrumenting> {
        let mut catalog = Catalog::new(self.patterns);
        let forecast = Forecast::of(command, identity)?;
        forecast.notes.iter().for_each(|note| say(&printable(note)));
        let mut plans = Vec::new();
        for (file, is_program) in forecast.files {
            add_once(&mut plans, catalog.plan(file, is_program));
        }
        if !forecast.starts_others {
            if let Some(complaint) = catalog.complaints().next() {
                bail!("{}", printable(complaint));
            }
            if let Some(refusal) = plans.iter().find_map(|plan| plan.refusals().into_iter().next())
                && plans.iter().all(|plan| plan.patched() == 0)
                && catalog.has_seen_all()
            {
                bail!("nothing that was asked for can be instrumented. {}", printable(&refusal));
            }
        }
        for plan in plans.iter().filter(|plan| !plan.verdicts.is_empty()) {
            say(&printable(&plan.summary()));
        }
        let catalog = Arc::new(Mutex::new(catalog));
        server::start(self.planner, only, Arc::clone(&catalog))
            .context("cannot listen on a Unix socket for --instrument")?;
        Ok(Instrumenting { catalog })
    }
}

impl Instrumenting {
    /// For the end of a run: a sentence for each pattern that has come to nothing.
    pub fn unmet(&self) -> Vec<String> {
        let catalog = server::lock(&self.catalog);
        let mut sentences = catalog.unmet();
        if !catalog.was_asked {
            sentences.push(
                "no process has loaded libktau_instrument.so. The user must be able to read it, and \
                 LD_PRELOAD must reach the program"
                    .to_owned(),
            );
        }
        sentences.iter().map(|sentence| printable(sentence)).collect()
    }
}

/// Prints a line of name, file and verdict for each function that matches.
pub fn list(patterns: &[String], command: &[OsString], identity: Identity) -> Result<()> {
    ensure!(!patterns.is_empty(), "--list needs a pattern, as in `--list '*'`");
    ensure!(!command.is_empty(), "--instrument needs a command: give it after `--`");
    let mut catalog = Catalog::new(parse(patterns)?);
    let mut files = Forecast::of(command, identity)?.files;
    files.extend(forecast::named_libraries(catalog.libraries()));
    let mut plans = Vec::new();
    for (file, is_program) in files {
        add_once(&mut plans, catalog.plan(file, is_program));
    }
    for plan in plans {
        let _ = std::io::stdout().write_all(plan.listing().as_bytes());
    }
    catalog.unmet().first().map_or(Ok(()), |unmet| bail!("{}", printable(unmet)))
}

/// A launcher and its program share libraries.
fn add_once(plans: &mut Vec<Arc<FilePlan>>, plan: Option<Arc<FilePlan>>) {
    let plan = plan.filter(|plan| !plans.iter().any(|known| Arc::ptr_eq(known, plan)));
    plans.extend(plan);
}

fn parse(patterns: &[String]) -> Result<Vec<Pattern>> {
    Ok(patterns.iter().map(|text| text.parse()).collect::<Result<_, _>>()?)
}
