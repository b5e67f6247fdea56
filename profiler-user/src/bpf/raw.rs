//! What aya does not offer: mapping an array, freezing it, and updating a map from another thread.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;

use aya::Ebpf;
use aya::maps::Map;
use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_map_type};
use rustix::mm::{self, MapFlags, ProtFlags};

/// The values of a `BPF_F_MMAPABLE` array.
pub struct Mapped<T> {
    start: NonNull<T>,
    len: usize,
    values: PhantomData<T>,
}

impl<T> Mapped<T> {
    /// # Safety
    ///
    /// The array must hold `len` values laid out as `T`, which stay valid whoever writes them and
    /// change only through interior mutability.
    pub unsafe fn new(map: BorrowedFd, len: usize, protection: ProtFlags) -> io::Result<Self> {
        // SAFETY: the kernel chooses a free place.
        let start = unsafe {
            mm::mmap(
                std::ptr::null_mut(),
                len * size_of::<T>(),
                protection,
                MapFlags::SHARED,
                map,
                0,
            )
        }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { start, len, values: PhantomData })
    }
}

impl<T> std::ops::Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the caller of `new` vouched for the contents.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's, and nothing borrows from it any more.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len * size_of::<T>()) };
    }
}

/// # Safety
///
/// As for [`Mapped::new`].
pub unsafe fn map_array<T>(programs: &Ebpf, name: &str, length: u32) -> anyhow::Result<Mapped<T>> {
    let Some(Map::Array(map)) = programs.map(name) else { anyhow::bail!("no array {name}") };
    // SAFETY: the caller vouches for the contents.
    Ok(unsafe {
        Mapped::new(map.fd().as_fd(), length as usize, ProtFlags::READ | ProtFlags::WRITE)
    }?)
}

/// After this, holders of the descriptor can only read the map. Programs still write it.
pub fn freeze(map: BorrowedFd) -> io::Result<()> {
    let mut attributes = zeroed_attributes();
    attributes.__bindgen_anon_2.map_fd = map.as_raw_fd() as u32;
    // SAFETY: the attributes hold no pointer.
    unsafe { bpf(bpf_cmd::BPF_MAP_FREEZE, &mut attributes) }.map(drop)
}

/// Puts a descriptor into an array of maps or of perf events.
pub fn set(map: BorrowedFd, index: u32, mut descriptor: u32) -> io::Result<()> {
    on_element(bpf_cmd::BPF_MAP_UPDATE_ELEM, map, index, Some(&mut descriptor))
}

pub fn is_set(map: BorrowedFd, index: u32) -> bool {
    on_element(bpf_cmd::BPF_MAP_LOOKUP_ELEM, map, index, Some(&mut 0)).is_ok()
}

pub fn unset(map: BorrowedFd, index: u32) -> io::Result<()> {
    on_element(bpf_cmd::BPF_MAP_DELETE_ELEM, map, index, None)
}

fn on_element(
    command: bpf_cmd,
    map: BorrowedFd,
    index: u32,
    value: Option<&mut u32>,
) -> io::Result<()> {
    use bpf_map_type::{BPF_MAP_TYPE_ARRAY_OF_MAPS, BPF_MAP_TYPE_PERF_EVENT_ARRAY};
    let of_descriptors = [BPF_MAP_TYPE_ARRAY_OF_MAPS as u32, BPF_MAP_TYPE_PERF_EVENT_ARRAY as u32];
    if !of_descriptors.contains(&type_of(map)?) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut attributes = zeroed_attributes();
    attributes.__bindgen_anon_2.map_fd = map.as_raw_fd() as u32;
    attributes.__bindgen_anon_2.key = &raw const index as u64;
    attributes.__bindgen_anon_2.__bindgen_anon_1.value =
        value.map_or(0, |value| std::ptr::from_mut(value) as u64);
    // SAFETY: the keys and values of those two types of map are 32 bits wide.
    unsafe { bpf(command, &mut attributes) }.map(drop)
}

fn type_of(map: BorrowedFd) -> io::Result<u32> {
    // A `bpf_map_info` begins with it.
    let mut map_type = 0_u32;
    let mut attributes = zeroed_attributes();
    attributes.info.bpf_fd = map.as_raw_fd() as u32;
    attributes.info.info_len = size_of_val(&map_type) as u32;
    attributes.info.info = &raw mut map_type as u64;
    // SAFETY: the pointer is to a local of the stated length.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attributes) }?;
    Ok(map_type)
}

pub fn zeroed_attributes() -> bpf_attr {
    // SAFETY: every member of the union is plain integers.
    unsafe { std::mem::zeroed() }
}

/// Runs a command that gives a descriptor.
///
/// # Safety
///
/// The command must be such a one, and the pointers in `attributes` valid for it.
pub unsafe fn create(command: bpf_cmd, attributes: &bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the attributes, and the new descriptor has no other owner.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, &mut { *attributes })?)) }
}

/// # Safety
///
/// The pointers in `attributes` must be valid for the command.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<i32> {
    // SAFETY: the caller vouches for the attributes.
    match unsafe { libc::syscall(libc::SYS_bpf, command as u32, attributes, size_of::<bpf_attr>()) }
    {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
