//! Searches the program and the libraries that it has loaded.

use std::ffi::{CStr, CString, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use ktau_core::os::loaded::{self, LoadedObject};

/// One of them, which may be unloaded at any time.
pub(crate) struct Object {
    name: CString,
    addresses: Range<usize>,
}

/// In the order of loading, the program first.
pub(crate) fn objects() -> Vec<Object> {
    objects_with(|_| Some(())).into_iter().map(|(object, ())| object).collect()
}

/// Those in which `read` finds something.
pub(crate) fn objects_with<T>(read: impl Fn(LoadedObject) -> Option<T>) -> Vec<(Object, T)> {
    let mut all = Vec::new();
    loaded::for_each(|it| {
        let object = || Object { name: it.name().to_owned(), addresses: it.extent() };
        all.extend(read(it).map(|found| (object(), found)));
        ControlFlow::Continue(())
    });
    all
}

/// Also finds what a plugin has loaded for itself alone, as Python's modules do.
pub fn symbol(name: &CStr) -> Option<usize> {
    look_in(libc::RTLD_DEFAULT, name).or_else(|| objects().iter().find_map(|it| it.symbol(name)))
}

pub(crate) fn look_in(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is the loader's, and the name a C string. `dlerror` clears a failure, which
    // the program would take for its own.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr()) as usize;
        libc::dlerror();
        Some(address).filter(|&address| address != 0)
    }
}

impl Object {
    pub fn holds(&self, address: usize) -> bool {
        self.addresses.contains(&address)
    }

    /// In it or in the libraries that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        let handle = self.keep_loaded()?;
        let address = look_in(handle, name);
        // SAFETY: this only undoes `keep_loaded`.
        unsafe { libc::dlclose(handle) };
        address
    }

    pub fn keep_loaded(&self) -> Option<*mut c_void> {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle =
            unsafe { libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Some(handle).filter(|handle| !handle.is_null())
    }
}

/// Loads a library from the folder that this one is in.
pub(crate) fn load_sibling(name: &str) -> Option<()> {
    // SAFETY: zeros are a valid `Dl_info`, and on success its name is a C string.
    let own = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(load_sibling as *const c_void, &raw mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).to_bytes())?
    };
    let folder = &own[..own.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let path = CString::new([folder, name.as_bytes()].concat()).ok()?;
    // SAFETY: the path is a C string, and the library is ktau's own.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    (!handle.is_null()).then_some(())
}

/// The loader's functions set `errno`, which the program may be about to read.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it is this thread's own variable.
    unsafe {
        let before = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = before;
        result
    }
}

/// Whether `address` is in this library.
#[inline]
pub fn is_own(address: usize) -> bool {
    static CODE: OnceLock<Range<usize>> = OnceLock::new();
    let find = || {
        let mut extents = objects().into_iter().map(|object| object.addresses);
        extents.find(|it| it.contains(&(objects as *const () as usize))).unwrap_or_default()
    };
    CODE.get_or_init(find).contains(&address)
}
