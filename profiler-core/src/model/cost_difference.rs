//! What a cost has gained between two readings.
//!
//! A reading counts the kernel events that the thread is in the middle of, under the names that
//! they have so far: a wait for the CPU learns its culprits only at its end. So one event can
//! shrink from a reading to the next, and what it lost is taken off what its like have gained.

use std::cmp::Reverse;

use crate::model::cost::{Amount, Cost};
use crate::model::event::{Event, EventId, EventTable};

type Figure = fn(&mut Amount) -> &mut u64;

const CALLS: Figure = |amount| &mut amount.calls;
const TIME: Figure = |amount| &mut amount.time_ns;
const EXCLUSIVE: Figure = |amount| &mut amount.exclusive_ns;

impl Cost {
    /// Its wall time, and each routine's figures, are exactly the difference of the two.
    #[must_use]
    pub fn since(&self, earlier: &Self, table: &EventTable) -> Self {
        let gained = self.without(earlier);
        let mut events = gained.events().to_vec();
        for &(id, mut lost) in earlier.without(self).events() {
            let Some(old) = table.get(id) else { continue };
            let is_alike = |it: &Event| (it.kind, &it.name) == (old.kind, &old.name);
            let mut take = |figure: Figure, is_wanted: &dyn Fn(&Event) -> bool| {
                let is_wanted = |id| table.get(id).is_some_and(is_wanted);
                take_off(&mut events, figure, figure(&mut lost), is_wanted);
            };
            take(CALLS, &|it| is_alike(it) && it.nested == old.nested);
            take(TIME, &is_alike);
            take(EXCLUSIVE, &is_alike);
        }
        let wall_ns = self.wall_ns().saturating_sub(earlier.wall_ns());
        let too_much_ns = gained.with_events(&events).kernel_ns().saturating_sub(wall_ns);
        let before = events.clone();
        take_off(&mut events, EXCLUSIVE, &mut { too_much_ns }, |_| true);
        for ((_, amount), (_, before)) in events.iter_mut().zip(&before) {
            // What is taken off an event is also taken off those that it may have nested in.
            let nested_ns = before.time_ns.saturating_sub(before.exclusive_ns);
            amount.time_ns = amount.exclusive_ns + nested_ns.saturating_sub(too_much_ns);
        }
        let mut difference = gained.with_events(&events);
        difference.set_wall_ns(wall_ns);
        difference
    }

    fn with_events(&self, events: &[(EventId, Amount)]) -> Self {
        let mut cost = self.without(&self.only_events());
        events.iter().for_each(|&(id, amount)| cost.add_event(id, amount));
        cost
    }

    fn only_events(&self) -> Self {
        let mut cost = Self::default();
        self.events().iter().for_each(|&(id, amount)| cost.add_event(id, amount));
        cost
    }
}

/// Takes up to `amount` off one figure of the wanted events, the largest first.
fn take_off(
    events: &mut [(EventId, Amount)],
    figure: Figure,
    amount: &mut u64,
    is_wanted: impl Fn(EventId) -> bool,
) {
    let wanted = events.iter_mut().filter(|(id, _)| is_wanted(*id));
    let mut figures = Vec::from_iter(wanted.map(|(_, it)| figure(it)));
    figures.sort_by_key(|figure| Reverse(**figure));
    for figure in figures {
        let taken = (*figure).min(*amount);
        (*figure, *amount) = (*figure - taken, *amount - taken);
    }
}

/// Makes `parts` add up to `whole`. The smallest give way, and the first takes what is missing.
pub(super) fn fit(parts: &mut [&mut Cost], whole: &Cost) {
    let mut order = Vec::from_iter(0..parts.len());
    order.sort_by_cached_key(|&index| Reverse(parts[index].wall_ns()));
    let mut left = whole.clone();
    for index in order {
        *parts[index] = parts[index].without(&parts[index].without(&left));
        left = left.without(parts[index]);
    }
    if let Some(first) = parts.first_mut() {
        **first += &left;
    }
}
