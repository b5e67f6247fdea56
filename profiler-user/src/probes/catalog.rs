//! What each probe means. The prober adds to this, and the ledger reads it.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ktau_common::message::cookie;
use ktau_symbols::Condition;

/// An index into [`Catalog::regions`].
pub type RegionId = u32;

/// A probed function, or the stretch between two static probes.
#[derive(Clone, Debug)]
pub struct Region {
    pub name: String,
    /// Set by the ledger when it asks for the region's probes to go.
    pub is_throttled: bool,
}

/// What a hit does to a region.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// `loops` says that a jump inside the function leads here too.
    Enter {
        loops: bool,
    },
    /// A conditional tail call leaves only if its condition holds.
    Leave(Option<Condition>),
    Start,
    End,
}

/// A breakpoint's actions, in the order in which they apply.
pub type Point = Vec<(RegionId, Action)>;

/// Regions and points are only ever added.
#[derive(Clone, Default)]
pub struct Catalog {
    pub regions: Vec<Region>,
    pub points: Vec<Point>,
}

impl Catalog {
    /// Whether a point serves any region that is not throttled.
    pub fn is_needed(&self, point: u32) -> bool {
        self.points[point as usize]
            .iter()
            .any(|&(region, _)| !self.regions[region as usize].is_throttled)
    }
}

/// What the prober is asked to do.
pub enum Errand {
    /// Look for new code in a process.
    Scan(u32),
    /// Remove the probes of the regions that are marked as throttled.
    Throttle,
    Stop,
}

/// The ledger's end of a prober.
#[derive(Clone)]
pub struct SharedCatalog {
    catalog: Arc<Mutex<Catalog>>,
    pub errands: Sender<Errand>,
    pub keeps_hot: bool,
}

impl SharedCatalog {
    pub fn new(errands: Sender<Errand>, keeps_hot: bool) -> Self {
        Self { catalog: Arc::default(), errands, keeps_hot }
    }

    pub fn lock(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Says which point was hit, and through which link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cookie {
    pub point: u32,
    pub link: u16,
}

impl Cookie {
    pub fn encode(self, point: &Point) -> u64 {
        let flags = point.iter().map(|(_, action)| match action {
            Action::Enter { .. } => cookie::ENTERS,
            Action::Leave(_) => cookie::LEAVES,
            Action::Start | Action::End => 0,
        });
        flags.fold(u64::from(self.point) | u64::from(self.link) << 32, |cookie, flag| cookie | flag)
    }

    pub fn decode(cookie: u64) -> Self {
        Self { point: cookie as u32, link: (cookie >> 32) as u16 }
    }
}
