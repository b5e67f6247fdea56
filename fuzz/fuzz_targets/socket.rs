//! What `ktaud serve` and `ktau run` read from each other.

#![no_main]

use ktau_launch::service::{Reply, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(request) = Request::read(bytes) {
        let mut written = Vec::new();
        request.write(&mut written).expect("memory can be written");
        assert!(bytes.starts_with(&written), "a request has one spelling");
    }
    let _ = Reply::read(bytes);
});
