//! `ktaud serve`: profiles the commands that ordinary users start with `ktau run`.
//!
//! One loop, in `server`, owns the tracker, and never reads from or waits for a client. Each
//! `connection` has threads of its own for that, which send the loop an `order` at a time.

mod admission;
mod connection;
mod counters;
mod options;
mod order;
mod server;
mod sessions;
mod socket;

pub use self::options::Options;
pub use self::server::run;
