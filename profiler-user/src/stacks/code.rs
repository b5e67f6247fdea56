//! The code that a process has mapped, as the kernel's records and `/proc` tell.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ktau_common::stack::Extent;
use ktau_common::stack::record::MappingRecord;
use ktau_symbols::Root;
use ktau_unwind::{AddressSpace, Object, PerfMap, Runtime};

use super::files::{Files, Wanted};
use super::interpreter::Interpreter;

const PAGE_BYTES: u64 = 4096;
/// Generated code is in no file, however often one looks. So each wait is twice the one before.
const FIRST_RESCAN_WAIT: Duration = Duration::from_millis(100);
/// How often `/proc` is read at most, in a run that is not told of new mappings.
const CHECK_WAIT: Duration = Duration::from_millis(500);

/// The addresses of code, each with the inode of its file.
type MappedInodes = Vec<(Range<u64>, u64)>;

#[derive(Clone)]
pub struct Code {
    pid: u32,
    /// A process that has ended is taken to have had its parent's.
    root: Root,
    pub space: AddressSpace,
    pub interpreter: Option<Interpreter>,
    /// The code that Go's compiler made.
    pub go: Option<Extent>,
    /// The program, if it could not be read. Nothing then tells where its code is.
    pub unreadable: Option<Arc<Object>>,
    runtime: Option<Runtime>,
    /// When `/proc` was last read, and how long to wait before it is read again.
    scanned: Option<(Instant, Duration)>,
    /// When [`Code::check`] last read it, and what it found.
    checked: Option<(Instant, MappedInodes)>,
    /// Where the perf map is, and whose it must be.
    perf_map_place: Option<(PathBuf, u32)>,
    perf_map: Option<(SystemTime, u64, Arc<PerfMap>)>,
}

