//! `libktau_instrument.so`, which `--instrument` preloads together with `libktau.so`.
//!
//! Before any other constructor runs, it asks the collector for a plan for each loaded file, and
//! patches the code in memory. It does the same for what `dlopen` brings, before any of that runs.
//! The patched functions then call its hooks, which pair entries with exits by the stack pointer and
//! pass them on to the copy of libktau that records for the process.
//!
//! It exports nothing, and makes its system calls itself: libc's functions may be patched too.

// Only its code can be patched. Elsewhere `--instrument` refuses, and this is not installed.
#![cfg(target_arch = "x86_64")]

mod calls;
mod hooks;
mod library;
mod loader;
mod objects;
mod pages;
mod patch;
mod planner;
mod process;
mod signals;
mod thread;
mod x86_64;

use std::ffi::{c_char, c_int};

use ktau_core::format::patch_plan::{PLANNER_VARIABLE, Planner};

type Environment = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char, Environment) = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    process::end();
}

extern "C" fn on_load(_: c_int, _: *const *const c_char, environment: Environment) {
    unsafe extern "C" {
        static mut environ: Environment;
    }
    // SAFETY: there is one thread. libc's constructor will set the same, but libktau and the
    // program's allocator read their settings before that.
    unsafe {
        if environ.is_null() {
            environ = environment;
        }
    }
    if let Some(planner) = std::env::var(PLANNER_VARIABLE).ok().and_then(|it| Planner::parse(&it))
        // SAFETY: the program has not started.
        && let objects = unsafe { objects::all() }
        && library::choose(&objects)
    {
        thread::prepare();
        process::start(planner, objects);
    }
}
