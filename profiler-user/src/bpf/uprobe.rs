//! Places uprobes. aya offers neither batches nor semaphores, so the links are made here.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::maps::MapData;
use aya::programs::UProbe;
use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_type};

use super::hooks;
use super::raw::{create, zeroed_attributes};
use crate::arch::{Arch, Native};

const PROGRAM: &str = "probe_hit";
const EVENT_SOURCE: &str = "/sys/bus/event_source/devices/uprobe";
/// Where a uprobe's `perf_event_attr::config` holds its semaphore's offset.
const REF_CTR_OFFSET_SHIFT: u32 = 32;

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
    /// Why each breakpoint takes a link of its own, if it does.
    pub no_batches: Option<String>,
}

impl ProbeProgram {
    /// Call it while `programs` still has its maps.
    pub fn load(programs: &mut Ebpf) -> Result<Self> {
        ensure!(
            Path::new(EVENT_SOURCE).exists(),
            "{EVENT_SOURCE} is missing: probes need sysfs, and a kernel with CONFIG_UPROBE_EVENTS"
        );
        let single: &mut UProbe = hooks::program(programs, PROGRAM)?;
        single.load().context("cannot load the uprobe program")?;
        Self::for_batches(single).or_else(|reason| {
            let program = single.fd()?.as_fd().try_clone_to_owned()?;
            Ok(Self { program, no_batches: Some(format!("{reason:#}")) })
        })
    }

    fn for_batches(single: &UProbe) -> Result<Self> {
        ensure!(!hooks::is_withheld("uprobe_multi"), "batches of uprobes are switched off");
        let this = Self { program: load_for_batches(single)?, no_batches: None };
        // A kernel with batches refuses a directory with an error of its own. The first ones took a
        // pid for one thread's, and also let a negative one through.
        let any = [Breakpoint { offset: 0, semaphore_offset: 0, cookie: 0 }];
        let refusal = |pid| this.link_batch("/".as_ref(), &any, pid).err()?.raw_os_error();
        match refusal(0) {
            Some(libc::EBADF) if refusal(u32::MAX) == Some(libc::EINVAL) => Ok(this),
            Some(libc::EBADF | libc::EINVAL) | None => {
                anyhow::bail!("this kernel lacks the batches of uprobes that Linux 6.10 has")
            }
            Some(error) => Err(io::Error::from_raw_os_error(error))
                .context("the kernel refuses batches of uprobes"),
        }
    }

    /// Whether one link holds many breakpoints.
    pub fn has_batches(&self) -> bool {
        self.no_batches.is_none()
    }

    /// Places breakpoints in order, in one process or in all that run the file. Closing a link
    /// removes its breakpoints. Without batches there is a link for each.
    pub fn place(
        &self,
        file: &Path,
        breakpoints: &[Breakpoint],
        pid: Option<u32>,
    ) -> io::Result<Vec<OwnedFd>> {
        if self.has_batches() {
            Ok(vec![self.link_batch(file, breakpoints, pid.unwrap_or(0))?])
        } else {
            breakpoints.iter().map(|breakpoint| self.link_one(file, breakpoint, pid)).collect()
        }
    }

    fn link_batch(&self, file: &Path, breakpoints: &[Breakpoint], pid: u32) -> io::Result<OwnedFd> {
        let path = CString::new(file.as_os_str().as_bytes())?;
        let column = |field: fn(&Breakpoint) -> u64| Vec::from_iter(breakpoints.iter().map(field));
        let offsets = column(|breakpoint| breakpoint.offset);
        let semaphores = column(|breakpoint| breakpoint.semaphore_offset);
        let cookies = column(|breakpoint| breakpoint.cookie);
        let mut attributes = self.link_attributes(bpf_attach_type::BPF_TRACE_UPROBE_MULTI);
        // SAFETY: every member of the union is plain integers, which start as zeros.
        let batch = unsafe { &mut attributes.link_create.__bindgen_anon_3.uprobe_multi };
        batch.path = path.as_ptr() as u64;
        batch.offsets = offsets.as_ptr() as u64;
        batch.ref_ctr_offsets = semaphores.as_ptr() as u64;
        batch.cookies = cookies.as_ptr() as u64;
        batch.cnt = breakpoints.len() as u32;
        batch.pid = pid;
        // SAFETY: the attributes point to a C string and to arrays of the length that they state.
        unsafe { create(bpf_cmd::BPF_LINK_CREATE, &attributes) }
    }

    fn link_one(
        &self,
        file: &Path,
        breakpoint: &Breakpoint,
        pid: Option<u32>,
    ) -> io::Result<OwnedFd> {
        let path = CString::new(file.as_os_str().as_bytes())?;
        let kind = std::fs::read_to_string(format!("{EVENT_SOURCE}/type"))?;
        // The library has no event for a uprobe with a semaphore.
        let mut builder = perf_event::Builder::new(perf_event::events::Software::DUMMY);
        builder.enabled(true).exclude_kernel(false).exclude_hv(false);
        let event = builder.attrs_mut();
        event.type_ = kind.trim().parse().map_err(io::Error::other)?;
        event.config = breakpoint.semaphore_offset << REF_CTR_OFFSET_SHIFT;
        event.uprobe_path = path.as_ptr() as u64;
        event.probe_offset = breakpoint.offset;
        match pid {
            Some(pid) => builder.observe_pid(pid.cast_signed()),
            // The program runs on every CPU, whichever one the event is opened for.
            None => builder.any_pid().one_cpu(0),
        };
        let event = builder.build()?;
        let mut attributes = self.link_attributes(bpf_attach_type::BPF_PERF_EVENT);
        attributes.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd().cast_unsigned();
        attributes.link_create.__bindgen_anon_3.perf_event.bpf_cookie = breakpoint.cookie;
        // SAFETY: the attributes hold no pointers.
        unsafe { create(bpf_cmd::BPF_LINK_CREATE, &attributes) }
    }

    fn link_attributes(&self, kind: bpf_attach_type) -> bpf_attr {
        let mut attributes = zeroed_attributes();
        attributes.link_create.__bindgen_anon_1.prog_fd = self.program.as_raw_fd().cast_unsigned();
        attributes.link_create.attach_type = kind as u32;
        attributes
    }
}

/// Loads the program again, with the same maps, as the kind that batches take.
fn load_for_batches(single: &UProbe) -> Result<OwnedFd> {
    let mut loaded: HashMap<Vec<u8>, MapData> = HashMap::new();
    for id in single.info()?.map_ids()?.unwrap_or_default() {
        let map = MapData::from_id(id)?;
        loaded.insert(map.info()?.name().to_vec(), map);
    }
    let mut object = aya_obj::Object::parse(Native::object())?;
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
    let mut attributes = zeroed_attributes();
    // SAFETY: every member of the union is plain integers, which start as zeros.
    let load = unsafe { &mut attributes.__bindgen_anon_3 };
    load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    load.expected_attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
    load.insns = code.as_ptr() as u64;
    load.insn_cnt = code.len() as u32;
    load.license = object.license.as_ptr() as u64;
    // SAFETY: the attributes point to the program's code and its licence.
    unsafe { create(bpf_cmd::BPF_PROG_LOAD, &attributes) }
        .context("cannot load the program for batches of uprobes")
}
