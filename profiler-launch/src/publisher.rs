//! Writes a run's snapshots and its last profile, and shows them to `ktau top`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktau_core::model::losses::Loss;
use ktau_core::model::profile::Profile;

use crate::destination::Destination;
use crate::history::History;
use crate::live::LiveSocket;
use crate::schedule::Pace;
use crate::trace_file::TraceFile;

/// Why a profile is wanted. Each also serves those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    /// For `ktau top`, and not to be written.
    #[default]
    Live,
    Periodic,
    Requested,
    Final,
}

pub struct Publication {
    pub occasion: Occasion,
    pub profile: Profile,
    /// How long this process took to make the profile.
    pub work: Duration,
}

pub struct Publisher {
    destination: Destination,
    trace: Option<TraceFile>,
    live: LiveSocket,
    /// Tells the user.
    say: fn(&str),
    pub pace: Pace,
    pub history: Option<History>,
    pub has_written: bool,
    last_failure: Option<String>,
}

impl Publisher {
    /// Serves `ktau top` to root and to `owner`, and calls `ask` for each profile that it wants.
    pub fn new(
        destination: Destination,
        trace: Option<TraceFile>,
        owner: u32,
        ask: impl Fn() + Send + 'static,
        say: fn(&str),
    ) -> Result<Self> {
        let live = LiveSocket::open(owner, ask)
            .context("cannot listen on a Unix socket for `ktau top`")?;
        let pace = Pace::default();
        Ok(Self {
            destination,
            trace,
            live,
            say,
            pace,
            history: None,
            has_written: false,
            last_failure: None,
        })
    }

    /// Returns the final profile once that is written, or `None` if there is none.
    pub fn publish_all(
        &mut self,
        publications: impl Iterator<Item = Publication>,
    ) -> Result<Option<Profile>> {
        for Publication { occasion, mut profile, work } in publications {
            self.add_losses_of_trace(&mut profile);
            let whole = match &mut self.history {
                Some(history) => history.add(profile, occasion == Occasion::Live),
                None => Some(profile),
            };
            match occasion {
                Occasion::Live => {}
                Occasion::Periodic | Occasion::Requested => {
                    let (started, is_periodic) = (Instant::now(), occasion == Occasion::Periodic);
                    let written = self.write_snapshot(whole.as_ref(), is_periodic);
                    self.report(written, is_periodic);
                    self.pace.rest_after(work + started.elapsed());
                }
                Occasion::Final => return self.write_last(whole).map(Some),
            }
            whole.into_iter().for_each(|whole| self.live.show(whole));
        }
        Ok(None)
    }

    /// `whole` is `None` in a history.
    fn write_snapshot(&mut self, whole: Option<&Profile>, is_periodic: bool) -> Result<()> {
        self.history.iter_mut().try_for_each(|history| history.store.end_interval())?;
        Ok(whole.into_iter().try_for_each(|whole| self.destination.write(whole, is_periodic))?)
    }

    fn write_last(&mut self, whole: Option<Profile>) -> Result<Profile> {
        let Some(History { store, .. }) = &mut self.history else {
            let mut whole = whole.unwrap_or_default();
            self.destination.tools.warn_of_unused(&mut whole);
            self.destination.write(&whole, false)?;
            return Ok(whole);
        };
        store.end_interval()?;
        let mut whole = store.whole()?;
        self.destination.tools.warn_of_unused(&mut whole);
        self.destination.write_tau(&whole)?;
        Ok(whole)
    }

    fn report(&mut self, written: Result<()>, is_periodic: bool) {
        let failure = written.err().map(|error| error.to_string());
        match &failure {
            None if is_periodic => {}
            None => (self.say)(&format!("wrote a snapshot to {}", self.destination.shown())),
            Some(_) if is_periodic && failure == self.last_failure => {}
            Some(failure) => (self.say)(&format!(
                "{failure}. The last snapshot stays as it was, and profiling goes on"
            )),
        }
        self.has_written |= failure.is_none();
        self.last_failure = failure;
    }

    fn add_losses_of_trace(&self, profile: &mut Profile) {
        let Some(trace) = &self.trace else { return };
        let (loss, warning) = if !self.destination.holds(trace) {
            let warning = format!(
                "the trace is lost, since its file was removed from {} during the run",
                self.destination.shown()
            );
            (Loss::TracesRemoved, warning)
        } else if let Some(warning) = trace.failure() {
            (Loss::TracesCut, warning)
        } else {
            return;
        };
        profile.losses.add(loss, 1);
        if !profile.warnings.contains(&warning) {
            profile.warnings.push(warning);
        }
    }
}
