//! What ktaud says on standard error. Standard output belongs to the command.

use std::io::Write;

use ktau_core::text;
use log::{Level, LevelFilter};

/// Holds a filter in the form of `RUST_LOG`, which is left to the command.
const FILTER_VARIABLE: &str = "KTAU_LOG";

/// Tells the user, whatever the level of the log.
macro_rules! say {
    ($($words:tt)+) => {
        $crate::log::say_line(&format!($($words)+))
    };
}
pub(crate) use say;

pub fn say_line(line: &str) {
    print(&format!("ktaud: {line}\n"));
}

/// A closed standard error must not cost the profile.
pub fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Logs at `level` unless the environment says otherwise.
pub fn init(level: LevelFilter) {
    let mut logger = env_logger::Builder::new();
    logger.filter_level(level).parse_env(env_logger::Env::new().filter(FILTER_VARIABLE));
    logger.format(|out, record| {
        let message = record.args().to_string();
        if record.level() <= Level::Info {
            // It may hold what a user chose, which must not pass for a line of its own.
            return writeln!(out, "ktaud: {}", text::printable(&message));
        }
        let target = record.target();
        message.lines().try_for_each(|it| writeln!(out, "ktaud: {target}: {}", text::printable(it)))
    });
    let _ = logger.try_init();
}
