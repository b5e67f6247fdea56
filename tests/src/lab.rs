//! Runs ktaud, with a scratch directory for each test.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, thread};

use tempfile::TempDir;

use crate::process::inherit_setting;
use crate::{Build, Finished, Process, Report, Signal, eventually, ktau, shell, wrapped};

/// The user and group id of an ordinary user that every machine has.
pub const NOBODY: u32 = 65534;
/// A wrapper that runs a command as [`NOBODY`].
pub const AS_NOBODY: &[&str] = &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// A new [`Lab`], after [`require_root!`](crate::require_root).
#[macro_export]
macro_rules! lab {
    () => {{
        $crate::require_root!();
        $crate::Lab::default()
    }};
}

/// A scratch directory that every user can write to. Make one with [`lab!`](crate::lab).
pub struct Lab {
    scratch: Arc<Scratch>,
    runs: AtomicU32,
}

/// Lasts as long as the lab or any of its runs. With `KTAU_KEEP_LABS` set, that of a failed test
/// stays for inspection.
struct Scratch {
    directory: TempDir,
    is_quiet: bool,
}

impl Default for Lab {
    fn default() -> Self {
        Self::new(false)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() && env::var_os("KTAU_KEEP_LABS").is_some() {
            eprintln!("kept {}", self.directory.path().display());
            self.directory.disable_cleanup(true);
        }
    }
}

impl Lab {
    /// For a benchmark, where no test runner hides what each ktaud has said.
    pub fn quiet() -> Self {
        Self::new(true)
    }

    fn new(is_quiet: bool) -> Self {
        let directory = TempDir::with_prefix("ktau-test-").expect("there is a temporary directory");
        fs::set_permissions(directory.path(), Permissions::from_mode(0o1777)).expect("it is ours");
        Self { scratch: Arc::new(Scratch { directory, is_quiet }), runs: AtomicU32::new(0) }
    }

    pub fn directory(&self) -> &Path {
        self.scratch.directory.path()
    }

    /// A path inside the lab, as text for a command line.
    pub fn path(&self, name: &str) -> String {
        self.directory().join(name).display().to_string()
    }

    /// `command` with a copy of its program in the lab, where any user can reach it.
    pub fn public(&self, command: &Command) -> Command {
        let program = Path::new(command.get_program());
        let copy = self.directory().join(program.file_name().expect("it names a file"));
        // Copied by another process: a descriptor open for writing here would leak into the forks
        // of other tests, and make the copy "busy" to execute.
        Process::run(Command::new("cp").arg(program).arg(&copy)).success();
        let mut public = Command::new(copy);
        inherit_setting(public.args(command.get_args()), command);
        public
    }

    /// ktaud with these options and an output directory of its own.
    pub fn ktaud(&self, options: &[&str]) -> Ktaud {
        self.ktaud_of(&Build::current(), options)
    }

    /// As [`Lab::ktaud`], from any build.
    pub fn ktaud_of(&self, build: &Build, options: &[&str]) -> Ktaud {
        let output = format!("out-{}", self.runs.fetch_add(1, Ordering::Relaxed));
        let mut command = Command::new(build.file("ktaud"));
        command.args(options).current_dir(self.directory());
        let (output, scratch) = (self.directory().join(output), Arc::clone(&self.scratch));
        Ktaud { command, wrapper: Vec::new(), output, scratch }
    }

    /// Launches a command under ktaud, and expects success.
    #[track_caller]
    pub fn launch(&self, command: &Command) -> Run {
        self.ktaud(&[]).launch(command).finish().success()
    }

    /// Launches a command under ktaud, and expects the output and status that it has without.
    #[track_caller]
    pub fn launch_unharmed(&self, command: &Command) -> Run {
        let alone = Process::run(command);
        assert_eq!(alone.stderr, "", "the workload fails by itself");
        let run = self.ktaud(&[]).launch(command).finish();
        let profiled = (run.ktaud.status, &run.ktaud.stdout);
        assert_eq!(profiled, (alone.status, &alone.stdout), "stderr:\n{}", run.ktaud.stderr);
        run
    }

    /// Starts a workload, attaches before its work begins, and expects success.
    #[track_caller]
    pub fn attach(&self, workload: &Command) -> Run {
        let mut target = Process::serving(wrapped(&[], workload).env("WORKLOAD_WAITS", "1"));
        let session = self.ktaud(&[]).attach(&[target.pid()]);
        target.send("go");
        target.finish().success();
        session.finish().success()
    }

    /// [`Lab::launch`] and then [`Lab::attach`].
    #[track_caller]
    pub fn launch_and_attach(&self, workload: &Command) -> [Report; 2] {
        [self.launch(workload).report, self.attach(workload).report]
    }

