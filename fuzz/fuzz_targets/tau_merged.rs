//! TAU's `tauprofile.xml` and ParaProf's `.ppk`, compressed or not.

#![no_main]

use ktau_analysis::load::{profile_of_tau_files, tau_merged};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for thread in tau_merged::parse(bytes).unwrap_or_default().iter().take(4) {
        ktau_fuzz::report(&profile_of_tau_files([0; 3], &thread.files()));
    }
});
