//! Finds the runs that a user may have meant by a wrong directory.

use std::fs;
use std::path::{Path, PathBuf};

use ktau_core::format::output;
use ktau_core::near;

use super::encoding::shown;

/// Bounds the work in a large directory.
const ENTRIES_TRIED: usize = 1000;

/// The directory that `path` lies in. It is empty for the current one.
pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// `dir` as the system and the user can take it.
pub(super) fn or_current(dir: &Path) -> &Path {
    if dir.as_os_str().is_empty() { Path::new(".") } else { dir }
}

pub(super) fn holds_run(dir: &Path) -> bool {
    matches!(output::run_id(or_current(dir)), Ok(Some(_)))
}

/// A question that names `dir` if it holds a run, or else the runs in it that are most like
/// `typed`.
pub(super) fn suggestion(dir: &Path, typed: &Path) -> Option<String> {
    let mut runs: Vec<PathBuf> = if holds_run(dir) {
        vec![or_current(dir).into()]
    } else {
        let entries = fs::read_dir(or_current(dir)).ok()?.flatten().take(ENTRIES_TRIED);
        entries.map(|entry| dir.join(entry.file_name())).filter(|path| holds_run(path)).collect()
    };
    let distance = |run: &PathBuf| near::distance(&shown(typed), &shown(run));
    runs.sort_by_cached_key(|run| (distance(run).unwrap_or(usize::MAX), run.clone()));
    let names: Vec<_> = runs.iter().take(near::MOST_SUGGESTIONS).map(|run| shown(run)).collect();
    let more = if runs.len() > names.len() { " There are more beside them." } else { "" };
    Some(near::did_you_mean(&names)? + more)
}
