//! Sites that are made at run time, and kept for good.
//!
//! There is no lock and no allocator here, so a signal handler, a hooked `malloc` or a fork may
//! come at any moment.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use ktau_core::engine;
use ktau_core::engine::site::{self, NAME_LIMIT, flag};

use super::scope::Site;
use crate::{process, runtime, sys};

const BUCKETS: usize = 4096;
/// Keeps the sites that only hold a word apart from a program's.
const WORD_LINE: u32 = u32::MAX;
const CHUNK_WORDS: usize = 16 << 10;

/// Its name and its file follow it.
struct Entry {
    site: Site,
    /// For whoever made the site. It starts as 0.
    word: AtomicU64,
    next: *const Entry,
}

/// All zeros is an empty one.
struct Chunk {
    used: AtomicUsize,
    words: [AtomicUsize; CHUNK_WORDS],
}

static TABLE: [AtomicPtr<Entry>; BUCKETS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// Few programs need a second, so few need a system call.
static FIRST_CHUNK: Chunk =
    Chunk { used: AtomicUsize::new(0), words: [const { AtomicUsize::new(0) }; _] };
static CHUNK: AtomicPtr<Chunk> = AtomicPtr::new((&raw const FIRST_CHUNK).cast_mut());

/// The site with this description. `None` if there is no memory for it.
pub fn site(name: &[u8], file: &[u8], line: u32, flags: u32) -> Option<&'static Site> {
    let mut site = engine::Site { flags, ..engine::Site::new(name, file, line) };
    if flags != 0 {
        site.key = site::hash(site.key, &flags.to_le_bytes()).max(1);
    }
    find(site.key).or_else(|| runtime::quietly(|| add(&site)))
}

#[inline]
pub fn find(key: u64) -> Option<&'static Site> {
    entries(key).next().map(|entry| &entry.site)
}

/// A word of the process that is known by a table's name and a key. It starts as 0.
pub fn word(table: &[u8], key: &[u8]) -> Option<&'static AtomicU64> {
    word_of(site(table, key, WORD_LINE, 0)?)
}

/// Likewise, if it has been made.
pub fn known_word(table: &[u8], key: &[u8]) -> Option<&'static AtomicU64> {
    word_of(find(engine::Site::new(table, key, WORD_LINE).key)?)
}

/// Of a site that two threads have added at once, the earlier one's.
pub fn word_of(site: &Site) -> Option<&'static AtomicU64> {
    entries(site.0.key).last().map(|entry| &entry.word)
}

#[inline]
fn entries(key: u64) -> impl Iterator<Item = &'static Entry> {
    // SAFETY: entries are complete before they are linked, and are never changed or freed.
    let entry = |entry: *const Entry| unsafe { entry.as_ref() };
    let first = entry(TABLE[key as usize % BUCKETS].load(Acquire));
    let entries = std::iter::successors(first, move |previous| entry(previous.next));
    entries.filter(move |entry| entry.site.0.key == key)
}

/// Two threads may add the same site, which only wastes its room.
pub fn add(site: &engine::Site) -> Option<&'static Site> {
    let [name, file] = [site.name, site.file].map(|text| &text[..text.len().min(NAME_LIMIT)]);
    let cut = if name.len() < site.name.len() { flag::CUT } else { 0 };
    let entry: *mut Entry = reserve(size_of::<Entry>() + name.len() + file.len())?.cast();
    let bucket = &TABLE[site.key as usize % BUCKETS];
    // SAFETY: the room is aligned, large enough for all three, and this thread's until it is
    // linked.
    unsafe {
        let keep = |text: &[u8], place: *mut u8| {
            place.copy_from_nonoverlapping(text.as_ptr(), text.len());
            std::slice::from_raw_parts(place, text.len())
        };
        let tail: *mut u8 = entry.add(1).cast();
        let (name, file) = (keep(name, tail), keep(file, tail.add(name.len())));
        let kept =
            engine::Site { name, file, flags: site.flags | cut, key: site.key, line: site.line };
        entry.write(Entry {
            site: Site(kept, &[]),
            word: AtomicU64::new(0),
            next: std::ptr::null(),
        });
        let _ = bucket.fetch_update(AcqRel, Acquire, |first| {
            (*entry).next = first;
            Some(entry)
        });
        Some(&(*entry).site)
    }
}

fn reserve(bytes: usize) -> Option<*mut usize> {
    let words = bytes.div_ceil(size_of::<usize>());
    loop {
        let current = CHUNK.load(Acquire);
        // SAFETY: chunks are never unmapped.
        let chunk = unsafe { &*current };
        let first = chunk.used.fetch_add(words, Relaxed);
        if let Some(room) = chunk.words.get(first..first + words) {
            return Some(room.as_ptr().cast_mut().cast());
        }
        if process::is_sandboxed() {
            return None;
        }
        // SAFETY: the kernel chooses the place.
        let new =
            unsafe { sys::map(0, size_of::<Chunk>(), libc::PROT_READ | libc::PROT_WRITE, None) }?;
        if CHUNK.compare_exchange(current, new as *mut Chunk, AcqRel, Acquire).is_err() {
            // SAFETY: nobody else has seen it.
            unsafe { sys::unmap(new, size_of::<Chunk>()) };
        }
    }
}
