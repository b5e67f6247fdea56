use ktau_core::format::output::{self, TauOptions};
use ktau_core::format::record::{DecodeError, decode, encode, seal};
use ktau_core::format::summary;
use ktau_core::model::profile::Profile;
use ktau_fixtures::{Fixture, random_profile};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// What lies between a record's header and its checksum.
fn body(profile: &Profile) -> Vec<u8> {
    let bytes = encode(profile);
    bytes[9..bytes.len() - 8].to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_profile_survives_the_round_trip(seed: u64) {
        let profile = random_profile(seed);
        prop_assert_eq!(decode(&encode(&profile)), Ok(profile));
    }

    #[test]
    fn every_cut_and_every_changed_byte_is_an_error(seed: u64, at: Index, flip in 1..=u8::MAX) {
        let mut bytes = encode(&random_profile(seed));
        let at = at.index(bytes.len());
        prop_assert_eq!(decode(&bytes[..at]), Err(DecodeError::Damaged));
        bytes[at] ^= flip;
        prop_assert!(decode(&bytes).is_err());
    }

    #[test]
    fn whatever_decodes_is_safe_to_use(seed: u64, at: Index, byte: u8) {
        let mut body = body(&random_profile(seed));
        let at = at.index(body.len());
        body[at] = byte;
        if let Ok(profile) = decode(&seal(&body)) {
            for tree in profile.threads.iter().map(|thread| &thread.tree) {
                prop_assert_eq!(&tree.flat()[0].total, &tree.total());
            }
            prop_assert!(summary::render(&profile).contains("(all threads)"));
            let dir = tempfile::tempdir()?;
            output::write_tau(dir.path(), &profile, &TauOptions::default())?;
        }
    }
}

#[test]
fn broken_trees_are_refused_by_rule() {
    let good = Fixture::new("run").calls(&["f"], 1, 1, &[]).calls(&["g"], 1, 1, &[]).finish();
    let rule_broken_by = |damage: fn(&mut ktau_core::model::tree::CallTree)| {
        let mut profile = good.clone();
        damage(&mut profile.threads[0].tree);
        decode(&encode(&profile)).unwrap_err().to_string()
    };
    assert!(rule_broken_by(|tree| tree.nodes.clear()).contains("no root"));
    assert!(rule_broken_by(|tree| tree.nodes[1].parent = 2).contains("before its parent"));
    assert!(rule_broken_by(|tree| tree.nodes[1].function = 3).contains("unknown function"));
    assert!(rule_broken_by(|tree| tree.nodes[2].function = 1).contains("listed twice"));
}

#[test]
fn an_added_field_is_skipped_and_a_new_version_is_named() {
    let profile = Profile::default();
    let mut longer = body(&profile);
    longer[0] += 2;
    longer.extend([7, 7]);
    assert_eq!(decode(&seal(&longer)).as_ref(), Ok(&profile));

    let mut bytes = encode(&profile);
    bytes[8] = 2;
    assert_eq!(decode(&bytes), Err(DecodeError::UnknownVersion(2)));
    assert_eq!(decode(b"3 templated_functions"), Err(DecodeError::NotARecord));
}
