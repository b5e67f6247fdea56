//! Opens the files that processes have mapped, and keeps one [`Object`] for each.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ktau_symbols::{ElfFile, Root};
use ktau_unwind::Object;

/// A build runs the same programs again and again. But an open file keeps its space on the disk,
/// and its file system from being unmounted.
const KEPT_UNUSED: Duration = Duration::from_secs(3);
const MAX_WARNINGS: usize = 10;

/// Changes if a file is overwritten in place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    device: u64,
    bytes: u64,
    modified: (i64, i64),
}

struct Opened {
    version: Version,
    object: Arc<Object>,
    last_used: Instant,
}

pub struct Files {
    pub vdso: Option<Arc<Object>>,
    /// By path and inode.
    opened: HashMap<(PathBuf, u64), Opened>,
    last_sweep: Instant,
    /// What their tables took then.
    pub bytes: usize,
    warned_of: BTreeSet<PathBuf>,
}

/// A file that a process has mapped.
pub struct Wanted<'a> {
    /// As the process sees it, under `root`.
    pub path: &'a Path,
    pub root: &'a Root,
    pub inode: Option<u64>,
    /// The link in `/proc` that leads to the file while the process lives, whatever became of it.
    pub link: &'a Path,
}

impl Files {
    pub fn new(vdso: Option<Object>) -> Self {
        Self {
            vdso: vdso.map(Arc::new),
            opened: HashMap::default(),
            last_sweep: Instant::now(),
            bytes: 0,
            warned_of: BTreeSet::new(),
        }
    }

    pub fn open(&mut self, Wanted { path, root, inode, link }: Wanted) -> Arc<Object> {
        let own = Root::default();
        let is_it = |file: &File| {
            inode.is_none_or(|inode| file.metadata().is_ok_and(|status| status.ino() == inode))
        };
        let places = [(root, path), (&own, link), (&own, path)].into_iter();
        let file = places.filter_map(|(root, path)| root.open(path).ok()).find(is_it);
        let object = match file {
            Some(file) => self.object_of(file, path, root),
            // An open file's inode is given to no other.
            None => inode.and_then(|inode| {
                Some(Arc::clone(&self.opened.get(&(path.to_owned(), inode))?.object))
            }),
        };
        object.unwrap_or_else(|| Arc::new(Object::unreadable(path.to_owned())))
    }

    fn object_of(&mut self, file: File, path: &Path, root: &Root) -> Option<Arc<Object>> {
        let status = file.metadata().ok()?;
        let modified = (status.mtime(), status.mtime_nsec());
        let version = Version { device: status.dev(), bytes: status.len(), modified };
        let key = (path.to_owned(), status.ino());
        if let Some(known) = self.opened.get_mut(&key).filter(|known| known.version == version) {
            known.last_used = Instant::now();
            return Some(Arc::clone(&known.object));
        }
        let object = Arc::new(Object::new(ElfFile::new(file, path.to_owned(), root.clone()).ok()?));
        let opened = Opened { version, object: Arc::clone(&object), last_used: Instant::now() };
        self.opened.insert(key, opened);
        Some(object)
    }

    pub fn close_unused(&mut self) {
        let now = Instant::now();
        if now - self.last_sweep >= KEPT_UNUSED / 4 {
            self.last_sweep = now;
            self.opened.retain(|_, opened| {
                if Arc::strong_count(&opened.object) > 1 {
                    opened.last_used = now;
                }
                now - opened.last_used < KEPT_UNUSED
            });
            self.bytes = self.opened.values().map(|opened| opened.object.bytes()).sum();
        }
    }

    /// For a file that a stack has a frame in, if it is among the first that could not be read.
    pub fn warning(&mut self, object: &Object) -> Option<String> {
        let (path, has_room) = (object.path(), self.warned_of.len() < MAX_WARNINGS);
        (object.file().is_none() && has_room && self.warned_of.insert(path.to_owned())).then(|| {
            format!(
                "the code in {path:?} has no names, and its stacks may be cut: the file was \
                 deleted before it was opened, may not be read, or is not 64-bit ELF"
            )
        })
    }
}
