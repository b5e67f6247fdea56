//! Child processes that a test talks to through pipes, and that cannot outlive it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self as os, Pid, Signal, WaitId, WaitIdOptions};

/// How long anything may take before it counts as hung. No test that passes waits this out. The
/// longest, of 100,000 threads in a debug build, takes 80 s alone and thrice that on a busy
/// machine.
const TIMEOUT: Duration = Duration::from_secs(900);

/// Polls for a state that no pipe announces.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until a process's main thread is off its CPU, inside a system call.
pub fn await_sleep(pid: u32) {
    let path = format!("/proc/{pid}/syscall");
    let in_a_call = |state: &String| state.starts_with(|first: char| first.is_ascii_digit());
    eventually("it sleeps", || std::fs::read_to_string(&path).ok().filter(in_a_call));
}

/// A script for `sh`.
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]);
    shell
}

/// `command` as the last arguments of `wrapper`, such as `["unshare", "--net"]`.
pub fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut words = wrapper.iter().map(AsRef::as_ref).chain([command.get_program()]);
    let mut outer = Command::new(words.next().expect("the chain is not empty"));
    outer.args(words).args(command.get_args());
    inherit_setting(&mut outer, command);
    outer
}

/// Gives `outer` the environment and directory that `inner` asks for.
pub(crate) fn inherit_setting(outer: &mut Command, inner: &Command) {
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    if let Some(directory) = inner.get_current_dir() {
        outer.current_dir(directory);
    }
}

/// A running child in a process group of its own, all of which is killed when this is dropped.
pub struct Process {
    child: Child,
    description: String,
    stdout: Lines,
    stderr: Lines,
}

/// How a [`Process`] ended.
#[derive(Debug)]
pub struct Finished {
    /// As a shell has it: 128+N after signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, 0, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error has each of `words`, in any case.
    #[track_caller]
    pub fn assert_mentions(&self, words: &[&str]) {
        let stderr = self.stderr.to_lowercase();
        for word in words {
            assert!(stderr.contains(&word.to_lowercase()), "no `{word}` in:\n{}", self.stderr);
        }
    }
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &Command) -> Self {
        let mut copy = Command::new(command.get_program());
        // Whether the tests themselves were started through sudo must make no difference.
        for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND", "PROFILEDIR"] {
            copy.env_remove(name);
        }
        inherit_setting(&mut copy, command);
        copy.args(command.get_args()).process_group(0);
        copy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let description = format!("{command:?}");
        let mut child = copy.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        let stdout = Lines::of(child.stdout.take().expect("it is piped"));
        let stderr = Lines::of(child.stderr.take().expect("it is piped"));
        Self { child, description, stdout, stderr }
    }

    /// Runs `command` to its end, with nothing on its standard input.
    #[track_caller]
    pub fn run(command: &Command) -> Finished {
        Self::spawn(command).finish()
    }

    /// Starts a workload, and returns once it has said that it is ready.
    #[track_caller]
    pub fn serving(command: &Command) -> Self {
        let mut process = Self::spawn(command);
        process.await_stdout("ready");
        process
    }

    /// Has a serving workload do so much work, and returns once that is done.
    #[track_caller]
    pub fn request(&mut self, amount: u64) {
        self.send(&amount.to_string());
        self.await_stdout("done");
    }

    pub fn await_sleep(&self) {
        await_sleep(self.pid());
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The pids of the main thread's children.
    pub fn children(&self) -> Vec<u32> {
        let list = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid()));
        list.expect("it is not reaped yet").split_whitespace().flat_map(str::parse).collect()
    }

    pub fn signal(&self, signal: Signal) {
        os::kill_process(Pid::from_child(&self.child), signal).expect("it is not reaped yet");
    }

    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("standard input is open");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            self.fail(&format!("took no input ({error})"));
        }
    }

    /// Waits for a line on standard output that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn await_stdout(&mut self, prefix: &str) -> String {
        let rest = self.stdout.find(prefix);
        rest.unwrap_or_else(|| self.fail(&format!("never printed `{prefix}`")))
    }

    /// As [`Process::await_stdout`], for standard error.
    #[track_caller]
    pub fn await_stderr(&mut self, prefix: &str) -> String {
        let rest = self.stderr.find(prefix);
        rest.unwrap_or_else(|| self.fail(&format!("never printed `{prefix}` on stderr")))
    }

    /// The exit status, if it has ended. It stays unreaped, which keeps its ids from reuse.
    pub fn status(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let state = os::waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        let state = state.expect("it is a child")?;
        state.exit_status().or(state.terminating_signal().map(|signal| 128 + signal))
    }

    /// Closes standard input, and waits for the end of the process and of its output.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        if !(self.stdout.read_to_end() && self.stderr.read_to_end()) {
            self.fail("hung");
        }
        let status = eventually(&format!("{} ends", self.description), || self.status());
        Finished { status, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    #[track_caller]
    fn fail(&mut self, what: &str) -> ! {
        thread::sleep(Duration::from_millis(100)); // Lets its last words arrive.
        let (stdout, stderr, status) = (self.stdout.text(), self.stderr.text(), self.status());
        panic!(
            "{} {what}\nstatus: {status:?}\nstdout:\n{stdout}\nstderr:\n{stderr}\nthreads:\n{}",
            self.description,
            describe_threads(&self.pid().to_string())
        )
    }
}

/// Where each thread of a process and of its descendants is, which tells why it hangs.
fn describe_threads(pid: &str) -> String {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let describe = |thread: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let children: String = read("children").split_whitespace().map(describe_threads).collect();
        ["stat", "syscall", "stack"].map(read).concat() + &children
    };
    threads.map(describe).collect()
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = os::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        // It may have left its group.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One output stream, drained by a thread so that the child never waits for the test.
struct Lines {
    incoming: Receiver<String>,
    seen: String,
}

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, incoming) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Self { incoming, seen: String::new() }
    }

    fn next(&mut self) -> Result<String, RecvTimeoutError> {
        let line = self.incoming.recv_timeout(TIMEOUT)?;
        self.seen.extend([&line, "\n"]);
        Ok(line)
    }

    fn find(&mut self, prefix: &str) -> Option<String> {
        loop {
            if let Some(rest) = self.next().ok()?.strip_prefix(prefix) {
                return Some(rest.trim().to_owned());
            }
        }
    }

    /// False if the stream stayed open and silent.
    fn read_to_end(&mut self) -> bool {
        loop {
            if let Err(error) = self.next() {
                return error == RecvTimeoutError::Disconnected;
            }
        }
    }

    fn text(&mut self) -> String {
        self.seen.extend(self.incoming.try_iter().map(|line| line + "\n"));
        self.seen.clone()
    }
}
