//! The state of `ktau top`'s screen: what keys do to it, and how it is drawn.

use std::collections::BTreeMap;

use ktau_analysis::coverage::Coverage;
use ktau_analysis::parts::{PART_COUNT, Parts, part_of};
use ktau_analysis::times::Times;
use ktau_analysis::waits::idle_ns;
use ktau_core::Group;
use ktau_core::format::summary::unmeasured_line;
use ktau_core::model::cost::Cost;
use ktau_core::model::profile::Profile;
use ktau_core::model::remainder::Remainder;
use ktau_core::text::printable;
use ktau_core::units::{count, counted, duration, percent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style};
use ratatui::termion::event::Key;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Row, Table, TableState};

use super::rows::{Figures, Page, Sort};

/// For each part, its colour, and the letter that stands for it where there are no colours.
const MARKS: [(u8, &str); PART_COUNT] = [
    (34, "u"),
    (33, "s"),
    (196, "i"),
    (208, "b"),
    (245, "."),
    (170, "e"),
    (220, "g"),
    (44, "o"),
    (99, "t"),
    (137, "c"),
];
const KEYS: &str = "tab threads  enter open  esc back  s sort  i interval  space pause  q quit";
const PAGE_ROWS: isize = 10;

pub struct View {
    profile: Profile,
    earlier: Option<Profile>,
    /// Why no more profiles will come.
    pub ending: Option<String>,
    page: Page,
    /// The pages that led here, each with its chosen row.
    history: Vec<(Page, String)>,
    rows: Vec<(String, Figures)>,
    /// By name, so that it stays on its row as rows change places. Until then it is the first.
    chosen: Option<String>,
    table: TableState,
    sort: Sort,
    shows_interval: bool,
    is_paused: bool,
    color: bool,
}

impl View {
    pub fn new(profile: Profile, color: bool) -> Self {
        let page = Page::Functions(None);
        // Without the waits, idle threads cannot be told from those that are held up.
        let is_idle_unknown = profile.run.measured.contains(Group::Sched) && !has_waits(&profile);
        let sort = if is_idle_unknown { Sort::Cpu } else { Sort::Active };
        Self {
            rows: page.rows(&profile, None, sort),
            profile,
            earlier: None,
            ending: None,
            page,
            history: Vec::new(),
            chosen: None,
            table: TableState::default(),
            sort,
            shows_interval: false,
            is_paused: false,
            color,
        }
    }

    pub fn update(&mut self, profile: Profile) {
        if !self.is_paused {
            self.earlier = Some(std::mem::replace(&mut self.profile, profile));
            self.list();
        }
    }

    pub fn press(&mut self, key: Key) {
        match key {
            Key::Up | Key::Char('k') => return self.step(-1),
            Key::Down | Key::Char('j') => return self.step(1),
            Key::PageUp => return self.step(-PAGE_ROWS),
            Key::PageDown => return self.step(PAGE_ROWS),
            Key::Char('\t') => {
                let first = self.history.first().map_or(&self.page, |(page, _)| page);
                self.page =
                    if *first == Page::Threads { Page::Functions(None) } else { Page::Threads };
                (self.history, self.chosen) = (Vec::new(), None);
            }
            Key::Char('\n') | Key::Right => {
                if let Some((name, _)) = self.rows.get(self.position())
                    && let Some(below) = self.page.below(name)
                {
                    self.history.push((std::mem::replace(&mut self.page, below), name.clone()));
                    self.chosen = None;
                }
            }
            Key::Esc | Key::Backspace | Key::Left => {
                if let Some((page, chosen)) = self.history.pop() {
                    (self.page, self.chosen) = (page, Some(chosen));
                }
            }
            Key::Char('s') => (self.sort, self.chosen) = (self.sort.next(), None),
            Key::Char('i') => self.shows_interval ^= true,
            Key::Char(' ') => self.is_paused ^= true,
            _ => return,
        }
        self.list();
    }

    fn baseline(&self) -> Option<&Profile> {
        self.earlier.as_ref().filter(|_| self.shows_interval)
    }

