//! What each path answers.

use anyhow::{Context, Result, anyhow};
use hyper::StatusCode;
use ktau_analysis::export::pprof;
use ktau_analysis::history::Window;
use ktau_analysis::totals::{Totals, TotalsBuilder};
use ktau_core::units::parse_duration;

use super::feed::Feed;
use super::server::Page;

const INDEX: &str = "ktau export serves /metrics and /debug/pprof/profile\n";

pub fn answer(feed: &mut Feed, path: &str, query: &str) -> Page {
    let page = match path {
        "/metrics" => metrics(feed),
        "/debug/pprof/profile" => match window(query) {
            Ok(window) => profile(feed, &window),
            Err(error) => Ok(Page::text(StatusCode::BAD_REQUEST, format!("{error:#}\n"))),
        },
        "/" => Ok(Page::text(StatusCode::OK, INDEX.to_owned())),
        _ => Ok(Page::text(StatusCode::NOT_FOUND, INDEX.to_owned())),
    };
    page.unwrap_or_else(|error| Page::text(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")))
}

fn metrics(feed: &mut Feed) -> Result<Page> {
    feed.refresh()?;
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    Ok(Page { status: StatusCode::OK, kind, body: feed.metrics.render()?.into_bytes() })
}

fn window(query: &str) -> Result<Window> {
    let mut window = Window::default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let moment = || value.parse().map(Some).map_err(|advice| anyhow!("{name}: {advice}"));
        match &*name {
            "from" => window.from = moment()?,
            "to" => window.to = moment()?,
            "seconds" => {
                let ns = parse_duration(&format!("{value}s")).ok().filter(|&ns| ns > 0);
                window.last_ns = Some(ns.context("seconds: give a number above zero")?);
            }
            _ => {}
        }
    }
    Ok(window)
}

/// Scrapers always ask for some seconds, so a run that is no history ignores that.
fn profile(feed: &Feed, window: &Window) -> Result<Page> {
    let mut source = feed.open()?;
    if source.history().is_some() || window.from.is_some() || window.to.is_some() {
        source.narrow(window)?;
    }
    let (profile, totals) = Totals::read(&source, TotalsBuilder::default())?;
    let mut body = Vec::new();
    pprof::write(&mut body, &profile, &totals)?;
    Ok(Page { status: StatusCode::OK, kind: "application/octet-stream", body })
}
