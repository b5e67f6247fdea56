//! Wall time by what a thread was doing: running, waiting for a CPU, held up or idle.

use ktau_core::model::cost::Cost;
use ktau_core::model::event::EventTable;
use ktau_core::model::remainder::Remainder;
use ktau_core::units::duration;

use crate::figures::{listed, time_and_share};
use crate::idle::blocked_part;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// What the measured groups leave: see [`Remainder`].
    pub remainder_ns: u64,
    /// On the CPU.
    pub kernel_ns: u64,
    /// Runnable, and waiting for a CPU.
    pub queued_ns: u64,
    pub blocked_ns: u64,
    /// The part of that in which there was nothing to do. `None` if the waits were not recorded.
    pub idle_ns: Option<u64>,
}

impl Times {
    pub fn of(cost: &Cost, idle_ns: Option<u64>, events: &EventTable) -> Self {
        let blocked_ns = blocked_part(cost, events).wall_ns();
        let on_cpu_ns = cost.on_cpu_ns(events);
        Self {
            remainder_ns: cost.user_ns,
            kernel_ns: on_cpu_ns - cost.user_ns,
            queued_ns: cost.wall_ns().saturating_sub(on_cpu_ns).saturating_sub(blocked_ns),
            blocked_ns,
            idle_ns: idle_ns.map(|ns| ns.min(blocked_ns)),
        }
    }

    /// Without SCHED it is all of the wall time.
    pub fn on_cpu_ns(&self) -> u64 {
        self.remainder_ns.saturating_add(self.kernel_ns)
    }

    pub fn held_up_ns(&self) -> Option<u64> {
        Some(self.blocked_ns - self.idle_ns?)
    }

    /// The time in which there is known to have been work to do.
    pub fn active_ns(&self) -> u64 {
        let waiting_ns = self.queued_ns.saturating_add(self.held_up_ns().unwrap_or(0));
        self.on_cpu_ns().saturating_add(waiting_ns)
    }

    /// Such as `1.00 s on the CPU: 900 ms (90.0%) in user code and 100 ms (10.0%) in the kernel`.
    pub fn on_cpu_text(&self, remainder: Remainder) -> String {
        let all = duration(self.on_cpu_ns());
        let [rest, kernel] =
            [self.remainder_ns, self.kernel_ns].map(|ns| time_and_share(ns, self.on_cpu_ns()));
        match remainder {
            Remainder::User => {
                format!("{all} on the CPU: {rest} in user code and {kernel} in the kernel")
            }
            Remainder::Wall => format!("{all} on or off the CPU"),
            _ if self.kernel_ns == 0 => format!("{all} {}", remainder.meaning()),
            _ => format!("{all} {}, but for {kernel} in the measured groups", remainder.meaning()),
        }
    }

    /// Such as `5.00 ms held up and 2.00 s idle`. `None` if there was no such time.
    pub fn off_cpu_text(&self) -> Option<String> {
        let parts = [
            (self.held_up_ns(), "held up"),
            (Some(self.queued_ns), "waiting for a CPU"),
            (self.idle_ns, "idle"),
            (self.idle_ns.is_none().then_some(self.blocked_ns), "blocked"),
        ];
        let phrase = |(ns, what): (Option<u64>, &str)| {
            Some(format!("{} {what}", duration(ns.filter(|&ns| ns > 0)?)))
        };
        Some(listed(parts.into_iter().filter_map(phrase))).filter(|text| !text.is_empty())
    }
}
