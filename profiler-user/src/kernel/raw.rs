//! What aya does not offer: mapping an array, freezing it, and updating a map from another thread.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;

use rustix::mm::{self, MapFlags, ProtFlags};

const MAP_LOOKUP_ELEM: i32 = 1;
const MAP_UPDATE_ELEM: i32 = 2;
const MAP_DELETE_ELEM: i32 = 3;
const MAP_FREEZE: i32 = 22;

/// The values of a `BPF_F_MMAPABLE` array.
pub struct Mapped<T> {
    start: NonNull<T>,
    len: usize,
    values: PhantomData<T>,
}

impl<T> Mapped<T> {
    /// # Safety
    ///
    /// The array must hold `len` values laid out as `T`, for which any bytes are valid and which
    /// changes only through interior mutability.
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

/// After this, holders of the descriptor can only read the map. Programs still write it.
pub fn freeze(map: BorrowedFd) -> io::Result<()> {
    command(MAP_FREEZE, map, None, None)
}

pub fn set(map: BorrowedFd, index: u32, mut value: u32) -> io::Result<()> {
    command(MAP_UPDATE_ELEM, map, Some(&index), Some(&mut value))
}

pub fn is_set(map: BorrowedFd, index: u32) -> bool {
    command(MAP_LOOKUP_ELEM, map, Some(&index), Some(&mut 0)).is_ok()
}

pub fn unset(map: BorrowedFd, index: u32) -> io::Result<()> {
    command(MAP_DELETE_ELEM, map, Some(&index), None)
}

/// For maps whose keys and values are 32 bits wide.
fn command(
    command: i32,
    map: BorrowedFd,
    key: Option<&u32>,
    value: Option<&mut u32>,
) -> io::Result<()> {
    let key = key.map_or(0, |key| std::ptr::from_ref(key) as u64);
    let value = value.map_or(0, |value| std::ptr::from_mut(value) as u64);
    // The start of `union bpf_attr`: the map, the key, the value and flags.
    let attributes: [u64; 4] = [map.as_raw_fd() as u64, key, value, 0];
    // SAFETY: the attributes point to a key and a value of the map's sizes.
    unsafe { bpf(command, &attributes) }.map(drop)
}

/// Runs a command that gives a descriptor.
///
/// # Safety
///
/// `attributes` must be the start of a valid `union bpf_attr` for the command.
pub unsafe fn create(command: i32, attributes: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the attributes, and the new descriptor has no other owner.
    unsafe { bpf(command, attributes).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

unsafe fn bpf(command: i32, attributes: &[u64]) -> io::Result<i32> {
    // SAFETY: the caller vouches for the attributes.
    match unsafe {
        libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes))
    } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}
