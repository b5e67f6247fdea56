//! `ktau top`, in a real terminal.

use std::process::Command;

use ktau_tests::{
    AS_DAEMON, AS_NOBODY, Lab, Process, eventually, lab, require_programs, workload, wrapped,
};

/// A tmux server of the test's own, with one window.
struct Terminal {
    socket: String,
    _server: Process,
}

impl Terminal {
    fn open(lab: &Lab, command: &str) -> Self {
        let socket = lab.path("tmux");
        let server = Process::spawn(Command::new("tmux").args([
            "-D",
            "-u",
            "-f",
            "/dev/null",
            "-S",
            &socket,
        ]));
        eventually("tmux listens", || std::os::unix::net::UnixStream::connect(&socket).ok());
        let terminal = Self { socket, _server: server };
        let script =
            format!("{command}; echo status $? $(stty -a | grep -o -e '-*icanon'); read _");
        terminal.tmux(&["new-session", "-d", "-x", "120", "-y", "30", "sh", "-c", &script]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        Process::run(tmux.args(["-u", "-S", &self.socket]).args(arguments)).success().stdout
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Waits for a line that has all these words.
    #[track_caller]
    fn await_line(&self, words: &[&str]) {
        eventually(&format!("a line shows {words:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            assert!(!screen.contains("ktau: "), "{screen}");
            screen.lines().any(|line| words.iter().all(|word| line.contains(word))).then_some(())
        });
    }
}

#[test]
fn the_view_follows_a_run_sorts_and_drills_down() {
    let lab = lab!();
    require_programs!("tmux");
    let mut run = lab.ktaud(&[]).for_nobody().launch(&lab.public(&workload("rounds", &["serve"])));
    run.process.await_stdout("ready");
    run.process.request(1234);
    let (ktau, pid) = (lab.install("ktau"), run.process.pid().to_string());
    let stranger = Process::run(&wrapped(AS_DAEMON, Command::new(&ktau).args(["top", &pid])));
    stranger.assert_mentions(&["only root and the user who began"]);

    let owner = AS_NOBODY.join(" ");
    let top = Terminal::open(&lab, &format!("NO_COLOR= {owner} {ktau} top {pid} --interval 50ms"));
    top.await_line(&["█", "(outside functions)"]);
    top.await_line(&["on the CPU", "in the kernel"]);
    top.await_line(&["Functions, by active time, since the start"]);
    top.press("s");
    top.press("s");
    top.press("s");
    top.await_line(&["Functions, by calls"]);
    top.await_line(&[">", " round"]);
    top.press("Enter");
    top.await_line(&[" 1,234 ", "SYSCALL getppid"]);
    run.process.request(1000);
    top.await_line(&[" 2,234 ", "SYSCALL getppid"]);
    top.press("i");
    top.await_line(&[" 0 ", "0 ns", "SYSCALL getppid"]);
    top.press("Tab");
    top.await_line(&[">", "0.0.0 rounds (pid"]);
    top.press("Enter");
    top.await_line(&["Functions of 0.0.0 rounds"]);
    top.press("Left");
    top.await_line(&["Threads, by calls"]);

    assert_eq!(run.finish().success().report.function("round").total.getppids(), 2234);
    top.await_line(&["the run has ended"]);
    top.tmux(&["resize-window", "-x", "3", "-y", "2"]);
    top.tmux(&["resize-window", "-x", "120", "-y", "30"]);
    top.press("q");
    top.await_line(&["status 0 icanon"]);
}

#[test]
fn an_unprivileged_run_can_be_watched_without_colours() {
    let lab = lab!();
    require_programs!("tmux");
    let _node = lab.serve("socket", &[], &[]);
    let run = lab.ktau_run("socket", &[], &lab.public(&workload("rounds", &["serve"])));
    let mut run = Process::serving(&wrapped(AS_NOBODY, &run));
    run.request(5);
    let top =
        Terminal::open(&lab, &format!("NO_COLOR=1 {} top {}", lab.install("ktau"), run.pid()));
    top.await_line(&["u user s SYSCALL"]);
    top.await_line(&[" round"]);
    run.finish().success();
}