    /// A file system of 1 MB, and the process that keeps it alive in a mount namespace of its own.
    pub fn small_disk(&self) -> (Process, PathBuf) {
        let disk = self.path("disk");
        fs::create_dir(&disk).expect("the lab is writable");
        let script = r#"mount -t tmpfs -o size=1m tmpfs "$0" && echo ready && read -r _"#;
        let keeper =
            Process::serving(Command::new("unshare").args(["--mount", "sh", "-c", script, &disk]));
        let path = format!("/proc/{}/root{disk}", keeper.pid());
        (keeper, path.into())
    }
}

/// A ktaud that has yet to start.
pub struct Ktaud {
    command: Command,
    wrapper: Vec<String>,
    output: PathBuf,
    scratch: Arc<Scratch>,
}

impl Ktaud {
    /// Writes to this directory rather than to a new one.
    #[must_use]
    pub fn output(self, directory: impl Into<PathBuf>) -> Self {
        Self { output: directory.into(), ..self }
    }

    /// Runs ktaud as the last arguments of `wrapper`.
    #[must_use]
    pub fn under(self, wrapper: &[&str]) -> Self {
        Self { wrapper: wrapper.iter().map(ToString::to_string).collect(), ..self }
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// As if [`NOBODY`] had started it through sudo.
    #[must_use]
    pub fn for_nobody(self) -> Self {
        let id = NOBODY.to_string();
        self.env("SUDO_UID", &id).env("SUDO_GID", &id).env("SUDO_USER", "nobody")
    }

    /// Uses a copy of ktaud that any user can reach.
    #[must_use]
    pub fn public(self, lab: &Lab) -> Self {
        Self { command: lab.public(&self.command), ..self }
    }

    /// Asserts that it fails before its command starts, with a message that has these words.
    #[track_caller]
    pub fn assert_refuses(self, words: &[&str]) {
        let refusal = self.launch(&shell("echo started")).process.finish();
        assert!(refusal.status != 0 && refusal.stdout.is_empty(), "{refusal:#?}");
        refusal.assert_mentions(words);
    }

    /// Starts it with just its options, as for `--all` or `--cgroup`.
    #[track_caller]
    pub fn start(mut self) -> Session {
        self.command.arg("-o").arg(&self.output);
        self.spawn()
    }

    #[track_caller]
    pub fn launch(mut self, command: &Command) -> Session {
        self.command.arg("-o").arg(&self.output).arg("--");
        self.command.arg(command.get_program()).args(command.get_args());
        inherit_setting(&mut self.command, command);
        self.spawn()
    }

    /// Returns once ktaud has attached.
    #[track_caller]
    pub fn attach(mut self, pids: &[u32]) -> Session {
        let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
        self.command.arg("--pid").arg(pids.join(","));
        let mut session = self.start();
        session.process.await_stderr("ktaud: attached");
        session
    }

    #[track_caller]
    fn spawn(self) -> Session {
        let wrapper: Vec<_> = self.wrapper.iter().map(String::as_str).collect();
        let process = Process::spawn(&wrapped(&wrapper, &self.command));
        Session { process, output: self.output, scratch: self.scratch }
    }
}

/// A running ktaud.
pub struct Session {
    /// Its standard input and output are those of a launched command.
    pub process: Process,
    pub output: PathBuf,
    scratch: Arc<Scratch>,
}

impl Session {
    /// Waits for ktaud to end by itself, and reads what it wrote.
    #[track_caller]
    pub fn finish(self) -> Run {
        let ktaud = self.process.finish();
        if !self.scratch.is_quiet {
            // Shown only if the test fails.
            eprintln!("ktaud ended with {}:\n{}", ktaud.status, ktaud.stderr);
        }
        Run {
            report: Report::read(&self.output),
            ktaud,
            output: self.output,
            _scratch: self.scratch,
        }
    }

    /// Asks for a snapshot, and returns it once it is the `wanted` one.
    #[track_caller]
    pub fn snapshot(&self, wanted: impl Fn(&Report) -> bool) -> Report {
        self.process.signal(Signal::USR1);
        self.await_snapshot(wanted)
    }

    /// Reads the output directory until it holds the `wanted` report.
    #[track_caller]
    pub fn await_snapshot(&self, wanted: impl Fn(&Report) -> bool) -> Report {
        eventually("the snapshot is written", || {
            assert_eq!(self.process.status(), None, "ktaud has ended");
            let json = Process::run(&Report::command(&self.output));
            (json.status == 0).then(|| Report::parse(&json.stdout)).filter(&wanted)
        })
    }

    /// Ends an attachment as Ctrl-C does, and expects success.
    #[track_caller]
    pub fn detach(self) -> Run {
        self.process.signal(Signal::INT);
        self.finish().success()
    }
}

/// A ktaud that has ended.
pub struct Run {
    pub ktaud: Finished,
    pub report: Report,
    pub output: PathBuf,
    _scratch: Arc<Scratch>,
}

impl Run {
    /// The text report.
    pub fn text(&self) -> String {
        Process::run(ktau(&["report"]).arg(&self.output)).success().stdout
    }

    #[track_caller]
    pub fn success(self) -> Self {
        Self { ktaud: self.ktaud.success(), ..self }
    }
}
