//! The loaded programs, with their tracker and what they cost.

use std::os::fd::OwnedFd;
use std::time::Instant;

use anyhow::{Context, Result};
use ktau_core::model::cost::Calibration;

use super::assemble::{self, Profiles, Session};
use super::calibrate::{self, Untraced};
use super::config::Config;
use crate::bpf::uprobe::ProbeProgram;
use crate::bpf::{Kernel, Needs};
use crate::stacks::Recorder;
use crate::tracker::{Procfs, Tracker};

pub struct Profiler {
    pub tracker: Tracker,
    pub calibration: Result<Calibration>,
    stack_entry_ps: u64,
    findings: OwnedFd,
    stack_records: OwnedFd,
}

impl Profiler {
    pub fn load(needs: &Needs) -> Result<Self> {
        let (started, untraced, host) = (Instant::now(), Untraced::measure(), Procfs::new()?);
        let findings = host.wakeup_fd()?;
        let mut tracker = Tracker::new(Kernel::load(needs)?, host)?;
        let recorder = Recorder::new(tracker.kernel.stack_maps.take().context("no maps")?);
        let stack_records = recorder.wakeup_fd()?;
        tracker.stacks = Some(Box::new(recorder));
        let calibration = calibrate::measure(&mut tracker, &untraced);
        let stack_entry_ps = calibration
            .as_ref()
            .ok()
            .filter(|_| needs.stacks)
            .map(|without| calibrate::stack_entry_ps(&mut tracker, &untraced, without));
        let (calibration, stack_entry_ps) = match stack_entry_ps.transpose() {
            Ok(entry_ps) => (calibration, entry_ps.unwrap_or(0)),
            Err(error) => (Err(error), 0),
        };
        log::info!("loaded the eBPF programs in {} ms", started.elapsed().as_millis());
        log::debug!("calibration: {calibration:?}");
        Ok(Self { tracker, calibration, stack_entry_ps, findings, stack_records })
    }

    /// Also measures what a probe costs.
    pub fn take_probe_program(&mut self) -> Result<Option<ProbeProgram>> {
        let program = self.tracker.kernel.probe_program.take().transpose()?;
        if let (Some(program), Ok(calibration)) = (&program, &mut self.calibration) {
            match calibrate::trap_ps(&mut self.tracker, program) {
                Ok(trap_ps) => calibration.trap_ps = trap_ps,
                Err(error) => self.calibration = Err(error),
            }
        }
        Ok(program)
    }

    pub fn begin(&mut self, config: Config) -> Result<(Session, Profiles)> {
        log::debug!("beginning a session with {:?}", config.recording);
        let calibration = self.calibration.as_ref().ok().copied();
        let config = Config { stack_entry_ps: Some(self.stack_entry_ps), ..config };
        // A light run never has estimates, which is no news.
        let is_expected = config.recording.light;
        let (session, profiles) = assemble::begin(&mut self.tracker, config, calibration)?;
        if let (Err(error), false) = (&self.calibration, is_expected) {
            session.warn(format!("the estimates are unknown, since calibration failed: {error:#}"));
        }
        Ok((session, profiles))
    }

    /// Descriptors that signal when the tracker has work.
    pub(super) fn wakeup_fds(&self) -> Result<Vec<OwnedFd>> {
        let own = [
            self.tracker.discovery_fd()?,
            self.findings.try_clone()?,
            self.stack_records.try_clone()?,
        ];
        Ok(self.tracker.kernel.wakeup_fds()?.into_iter().chain(own).collect())
    }
}
