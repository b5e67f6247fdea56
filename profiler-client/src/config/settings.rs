//! What the environment asks of the library. It is read once, at start-up, and if it asks nothing,
//! that takes no allocation and no system call.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use ktau_core::driver::Throttle;
use ktau_core::glob::Glob;
use ktau_core::text;

use super::selection::Selection;
use crate::process::{controls, standard_error};
use crate::sys::environment;

const PRINTED_CALLS: u64 = 10;
const MAX_WARNINGS: usize = 16;

const NAMES: [&str; 9] = [
    "KTAU_EXCLUDE",
    "KTAU_INCLUDE",
    "KTAU_PRINT",
    "KTAU_RECORD",
    "KTAU_SELECT_FILE",
    "KTAU_SEPARATE",
    "KTAU_THROTTLE",
    "KTAU_THROTTLE_NUMCALLS",
    "KTAU_THROTTLE_PERCALL",
];
/// These also go by TAU's name, without the K.
const SHARED_WITH_TAU: [&str; 2] = ["SELECT_FILE", "THROTTLE"];

#[derive(Debug, Default)]
pub struct Settings {
    pub selection: Selection,
    /// How many calls of each function a thread prints.
    pub printed_calls: u64,
    pub separates_sites: bool,
    pub callpath_depth: Option<usize>,
    throttles: bool,
    throttle: Throttle,
    pub warnings: Vec<String>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn get() -> &'static Settings {
    SETTINGS.get_or_init(|| {
        let mut settings = Settings::default();
        // ktau's own names are read last, and win.
        for prefix in [&b"TAU_"[..], b"KTAU_"] {
            environment::for_each(|name, value| {
                if name.starts_with(prefix) {
                    settings.set(&text::from_bytes(name), value.trim_ascii());
                }
            });
        }
        if settings.printed_calls > 0 {
            for warning in &settings.warnings {
                standard_error::print_warning(warning);
            }
        }
        settings
    })
}

impl Settings {
    pub fn throttle(&self) -> Option<Throttle> {
        self.throttles.then_some(self.throttle)
    }

    fn set(&mut self, name: &str, value: &[u8]) {
        if let Err(why) = self.try_set(name, value)
            && self.warnings.len() < MAX_WARNINGS
        {
            self.warnings.push(format!("{name}={}: {why}", text::from_bytes(value)));
        }
    }

    fn try_set(&mut self, name: &str, value: &[u8]) -> Result<(), String> {
        let of_tau = name.strip_prefix("TAU_").filter(|&rest| {
            rest == "CALLPATH_DEPTH" || SHARED_WITH_TAU.iter().any(|start| rest.starts_with(start))
        });
        let patterns = || {
            let parts = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            parts.filter(|part| !part.is_empty()).map(Glob::bytes).collect()
        };
        match name.strip_prefix("KTAU_").or(of_tau) {
            _ if value.is_empty() => {}
            Some("CALLPATH_DEPTH") => self.callpath_depth = Some(number(value)? as usize),
            Some("EXCLUDE") => self.selection.names.exclude.append(&mut patterns()),
            Some("INCLUDE") => self.selection.names.include.append(&mut patterns()),
            Some("PRINT") => {
                self.printed_calls = PRINTED_CALLS;
                let by_switch = || switch(value).ok().map(|on| if on { PRINTED_CALLS } else { 0 });
                self.printed_calls = (number(value).ok().or_else(by_switch))
                    .ok_or(format!("this is no number of calls, so {PRINTED_CALLS} are printed"))?;
            }
            Some("RECORD") => controls::set_enabled(switch(value)?),
            Some("SELECT_FILE") => {
                let text = std::fs::read(OsStr::from_bytes(value))
                    .map_err(|error| format!("cannot be read, and is ignored: {error}"))?;
                return self.selection.add_select_file(&text).map_or(Ok(()), Err);
            }
            Some("SEPARATE") => self.separates_sites = switch(value)?,
            Some("THROTTLE") => self.throttles = switch(value)?,
            Some("THROTTLE_NUMCALLS") => self.throttle.calls = number(value)?,
            Some("THROTTLE_PERCALL") => self.throttle.per_call_us = number(value)?,
            // ktau's programs have variables of their own, so only a near miss is a mistake.
            Some(_) => {
                if let Some(meant) =
                    NAMES.iter().find(|known| is_near(known.as_bytes(), name.as_bytes(), 2))
                {
                    return Err(format!("there is no such setting. Is {meant} meant?"));
                }
            }
            None => {}
        }
        Ok(())
    }
}

fn number(value: &[u8]) -> Result<u64, &'static str> {
    let parsed = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
    parsed.ok_or("this is no whole number, and is ignored")
}

fn switch(value: &[u8]) -> Result<bool, &'static str> {
    match &value.to_ascii_lowercase()[..] {
        b"1" | b"on" | b"yes" | b"true" => Ok(true),
        b"0" | b"off" | b"no" | b"false" => Ok(false),
        _ => Err("this is neither on nor off, and is ignored"),
    }
}

/// Whether so many insertions, deletions or replacements turn one text into the other.
fn is_near(one: &[u8], other: &[u8], edits: u32) -> bool {
    let same = one.iter().zip(other).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    match (&one[same..], &other[same..]) {
        ([], rest) | (rest, []) => rest.len() <= edits as usize,
        (one, other) => {
            let rests = [(&one[1..], other), (one, &other[1..]), (&one[1..], &other[1..])];
            edits > 0 && rests.iter().any(|(one, other)| is_near(one, other, edits - 1))
        }
    }
}
