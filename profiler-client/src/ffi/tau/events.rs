//! The switch of a context event, and the statistics of user events on standard error.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use ktau_core::model::profile::UserEvent;
use ktau_core::text::printable;

use super::results;
use crate::api::interned;
use crate::api::scope::Site;
use crate::process::standard_error;
use crate::runtime::if_awake;

const WITHOUT_CONTEXT: &[u8] = b"without context";

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_enable_context(event: Option<&Site>, enabled: c_int) {
    if let Some(word) = event.and_then(|event| interned::word(WITHOUT_CONTEXT, event.0.name)) {
        word.store((enabled == 0).into(), Relaxed);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_context_event(event: Option<&Site>, value: f64) {
    let name = event.map_or(&[][..], |event| event.0.name);
    if_awake(|recorder| match interned::known_word(WITHOUT_CONTEXT, name) {
        Some(word) if word.load(Relaxed) != 0 => recorder.event(name, value),
        _ => recorder.context_event(name, value),
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn ktau_tau_report_events(by_thread: c_int) {
    results::with_threads(true, |threads| {
        let mut events: BTreeMap<(Option<u32>, &str), UserEvent> = BTreeMap::new();
        for thread in threads {
            for event in &thread.user_events {
                let place = ((by_thread != 0).then_some(thread.thread), event.name.as_str());
                events.entry(place).or_default().merge(event);
            }
        }
        let mut text = String::new();
        for ((thread, name), event) in events {
            let thread = thread.map(|thread| format!("thread {thread}: ")).unwrap_or_default();
            let (name, mean, UserEvent { count, min, max, sum, .. }) =
                (printable(name), event.mean(), event);
            let figures = format!("count {count}, min {min}, max {max}, mean {mean}, sum {sum}");
            let _ = writeln!(text, "{thread}{name}: {figures}");
        }
        standard_error::print(text.as_bytes());
    });
}
