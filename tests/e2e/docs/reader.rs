//! Follows a page as its reader would: an ordinary user with sudo, on a machine of their own.

use std::fs;
use std::process::Command;

use ktau_tests::{AS_NOBODY, CHECKOUT, Lab, Process, Signal, built, workload_path, wrapped};
use rustix::process::{Pid, kill_process};

use super::page::{Block, Mark, Page};

pub struct Reader<'a> {
    lab: &'a Lab,
    /// The blocks that run on, each in a terminal of its own.
    running: Vec<Process>,
    /// Holds the namespaces. All that runs in them ends with it.
    machine: Process,
}

impl<'a> Reader<'a> {
    /// Has `prepare.sh` set up what the page takes for granted.
    pub fn of(page: &Page, lab: &'a Lab) -> Self {
        workload_path("app");
        let mut prepare = Command::new(format!("{CHECKOUT}/tests/apart.sh"));
        prepare.args(["bash", &format!("{CHECKOUT}/tests/e2e/docs/prepare.sh"), &page.name]);
        prepare.arg(CHECKOUT).arg(built("")).current_dir(lab.directory());
        let mut machine = Process::spawn(&prepare);
        machine.await_stdout("prepared");
        Self { lab, running: Vec::new(), machine }
    }

    pub fn follow(&mut self, block: &Block) {
        // Shown only if the test fails.
        eprintln!("line {}:\n{}", block.line, block.text);
        match &block.mark {
            None => self.run(block, 0),
            Some(Mark::NotRun) => {}
            Some(Mark::Exits(status)) => self.run(block, *status),
            Some(Mark::SavedAs(file)) => fs::write(self.lab.path(file), &block.text).unwrap(),
            Some(Mark::RunsOnAfter(words)) => self.start(block, words),
            Some(Mark::AfterCtrlC) => {
                self.interrupt();
                self.run(block, 0);
            }
        }
    }

    fn run(&self, block: &Block, status: i32) {
        // `set -e` would overlook a failure on the left of `&&`.
        let checked = block.commands.iter().map(|command| format!("{{ {command}\n}} || exit\n"));
        let ended = Process::run(&self.shell(&checked.collect::<String>()));
        assert_eq!(ended.status, status, "the block at line {}:\n{}", block.line, ended.stderr);
    }

    fn start(&mut self, block: &Block, words: &str) {
        let [command] = &block.commands[..] else { panic!("only a single command can run on") };
        let mut terminal = Process::spawn(&self.shell(&format!("exec 2>&1; exec {command}")));
        while !terminal.await_stdout("").contains(words) {}
        self.running.push(terminal);
    }

    fn interrupt(&mut self) {
        let nsenter = self.running.pop().expect("an earlier block runs on");
        let command = Pid::from_raw(nsenter.children()[0].cast_signed()).unwrap();
        kill_process(command, Signal::INT).unwrap();
        nsenter.finish().success();
    }

    fn shell(&self, script: &str) -> Command {
        let mut bash = Command::new("env");
        bash.args(["--ignore-environment", &format!("BASH_ENV={}", self.lab.path("environment"))]);
        bash.args(["bash", "-u", "-o", "pipefail", "-c", script]);
        let first = self.machine.children()[0].to_string();
        let enter = ["nsenter", "--target", &first, "--mount", "--net", "--ipc", "--pid", "--wd"];
        wrapped(&[&enter, AS_NOBODY].concat(), &bash)
    }
}