    fn list(&mut self) {
        self.rows = self.page.rows(&self.profile, self.baseline(), self.sort);
    }

    fn position(&self) -> usize {
        self.rows.iter().position(|(name, _)| Some(name) == self.chosen.as_ref()).unwrap_or(0)
    }

    fn step(&mut self, rows: isize) {
        let row = self.rows.get(self.position().saturating_add_signed(rows)).or(self.rows.last());
        self.chosen = row.map(|(name, _)| name.clone());
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let heights = [1, 1, 1, 0, 1, 1, 1]
            .map(|lines| if lines == 0 { Constraint::Fill(1) } else { Constraint::Length(lines) });
        let [run, times, title, body, caveats, legend, keys] =
            Layout::vertical(heights).areas(frame.area());
        frame.render_widget(Line::styled(self.run_line(), Style::new().bold()), run);
        frame.render_widget(Line::raw(self.times()), times);
        frame.render_widget(Line::raw(self.title()), title);
        frame.render_widget(Line::raw(self.caveats()), caveats);
        frame.render_widget(self.legend(), legend);
        frame.render_widget(Line::styled(KEYS, Style::new().dim()), keys);

        let bar_width = body.width / 6;
        let measured = self.profile.run.measured;
        let (has_sched, has_waits) = (measured.contains(Group::Sched), has_waits(&self.profile));
        let shows_kernel = Remainder::of(measured) == Remainder::User;
        let drawn = |row: &Figures| {
            let mut parts_ns = row.parts_ns;
            if self.sort == Sort::Cpu {
                parts_ns[part_of(Group::Sched)] = 0;
            }
            parts_ns
        };
        let length_ns = |row| drawn(row).into_iter().fold(0, u64::saturating_add);
        let longest_ns = self.rows.iter().map(|(_, row)| length_ns(row)).max().unwrap_or(0);
        let right = |text: String| Line::raw(text).right_aligned();
        let known = |is_known, text| right(if is_known { text } else { String::new() });
        let rows = self.rows.iter().map(|(name, row)| {
            let cells = bar_cells(&drawn(row), longest_ns, bar_width);
            let mark = if row.is_sampled { "~" } else { "" };
            Row::new([
                right(row.calls.map(count).unwrap_or_default()),
                right(format!("{mark}{}", duration(row.on_cpu_ns()))),
                known(shows_kernel, percent(row.kernel_ns(), row.on_cpu_ns())),
                known(has_sched, duration(row.waiting_ns())),
                known(has_waits, duration(row.idle_ns)),
                cells.into_iter().enumerate().map(|(part, cells)| self.mark(part, cells)).collect(),
                Line::raw(name.clone()),
            ])
        });
        let widths = [11, 8, 6, 7, 7, bar_width].map(Constraint::Length);
        let headers = [
            (true, "calls"),
            (true, if has_sched { "on CPU" } else { "self" }),
            (shows_kernel, "kernel"),
            (has_sched, if has_waits { "waiting" } else { "off CPU" }),
            (has_waits, "idle"),
        ];
        let headers = headers.map(|(is_known, header)| known(is_known, header.to_owned()));
        let table = Table::new(rows, widths.into_iter().chain([Constraint::Fill(1)]))
            .header(Row::new(headers).style(Style::new().reversed()))
            .highlight_symbol(">")
            .row_highlight_style(Style::new().bold());
        self.table.select(Some(self.position()));
        frame.render_stateful_widget(table, body, &mut self.table);
    }

    fn run_line(&self) -> String {
        let run = &self.profile.run;
        let threads = counted(self.profile.threads.len() as u64, "thread");
        let (age, command) = (duration(run.duration_ns), run.command.join(" "));
        printable(&format!("{age}, {threads} on {}: {command}", run.host))
    }

    /// Since the start.
    fn times(&self) -> String {
        let (mut whole, mut idle_ns) = (Cost::default(), None);
        for thread in &self.profile.threads {
            whole += &thread.tree.total();
            if let Some(waits) = &thread.waits {
                idle_ns = Some(self::idle_ns(&waits.rows).saturating_add(idle_ns.unwrap_or(0)));
            }
        }
        let times = Times::of(&whole, idle_ns, &self.profile.events);
        let off_cpu = times.off_cpu_text().map(|text| format!("; {text}")).unwrap_or_default();
        times.on_cpu_text(Remainder::of(self.profile.run.measured)) + &off_cpu
    }

