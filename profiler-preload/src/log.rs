//! Messages for the user.

use std::io::Write;

pub fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "ktau: {message}");
}
