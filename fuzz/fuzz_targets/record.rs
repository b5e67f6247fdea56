//! Records: raw, past the checksum, and as changes to a valid one, which reach further in.

#![no_main]

use ktau_core::format::record::{decode, encode, seal};
use ktau_fixtures::random_profile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bodies = vec![bytes.to_vec()];
    if let Some((&seed, edits)) = bytes.split_first() {
        let valid = encode(&random_profile(seed.into()));
        let body = bodies.push_mut(valid[9..valid.len() - 8].to_vec());
        for &[low, high, byte] in edits.as_chunks().0 {
            let at = usize::from(u16::from_le_bytes([low, high])) % body.len();
            body[at] = byte;
        }
    }
    let _ = decode(bytes);
    for profile in bodies.iter().filter_map(|body| decode(&seal(body)).ok()) {
        ktau_fuzz::report(&profile);
    }
});
