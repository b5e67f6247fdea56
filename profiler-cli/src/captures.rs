//! `ktau report --triggers`, as text and for Perfetto.

use std::path::Path;

use anyhow::{Result, ensure};
use ktau_analysis::export::perfetto::CaptureWriter;
use ktau_analysis::history::Window;
use ktau_analysis::load::{Selection, Source, shown};
use ktau_analysis::text::{Page, triggers};
use ktau_history::capture::{self, Capture};

use crate::output;

pub fn exist(dir: &Path) -> bool {
    capture::list(dir).is_ok_and(|paths| !paths.is_empty())
}

/// Hands over the captures in which a trigger fired within the window, the earliest first.
fn for_each(
    dir: &Path,
    window: &Window,
    mut visit: impl FnMut(&Capture) -> Result<()>,
) -> Result<()> {
    let paths = if dir.is_file() { vec![dir.to_owned()] } else { capture::list(dir)? };
    ensure!(
        !paths.is_empty(),
        "{} holds no capture: no trigger has fired. Set one as in `ktaud --trigger 'handle>50ms'`",
        shown(dir)
    );
    let wanted = window.unix_ns_for_captures(dir, &paths)?;
    let mut count = 0;
    for path in paths {
        match Capture::read(&path) {
            Ok(capture) if capture.has_firing_in(&wanted) => {
                count += 1;
                visit(&capture)?;
            }
            Ok(_) => {}
            // ktaud has replaced it with a later one.
            Err(error) if error.is_missing_file() => {}
            Err(error) => output::complain(&format!("left out: {error}")),
        }
    }
    ensure!(count > 0, "no capture lies in that window; without --from and --to, all are shown");
    warn_of_losses(dir);
    Ok(())
}

pub fn perfetto(
    dir: &Path,
    selection: &Selection,
    window: &Window,
    file: Option<&Path>,
) -> Result<()> {
    output::write(file, |out| {
        let mut writer = CaptureWriter::new(out, selection);
        for_each(dir, window, |capture| {
            writer.add(capture);
            Ok(())
        })?;
        Ok(writer.finish()?)
    })
}

pub fn text(dir: &Path, selection: &Selection, window: &Window, file: Option<&Path>) -> Result<()> {
    let mut page = Page::new(output::style(file));
    for_each(dir, window, |capture| {
        let Capture { profile, timeline } = capture;
        if timeline.firings.iter().any(|it| selection.allows_traced(&profile.threads[it.thread])) {
            triggers::write(&mut page, capture);
        }
        Ok(())
    })?;
    page.blank();
    page.paragraph("`--triggers -o captures.pftrace` shows every event, in ui.perfetto.dev.");
    output::write_text(file, page.take().trim_start())
}

/// They are counted in the profile, and may have left gaps in the captures.
fn warn_of_losses(dir: &Path) {
    if let Ok(profile) = Source::open(dir).and_then(|mut source| source.survey()) {
        output::warn_of_losses(&profile);
    }
}
