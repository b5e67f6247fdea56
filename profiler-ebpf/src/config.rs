//! The configuration that the daemon fills in before it loads the programs.

use ktau_common::config::{Config, Features};

#[unsafe(no_mangle)]
pub static CONFIG: Config = Config::ZERO;

/// Reads a field of [`CONFIG`] that the compiler must not take for the zero above.
macro_rules! config {
    ($($field:tt)+) => {
        $crate::config::configured(&$crate::config::CONFIG.$($field)+)
    };
}
pub(crate) use config;

#[inline(always)]
pub fn configured<T: Copy>(field: &T) -> T {
    // SAFETY: the pointer comes from a reference.
    unsafe { core::ptr::read_volatile(field) }
}

#[inline(always)]
pub fn has(feature: Features) -> bool {
    config!(features).contains(feature)
}

/// Every kernel that takes the other object has them.
#[inline(always)]
pub fn has_typed_tasks() -> bool {
    cfg!(not(feature = "baseline")) || has(Features::TYPED_TASKS)
}

/// Whether `sys_enter` and `sys_exit` have their programs.
#[inline(always)]
pub fn sees_syscalls() -> bool {
    config!(sees_syscalls) != 0
}
