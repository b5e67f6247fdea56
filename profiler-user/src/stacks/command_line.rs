//! Reads the command lines of adopted processes. That takes a lock of theirs, for which the
//! tracker's thread must never wait.

use std::io::Read;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

use ktau_common::stack::record::COMMAND_LINE_BYTES;

use super::record;

/// Empty for as long as it is unknown.
pub type CommandLine = Arc<OnceLock<Vec<String>>>;

#[derive(Default)]
pub struct CommandLineReader(Option<Sender<(u32, CommandLine)>>);

impl CommandLineReader {
    pub fn read(&mut self, pid: u32) -> CommandLine {
        let requests = self.0.get_or_insert_with(|| {
            let (requests, received) = channel::<(u32, CommandLine)>();
            let thread = std::thread::Builder::new().name("ktaud-cmdline".to_owned());
            let _ = thread.spawn(move || {
                for (pid, command_line) in received {
                    let _ = current_command_line(pid).map(|words| command_line.set(words));
                }
            });
            requests
        });
        let command_line = CommandLine::default();
        let _ = requests.send((pid, Arc::clone(&command_line)));
        command_line
    }
}

/// A server that sets its title pads it with NULs. A kernel thread has no command line.
fn current_command_line(pid: u32) -> Option<Vec<String>> {
    let (file, mut bytes) = (std::fs::File::open(format!("/proc/{pid}/cmdline")).ok()?, Vec::new());
    file.take(COMMAND_LINE_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    let length = bytes.iter().rposition(|&byte| byte != 0)? + 1;
    Some(record::command_line(&bytes[..length.min(COMMAND_LINE_BYTES)], length))
}
