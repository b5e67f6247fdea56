//! Searches the program and the libraries that it has loaded.

use std::ffi::{CStr, CString, c_int, c_void};

/// One of them.
pub struct Object {
    name: CString,
    /// Its note segments.
    pub notes: Vec<&'static [u8]>,
}

/// In the order of loading, the program first.
pub fn objects() -> Vec<Object> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that is mapped, and `all` is the list below.
        unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let notes =
                headers.iter().filter(|header| header.p_type == libc::PT_NOTE).map(|note| {
                    let start = info.dlpi_addr.wrapping_add(note.p_vaddr) as *const u8;
                    std::slice::from_raw_parts(start, note.p_memsz as usize)
                });
            let name = CStr::from_ptr(info.dlpi_name).to_owned();
            (*all.cast::<Vec<Object>>()).push(Object { name, notes: notes.collect() });
        }
        0
    }
    let mut all: Vec<Object> = Vec::new();
    // SAFETY: `visit` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

/// Also finds what a plugin has loaded for itself alone, as Python's modules do.
pub fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the handle is the loader's, and the name a C string.
    let look_in = |handle| Some(unsafe { libc::dlsym(handle, name.as_ptr()) } as usize);
    look_in(libc::RTLD_DEFAULT).filter(|&address| address != 0).or_else(|| {
        objects().iter().find_map(|object| look_in(object.hold()?).filter(|&address| address != 0))
    })
}

impl Object {
    /// Keeps it loaded from now on.
    pub fn hold(&self) -> Option<*mut c_void> {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle =
            unsafe { libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Some(handle).filter(|handle| !handle.is_null())
    }
}

/// Loads a library from the folder that this one is in.
pub fn load_sibling(name: &str) -> Option<()> {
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