impl Code {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            root: Root::default(),
            space: AddressSpace::default(),
            interpreter: None,
            go: None,
            unreadable: None,
            runtime: None,
            scanned: None,
            checked: None,
            perf_map_place: None,
            perf_map: None,
        }
    }

    pub fn forked(&self, pid: u32) -> Self {
        Self { pid, scanned: None, ..self.clone() }
    }

    /// Forgets all mappings.
    pub fn clear(&mut self) {
        *self = Self { root: self.root.clone(), ..Self::new(self.pid) };
    }

    pub fn map(&mut self, files: &mut Files, record: &MappingRecord, path: &Path) {
        self.find_root(self.pid);
        if record.bytes != 0 {
            let end = record.start.saturating_add(record.bytes.next_multiple_of(PAGE_BYTES));
            return self.map_part(
                files,
                self.pid,
                path,
                record.inode,
                record.start..end,
                record.offset,
            );
        }
        self.clear();
        let link = PathBuf::from(format!("/proc/{}/exe", self.pid));
        let program =
            files.open(Wanted { path, root: &self.root, inode: Some(record.inode), link: &link });
        if let Some(first) = program.code().map(|code| code.start).min() {
            self.load(&program, record.start.wrapping_sub(first));
        }
        if let Some(path) = &program.loader() {
            let loader = files.open(Wanted { path, root: &self.root, inode: None, link: path });
            // If the process has gone, this may be another root's loader, which starts elsewhere.
            let bias = record.entry_point.wrapping_sub(loader.entry_point());
            if bias.is_multiple_of(PAGE_BYTES) {
                self.load(&loader, bias);
            }
        }
        if let Some(vdso) = &files.vdso {
            self.space.load(vdso, record.vdso);
        }
        self.unreadable = program.file().is_none().then_some(program);
    }

    /// Adds what no record told of, unless that was tried lately: the mappings of an adopted
    /// process, and those that were moved or made executable later. True if there were any.
    pub fn scan(&mut self, files: &mut Files, tid: u32) -> bool {
        if self.scanned.is_some_and(|(last, wait)| last.elapsed() < wait) {
            return false;
        }
        let wait = self.scanned.map_or(FIRST_RESCAN_WAIT, |(_, wait)| 2 * wait);
        self.scanned = Some((Instant::now(), wait));
        self.find_root(tid);
        let mut has_added = false;
        for file in ktau_symbols::mapped_files(tid).unwrap_or_default() {
            for mapping in file.mappings.iter().filter(|mapping| mapping.executable) {
                let addresses = mapping.start..mapping.end;
                if !self.space.overlaps(&addresses) {
                    self.map_part(files, tid, &file.path, file.id.inode, addresses, mapping.offset);
                    has_added = true;
                }
            }
        }
        if let Some((vdso, addresses)) = files.vdso.as_ref().zip(Object::vdso_addresses(tid))
            && !self.space.overlaps(&addresses)
        {
            self.space.load(vdso, addresses.start);
        }
        self.perf_map_place = perf_map_place(tid).or(self.perf_map_place.take());
        has_added
    }

    /// Catches up with the files that were mapped or unmapped unseen. True if there were any.
    pub fn check(&mut self, files: &mut Files) -> bool {
        if self.checked.as_ref().is_some_and(|(last, _)| last.elapsed() < CHECK_WAIT) {
            return false;
        }
        let mut now = Vec::new();
        for file in ktau_symbols::mapped_files(self.pid).unwrap_or_default() {
            let code = file.mappings.iter().filter(|mapping| mapping.executable);
            now.extend(code.map(|mapping| (mapping.start..mapping.end, file.id.inode)));
        }
        let before = self.checked.take().map(|(_, before)| before).unwrap_or_default();
        // A process that has ended has no mappings, and its last ones hold.
        let has_changed = !now.is_empty() && now != before;
        if has_changed && before.iter().any(|mapping| !now.contains(mapping)) {
            self.clear();
        }
        self.checked = Some((Instant::now(), if has_changed { now } else { before }));
        self.scanned.take_if(|_| has_changed);
        has_changed && self.scan(files, self.pid)
    }

    /// The names of its generated code, or else what to tell the user, if anything.
    pub fn perf_map(&mut self) -> Result<Arc<PerfMap>, Option<&'static str>> {
        self.read_perf_map().ok_or(self.runtime.map(Runtime::advice))
    }

    fn read_perf_map(&mut self) -> Option<Arc<PerfMap>> {
        let (path, owner) = self.perf_map_place.as_ref()?;
        let file = self.root.open(path).ok()?;
        // Anybody can put a file there.
        let status = file.metadata().ok().filter(|status| [0, *owner].contains(&status.uid()))?;
        let version = (status.modified().ok()?, status.len());
        if self.perf_map.as_ref().is_none_or(|known| (known.0, known.1) != version) {
            self.perf_map = Some((version.0, version.1, Arc::new(PerfMap::read(file))));
        }
        self.perf_map.as_ref().map(|(_, _, map)| Arc::clone(map))
    }

    fn find_root(&mut self, tid: u32) {
        if let Ok(root) = Root::of_process(tid) {
            self.root = root;
        }
    }

    fn map_part(
        &mut self,
        files: &mut Files,
        tid: u32,
        path: &Path,
        inode: u64,
        addresses: Range<u64>,
        offset: u64,
    ) {
        let link = format!("/proc/{tid}/map_files/{:x}-{:x}", addresses.start, addresses.end);
        let object =
            files.open(Wanted { path, root: &self.root, inode: Some(inode), link: link.as_ref() });
        let bias = object.bias(&addresses, offset);
        self.recognise(&object, bias);
        self.space.map(addresses, object, bias);
    }

    fn load(&mut self, object: &Arc<Object>, bias: u64) {
        self.recognise(object, bias);
        self.space.load(object, bias);
    }

    fn recognise(&mut self, object: &Arc<Object>, bias: u64) {
        if self.interpreter.is_none() {
            self.interpreter = Interpreter::detect(object, bias);
        }
        let biased = |code: Range<u64>| code.start.wrapping_add(bias)..code.end.wrapping_add(bias);
        self.go = self.go.or_else(|| object.go_code().map(biased).map(Extent::from));
        self.runtime = self.runtime.or_else(|| Runtime::of(object.path()));
    }
}

/// A runtime knows its pid as its own namespace has it.
fn perf_map_place(tid: u32) -> Option<(PathBuf, u32)> {
    let status = procfs::process::Process::new(tid as i32).ok()?.status().ok()?;
    let pid = status.nstgid.and_then(|pids| pids.last().copied()).unwrap_or(status.tgid);
    Some((format!("/tmp/perf-{pid}.map").into(), status.euid))
}
