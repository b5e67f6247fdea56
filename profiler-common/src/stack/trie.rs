//! The stacks that the eBPF programs recognise without a scan.
//!
//! The instruction and stack pointers do not identify a stack: two callers with frames of one size
//! give the same pair. But they fix where the first return address lies, that one fixes the place
//! of the second, and so on. So a node is found by the hash of all that has been read so far, and
//! lists the next places that the stacks below it have in common.
//!
//! Only the daemon writes nodes, and it may overwrite any at any time: a node that is missing or
//! half written leads to a hash that no node has, and the stack is scanned instead.

use super::mix;
use crate::arch::without_signature;
use crate::shared::Shared;

pub const BUCKETS: u32 = 16_384;
/// The most that is copied at once. It spans two pages at most, so if both its ends hold return
/// addresses, it has no page that was never touched.
pub const WINDOW_BYTES: u64 = 4096;
pub const WINDOW_WORDS: usize = WINDOW_BYTES as usize / 8;
pub const PLACES: usize = 21;
/// Enough for the deepest stack that can be unwound.
pub const MAX_STEPS: u32 = 2048;

/// The words to read next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Step {
    start: u64,
    /// From `start` to the end of the last place.
    needed_bytes: u16,
    /// What to copy if the latest copy lacks that. The rest is for the following steps.
    copied_bytes: u16,
    /// 0 to read the frame pointer instead.
    count: u16,
    /// In words from `start`.
    places: [u16; PLACES],
}

/// The same, where it lies in the table.
#[derive(Default)]
#[repr(C)]
pub struct StoredStep {
    start: Shared<u64>,
    needed_bytes: Shared<u16>,
    copied_bytes: Shared<u16>,
    count: Shared<u16>,
    places: [Shared<u16>; PLACES],
}

impl StoredStep {
    fn get(&self) -> Step {
        Step {
            start: self.start.get(),
            needed_bytes: self.needed_bytes.get(),
            copied_bytes: self.copied_bytes.get(),
            count: self.count.get(),
            places: self.places.each_ref().map(Shared::get),
        }
    }

    fn set(&self, step: Step) {
        self.start.set(step.start);
        self.needed_bytes.set(step.needed_bytes);
        self.copied_bytes.set(step.copied_bytes);
        self.count.set(step.count);
        for (stored, place) in self.places.iter().zip(step.places) {
            stored.set(place);
        }
    }
}

#[derive(Default)]
#[repr(C)]
struct Node {
    /// The hash that leads here. Its complement if the stack ends here, and has that hash as its id.
    tag: Shared<u64>,
    step: StoredStep,
}

/// What a hash leads to.
pub enum Found<'a> {
    Nothing,
    Step(&'a StoredStep),
    Stack,
}

#[derive(Default)]
#[repr(C)]
pub struct Bucket([Node; 2]);

#[inline(always)]
pub const fn bucket_of(hash: u64) -> u32 {
    hash as u32 % BUCKETS
}

impl Bucket {
    #[inline(always)]
    pub fn find(&self, hash: u64) -> Found<'_> {
        let [first, second] = &self.0;
        match (first.tag.get(), second.tag.get()) {
            (tag, _) if tag == hash => Found::Step(&first.step),
            (_, tag) if tag == hash => Found::Step(&second.step),
            (a, b) if a == !hash || b == !hash => Found::Stack,
            _ => Found::Nothing,
        }
    }

    /// `None` ends a stack. The newer of a full bucket's nodes stays.
    fn put(&self, hash: u64, step: Option<Step>) {
        let [newer, older] = &self.0;
        let holds = |node: &Node| [hash, !hash].contains(&node.tag.get());
        let node = if holds(older) { older } else { newer };
        if !holds(node) {
            older.step.set(newer.step.get());
            older.tag.set(newer.tag.get());
        }
        node.step.set(step.unwrap_or_default());
        node.tag.set(if step.is_some() { hash } else { !hash });
    }
}

/// A word that a stack is recognised by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word {
    /// `None` for the frame pointer.
    pub address: Option<u64>,
    pub value: u64,
}

