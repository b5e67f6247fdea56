//! What `ktaud serve` and `ktau run` read from each other.

#![no_main]

use ktau_launch::service::{Reply, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(request) = Request::read(bytes) {
        let mut written = Vec::new();
        request.write(&mut written).expect("memory can be written");
        assert_eq!(Request::read(&written[..]).ok(), Some(request), "it is read as it was written");
    }
    let _ = Reply::read(bytes);
});
