//! The report on a whole run, which opens with the findings.

use ktau_core::model::profile::Profile;

use super::{Error, Order, Page, Report, View, header};
use crate::caveats;
use crate::findings::{self, Deeper};
use crate::names::quoted;
use crate::overview::Overview;
use crate::totals::Totals;

/// `command` prints this report. With an option more, it goes deeper.
pub fn write_overview(
    page: &mut Page,
    (profile, overview): (&Profile, &Overview),
    (view, order): (&View, &Order),
    command: &str,
) -> Result<(), Error> {
    let report = Report { profile, totals: &overview.totals, order };
    header::run(page, profile);
    if let Some(launcher) = caveats::of_launcher(profile, &overview.launcher) {
        page.paragraph(&launcher);
    }
    if *view != View::Flat {
        return report.write(page, view);
    }
    report.check(view)?;
    header::threads(page, profile, report.totals);
    page.blank();
    for finding in findings::of(profile, overview) {
        page.item(if finding.is_notable { "! " } else { "  " }, &finding.text);
        if let Some(deeper) = finding.deeper {
            page.command(&format!("{command} {}", option(deeper, report.totals)));
        }
    }
    report.view(page, view)
}

fn option(deeper: Deeper, totals: &Totals) -> String {
    let of_function = |flag: &str, function| {
        let name = quoted(&totals.label(function));
        format!(
            "{flag}{}{name}",
            if name.trim_start_matches('\'').starts_with('-') { '=' } else { ' ' }
        )
    };
    match deeper {
        Deeper::Function(function) => of_function("--function", function),
        Deeper::Tail(function) => of_function("--tail", function),
        Deeper::Group(group) => format!("--kernel --sort {}", group.name()),
        Deeper::Waits => "--waits".to_owned(),
        Deeper::Noise => "--noise".to_owned(),
        Deeper::Programs => "--by program".to_owned(),
        Deeper::Ranks => "--by rank".to_owned(),
    }
}