/// The id of the stack with these words. `seed` stands for the salt and the registers.
pub fn id_of(seed: u64, words: &[Word]) -> super::StackId {
    super::StackId(words.iter().fold(seed, |hash, word| mix(hash, word.value)))
}

/// Adds a stack. The stacks from which it branches off within a step are found no more, until
/// they are added again.
pub fn insert(buckets: &[Bucket], seed: u64, mut words: &[Word]) {
    let mut hash = seed;
    while !words.is_empty() {
        let bucket = &buckets[bucket_of(hash) as usize];
        let shared = match bucket.find(hash) {
            Found::Step(step) => step.get().shared_with(words),
            _ => None,
        };
        let step = shared.unwrap_or_else(|| Step::first_of(words));
        bucket.put(hash, Some(step));
        let (read, rest) = words.split_at(step.count.max(1).into());
        (hash, words) = (id_of(hash, read).0, rest);
    }
    buckets[bucket_of(hash) as usize].put(hash, None);
}

impl Step {
    /// As many of the first words as one step can read.
    fn first_of(words: &[Word]) -> Self {
        let mut addresses = words.iter().map_while(|word| word.address);
        let Some(first) = addresses.next() else { return Self::default() };
        // A frame pointer is saved just below a return address, and used after it.
        let start = addresses.clone().take(PLACES - 1).fold(first, |start, address| {
            let is_near = first.wrapping_sub(address) < WINDOW_BYTES && address % 8 == first % 8;
            if is_near { start.min(address) } else { start }
        });
        let mut step = Self { start, ..Self::default() };
        for offset in [first].into_iter().chain(addresses).map(|it| it.wrapping_sub(start)) {
            if offset >= WINDOW_BYTES || offset % 8 != 0 {
                break;
            }
            step.copied_bytes = step.copied_bytes.max(offset as u16 + 8);
            if let Some(place) = step.places.get_mut(usize::from(step.count)) {
                *place = offset as u16 / 8;
                (step.count, step.needed_bytes) = (step.count + 1, step.copied_bytes);
            }
        }
        step
    }

    /// The part of this step that reads the first of `words`, if there is any.
    fn shared_with(self, words: &[Word]) -> Option<Self> {
        let places = self.places.iter().take(self.count.into());
        let addresses = places.map(|&place| Some(self.start.wrapping_add(8 * u64::from(place))));
        let count = addresses.zip(words).take_while(|(at, word)| *at == word.address).count();
        (count > 0).then_some(Self { count: count as u16, ..self })
    }
}

/// A search through the trie.
#[repr(C)]
pub struct Search {
    pub hash: u64,
    pub frame_pointer: u64,
    /// What `window` holds.
    pub copied: super::Extent,
    /// Twice the size of a copy, so that no index needs a check.
    pub window: [u64; 2 * WINDOW_WORDS],
}

impl Search {
    /// `copy` fills the start of the window with so many bytes from an address, or with zeros.
    #[inline(always)]
    pub fn take(
        &mut self,
        step: &StoredStep,
        copy: impl FnOnce(&mut [u64; 2 * WINDOW_WORDS], u64, u32),
    ) {
        let (start, count) = (step.start.get(), step.count.get());
        if count == 0 {
            self.hash = mix(self.hash, self.frame_pointer);
            return;
        }
        let mut offset = start.wrapping_sub(self.copied.start);
        if offset >= WINDOW_BYTES || offset + u64::from(step.needed_bytes.get()) > self.copied.bytes
        {
            let bytes =
                u32::from(step.copied_bytes.get()).wrapping_sub(1) % WINDOW_BYTES as u32 + 1;
            copy(&mut self.window, start, bytes);
            (self.copied, offset) = (super::Extent { start, bytes: bytes.into() }, 0);
        }
        let first = crate::shared::opaque(offset as usize / 8) % WINDOW_WORDS;
        let mut hash = self.hash;
        for index in 0..PLACES {
            if index as u16 >= count {
                break;
            }
            let word = self.window[first + usize::from(step.places[index].get()) % WINDOW_WORDS];
            hash = mix(hash, without_signature(word));
        }
        self.hash = hash;
    }
}
