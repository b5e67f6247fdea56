//! Finds the function that a call would have reached without this library.
//!
//! Python's packages each bring an OpenMP runtime of their own, so that can depend on the caller. A
//! construct that one runtime starts, and whose body asks another for its thread's number, computes
//! wrong results.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::address_map::AddressMap;
use crate::loaded::{self, Object};
use crate::log::complain;

/// How many objects the process started with.
static INITIAL_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static BY_CALLER: AddressMap<usize> = AddressMap::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn count_objects() {
        INITIAL_OBJECTS.store(loaded::objects().len(), Relaxed);
    }
    count_objects
};

pub struct Next {
    name: &'static CStr,
    /// Its address, if that is the same for all callers.
    address: AtomicUsize,
}

/// For constants: `text` must end in its only NUL.
pub const fn c_name(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends in its only NUL"),
    }
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// Ends the process if there is no such function, as the loader would have.
    #[inline]
    pub fn get(&'static self, caller: usize) -> usize {
        match self.address.load(Relaxed) {
            0 => self.for_caller(caller),
            address => address,
        }
    }

    #[inline(never)]
    fn for_caller(&'static self, caller: usize) -> usize {
        let key = (caller, std::ptr::from_ref(self).addr());
        BY_CALLER.get(key).unwrap_or_else(|| {
            let Some(address) = loaded::keeping_errno(|| self.find(caller)) else {
                complain(&format!(
                    "the program calls {:?}, which only ktau's wrappers define: run it without \
                     --mpi and --openmp",
                    self.name
                ));
                std::process::exit(127);
            };
            BY_CALLER.insert(key, address)
        })
    }

    /// The loader prefers what was global when it bound the caller to what that has brought along.
    fn find(&self, caller: usize) -> Option<usize> {
        let objects = loaded::objects();
        let place = |address| objects.iter().position(|object| object.holds(address));
        let own = place(c_name as *const () as usize);
        let provider =
            |object: &Object| place(object.symbol(self.name)?).filter(|&it| Some(it) != own);
        let global = loaded::look_in(libc::RTLD_NEXT, self.name).and_then(place);
        let initial = global.filter(|&it| it < INITIAL_OBJECTS.load(Relaxed));
        let caller = place(caller);
        let chosen = (initial.or(global.filter(|&it| Some(it) < caller)))
            .or_else(|| provider(&objects[caller?]))
            .or(global)
            .or_else(|| objects.iter().find_map(provider))?;
        objects[chosen].keep_loaded();
        // Before glibc 2.36, `RTLD_NEXT` gives a symbol's oldest version and not its default one.
        let address = objects[chosen].symbol(self.name)?;
        if initial.is_some() {
            self.address.store(address, Relaxed);
        }
        Some(address)
    }
}
