//! What each probe means. The prober adds to this, and the aggregator reads it.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ktau_common::message::CookieFlags;
use ktau_core::engine::Site;
use ktau_core::engine::site::flag;
use ktau_symbols::Condition;

/// An index into [`Catalog::regions`].
pub type RegionId = u32;

/// A probed function, or the time between two static probes.
#[derive(Clone, Debug)]
pub struct Region {
    pub name: String,
    /// The source file or library that tells it from other functions of its name; mostly empty.
    pub file: String,
    /// Set by the aggregator when it asks for the region's probes to go.
    pub is_throttled: bool,
}

impl Region {
    pub fn site(&self) -> Site<'_> {
        let separate = if self.file.is_empty() { 0 } else { flag::SEPARATE };
        let site = Site::new(self.name.as_bytes(), self.file.as_bytes(), 0);
        Site { flags: flag::PROBED | separate, ..site }
    }
}

/// What a hit does to a region.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// `loops` says that a jump inside the function leads here too.
    Enter {
        loops: bool,
        has_frame_record: bool,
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

/// A change in a followed process that may call for new probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessEvent {
    /// It is followed from now on. `parent` is the followed process that forked it.
    Started {
        parent: Option<u32>,
    },
    Executed,
    MappedCode,
    /// Links are bound to one thread of a process, and are of no use after it.
    ThreadEnded {
        tid: u32,
    },
}

/// What the prober is asked to do.
pub enum Request {
    /// Keep up with a change in the process with this pid.
    Process(u32, ProcessEvent),
    /// Remove the probes of the regions that are marked as throttled.
    Throttle,
    Stop,
}

/// The aggregator's end of a prober.
#[derive(Clone)]
pub struct SharedCatalog {
    catalog: Arc<Mutex<Catalog>>,
    pub requests: Sender<Request>,
    pub keeps_hot: bool,
}

impl SharedCatalog {
    pub fn new(requests: Sender<Request>, keeps_hot: bool) -> Self {
        Self { catalog: Arc::default(), requests, keeps_hot }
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
            Action::Enter { has_frame_record: true, .. } => {
                CookieFlags::ENTERS | CookieFlags::HAS_FRAME_RECORD
            }
            Action::Enter { .. } => CookieFlags::ENTERS,
            Action::Leave(_) => CookieFlags::LEAVES,
            Action::Start | Action::End => CookieFlags::empty(),
        });
        flags.fold(u64::from(self.point) | u64::from(self.link) << 32, |cookie, flag| {
            cookie | flag.bits()
        })
    }

    pub fn decode(cookie: u64) -> Self {
        Self { point: cookie as u32, link: (cookie >> 32) as u16 }
    }
}
