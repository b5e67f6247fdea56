//! How `ktau top` gets the profile of a run that is still going.
//!
//! Each collector listens on the abstract socket `ktau/1/top/<pid>/<owner's uid>/<time>`, and
//! answers a connection with one [`Reply`]. Nobody can take the name first, and it goes with the
//! process. Such a socket has no permissions, so each side checks who the other is.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ktau_core::model::profile::Profile;
use ktau_core::os::clock::kernel_ns;

use crate::service::{Reply, peer};

const PREFIX: &str = "ktau/1/top/";
const TIMEOUT: Duration = Duration::from_secs(30);
/// However often viewers ask, they take at most one part in this many of the collector's time.
const REST_PER_WORK: u32 = 4;

/// A collector's side.
#[derive(Clone)]
pub struct LiveSocket(SyncSender<Profile>);

impl LiveSocket {
    /// Serves root and `owner`. For each viewer it calls `ask`, and waits for [`LiveSocket::show`].
    pub fn open(owner: u32, ask: impl Fn() + Send + 'static) -> io::Result<Self> {
        let (pid, now_ns) = (std::process::id(), kernel_ns(libc::CLOCK_REALTIME));
        let name = format!("{PREFIX}{pid}/{owner}/{now_ns:x}");
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        let (sender, profiles) = mpsc::sync_channel(1);
        std::thread::Builder::new().name("ktau-live".to_owned()).spawn(move || {
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 0);
            loop {
                let rest = listener
                    .accept()
                    .map(|(viewer, _)| answer(&viewer, owner, &ask, &profiles).unwrap_or_default());
                std::thread::sleep(rest.unwrap_or(Duration::from_secs(1)));
            }
        })?;
        Ok(Self(sender))
    }

    /// Never waits.
    pub fn show(&self, profile: Profile) {
        let _ = self.0.try_send(profile);
    }
}

/// Returns how long to rest.
fn answer(
    viewer: &UnixStream,
    owner: u32,
    ask: impl Fn(),
    profiles: &Receiver<Profile>,
) -> Result<Duration> {
    viewer.set_write_timeout(Some(TIMEOUT))?;
    if ![0, owner].contains(&peer(viewer)?.uid) {
        Reply::Refused("only root and the user who began a run may watch it".into())
            .write(viewer)?;
        return Ok(Duration::ZERO);
    }
    profiles.try_iter().for_each(drop);
    let asked = Instant::now();
    ask();
    let profile = profiles.recv_timeout(TIMEOUT)?;
    let rest = (asked.elapsed() * REST_PER_WORK).min(TIMEOUT / 2);
    let _ = Reply::Record(Box::new(profile)).write(viewer);
    Ok(rest)
}

/// A collector, as a viewer sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collector {
    pub pid: u32,
    pub owner: u32,
    name: String,
}

impl Collector {
    /// Those of this network namespace.
    pub fn all() -> Result<Vec<Self>> {
        let sockets = std::fs::read("/proc/net/unix").context("cannot read /proc/net/unix")?;
        let parse = |line: &str| {
            let name = line.rsplit_once(" @")?.1;
            let mut numbers = name.strip_prefix(PREFIX)?.split('/').map(|word| word.parse().ok());
            Some(Self { pid: numbers.next()??, owner: numbers.next()??, name: name.to_owned() })
        };
        let mut all: Vec<_> = String::from_utf8_lossy(&sockets).lines().filter_map(parse).collect();
        all.sort();
        all.dedup();
        Ok(all)
    }

    pub fn profile(&self) -> Result<Profile> {
        let address = SocketAddr::from_abstract_name(&self.name)?;
        let stream = UnixStream::connect_addr(&address).context("the run has ended")?;
        ensure!([0, self.owner].contains(&peer(&stream)?.uid), "its socket is another user's");
        stream.set_read_timeout(Some(TIMEOUT))?;
        match Reply::read(&stream).context("the run has ended, or does not answer")? {
            Reply::Record(profile) => Ok(*profile),
            Reply::Refused(reason) => bail!(reason),
            _ => bail!("it sent no profile"),
        }
    }
}