    fn title(&self) -> String {
        let what = match &self.page {
            Page::Threads => "Threads".to_owned(),
            Page::Functions(None) => "Functions".to_owned(),
            Page::Functions(Some(thread)) => format!("Functions of {thread}"),
            Page::Routines(None, function) => format!("Inside {function}"),
            Page::Routines(Some(thread), function) => format!("Inside {function} of {thread}"),
        };
        // A history's collector keeps a sum only while somebody watches.
        let is_history = self.profile.threads.iter().any(|thread| thread.place.is_some());
        let since = if is_history { "since watching began" } else { "since the start" };
        let span = self.baseline().map_or(since.to_owned(), |earlier| {
            let span_ns = self.profile.run.duration_ns.saturating_sub(earlier.run.duration_ns);
            format!("in the last {}", duration(span_ns))
        });
        let sort = self.sort.name();
        format!("{what}, by {sort}, {span}{}", if self.is_paused { " (paused)" } else { "" })
    }

    fn caveats(&self) -> String {
        let warnings = self.profile.warnings.iter().map(|warning| printable(warning));
        let functions = self.profile.threads.iter().flat_map(|thread| &thread.tree.functions);
        let mut throttled = BTreeMap::new();
        for (function, coverage) in functions.filter_map(|it| Some((it, Coverage::of(it)?))) {
            throttled.entry(printable(&function.name)).or_insert(coverage.part(&self.profile.run));
        }
        let throttled = throttled
            .into_iter()
            .map(|(name, part)| format!("{name} is throttled, and covers {part}"));
        let is_sampled = self.rows.iter().any(|(_, row)| row.is_sampled);
        let caveats = (self.ending.clone().into_iter())
            .chain(unmeasured_line(self.profile.run.measured))
            .chain(self.profile.losses.short_lines())
            .chain(is_sampled.then(|| format!("~ {} time is sampled", self.remainder())))
            .chain(throttled)
            .chain(warnings);
        caveats.collect::<Vec<_>>().join("; ")
    }

    fn remainder(&self) -> &'static str {
        Remainder::of(self.profile.run.measured).name()
    }

    fn legend(&self) -> Line<'static> {
        let names = [self.remainder()].into_iter().chain(Group::PARTS.map(Group::name));
        let entry = |(part, name)| [self.mark(part, 1), Span::raw(format!(" {name} "))];
        names.enumerate().flat_map(entry).collect()
    }

    fn mark(&self, part: usize, cells: usize) -> Span<'static> {
        match MARKS[part] {
            (color, _) if self.color => Span::styled("█".repeat(cells), Color::Indexed(color)),
            (_, letter) => Span::raw(letter.repeat(cells)),
        }
    }
}

fn has_waits(profile: &Profile) -> bool {
    profile.threads.iter().any(|thread| thread.waits.is_some())
}

/// Rounds where each part ends, not its length, so that errors do not add up along the bar.
fn bar_cells(parts_ns: &Parts, full_ns: u64, width: u16) -> [usize; PART_COUNT] {
    let (mut sum_ns, mut drawn) = (0.0, 0);
    parts_ns.map(|ns| {
        sum_ns += ns as f64;
        let end = (sum_ns / full_ns.max(1) as f64 * f64::from(width)).round() as usize;
        end - std::mem::replace(&mut drawn, end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_bar_fills_its_width_however_its_parts_round() {
        assert_eq!(bar_cells(&[1; PART_COUNT], 10, 15).iter().sum::<usize>(), 15);
        assert_eq!(bar_cells(&[3, 0, 0, 0, 1, 0, 0, 0, 0, 0], 8, 16)[..5], [6, 0, 0, 0, 2]);
        assert_eq!(bar_cells(&[0; PART_COUNT], 0, 16), [0; PART_COUNT]);
    }
}
