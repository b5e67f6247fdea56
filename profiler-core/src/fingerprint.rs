//! A 64-bit hash that is stored in files, and so must never change. Not cryptographic.

/// Any change to one aligned word, or to the length, changes the result.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 29
    };
    let (words, rest) = bytes.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let words = words.iter().chain([&last]).map(|word| u64::from_le_bytes(*word));
    words.chain([bytes.len() as u64]).fold(u64::from_le_bytes(*b"ktau-sum"), mix)
}
