//! `ktau export`

mod feed;
mod pages;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ktau_analysis::load::{Error, Source};

use self::feed::Feed;
use crate::{input, output};

#[derive(clap::Args)]
#[command(after_help = "\
Pages:
  /metrics                counters for Prometheus
  /debug/pprof/profile    for `go tool pprof`. Of a history, ?seconds=60 gives the last minute,
                          and ?from=T&to=T a window")]
pub struct Options {
    /// An output directory of ktau, best one with a --history. ktaud may still be writing it
    #[arg(default_value = "ktau-out")]
    dir: PathBuf,
    /// Where to listen. Whoever can connect can read the names of programs and functions
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9464", value_parser = address)]
    listen: SocketAddr,
    /// The most series of each metric. Further labels become [other]
    #[arg(long, value_name = "N", default_value = "4000")]
    #[arg(value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    max_series: u32,
    #[command(flatten)]
    threads: input::Threads,
}

/// Without an address it is loopback's.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost").unwrap_or(text).trim_start_matches(':');
    let on_loopback = || Some(SocketAddr::from(([127, 0, 0, 1], port.parse().ok()?)));
    text.parse()
        .ok()
        .or_else(on_loopback)
        .ok_or("give an IP address and a port, as in 127.0.0.1:9464")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let dir = &options.dir;
    // ktaud may have yet to write its first snapshot.
    if let Err(error) = Source::open(dir) {
        ensure!(matches!(error, Error::Empty { .. }), error);
    }
    let mut feed = Feed::new(dir.clone(), options.threads.selection(), options.max_series as usize);
    feed.refresh()?;
    let listener = std::net::TcpListener::bind(options.listen).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", options.listen)
    })?;
    output::complain(&format!("serving http://{}/metrics", listener.local_addr()?));
    server::serve(listener, move |path, query| pages::answer(&mut feed, path, query))?;
    Ok(ExitCode::SUCCESS)
}
