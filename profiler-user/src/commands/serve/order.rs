//! What a connection's thread wants of the tracker.

use std::sync::mpsc::Sender;

use anyhow::Result;
use ktau_launch::recording::Recording;

use crate::model::quota::MemoryQuotas;
use crate::session::Profiles;

pub enum Order {
    Begin(Box<Job>, Sender<Result<Admitted>>),
    Snapshot(SessionNumber),
    /// With whether the launched process has ended.
    End {
        session: SessionNumber,
        has_exited: bool,
    },
}

/// Names a session for good, unlike the tracker's id, which starts again with each load of the
/// programs.
pub type SessionNumber = u64;

/// A process that its user may have profiled.
pub struct Job {
    pub uid: u32,
    pub gid: u32,
    /// As this daemon sees it.
    pub pid: u32,
    pub recording: Recording,
    pub quotas: MemoryQuotas,
}

pub struct Admitted {
    pub session: SessionNumber,
    pub discovery: u32,
    pub profiles: Profiles,
}
