//! Places uprobes. aya offers neither batches nor semaphores, so the links are made here.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::MapData;
use aya::programs::UProbe;

use super::{arch, hooks, raw};

const PROGRAM: &str = "probe_hit";
const PROG_LOAD: i32 = 5;
const LINK_CREATE: i32 = 28;
const PROG_TYPE_KPROBE: u64 = 2;
const ATTACH_PERF_EVENT: u64 = 41;
const ATTACH_UPROBE_MULTI: u64 = 48;
const PERF_FLAG_FD_CLOEXEC: u64 = 8;

/// One breakpoint in a file.
#[derive(Clone, Copy, Debug)]
pub struct Breakpoint {
    pub offset: u64,
    /// Of a static probe's semaphore, or 0.
    pub semaphore_offset: u64,
    pub cookie: u64,
}

pub struct ProbeProgram {
    program: OwnedFd,
    /// Whether one link can hold many breakpoints, as since Linux 6.10.
    pub batches: bool,
}

impl ProbeProgram {
    /// Call it while `programs` still has its maps.
    pub fn load(programs: &mut Ebpf) -> Result<Self> {
        let single: &mut UProbe = hooks::program(programs, PROGRAM)?;
        single
            .load()
            .context("cannot load the uprobe program: the kernel needs CONFIG_UPROBE_EVENTS")?;
        let batching = load_for_batches(single).inspect_err(|error| log::debug!("{error:#}"));
        Ok(
            match batching
                .ok()
                .map(|program| Self { program, batches: true })
                .filter(Self::can_batch)
            {
                Some(batching) if !hooks::is_withheld("uprobe_multi") => batching,
                _ => Self { program: single.fd()?.as_fd().try_clone_to_owned()?, batches: false },
            },
        )
    }

    /// Places breakpoints in one process, or in all that run the file. Closing a link removes its
    /// breakpoints. Without batches there is a link for each, in order.
    pub fn place(
        &self,
        file: &Path,
        breakpoints: &[Breakpoint],
        pid: Option<u32>,
    ) -> io::Result<Vec<OwnedFd>> {
        let path = CString::new(file.as_os_str().as_bytes())?;
        if self.batches {
            Ok(vec![self.link_batch(&path, breakpoints, pid.unwrap_or(0))?])
        } else {
            breakpoints.iter().map(|breakpoint| self.link_one(&path, breakpoint, pid)).collect()
        }
    }

    /// A kernel with batches refuses a directory with its own error. The first ones took a pid for
    /// one thread's, and also let a negative one through.
    fn can_batch(&self) -> bool {
        let any = [Breakpoint { offset: 0, semaphore_offset: 0, cookie: 0 }];
        let refusal =
            |pid| self.link_batch(c"/", &any, pid).err().and_then(|error| error.raw_os_error());
        refusal(0) == Some(libc::EBADF) && refusal(u32::MAX) == Some(libc::EINVAL)
    }

    fn link_batch(
        &self,
        path: &std::ffi::CStr,
        breakpoints: &[Breakpoint],
        pid: u32,
    ) -> io::Result<OwnedFd> {
        let column =
            |field: fn(&Breakpoint) -> u64| breakpoints.iter().map(field).collect::<Vec<u64>>();
        let columns =
            [column(|at| at.offset), column(|at| at.semaphore_offset), column(|at| at.cookie)];
        let [offsets, semaphores, cookies] =
            columns.each_ref().map(|column| column.as_ptr() as u64);
        let (program, count) = (self.program.as_raw_fd() as u64, breakpoints.len() as u64);
        let attributes = [
            program,
            ATTACH_UPROBE_MULTI,
            path.as_ptr() as u64,
            offsets,
            semaphores,
            cookies,
            count,
            pid.into(),
        ];
        // SAFETY: the attributes are `link_create.uprobe_multi`, and point to arrays of that length.
        unsafe { raw::create(LINK_CREATE, &attributes) }
    }

    fn link_one(
        &self,
        path: &std::ffi::CStr,
        breakpoint: &Breakpoint,
        pid: Option<u32>,
    ) -> io::Result<OwnedFd> {
        let kind = std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
        let kind: u64 = kind.trim().parse().map_err(io::Error::other)?;
        // A `perf_event_attr`: its type and size, `config`, and from the eighth word the two others.
        let mut event = [0_u64; 16];
        (event[0], event[1]) =
            (kind | (size_of_val(&event) as u64) << 32, breakpoint.semaphore_offset << 32);
        (event[7], event[8]) = (path.as_ptr() as u64, breakpoint.offset);
        // The program runs on every CPU, whichever one the event is opened for.
        let (pid, cpu) = pid.map_or((-1, 0), |pid| (pid as i32, -1));
        // SAFETY: the attributes have the size that they state, and the new descriptor has no other owner.
        let event = match unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                &raw const event,
                pid,
                cpu,
                -1,
                PERF_FLAG_FD_CLOEXEC,
            )
        } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { OwnedFd::from_raw_fd(descriptor as i32) },
        };
        let descriptors = self.program.as_raw_fd() as u64 | (event.as_raw_fd() as u64) << 32;
        // SAFETY: the attributes are `link_create.perf_event`, with no pointers.
        unsafe { raw::create(LINK_CREATE, &[descriptors, ATTACH_PERF_EVENT, breakpoint.cookie]) }
    }
}

/// Loads the program again, with the same maps, as the kind that batches take.
fn load_for_batches(single: &UProbe) -> Result<OwnedFd> {
    let mut loaded: HashMap<Vec<u8>, MapData> = HashMap::new();
    for id in single.info()?.map_ids()?.unwrap_or_default() {
        let map = MapData::from_id(id)?;
        loaded.insert(map.info()?.name().to_vec(), map);
    }
    let mut object = aya_obj::Object::parse(arch::OBJECT)?;
    let sections = object.functions.keys().map(|&(section, _)| section).collect();
    let maps = std::mem::take(&mut object.maps);
    // The other programs' maps are not needed.
    let descriptor =
        |name: &str| loaded.get(name.as_bytes()).map_or(-1, |map| map.fd().as_fd().as_raw_fd());
    object.relocate_maps(
        maps.iter().map(|(name, map)| (name.as_str(), descriptor(name), map)),
        &sections,
    )?;
    object.relocate_calls(&sections)?;
    let key = object.programs.get(PROGRAM).context("no uprobe program")?.function_key();
    let code = &object.functions.get(&key).context("no uprobe program")?.instructions;
    let mut attributes = [0_u64; 9];
    attributes[..3].copy_from_slice(&[
        PROG_TYPE_KPROBE | (code.len() as u64) << 32,
        code.as_ptr() as u64,
        object.license.as_ptr() as u64,
    ]);
    attributes[8] = ATTACH_UPROBE_MULTI << 32;
    // SAFETY: the attributes are those of a program's load, and point to its code and its licence.
    unsafe { raw::create(PROG_LOAD, &attributes) }
        .context("cannot load the program for batches of uprobes")
}
