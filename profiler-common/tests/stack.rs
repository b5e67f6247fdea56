//! The trie and the cache of costs, driven as the eBPF programs and the daemon drive them.

use std::collections::HashMap;

use ktau_common::stack::costs::{CostCache, StackCost};
use ktau_common::stack::trie::{self, BUCKETS, Bucket, Found, Search, WINDOW_WORDS, Word};
use ktau_common::stack::{Extent, StackId, mix};
use proptest::prelude::*;

const SEED: u64 = 0x1234_5678_9abc;
const STACK_POINTER: u64 = 0x7000_0000;
const FRAME_POINTER: u64 = 0x7000_1000;

/// The words of a stack with these callers. Each caller has a frame of its own size, some of one
/// size, and one needs the frame pointer.
fn words_of(callers: &[u8]) -> Vec<Word> {
    let (mut words, mut address) = (Vec::new(), STACK_POINTER);
    for &caller in callers.iter().chain(&[u8::MAX]) {
        words.push(Word { address: Some(address), value: 0x40_0000 + u64::from(caller) });
        address += [16, 16, 48, 3000, 70_000][usize::from(caller) % 5];
        match caller {
            5 => words.push(Word { address: None, value: FRAME_POINTER }),
            6 => words.push(Word { address: Some(address - 8), value: address }),
            _ => {}
        }
    }
    words
}

/// The id, if the stack is found, and how many copies that took.
fn search(buckets: &[Bucket], words: &[Word]) -> (Option<StackId>, usize) {
    let memory: HashMap<u64, u64> =
        words.iter().filter_map(|it| Some((it.address?, it.value))).collect();
    let (copied, window) = (Extent::default(), [0; 2 * WINDOW_WORDS]);
    let (mut search, mut copies) =
        (Search { hash: SEED, frame_pointer: FRAME_POINTER, copied, window }, 0);
    loop {
        match buckets[trie::bucket_of(search.hash) as usize].find(search.hash) {
            Found::Nothing => return (None, copies),
            Found::Stack => return (Some(StackId(search.hash)), copies),
            Found::Step(step) => search.take(step, |window, start, bytes| {
                copies += 1;
                for (word, address) in
                    window.iter_mut().zip((start..start + u64::from(bytes)).step_by(8))
                {
                    *word = memory.get(&address).copied().unwrap_or(address);
                }
            }),
        }
    }
}

fn empty_trie() -> Vec<Bucket> {
    (0..BUCKETS).map(|_| Bucket::default()).collect()
}

#[test]
fn a_stack_within_a_page_takes_one_copy() {
    let (buckets, words) = (empty_trie(), words_of(&[2; 80]));
    trie::insert(&buckets, SEED, &words);
    assert_eq!(search(&buckets, &words), (Some(trie::id_of(SEED, &words)), 1));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_stack_is_taken_for_another_and_those_that_are_added_again_are_all_found(
        stacks in prop::collection::vec(prop::collection::vec(0..7_u8, 0..30), 2..20),
    ) {
        let buckets = empty_trie();
        let stacks: Vec<Vec<Word>> = stacks.iter().map(|callers| words_of(callers)).collect();
        let (unknown, added) = stacks.split_first().unwrap();
        let mut rounds = 0;
        while let Some(missing) = added.iter().find(|words| search(&buckets, words).0.is_none()) {
            trie::insert(&buckets, SEED, missing);
            rounds += 1;
            prop_assert!(rounds <= added.len() * added.len());
        }
        for words in added {
            prop_assert_eq!(search(&buckets, words).0, Some(trie::id_of(SEED, words)));
        }
        prop_assert_eq!(search(&buckets, unknown).0.is_some(), added.contains(unknown));
    }

    #[test]
    fn the_cache_and_its_evictions_add_up_to_what_went_in(
        spans in prop::collection::vec((0..300_u64, 0..4_usize, 0..1000_u64), 0..3000),
    ) {
        let (cache, mut evicted) = (CostCache::default(), Vec::new());
        let costs = spans.iter().map(|&(stack, level, time_ns)| {
            let (stack, key) = (StackId(mix(1, stack)), level as u32);
            StackCost { stack, key, calls: 1, time_ns, exclusive_ns: time_ns / 2 }
        });
        for mut cost in costs.clone() {
            if cache.add(cost.key as usize, &mut cost, || {}) {
                evicted.push(cost);
            }
        }
        let sums = |costs: &mut dyn Iterator<Item = StackCost>| {
            let mut sums: HashMap<_, (u32, u64, u64)> = HashMap::new();
            for cost in costs {
                let sum = sums.entry((cost.stack, cost.key)).or_default();
                *sum = (sum.0 + cost.calls, sum.1 + cost.time_ns, sum.2 + cost.exclusive_ns);
            }
            sums
        };
        prop_assert_eq!(sums(&mut cache.costs().chain(evicted)), sums(&mut costs.clone()));
    }
}
