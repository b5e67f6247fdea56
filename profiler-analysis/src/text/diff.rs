//! Two runs side by side, largest change first.

use std::cmp::Reverse;

use ktau_core::Group;
use ktau_core::cost::{Amount, Cost};
use ktau_core::text::printable;
use ktau_core::tree::FlatRow;
use ktau_core::units::{count, duration, percent};

use super::{Order, Page, header};
use crate::diff::Diff;
use crate::figures::{signed, time};
use crate::names::command_line;

pub fn write(page: &mut Page, diff: &Diff, order: &Order) {
    for ((profile, _), side) in diff.0.iter().zip(["Before", "After"]) {
        page.title(&format!(
            "{side}: {} ({})",
            command_line(profile),
            duration(profile.run.duration_ns)
        ));
        header::caveats(page, profile);
    }
    let wholes = diff.0.each_ref().map(|(_, totals)| totals.whole());
    let mut rows = vec![(change(None, wholes.map(Cost::wall_ns)), "all threads".to_owned())];
    for (name, amounts) in parts(diff, wholes) {
        let calls = Some(amounts.map(|amount| amount.calls)).filter(|_| name != "user");
        if amounts != [Amount::default(); 2] {
            rows.push((
                change(calls, amounts.map(|amount| amount.exclusive_ns)),
                format!("  {name}"),
            ));
        }
    }
    Order::default().table(
        page,
        "Groups",
        &["calls", "before", "after", "change", "", "exclusive time of"],
        rows,
    );
    functions(page, diff, order);

    let mut routines: Vec<_> =
        diff.routines().into_iter().filter(|(_, [before, after])| before != after).collect();
    routines.sort_by_key(|(_, [before, after])| {
        Reverse(before.exclusive_ns.abs_diff(after.exclusive_ns))
    });
    let rows = routines.into_iter().map(|((group, name), amounts)| {
        let cells = change(
            Some(amounts.map(|amount| amount.calls)),
            amounts.map(|amount| amount.exclusive_ns),
        );
        (cells, format!("{} {}", group.name(), printable(&name)))
    });
    order.table(
        page,
        "Kernel routines",
        &["calls", "before", "after", "change", "", "routine"],
        rows,
    );
}

fn functions(page: &mut Page, diff: &Diff, order: &Order) {
    let absent = FlatRow::default();
    let mut changes = Vec::new();
    for (mut name, rows) in diff.functions().into_iter().filter(|(name, _)| order.allows(name)) {
        name += match rows {
            [None, _] => " [new]",
            [_, None] => " [gone]",
            _ => "",
        };
        let rows = rows.map(|row| row.unwrap_or(&absent));
        let costs = rows.map(|row| if order.inclusive { &row.total } else { &row.own });
        let scaled = |ns: [u64; 2]| [0, 1].map(|side| ns[side] / order.divisor(rows[side].calls));
        let (calls, wall_ns) = (rows.map(|row| row.calls), scaled(costs.map(Cost::wall_ns)));
        let moves = parts(diff, costs)
            .into_iter()
            .map(|(part, amounts)| (part, scaled(amounts.map(|a| a.exclusive_ns))));
        let largest =
            moves.filter(|(_, ns)| ns[0] != ns[1]).max_by_key(|(_, ns)| ns[0].abs_diff(ns[1]));
        if calls[0] != calls[1] || wall_ns[0] != wall_ns[1] || largest.is_some() {
            let mut cells = change(Some(calls), wall_ns);
            cells.push(
                largest
                    .map(|(part, ns)| format!("{part} {}", signed(ns[0], ns[1])))
                    .unwrap_or_default(),
            );
            changes.push((wall_ns[0].abs_diff(wall_ns[1]), cells, name));
        }
    }
    if changes.is_empty() {
        page.blank();
        page.paragraph("No function changed.");
    }
    changes.sort_by_key(|&(ns, ..)| Reverse(ns));
    let heading = format!(
        "Functions, {} time{}",
        if order.inclusive { "total" } else { "self" },
        if order.per_call { " per call" } else { "" }
    );
    let headers = ["calls", "before", "after", "change", "", "<mostly", "function"];
    order.table(
        page,
        &heading,
        &headers,
        changes.into_iter().map(|(_, cells, name)| (cells, name)),
    );
}

/// User time and the groups that both runs measured.
fn parts(diff: &Diff, costs: [&Cost; 2]) -> Vec<(&'static str, [Amount; 2])> {
    let groups = [0, 1].map(|side| costs[side].groups(&diff.0[side].0.events));
    let user =
        ("user", costs.map(|cost| Amount { exclusive_ns: cost.user_ns, ..Amount::default() }));
    let compared = Group::PARTS.into_iter().filter(|&group| diff.compares(group));
    let kernel = compared.map(|group| (group.name(), groups.map(|groups| groups[group])));
    diff.compares(Group::Kernel).then_some(user).into_iter().chain(kernel).collect()
}

fn change(calls: Option<[u64; 2]>, [before_ns, after_ns]: [u64; 2]) -> Vec<String> {
    let calls = match calls {
        None => String::new(),
        Some([before, after]) if before == after => count(before),
        Some([before, after]) => format!("{} → {}", count(before), count(after)),
    };
    let relative = match before_ns.abs_diff(after_ns) {
        _ if before_ns == 0 || before_ns == after_ns => String::new(),
        _ if after_ns / 3 >= before_ns => format!("{:.1}x", after_ns as f64 / before_ns as f64),
        ns => format!("{}{}", if after_ns > before_ns { '+' } else { '-' }, percent(ns, before_ns)),
    };
    vec![calls, time(before_ns, 1), time(after_ns, 1), signed(before_ns, after_ns), relative]
}
