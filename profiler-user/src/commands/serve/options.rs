//! The command line of `ktaud serve`.

use std::path::PathBuf;

use ktau_launch::options::size;
use ktau_launch::service::{DEFAULT_SOCKET, SOCKET_VARIABLE};

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen
    #[arg(long, value_name = "PATH", env = SOCKET_VARIABLE, default_value = DEFAULT_SOCKET)]
    pub(super) socket: PathBuf,
    /// How many `ktau run` one user may have at once
    #[arg(long, value_name = "N", default_value_t = 512)]
    pub(super) max_sessions: usize,
    /// How many living threads of one user are followed at once
    #[arg(long, value_name = "N", default_value_t = 8192)]
    pub(super) max_threads: usize,
    /// How much of one user's traces may wait in memory to be written
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = size)]
    pub(super) max_trace_memory: u64,
    /// How large the call trees of one user's runs may be, in all
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = size)]
    pub(super) max_profile_memory: u64,
    /// Let users count hardware events, in the kernel too, whatever perf_event_paranoid says
    #[arg(long)]
    pub(super) hardware_counters: bool,
    /// Give users the names and pids of others' tasks that took their CPU
    #[arg(long)]
    pub(super) name_others: bool,
}
