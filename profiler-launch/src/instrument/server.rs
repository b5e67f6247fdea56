//! Answers the processes of a command, each of which sends the files that it has loaded.
//!
//! A file comes as a descriptor, so a process learns nothing of a file that it cannot read.

use std::fs::File;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use ktau_core::format::patch_plan::Planner;
use ktau_symbols::{ElfFile, Root};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::catalog::Catalog;
use crate::{service, signals};

/// So that a process which is stopped holds up no other.
const THREADS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait after a failure to accept, which would otherwise repeat at once.
const REST: Duration = Duration::from_millis(10);

pub fn lock(catalog: &Mutex<Catalog>) -> MutexGuard<'_, Catalog> {
    catalog.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start(planner: Planner, only: Option<u32>, catalog: Arc<Mutex<Catalog>>) -> io::Result<()> {
    let listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(planner.socket_name())?)?;
    for _ in 0..THREADS {
        let (listener, catalog) = (listener.try_clone()?, Arc::clone(&catalog));
        thread::Builder::new().name("planner".to_owned()).spawn(move || {
            signals::keep_away_from_this_thread();
            for stream in listener.incoming() {
                match stream {
                    Ok(stream) => _ = answer(&planner, only, &catalog, stream),
                    Err(_) => thread::sleep(REST),
                }
            }
        })?;
    }
    Ok(())
}

fn answer(
    planner: &Planner,
    only: Option<u32>,
    catalog: &Mutex<Catalog>,
    mut stream: UnixStream,
) -> Option<()> {
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.set_write_timeout(Some(PATIENCE)).ok()?;
    let mut request = planner.request(false).map(|_| 0);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(&mut request)];
    let receive = || net::recvmsg(&stream, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC);
    rustix::io::retry_on_intr(receive).ok()?;
    let is_program = [false, true].into_iter().find(|&it| planner.request(it) == request)?;
    if only.is_some() && only != Some(service::peer(&stream).ok()?.pid as u32) {
        return None;
    }
    let RecvAncillaryMessage::ScmRights(mut files) = control.drain().next()? else { return None };
    let file = File::from(files.next()?);
    let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    let file = ElfFile::new(file, path, Root::default()).ok()?;
    let plan = {
        let mut catalog = lock(catalog);
        catalog.was_asked = true;
        catalog.plan(file, is_program)?
    };
    stream.write_all(&plan.encoded).ok()
}
