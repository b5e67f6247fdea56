//! Downloads debug files by build id.
//!
//! `curl` does the talking, so that no TLS runs inside a privileged daemon, and proxies and
//! certificates work as they do elsewhere on the machine.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ktau_symbols::{ElfFile, Root};
use tempfile::NamedTempFile;

/// What `curl --fail` exits with if the server answers, but not with the file.
const NOT_SERVED: [i32; 2] = [22, 37];
const MAX_FILE_BYTES: u64 = 4 << 30;

/// A client of debuginfod servers. The default has none, and finds nothing.
#[derive(Debug, Default)]
pub struct Debuginfod {
    /// Shared with GDB and the other clients.
    cache: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// One that fails is not asked again.
    servers: Vec<String>,
    warnings: BTreeSet<String>,
}

impl Debuginfod {
    /// `urls` are separated by spaces.
    pub fn new(urls: &str, cache: Option<PathBuf>) -> Self {
        let servers = urls.split_whitespace().filter(|word| word.contains("://"));
        let servers = servers.map(|url| url.trim_end_matches('/').to_owned()).collect();
        Self { cache, state: Mutex::new(State { servers, warnings: BTreeSet::new() }) }
    }

    /// As `DEBUGINFOD_URLS` and `DEBUGINFOD_CACHE_PATH` say.
    pub fn from_environment() -> Self {
        let path =
            |name: &str| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let cache = path("DEBUGINFOD_CACHE_PATH").or(caches.map(|it| it.join("debuginfod_client")));
        Self::new(&std::env::var("DEBUGINFOD_URLS").unwrap_or_default(), cache)
    }

    /// A sentence for each server that could not be used.
    pub fn warnings(&self) -> Vec<String> {
        self.state().warnings.iter().cloned().collect()
    }

    pub(super) fn debug_file_of(&self, file: &ElfFile) -> Option<ElfFile> {
        let build_id = file.build_id()?;
        let debug = ElfFile::new(self.fetch(&build_id)?, file.path().into(), file.root().clone());
        debug.ok().filter(|debug| debug.build_id() == Some(build_id))
    }

    pub(super) fn fetch(&self, build_id: &[u8]) -> Option<File> {
        // Other threads must not wait for this one's download.
        let servers = self.state().servers.clone();
        if servers.is_empty() {
            return None;
        }
        let id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let directory = self.cache.as_ref().map(|cache| cache.join(&id));
        let cached = directory.as_ref().map(|directory| directory.join("debuginfo"));
        // Other clients leave an empty file for what they did not find.
        let has_contents = |file: &File| file.metadata().is_ok_and(|status| status.len() > 0);
        let found = cached.as_ref().and_then(|path| Root::default().open(path).ok());
        if let Some(file) = found.filter(has_contents) {
            return Some(file);
        }
        let download = servers.into_iter().find_map(|server| {
            let outcome = self.download(&format!("{server}/buildid/{id}/debuginfo"));
            outcome.unwrap_or_else(|cause| {
                let mut state = self.state();
                state.servers.retain(|other| *other != server);
                // A password may come before the host.
                let server = server.rsplit('@').next().unwrap_or_default();
                state.warnings.insert(format!(
                    "no debug files were fetched from {server}: {cause}. Correct DEBUGINFOD_URLS, \
                     or unset it"
                ));
                None
            })
        })?;
        let file = download.reopen().ok()?;
        // Without a cache it is only downloaded again next time.
        if let Some((directory, cached)) = directory.zip(cached)
            && std::fs::create_dir_all(directory).is_ok()
        {
            let _ = download.persist(cached);
        }
        Some(file)
    }

    fn download(&self, url: &str) -> Result<Option<NamedTempFile>, String> {
        let in_cache = self.cache.as_ref().and_then(|cache| {
            std::fs::create_dir_all(cache).and_then(|()| NamedTempFile::new_in(cache)).ok()
        });
        let file =
            in_cache.map_or_else(NamedTempFile::new, Ok).map_err(|error| error.to_string())?;
        let output = Command::new("curl")
            .args(["--disable", "--fail", "--silent", "--show-error", "--location", "--globoff"])
            .args(["--connect-timeout", "5", "--speed-time", "30", "--speed-limit", "1000"])
            .args([
                "--max-time",
                "600",
                "--max-filesize",
                &MAX_FILE_BYTES.to_string(),
                "--url",
                url,
            ])
            .stdin(Stdio::null())
            .stdout(file.as_file().try_clone().map_err(|error| error.to_string())?)
            .output()
            .map_err(|error| format!("cannot run curl ({error}), so install that"))?;
        match output.status.code() {
            Some(0) => Ok(Some(file)),
            Some(code) if NOT_SERVED.contains(&code) => Ok(None),
            _ => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
