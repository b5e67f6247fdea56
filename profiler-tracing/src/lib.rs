//! Makes a [`ktau`] region of every `tracing` span.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(ktau_tracing::Regions).init();
//!
//! ktau::collect();
//! tracing::info_span!("load").in_scope(|| tracing::error!("no such file"));
//! assert_eq!(ktau::snapshot().find("load").map(|load| load.errors()), Some(1));
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use ktau::{Activity, Site};
use tracing_core::span::Id;
use tracing_core::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// The layer. A span is one call, which costs what happens while it is entered; the time between
/// its entries is shown as suspended. An event of level `ERROR` flags the innermost region.
#[derive(Clone, Copy, Debug, Default)]
pub struct Regions;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Regions {
    fn on_enter(&self, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        if extensions.get_mut::<Activity>().is_none() {
            let (file, line) = (span.metadata().file(), span.metadata().line());
            let site = Site::get(span.name(), file.unwrap_or_default(), line.unwrap_or(0));
            extensions.insert(Activity::new(site));
        }
        extensions.get_mut().into_iter().for_each(Activity::resume);
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().get_mut().into_iter().for_each(Activity::suspend);
        }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if *event.metadata().level() == Level::ERROR {
            ktau::flag_error();
        }
    }
}
