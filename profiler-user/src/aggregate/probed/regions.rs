//! The probed regions as the aggregator knows them, and their throttling.

use std::sync::Arc;

use ktau_core::driver::{CallTotals, Throttle};
use ktau_core::engine::OwnedSite;

use crate::model::catalog::{Action, Point, RegionId, Request, SharedCatalog};

/// A call passes two breakpoints, and the kernel may have to single-step its first instruction.
const TRAPS_PER_CALL: u64 = 3;

struct Region {
    site: Arc<OwnedSite>,
    totals: CallTotals,
    /// On the kernel's clock.
    throttled_at_ns: Option<u64>,
}

/// A copy of the catalog, which is renewed when a hit is not in it.
pub struct Regions {
    shared: SharedCatalog,
    regions: Vec<Region>,
    points: Vec<Point>,
    throttle: Option<Throttle>,
    /// What the probes add to a call, which must not make a tiny function look long.
    call_overhead_ns: u64,
}

impl Regions {
    pub fn new(shared: SharedCatalog, throttle: Option<Throttle>, trap_ns: u64) -> Self {
        let call_overhead_ns = TRAPS_PER_CALL * trap_ns;
        Self { shared, regions: Vec::new(), points: Vec::new(), throttle, call_overhead_ns }
    }

    /// Whether the prober has found nothing to probe.
    pub fn is_empty(&self) -> bool {
        self.shared.lock().regions.is_empty()
    }

    /// Copies what the prober has added, if `point` is among that.
    pub fn learn(&mut self, point: u32) {
        if (point as usize) < self.points.len() {
            return;
        }
        let catalog = self.shared.lock();
        for region in &catalog.regions[self.regions.len()..] {
            let (site, totals) = (Arc::new(region.site().into()), CallTotals::default());
            self.regions.push(Region { site, totals, throttled_at_ns: None });
        }
        for point in &catalog.points[self.points.len()..] {
            let mut actions = point.clone();
            // A static probe that ends one region and starts another lies between the two.
            actions.sort_by_key(|(_, action)| !matches!(action, Action::End));
            self.points.push(actions);
        }
    }

    /// In the order in which they apply.
    pub fn actions(&self, point: u32) -> &[(RegionId, Action)] {
        self.points.get(point as usize).map_or(&[], Vec::as_slice)
    }

    pub fn site(&self, region: RegionId) -> &Arc<OwnedSite> {
        &self.regions[region as usize].site
    }

    pub fn is_throttled(&self, region: RegionId) -> bool {
        self.regions[region as usize].throttled_at_ns.is_some()
    }

    /// The throttled regions' sites, and when each was throttled.
    pub fn throttled(&self) -> impl Iterator<Item = (&OwnedSite, u64)> {
        self.regions.iter().filter_map(|region| Some((&*region.site, region.throttled_at_ns?)))
    }

    /// Counts a call that ended at `now_ns`, and has the region's probes removed if it is tiny and
    /// hot.
    pub fn count_call(&mut self, id: RegionId, duration_ns: u64, now_ns: u64) {
        let region = &mut self.regions[id as usize];
        region.totals.add_call(duration_ns);
        let overhead_ns = region.totals.calls.saturating_mul(self.call_overhead_ns);
        let time_ns = region.totals.time_ns.saturating_sub(overhead_ns);
        let totals = CallTotals { time_ns, ..region.totals };
        if region.throttled_at_ns.is_none()
            && self.throttle.is_some_and(|throttle| throttle.applies_to(totals))
        {
            region.throttled_at_ns = Some(now_ns);
            self.shared.lock().regions[id as usize].is_throttled = true;
            let _ = self.shared.requests.send(Request::Throttle);
        }
    }
}
