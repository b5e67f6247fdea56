//! The kernel's side: groups, routines, and the functions that caused them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use ktau_core::Group;
use ktau_core::model::cost::{Amount, Cost, Routine};
use ktau_core::text::printable;
use ktau_core::units::{count, counted, percent};

use super::{Page, Report, SortKey, Table, left_out};
use crate::figures::time;
use crate::sink::Sink;

const CAUSERS_SHOWN: usize = 3;
const ROUTINE_HEADERS: [&str; 6] = ["calls", "time", "exclusive", "share", "<group", "routine"];

impl Report<'_> {
    fn sorted_routines(self, cost: &Cost) -> Vec<Routine> {
        let mut routines = cost.routines(&self.profile.events);
        routines.sort_by_key(|Routine { amount, .. }| Reverse(self.weight(*amount)));
        routines
    }

    fn weight(self, amount: Amount) -> (u64, u64) {
        match self.order.key {
            SortKey::Calls => (amount.calls, amount.exclusive_ns),
            SortKey::Total => (amount.time_ns / self.order.divisor(amount.calls), amount.calls),
            _ => (amount.exclusive_ns / self.order.divisor(amount.calls), amount.calls),
        }
    }

    fn amount_cells(self, amount: Amount, whole: &Cost, group: &str) -> [String; 5] {
        let divisor = self.order.divisor(amount.calls);
        [
            count(amount.calls),
            time(amount.time_ns, divisor),
            time(amount.exclusive_ns, divisor),
            percent(amount.exclusive_ns, whole.wall_ns()),
            group.to_owned(),
        ]
    }

    /// Without SCHED's, since sleep would come first and has tables of its own.
    pub(super) fn busiest_routines(self, page: &mut Page) {
        let mut running = Cost::of_user_ns(self.totals.whole().user_ns);
        for &(id, amount) in self.totals.whole().events() {
            if self.profile.events.get(id).and_then(Sink::of).is_some_and(|it| it.is_on_cpu()) {
                running.add_event(id, amount);
            }
        }
        self.top_routines(page, &running, "Top kernel routines on the CPU", 10);
    }

    pub(super) fn top_routines(self, page: &mut Page, cost: &Cost, heading: &str, most: usize) {
        let routines = self.sorted_routines(cost);
        let most = self.order.top.map_or(usize::MAX, |top| top.min(most));
        let mut table = Table::new(ROUTINE_HEADERS);
        for Routine { group, name, amount } in routines.iter().take(most) {
            table.row(self.amount_cells(*amount, cost, group.name()), printable(name));
        }
        page.table(heading, table);
        left_out(page, routines.len(), most, "routine", "--kernel or --top 0");
    }

    pub(super) fn kernel(self, page: &mut Page) {
        let (whole, events) = (self.totals.whole(), &self.profile.events);
        let groups = whole.groups(events);
        let mut table = Table::new(["calls", "time", "exclusive", "share", "group"]);
        for group in Group::ALL {
            match self.profile.run.measured.contains(group) {
                true => table.row(self.amount_cells(groups[group], whole, ""), group.name()),
                false => table.row([], format!("{}: not measured", group.name())),
            }
        }
        page.table("Kernel groups (time includes what nests inside; exclusive does not)", table);

        let mut causers: HashMap<(Group, String), Vec<(usize, Amount)>> = HashMap::new();
        for function in self.order.functions(self.profile, self.totals) {
            for Routine { group, name, amount } in self.totals.flat[function].own.routines(events) {
                causers.entry((group, name)).or_default().push((function, amount));
            }
        }
        let mut routines = self.sorted_routines(whole);
        routines.retain(|routine| {
            let in_group = !matches!(self.order.key, SortKey::Group(g) if g != routine.group && g != Group::Kernel);
            in_group && causers.contains_key(&(routine.group, routine.name.clone()))
        });
        let shown = self.order.top.map_or(usize::MAX, |_| CAUSERS_SHOWN);
        let mut listed = BTreeSet::new();
        let mut table = Table::new(ROUTINE_HEADERS);
        for Routine { group, name, amount } in routines.iter().take(self.order.limit()) {
            table.row(self.amount_cells(*amount, whole, group.name()), printable(name));
            let mut functions = causers.remove(&(*group, name.clone())).unwrap_or_default();
            // Without any functions, every routine would be followed by its own figures again.
            functions.retain(|_| self.totals.flat.len() > 1);
            functions.sort_by_key(|&(_, amount)| Reverse(self.weight(amount)));
            for &(function, amount) in functions.iter().take(shown) {
                listed.insert(function);
                table.row(
                    self.amount_cells(amount, whole, ""),
                    format!("  in {}", self.label(function)),
                );
            }
            if let Some(rest @ 1..) = functions.len().checked_sub(shown) {
                table.row([], format!("  in {}", counted(rest as u64, "more function")));
            }
        }
        page.table("Kernel routines, with the functions that caused them", table);
        left_out(page, routines.len(), self.order.limit(), "routine", "--top 0");
        self.explain_throttling(page, listed);
    }
}
