//! Records messages, and what precedes each collective. [`Row`] has the layout.

use ktau_common::slot::EVENT_COUNTERS;
use ktau_core::engine::Site;
use ktau_core::engine::annotations::{Annotation, Values};
use ktau_core::engine::mpi::{self, Row, SiteId};
use ktau_core::model::mpi::bucket_of;
use ktau_core::os::tool_interface::{Direction, Message};

use super::state::Recorder;
use crate::sys::Joined;

/// For rows that need no name.
const UNNAMED: &[u8] = b"-";

impl Recorder {
    /// Call it at a boundary.
    pub fn set_world(&mut self, rank: u32, size: u32) {
        self.annotate(&Row::World.annotation(0, UNNAMED), |values| {
            (values[0], values[1]) = (rank.into(), size.into());
        });
        self.mark_collective(None);
    }

    #[inline]
    pub fn count_message(&mut self, function: &Site, message: &Message) {
        if !self.is_recording() {
            return;
        }
        let detail = mpi::message_detail(message.peer, bucket_of(message.bytes));
        self.update_often(
            function.key,
            &Row::Messages.annotation(detail, function.name),
            |values| {
                values[0] += u64::from(message.is_new_call);
                let first = match message.direction {
                    Direction::Sent => 1,
                    Direction::Received => 3,
                    Direction::Neither => return,
                };
                values[first] += 1;
                values[first + 1] = values[first + 1].saturating_add(message.bytes);
            },
        );
    }

    /// Call it just after the boundary at which the collective starts.
    #[inline]
    pub fn arrive_at_collective(&mut self, id: &SiteId) {
        let before_ns = self.mark_collective(Some(id).filter(|_| self.is_recording()));
        self.collectives.before_ns = before_ns;
    }

    /// Call it just after the boundary at which the collective stops.
    #[inline]
    pub fn leave_collective(&mut self, id: &SiteId, site: &Site, synchronizes: bool) {
        let (inside_ns, before_ns) = (self.mark_collective(None), self.collectives.before_ns);
        if !self.is_recording() {
            return;
        }
        let calls = self.update_often(mpi::key_of(id), &Row::Site.annotation(0, id), |values| {
            *values = [values[0] + 1, values[1] + inside_ns, values[2] + before_ns, 0, 0];
            values[0]
        });
        if calls == Some(1) {
            let name = Joined::new(&[id, site.name, b"\0", site.file]);
            self.update(&Row::SiteName.annotation(synchronizes.into(), name.bytes()), |_| {});
        }
    }

    /// The time since the last mark. The kernel events since then go to the site `before`, if any.
    #[inline]
    fn mark_collective(&mut self, before: Option<&SiteId>) -> u64 {
        let now_ns = self.engine().now_ns();
        if self.collectives.generation != self.kernel.seen {
            self.take_kernel_events(before);
        }
        now_ns.saturating_sub(std::mem::replace(&mut self.collectives.marked_ns, now_ns))
    }

    #[inline(never)]
    fn take_kernel_events(&mut self, before: Option<&SiteId>) {
        let since = std::mem::replace(&mut self.collectives.generation, self.kernel.seen);
        // All are read first, since making a row reaches a boundary, which moves them on.
        let mut changed = [(0_u16, 0_u64); EVENT_COUNTERS];
        let (mut is_listed, mut count) = ([false; EVENT_COUNTERS], 0);
        self.kernel.slot.visit_changes(since, self.kernel.seen, |index, _| {
            if let Some(reading) = self.engine().seen_counter(index)
                && !std::mem::replace(&mut is_listed[index], true)
            {
                changed[count] = (index as u16, reading.exclusive_ns);
                count += 1;
            }
        });
        for &(index, total_ns) in &changed[..count] {
            let gained_ns = self.update(&Row::Baseline.annotation(index.into(), UNNAMED), |it| {
                total_ns.saturating_sub(std::mem::replace(&mut it[0], total_ns))
            });
            let key = self.kernel.slot.counters().get(usize::from(index)).map(|it| it.key());
            if let (Some(id), Some(key), Some(gained_ns @ 1..)) = (before, key, gained_ns) {
                self.update(&Row::SiteEvent.annotation(key.0.into(), id), |it| it[0] += gained_ns);
            }
        }
    }

    /// [`Recorder::update`], for a row that every call needs. `name_key` stands for its name.
    #[inline]
    fn update_often<T>(
        &mut self,
        name_key: u64,
        row: &Annotation,
        work: impl FnOnce(&mut Values) -> T,
    ) -> Option<T> {
        match self.driver.engine_mut().recent_values(&mut self.mpi_rows, name_key, row) {
            Some(values) => Some(work(values)),
            None => self.update(row, work),
        }
    }

    /// Like [`Recorder::annotate`], but reads the clock only to make a new row.
    #[inline]
    fn update<T>(&mut self, row: &Annotation, work: impl FnOnce(&mut Values) -> T) -> Option<T> {
        match self.engine_mut().annotation_values(row) {
            Some(values) => Some(work(values)),
            None => self.at_boundary(|recorder| recorder.annotate(row, work)).flatten(),
        }
    }
}
