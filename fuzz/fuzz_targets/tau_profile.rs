//! TAU's `profile.N.C.T`. Any real one makes a good seed.

#![no_main]

use ktau_analysis::load::{profile_of_tau_files, tau_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A zero byte separates the files of several metrics.
    let files: Result<Vec<_>, _> = bytes.split(|&byte| byte == 0).map(tau_file::parse).collect();
    if let Ok(files) = files {
        ktau_fuzz::report(&profile_of_tau_files([0; 3], &files));
    }
});
