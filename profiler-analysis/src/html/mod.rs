//! The report as one HTML file that works offline.
//!
//! The figures go into the page as JSON, and the scripts in `page/` draw them. Names reach the
//! page only through that JSON, and the scripts only ever set text.

mod data;
mod facts;
mod function;
mod heat_map;
mod leaves;
mod numbered;
mod parallel;
mod paths;
mod period;
mod timeline;

use std::io::{self, Write};

use ktau_core::model::event::EventTable;
use ktau_core::model::profile::{Profile, Thread};

use self::data::Data;
use self::heat_map::HeatMapBuilder;
use crate::load::{self, Source};
use crate::overview::{Overview, OverviewBuilder};
use crate::parallel::BetweenRanks;
use crate::totals::TotalsBuilder;

/// JavaScript modules, each after those that it imports. They are joined into one script, so no
/// two may declare the same name at the top level.
const MODULES: &[&str] = &[
    include_str!("page/profile.js"),
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/state.js"),
    include_str!("page/names.js"),
    include_str!("page/bars.js"),
    include_str!("page/sorting.js"),
    include_str!("page/calltree.js"),
    include_str!("page/view.js"),
    include_str!("page/chain.js"),
    include_str!("page/summary.js"),
    include_str!("page/frames.js"),
    include_str!("page/flame.js"),
    include_str!("page/table.js"),
    include_str!("page/slow.js"),
    include_str!("page/details.js"),
    include_str!("page/waits.js"),
    include_str!("page/heat.js"),
    include_str!("page/matrix.js"),
    include_str!("page/timeline.js"),
    include_str!("page/main.js"),
];

/// The policy keeps the page from loading or sending anything.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>ktau</title>
"#;

/// Everything that the page shows.
pub struct HtmlReport(Data);

struct Builder {
    overview: OverviewBuilder,
    heat: HeatMapBuilder,
    between: BetweenRanks,
}

impl Builder {
    fn new() -> Self {
        Self {
            overview: OverviewBuilder::new(TotalsBuilder::default(), usize::MAX),
            heat: HeatMapBuilder::default(),
            between: BetweenRanks::default(),
        }
    }

    fn add(&mut self, events: &EventTable, thread: &Thread) {
        self.overview.add(events, thread);
        self.heat.add(events, thread, self.overview.rank_count());
        self.between.add(thread);
    }

    fn finish(self, profile: &Profile) -> (Data, Overview) {
        let (overview, ranks) = self.overview.finish_with_ranks(&profile.events);
        (Data::new((profile, &overview), (self.heat, ranks), self.between), overview)
    }
}

impl HtmlReport {
    /// Reads one thread at a time, so that a large job need not fit in memory.
    pub fn read(source: &Source) -> Result<Self, load::Error> {
        let mut builder = Builder::new();
        let profile = source.for_each_thread(|run, thread| builder.add(&run.events, &thread))?;
        let (mut data, overview) = builder.finish(&profile);
        data.add_timeline(source, &overview)?;
        Ok(Self(data))
    }

    pub fn of(profile: &Profile) -> Self {
        let mut builder = Builder::new();
        for thread in &profile.threads {
            builder.add(&profile.events, thread);
        }
        Self(builder.finish(profile).0)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let style = concat!(include_str!("page/style.css"), include_str!("page/views.css"));
        let body = include_str!("page/body.html");
        write!(out, "{HEAD}<style>\n{style}</style>\n{body}")?;
        out.write_all(br#"<script id="profile" type="application/json">"#)?;
        serde_json::to_writer(WithoutTags(out), &self.0)?;
        out.write_all(b"</script>\n<script type=\"module\">\n")?;
        for line in MODULES.iter().flat_map(|module| without_imports(module)) {
            writeln!(out, "{line}")?;
        }
        out.write_all(b"</script>\n</html>\n")
    }
}

fn without_imports(module: &str) -> impl Iterator<Item = &str> {
    let mut continues = false;
    module.lines().filter(move |line| {
        let is_import = continues || line.starts_with("import ");
        continues = is_import && !line.ends_with(';');
        !is_import
    })
}

/// Escapes `<` in JSON, where it occurs in strings only, so that no name can end the script.
struct WithoutTags<'a>(&'a mut dyn Write);

impl Write for WithoutTags<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for (index, piece) in bytes.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(br"\u003c")?;
            }
            self.0.write_all(piece)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
